"""Pack columns' values so that they travel through the shuffle cheaply.

All fixed-size values of a row become one binary cell, so a thousand columns move as one.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..._model.hashing import fingerprint_rows
from ..._model.references import References
from ..._records.columns import Column, offsets_of
from .column_types import ColumnType
from .names import fold
from .values import Values


class PackedColumns:
    """The packing of some columns. They are sorted by name, so a file's order does not matter."""

    def __init__(self, name: str, types: Mapping[str, ColumnType]) -> None:
        self.name = name
        self.types = {key: types[key] for key in sorted(types, key=lambda key: (fold(key), key))}
        self.numbers: dict[str, list[str]] = {}  # the names of the numeric columns, by dtype
        for key, column_type in self.types.items():
            if column_type.dtype != "string" and not column_type.shape:
                self.numbers.setdefault(column_type.dtype, []).append(key)
        self.positions = {key: position for position, key in enumerate(self.types)}
        self.number_index = {key: n for keys in self.numbers.values() for n, key in enumerate(keys)}

    def pack(self, values: Mapping[str, Values]) -> tuple[dict[str, Any], Any]:
        """Return the columns to carry, and each row's fingerprint. No row may be bad."""
        if not self.types:
            return {}, None
        gaps = np.stack([values[key].gaps for key in self.types], axis=1)
        parts = [np.packbits(gaps, axis=1)]
        for keys in self.numbers.values():
            parts.append(np.stack([values[key].flat for key in keys], axis=1).view(np.uint8))
        arrays, varying = {}, {}
        for position, key in enumerate(self.types):
            flat, _, _, shapes = values[key]
            name = f"{self.name}{position}"
            if shapes is not None:
                parts.append(shapes.view(np.uint8))
                offsets = pa.array(offsets_of(shapes.prod(axis=1)))
                arrays[name] = pa.LargeListArray.from_arrays(offsets, flat)
            elif key not in self.number_index:
                arrays[name] = flat
            if name in arrays:
                varying[name] = Column.from_arrow(arrays[name])
        fixed = np.concatenate(parts, axis=1)
        row_type = pa.binary(fixed.shape[1])
        arrays[self.name] = pa.Array.from_buffers(row_type, len(fixed), [None, pa.py_buffer(fixed)])
        return arrays, fingerprint_rows(varying | {self.name: Column.from_numpy(fixed)})


class UnpackedColumns:
    """Reads back what `PackedColumns.pack` put into a block of references."""

    def __init__(self, packing: PackedColumns, block: References) -> None:
        self._packing, self._block = packing, block
        array = block.carried(packing.name)
        width = array.type.byte_width
        fixed = np.frombuffer(
            array.buffers()[1], np.uint8, len(array) * width, array.offset * width
        )
        rows, start = fixed.reshape(len(array), width), 0

        def take(dtype: str, count: int) -> NDArray[Any]:
            nonlocal start
            first, start = start, start + count * np.dtype(dtype).itemsize
            return np.ascontiguousarray(rows[:, first:start]).view(dtype)

        self._gaps = take("uint8", -(-len(packing.types) // 8))
        self._numbers = {dtype: take(dtype, len(keys)) for dtype, keys in packing.numbers.items()}
        self._shapes = {k: take("int64", len(v.shape)) for k, v in packing.types.items() if v.shape}

    def column(self, key: str) -> Column:
        packing = self._packing
        if key in packing.number_index:
            return Column.from_numpy(
                self._numbers[packing.types[key].dtype][:, packing.number_index[key]]
            )
        column = Column.from_arrow(self._block.carried(f"{packing.name}{packing.positions[key]}"))
        return Column(column.values, self._shapes[key]) if key in self._shapes else column

    def as_vectors(self, keys: Sequence[str]) -> Column:
        """Columns of one dtype as a vector for each row."""
        packing, count = self._packing, len(self._block)
        if keys[0] in packing.number_index:
            numbers = self._numbers[packing.types[keys[0]].dtype]
            return Column.from_numpy(
                numbers.take([packing.number_index[key] for key in keys], axis=1)
            )
        texts = pa.concat_arrays([self.column(key).values for key in keys])
        order = np.arange(len(texts)).reshape(len(keys), count).T.reshape(-1)
        return Column.of(texts.take(order), count, (len(keys),))

    def gaps(self, keys: Sequence[str]) -> NDArray[np.int64]:
        positions = np.array([self._packing.positions[key] for key in keys])
        bits: NDArray[np.int64] = self._gaps[:, positions // 8] >> (7 - positions % 8) & 1
        return bits
