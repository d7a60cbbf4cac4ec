"""Blocks of rows on their way through a build: Arrow tables, worked on as NumPy columns.

A column that is null throughout may be left out of a block, so that it costs nothing to shuffle.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .._model.hashing import Hashes
from .._model.references import REFERENCE

Block = Any
Mask = NDArray[np.bool_]
Numbers = NDArray[np.int64]

_TYPES = {item.name: item.type for item in REFERENCE} | {
    "time": pa.int64(),
    "source_format": pa.string(),
    "source_height": pa.int32(),
    "source_width": pa.int32(),
    "shard": pa.string(),
    "offset": pa.int64(),
    "length": pa.int64(),
    "pinned": pa.bool_(),  # the user or the previous version chose the split
    "occurrence": pa.int32(),  # among identical rows that have no id
    "twins": pa.int32(),  # the size of its set of identical inputs, if it has any
    "twin_group": pa.uint64(),  # the hash of a group that one of those is in
    "change": pa.int8(),  # since the previous version
    "was": pa.string(),  # its split there
    "named_again": pa.bool_(),  # an earlier example whose id is still in the source
    "deleted_in": pa.int32(),
    "old": pa.int32(),  # the earlier shards that hold its bytes, by position
    "kind": pa.string(),  # of a set in the list of duplicates
    "set": pa.string(),
    "conflict": pa.bool_(),
    "leak": pa.bool_(),
    "copy": pa.bool_(),  # the whole earlier record is still right
}


def column(block: Block, name: str) -> Any:
    if (position := block.schema.get_field_index(name)) >= 0:
        found = block.column(position)
        return found.chunk(0) if found.num_chunks == 1 else found.combine_chunks()
    return pa.nulls(len(block), _TYPES[name.partition(".")[0]])


def numbers(block: Block, name: str, null: int = 0) -> NDArray[Any]:
    values = column(block, name)
    result: NDArray[Any] = (values.fill_null(null) if values.null_count else values).to_numpy()
    return result


def flags(values: Any) -> Mask:
    """An Arrow array of truth values, with null as false."""
    return np.array(values.fill_null(False).to_numpy(zero_copy_only=False), np.bool_)


def present(block: Block, name: str) -> Mask:
    return flags(column(block, name).is_valid())


def same(first: Any, second: Any) -> Mask:
    """Equality in which two nulls are equal."""
    return flags(pc.equal(first, second)) | flags(pc.and_(first.is_null(), second.is_null()))


def with_columns(block: Block, **columns: Any) -> Block:
    arrays = dict(zip(block.schema.names, block.columns, strict=True))
    for name, values in columns.items():
        kind = _TYPES.get(name.partition(".")[0])
        if isinstance(values, str):
            values = pa.repeat(values, len(block))
        arrays[name] = values if isinstance(values, pa.Array) else pa.array(values, kind)
    return pa.table(arrays)


def only(block: Block, names: Iterable[str]) -> Block:
    """Exactly these columns, whether or not the block has them."""
    return pa.table({name: column(block, name) for name in names})


def without(block: Block, *names: str) -> Block:
    return block.select([name for name in block.schema.names if name not in names])


def lean(block: Block) -> Block:
    """The block less its all-null columns."""
    names = block.schema.names
    empty = [n for n in names if n in _TYPES and block[n].null_count == len(block)]
    return without(block, *empty) if len(empty) < len(names) else block


def where(block: Block, mask: Mask) -> Block:
    return block if mask.all() else block.filter(mask)


def concat(blocks: Sequence[Block]) -> Block:
    if not blocks:
        return pa.table({"id": pa.nulls(0, pa.string())})
    return pa.concat_tables(blocks, promote_options="default")


def pick(values: Any, positions: NDArray[Any]) -> Any:
    """`take`, with null for a negative position."""
    return values.take(pa.array(positions, mask=positions < 0))


def categories(values: Any) -> tuple[list[Any], NDArray[np.int32]]:
    """The distinct values, None among them, and which one each row has."""
    if len(values) and values.null_count == len(values):
        return [None], np.zeros(len(values), np.int32)
    coded = pc.dictionary_encode(values, null_encoding="encode")
    return coded.dictionary.to_pylist(), coded.indices.to_numpy()


def count_values(values: Any) -> Counter[Any]:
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


def find(wanted: NDArray[Any], among: NDArray[Any]) -> Numbers:
    """The first position of each wanted value, or -1."""
    return positions_in(pa.array(wanted), pa.array(among))


def positions_in(wanted: Any, among: Any) -> Numbers:
    found = pc.index_in(wanted, value_set=among, skip_nulls=True).fill_null(-1)
    return np.array(found.to_numpy(), np.int64)


def bucket_of(keys: Hashes, buckets: int) -> Numbers:
    """Buckets are ranges of keys, so that any number of them gives one order."""
    return ((keys >> np.uint64(32)) * np.uint64(buckets) >> np.uint64(32)).astype(np.int64)
