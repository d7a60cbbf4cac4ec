"""The block that every source yields: one row per input, small enough to shuffle."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from .hashing import FINGERPRINT

# Columns that a source carries for its own `columns` step have names that start with this.
CARRIED = "."

REFERENCE = pa.schema(
    [
        # Null when the source has no ids: it is then made from the fingerprint.
        ("id", pa.string()),
        # The place in the source. It orders --no-shuffle and names a reject that has no id.
        ("file", pa.string()),
        ("row", pa.int64()),
        # A class's name; a sorted JSON list of names for multilabel; for regression, any text that
        # changes with the target. Null only in an unlabelled split.
        ("label", pa.string()),
        ("split", pa.string()),  # the user's own, after `split_name`
        ("group", pa.string()),
        # An image file to fingerprint and decode, with its size and time if the source knows them.
        ("path", pa.string()),
        ("size", pa.int64()),  # without a path: the bytes that `columns` will read, if any
        ("mtime", pa.int64()),
        # Of the input features, never the label. Null for an image file.
        ("fingerprint", FINGERPRINT),
        # A hash of what is stored but is in neither the fingerprint nor the label.
        ("extra", pa.uint64()),
        # With a reason, the row is a reject. With `ignored` as well, it is not an input at all.
        ("reason", pa.string()),
        ("detail", pa.string()),
        ("ignored", pa.bool_()),
    ]
)


def references(count: int, carried: Mapping[str, Any] | None = None, **columns: Any) -> Any:
    """A block of references. A column is an array, a list, or one value for all; else null.

    All blocks with usable rows carry the same columns. A block of rejects alone needs none.
    """
    assert set(columns) <= set(REFERENCE.names), set(columns)
    arrays = {item.name: _array(columns.get(item.name), item.type, count) for item in REFERENCE}
    return pa.table(arrays | {CARRIED + name: array for name, array in (carried or {}).items()})


def carried(block: Any, name: str) -> Any:
    return block[CARRIED + name].combine_chunks()


def _array(value: Any, kind: Any, count: int) -> Any:
    if value is None:
        return pa.nulls(count, kind)
    if isinstance(value, str | int | bytes):
        return pa.repeat(pa.scalar(value, kind), count)
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return value.cast(kind)
    return pa.array(value, kind)
