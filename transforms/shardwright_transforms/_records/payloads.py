"""A column's values as the payloads that a record stores, for a whole block at once."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from .columns import Column, offsets_of, spans, unspan
from .examples import Stored, by_length, join, lengths_of
from .tensors import tensor_header
from .wire import prefix, varints


def integers(column: Column) -> Stored:
    data, sizes = varints(column.values.astype(np.int64, copy=False).view(np.uint64))
    offsets = column.offsets if sizes is None else offsets_of(sizes)[column.offsets]
    return Stored("int64_list", spans(data, offsets))


def shapes(column: Column) -> Stored:
    return integers(Column.from_numpy(column.shapes))


def floats(column: Column) -> Stored:
    values = np.ascontiguousarray(column.values, "<f4")
    return Stored("float_list", spans(values, column.offsets * 4))


def one_string(column: Column) -> Stored:
    return Stored("bytes_list", column.values)


def strings(column: Column) -> Stored:
    return Stored("bytes_list", _tagged(column, field=1), tagged=True)


def raw(column: Column) -> Stored:
    values = np.ascontiguousarray(column.values)
    return Stored("bytes_list", spans(values.view(np.uint8), column.offsets * values.itemsize))


def tensors(column: Column, dtype: str) -> Stored:
    distinct, which = np.unique(column.shapes, axis=0, return_inverse=True)
    heads = pa.array([tensor_header(dtype, each) for each in distinct.tolist()], pa.large_binary())
    values = _tagged(column, field=8) if dtype == "string" else raw(column).payloads
    return Stored("bytes_list", join(heads.take(which), values))


def _tagged(column: Column, field: int) -> Any:
    """Each example's strings end to end, every one behind its protobuf tag and length."""
    heads, _ = by_length(lengths_of(column.values), partial(prefix, field))
    data, bounds = unspan(join(heads, column.values))
    return spans(data, bounds[column.offsets])
