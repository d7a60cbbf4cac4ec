"""One feature's values for a block of examples, as flat arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


@dataclass(frozen=True)
class Column:
    """All examples' values end to end, in C order, with each example's shape.

    `values` is a one-dimensional NumPy array in native byte order, or for strings and encoded
    images an Arrow `large_binary` array. `shapes` has a row per example and a column per axis.
    """

    values: Any
    shapes: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.shapes)

    @property
    def offsets(self) -> NDArray[np.int64]:
        """Where each example starts in `values`, and where the last one ends."""
        if not self.shapes.shape[1]:
            return np.arange(len(self) + 1, dtype=np.int64)
        return offsets_of(self.shapes.prod(axis=1))

    @classmethod
    def of(cls, values: Any, count: int, shape: Sequence[int] = ()) -> "Column":
        """`count` examples of one shape."""
        assert len(values) == count * math.prod(shape)
        return cls(values, np.broadcast_to(np.array(shape, np.int64), (count, len(shape))))

    @classmethod
    def from_numpy(cls, array: NDArray[Any]) -> "Column":
        """Examples along the first axis."""
        return cls.of(_flat(array), len(array), array.shape[1:])

    @classmethod
    def from_arrays(cls, arrays: Sequence[NDArray[Any]]) -> "Column":
        """One array per example. There is at least one, and all have one rank and dtype."""
        shapes = np.array([array.shape for array in arrays], np.int64)
        values = _flat(np.concatenate([array.reshape(-1) for array in arrays]))
        return cls(values, shapes.reshape(len(arrays), arrays[0].ndim))

    @classmethod
    def from_arrow(cls, array: Any) -> "Column":
        """Scalars, or one list of scalars per example, without nulls."""
        if isinstance(array, pa.ChunkedArray):
            array = array.combine_chunks()
        if pa.types.is_nested(array.type):
            lengths = pc.list_value_length(array).to_numpy().astype(np.int64)
            return cls(cls.from_arrow(array.flatten()).values, lengths[:, None])
        kind = array.type
        if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
            return cls.of(array.to_numpy(zero_copy_only=False), len(array))
        return cls.of(array.cast(pa.large_binary()), len(array))

    def arrays(self) -> list[NDArray[Any]]:
        """One array per example. Strings are `bytes` objects."""
        values = self.values
        if not isinstance(values, np.ndarray):
            values = values.to_numpy(zero_copy_only=False)
        bounds = self.offsets.tolist()
        shapes = self.shapes.tolist()
        return [values[bounds[i] : bounds[i + 1]].reshape(s) for i, s in enumerate(shapes)]


def offsets_of(lengths: NDArray[Any]) -> NDArray[np.int64]:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:], dtype=np.int64)
    return offsets


def spans(data: Any, offsets: NDArray[np.int64]) -> Any:
    """An Arrow `large_binary` array over any contiguous buffer, without a copy."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def unspan(array: Any) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The bytes and offsets under a `large_binary` array."""
    _, offsets, data = array.buffers()
    if not len(array):
        return np.empty(0, np.uint8), np.zeros(1, np.int64)
    bounds = np.frombuffer(offsets, np.int64, len(array) + 1, array.offset * 8)
    return np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0]


def _flat(array: NDArray[Any]) -> Any:
    flat = np.ascontiguousarray(array, array.dtype.newbyteorder("=")).reshape(-1)
    if flat.dtype.kind in "OSUT":
        return pa.array(flat.tolist(), pa.large_binary())
    return flat
