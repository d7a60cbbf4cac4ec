"""A feature's column as the bytes that its encoding stores."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._records.columns import Column, offsets_of, spans, unspan
from .._records.examples import (
    Framed,
    Stored,
    by_length,
    example_lengths,
    frame_examples,
    frame_payloads,
    join,
    lengths_of,
)
from .._records.framing import FRAMING_BYTES
from .._records.tensors import tensor_header
from .._records.wire import prefix, varints
from .schema import IMAGE_ENCODINGS, Feature, Schema


def frame_block(schema: Schema, columns: Mapping[str, Column]) -> list[Framed]:
    """The records of a block, for each of the schema's streams."""
    stored = _stored(schema, columns)
    if schema.record == "example":
        return [frame_examples(stored)]
    return [frame_payloads(stored[feature.key].payloads) for feature in schema]


def framed_bytes(schema: Schema, columns: Mapping[str, Column]) -> int:
    """The size of what `frame_block` would give. It does not look inside encoded images."""
    stored = _stored(schema, columns)
    if schema.record == "example":
        streams = [example_lengths(stored)]
    else:
        streams = [lengths_of(stored[feature.key].payloads) for feature in schema]
    return sum(int(lengths.sum()) + FRAMING_BYTES * len(lengths) for lengths in streams)


def _stored(schema: Schema, columns: Mapping[str, Column]) -> dict[str, Stored]:
    stored: dict[str, Stored] = {}
    for feature in schema:
        stored |= feature._encode(columns[feature.name])
    return stored


def encode(feature: Feature, column: Column) -> dict[str, Stored]:
    if feature.encoding in IMAGE_ENCODINGS:
        # The values are whole files here, one for each example.
        stored = {feature.key: Stored("bytes_list", column.values)}
    else:
        column = conform(feature, column)
        stored = {feature.key: _ENCODERS[feature.encoding](feature, column)}
    if feature.shape_key:
        stored[feature.shape_key] = _integers(Column.from_numpy(column.shapes))
    return stored


def conform(feature: Feature, column: Column) -> Column:
    """The column in the feature's dtype and shape. Only floats may be rounded on the way."""
    return Column(_cast(feature, column.values), _reshape(feature, column.shapes))


def _cast(feature: Feature, values: Any) -> Any:
    if isinstance(values, np.ndarray) == (feature.dtype == "string"):
        held = values.dtype.name if isinstance(values, np.ndarray) else "text"
        raise feature._error(f"{held} cannot be stored as {feature.dtype}. Declare another dtype.")
    if feature.dtype == "string" or values.dtype == feature.dtype:
        return values
    if values.dtype.kind == "c" and not feature.dtype.startswith("complex"):
        raise feature._error(f"complex numbers cannot be stored as {feature.dtype}.")
    with np.errstate(all="ignore"):
        cast = values.astype(feature.dtype)
        if cast.dtype.kind in "fc" and values.dtype.kind in "fc":
            lost = np.isinf(cast) & ~np.isinf(values)
        else:
            lost = (cast.astype(values.dtype) != values) | (cast != values)
    if lost.any():
        value = values[lost.argmax()]
        raise feature._error(f"{feature.dtype} cannot hold {value}. Declare a wider dtype.")
    return cast


def _reshape(feature: Feature, shapes: NDArray[np.int64]) -> NDArray[np.int64]:
    wanted = np.array([-1 if size is None else size for size in feature.shape], np.int64)
    if shapes.shape[1] == len(wanted) and ((shapes == wanted) | (wanted < 0)).all():
        return shapes
    sizes = shapes.prod(axis=1)
    free = sizes // max(1, wanted[wanted >= 0].prod())
    result = np.where(wanted < 0, free[:, None], wanted)
    wrong = (result.prod(axis=1) != sizes) | ((wanted < 0).sum() > 1)
    if wrong.any():
        found = tuple(shapes[wrong.argmax()].tolist())
        raise feature._error(f"an example of shape {found} does not fit {feature.shape}.")
    return result


def _as_list(feature: Feature, column: Column) -> Stored:
    if feature._list_kind == "int64_list":
        return _integers(column)
    if feature._list_kind == "float_list":
        floats = np.ascontiguousarray(column.values, "<f4")
        return Stored("float_list", spans(floats, column.offsets * 4))
    if feature._size == 1:
        return Stored("bytes_list", column.values)
    return Stored("bytes_list", _strings(column, field=1), tagged=True)


def _as_raw(_: Feature, column: Column) -> Stored:
    values = np.ascontiguousarray(column.values)
    return Stored("bytes_list", spans(values.view(np.uint8), column.offsets * values.itemsize))


def _as_tensor(feature: Feature, column: Column) -> Stored:
    shapes, which = np.unique(column.shapes, axis=0, return_inverse=True)
    heads = [tensor_header(feature.dtype, shape) for shape in shapes.tolist()]
    if feature.dtype == "string":
        values = _strings(column, field=8)
    else:
        values = _as_raw(feature, column).payloads
    return Stored("bytes_list", join(pa.array(heads, pa.large_binary()).take(which), values))


def _integers(column: Column) -> Stored:
    data, sizes = varints(column.values.astype(np.int64, copy=False).view(np.uint64))
    offsets = column.offsets if sizes is None else offsets_of(sizes)[column.offsets]
    return Stored("int64_list", spans(data, offsets))


def _strings(column: Column, field: int) -> Any:
    heads, _ = by_length(lengths_of(column.values), partial(prefix, field))
    data, bounds = unspan(join(heads, column.values))
    return spans(data, bounds[column.offsets])


_ENCODERS = {"list": _as_list, "raw": _as_raw, "tensor": _as_tensor}
