"""Carry array values through the shuffle.

Small values travel in the references. Large ones stay in their file, and the references carry only
the path and offset to read them from.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..._model.references import References
from ..._model.schema import Feature
from ..._records.columns import Column, spans, unspan
from ..._runtime.arrays import categories
from ..._storage.spans import read_spans
from .files import Array, ArrayPath, reading
from .rows import changed


def by_value(role: str, feature: Feature, column: Column) -> dict[str, Any]:
    if feature.dtype == "string":
        values = pa.LargeListArray.from_arrays(column.offsets, column.values)
    else:
        values = spans(column.values.view(np.uint8), column.offsets * column.values.itemsize)
    return {f"values.{role}": values} | _shapes(role, feature, column)


def by_place(role: str, feature: Feature, column: Column, array: Array, row: int) -> dict[str, Any]:
    """Columns that say where in the file each example is. `row` is the first example's row."""
    assert array.offset is not None
    offsets = array.offset + row * array.row_bytes + column.offsets[:-1] * array.dtype.itemsize
    return _shapes(role, feature, column) | {
        f"path.{role}": pa.repeat(array.place.path, len(column)),
        f"offset.{role}": pa.array(offsets),
        f"swapped.{role}": pa.repeat(not array.dtype.isnative, len(column)),
    }


def absent(role: str, feature: Feature, count: int, in_place: bool) -> dict[str, Any]:
    """Null columns for examples that lack this array, so that all blocks have one schema."""
    values = pa.large_list(pa.large_binary()) if feature.dtype == "string" else pa.large_binary()
    place = {"path": pa.string(), "offset": pa.int64(), "swapped": pa.bool_()}
    kinds = place if in_place else {"values": values}
    if None in feature.shape:
        kinds["shape"] = pa.list_(pa.int64(), len(feature.shape))
    return {f"{name}.{role}": pa.nulls(count, kind) for name, kind in kinds.items()}


def is_absent(block: References, role: str) -> bool:
    name = f"values.{role}"
    return bool(block.carried(name if name in block.carried_names() else f"path.{role}").null_count)


def unpacked(block: References, role: str, feature: Feature) -> Column:
    values = block.carried(f"values.{role}")
    flat = values.flatten() if feature.dtype == "string" else unspan(values)[0].view(feature.dtype)
    return Column(flat, _shapes_of(block, role, feature))


def fetched(block: References, role: str, feature: Feature) -> Column:
    shapes, dtype = _shapes_of(block, role, feature), np.dtype(feature.dtype)
    lengths = shapes.prod(axis=1) * dtype.itemsize
    offsets = block.carried(f"offset.{role}").to_numpy()
    paths, codes = categories(block.carried(f"path.{role}"))
    pieces: list[Any] = [b""] * len(block)
    for code, path in enumerate(paths):
        assert path is not None
        rows = np.flatnonzero(codes == code)
        with reading(ArrayPath(path)):
            found = read_spans(path, offsets[rows], lengths[rows])
        if sum(map(len, found)) < lengths[rows].sum():
            raise changed(path)
        for row, piece in zip(rows.tolist(), found, strict=True):
            pieces[row] = piece
    swapped = block.carried(f"swapped.{role}").to_numpy(zero_copy_only=False)
    for row in np.flatnonzero(swapped).tolist():
        pieces[row] = np.frombuffer(pieces[row], dtype).byteswap().tobytes()
    return Column(np.frombuffer(b"".join(pieces), dtype), shapes)


def _shapes(role: str, feature: Feature, column: Column) -> dict[str, Any]:
    if None not in feature.shape:
        return {}
    flat = np.ascontiguousarray(column.shapes).reshape(-1)
    return {f"shape.{role}": pa.FixedSizeListArray.from_arrays(flat, len(feature.shape))}


def _shapes_of(block: References, role: str, feature: Feature) -> NDArray[np.int64]:
    if None not in feature.shape:
        return np.broadcast_to(np.array(feature.shape, np.int64), (len(block), len(feature.shape)))
    flat: NDArray[np.int64] = block.carried(f"shape.{role}").flatten().to_numpy()
    return flat.reshape(len(block), -1)
