"""What a version remembers of its table and array files, so that a refresh need not parse them.

A file's examples are in the index, with their `file` and `row`. The rest is in a list with a row
for each chunk: what the survey saw, and the inputs that did not become examples.
"""

from collections.abc import Collection, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from .._model.recipe import Recipe
from .._model.references import Change, References
from .._runtime.blocks import Field
from .draft import Parent
from .index import PARSED, read_blocks

# Those that the index has for such a source, beside the usual ones.
INDEX_COLUMNS = ("file", "row", "source_split", "order_value")
# All that a source may say of an example, if its files are to be remembered.
SOURCE_COLUMNS = (
    "id", "file", "row", "label", "split", "group", "order_value", "size", "fingerprint",
    "metadata_hash",
)  # fmt: skip

# Options that have no part in what reading a file gives.
_NOT_PARSING = frozenset(
    {
        *("source", "append", "max_rejects", "on_drift", "duplicates", "near_duplicates"),
        *("seed", "shuffle", "shards", "shard_size", "compression", "sink"),
    }
)
_CHUNKS_AT_ONCE = 64


class ParsedChunks(References):
    stamp = Field(pa.string())  # of its file; see `SourceFile`
    evidence = Field(pa.large_binary())  # see `Survey`; as `typed_json`, compressed with zlib
    surveyed_rows = Field(pa.int64())
    carried_bytes = Field(pa.int64())
    usable = Field(pa.int64())  # its inputs that reading did not reject
    left_out = Field(pa.large_binary())  # its rejects and ignored rows, as an Arrow stream


COLUMNS = ("file", "stamp", "evidence", "surveyed_rows", "carried_bytes", "usable", "left_out")


def known_stamps(parent: Parent | None, recipe: Recipe, declared: dict[str, object]) -> set[str]:
    """Those of the files that need not be parsed, as far as is known before the survey."""
    if not (parent and PARSED in parent.manifest.files) or parent.damage.files or recipe.rehash:
        return set()
    if recipe.drop_empty_classes:  # records are copied with the class ids that they have
        return set()
    before = parent.manifest.recipe
    if any(before.get(name) != declared.get(name) for name in {*before, *declared} - _NOT_PARSING):
        return set()
    partly = set(parent.manifest.detected["parsed"]["partly_stored"])
    return {
        row["stamp"]
        for block in read_blocks(parent.version, PARSED, ["file", "stamp"])
        for row in block.to_pylist()
        if row["file"] not in partly
    }


def as_read(earlier: References, has_ids: bool) -> References:
    """Rows of an index as their unchanged files would give them, with records for values."""
    places = [n for n in earlier.table.schema.names if n.partition(".")[0] in ("offset", "length")]
    rows = earlier.select([*SOURCE_COLUMNS, "source_split", "previous_shard", *places])
    rows = rows.replace(split=earlier.source_split, record_is_current=True)
    return rows if has_ids else rows.drop("id")


def with_own_history(rows: References, earlier: References) -> References:
    """Pair each row that `as_read` gave with the one that it was made from."""
    paired = {"previous_split": earlier.split, "record_number": earlier.record_number}
    return rows.replace(change=int(Change.UNCHANGED), **paired)


def read_parsed(parent: Parent, stamps: Collection[str]) -> Iterator[ParsedChunks]:
    """The chunks of these files, one at a time."""
    wanted = pa.array(stamps, pa.string())
    for block in read_blocks(parent.version, PARSED, rows=_CHUNKS_AT_ONCE) if stamps else ():
        found = ParsedChunks(block.filter(pc.is_in(block["stamp"], wanted)))
        yield from (found.slice(n, n + 1) for n in range(len(found)))
