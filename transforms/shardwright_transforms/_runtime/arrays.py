"""Vectorised operations on Arrow and NumPy columns."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

ArrowArray = Any
Mask = NDArray[np.bool_]
Numbers = NDArray[np.int64]
Hashes = NDArray[np.uint64]


def numbers(values: ArrowArray, null: float = 0) -> NDArray[Any]:
    result: NDArray[Any] = (values.fill_null(null) if values.null_count else values).to_numpy()
    return result


def flags(values: ArrowArray) -> Mask:
    """Truth values, with null as false."""
    return np.array(values.fill_null(False).to_numpy(zero_copy_only=False), np.bool_)


def is_set(values: ArrowArray) -> Mask:
    return flags(values.is_valid())


def same(first: ArrowArray, second: ArrowArray) -> Mask:
    """Equality in which two nulls are equal."""
    return flags(pc.equal(first, second)) | flags(pc.and_(first.is_null(), second.is_null()))


def pick(values: ArrowArray, positions: NDArray[Any]) -> ArrowArray:
    """`take`, with null for a negative position."""
    return values.take(pa.array(positions, mask=positions < 0))


def categories(values: ArrowArray) -> tuple[list[Any], NDArray[np.int32]]:
    """The distinct values, None among them, and which one each row has."""
    if len(values) and values.null_count == len(values):
        return [None], np.zeros(len(values), np.int32)
    coded = pc.dictionary_encode(values, null_encoding="encode")
    return coded.dictionary.to_pylist(), coded.indices.to_numpy()


def count_values(values: ArrowArray) -> Counter[Any]:
    names, codes = categories(values)
    return Counter(dict(zip(names, np.bincount(codes).tolist(), strict=True)))


def run_starts(ordered: NDArray[Any]) -> Numbers:
    """Where each run of equal values begins."""
    changes = np.flatnonzero(ordered[1:] != ordered[:-1]) + 1
    return np.concatenate((np.zeros(min(1, len(ordered)), np.int64), changes))


def sums_before(keys: NDArray[Any], weights: Numbers | None = None) -> Numbers:
    """For each row, how many earlier rows have its key, or the sum of their weights."""
    order = np.argsort(keys, kind="stable")
    ordered = np.ones(len(keys), np.int64) if weights is None else weights[order]
    before = np.cumsum(ordered) - ordered
    starts = run_starts(keys[order])
    result = np.empty(len(keys), np.int64)
    result[order] = before - np.repeat(before[starts], np.diff(starts, append=len(keys)))
    return result


def ranges(starts: Numbers, lengths: Numbers) -> Numbers:
    """Every position in each of several ranges, end to end."""
    ends = np.cumsum(lengths, dtype=np.int64)
    return np.asarray(np.repeat(starts - (ends - lengths), lengths) + np.arange(lengths.sum()))


def find(wanted: NDArray[Any], among: NDArray[Any]) -> Numbers:
    """The first position of each wanted value, or -1."""
    return positions_in(pa.array(wanted), pa.array(among))


def positions_in(wanted: ArrowArray, among: ArrowArray) -> Numbers:
    """`find` for Arrow arrays. A null is never found."""
    found = pc.index_in(wanted, value_set=among, skip_nulls=True).fill_null(-1)
    return np.array(found.to_numpy(), np.int64)


def bucket_of(keys: Hashes, buckets: int) -> Numbers:
    """Buckets are ranges of keys, so that any number of them gives one order."""
    return ((keys >> np.uint64(32)) * np.uint64(buckets) >> np.uint64(32)).astype(np.int64)
