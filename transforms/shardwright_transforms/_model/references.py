"""References: a row for each input or example, small enough to shuffle.

Every column that passes between the stages of a build is declared here.
"""

from collections.abc import Iterable
from enum import IntEnum
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._runtime.arrays import ArrowArray, Numbers, numbers
from .._runtime.blocks import Block, Field
from .hashing import FINGERPRINT
from .objects.columns import ANNOTATION, OUTLINES, PLACED

# What stands between an input's id and a piece's number.
PIECE_MARK = "#"


class Change(IntEnum):
    """How an example differs from the previous version."""

    ADDED = 0
    CHANGED = 1  # by its id; whether the earlier example is really gone is known only in total
    UNCHANGED = 2
    MOVED = 3
    RELABELLED = 4
    ALTERED = 5  # the same input and label, but something else that is stored with it differs


class References(Block):
    # From the source. It may also add carried columns, for its own `load` and `read_files`.

    id = Field(pa.string())  # null if the source has none: it is then made from the fingerprint
    # The place in the source. It orders --no-shuffle, and names a reject that has no id.
    file = Field(pa.string())
    row = Field(pa.int64())
    # A class's name; a sorted JSON list of names if there may be several; for regression, any text
    # that changes with the target. Null only in an unlabelled split.
    label = Field(pa.string())
    split = Field(pa.string())  # the user's own, until the example is packed
    source_split = Field(pa.string())  # the same, for the index of a version that remembers files
    group = Field(pa.string())
    order_value = Field(pa.int64())  # sorts as its value of --order-by does; see `Scale`
    path = Field(pa.string())  # for the source alone
    size = Field(pa.int64())  # the bytes that the source has yet to read for this input
    time = Field(pa.int64())  # of its file, in nanoseconds
    fingerprint = Field(FINGERPRINT)  # of the inputs, never the label; null for an unread file
    metadata_hash = Field(pa.uint64())  # of what is stored, but is in no fingerprint or label
    source_format = Field(pa.string())  # of its image; a guess until the file has been read
    reason = Field(pa.string())  # with one, the row is a reject
    detail = Field(pa.string())
    ignored = Field(pa.bool_())  # with a reason: the file is no input at all
    annotation = Field(ANNOTATION)  # the objects in its image, until they are placed
    image_id = Field(pa.int64())  # the source's own number for an annotated image

    # From converting

    source_height = Field(pa.int32())
    source_width = Field(pa.int32())
    orientation = Field(pa.int8())  # from EXIF; the size above is the upright one
    stored_height = Field(pa.int32())  # of an annotated image that went through steps
    stored_width = Field(pa.int32())
    placed = Field(PLACED)  # its objects as they are stored
    outlines = Field(OUTLINES)
    mask_summary = Field(pa.string())  # of its stored mask; see `masks/summary.py`
    annotation_hash = Field(pa.uint64())  # of its stored boxes or mask, to compare duplicates
    signature = Field(pa.binary())  # of its first image file, for finding near-duplicates
    brightness = Field(pa.float32())  # the mean of its first picture
    part = Field(pa.string())  # the file with its converted values, if this run converted it
    piece = Field(pa.string())  # "3" if a step gave a list and this was its fourth row
    pieces = Field(pa.int32())  # how many rows the steps made of its input, filtered ones too
    filtered_by = Field(pa.string())  # the step or option that left it out
    input_label = Field(pa.string())  # its label before the steps

    # From the previous version

    previous_split = Field(pa.string())
    change = Field(pa.int8())
    previous_shard = Field(pa.int32())  # the position of the shard that has its converted values
    record_is_current = Field(pa.bool_())  # the whole record there is still right
    record_number = Field(pa.int64())  # of this very example there, counted through all shards
    deleted_in = Field(pa.int32())  # the version from which an earlier example is absent
    id_in_use = Field(pa.bool_())  # some input still has an earlier example's id
    stands_for = Field(pa.int64())  # so many examples of an untouched shard; see `untouched.py`

    # From grouping

    copies = Field(pa.int32())  # the size of its set of identical inputs, if it is in one
    occurrence = Field(pa.int32())  # its position in that set
    group_of_copy = Field(pa.uint64())  # the hash of a group that one of that set is in
    near_set = Field(pa.uint64())  # its set of near-duplicates, if it is in one
    split_of_near_set = Field(pa.string())  # of a member of that set that has been deleted

    # From splitting

    pinned = Field(pa.bool_())  # the user or the previous version chose its split
    split_number = Field(pa.int16(), required=True)  # -1 until its place in the order decides
    stratum = Field(pa.int32(), required=True)
    order_key = Field(pa.uint64(), required=True)
    order_bucket = Field(pa.int32())  # where it goes if its earlier shard is not kept after all

    # Where its record is. With several streams, the others have `offset.NAME` and `length.NAME`.

    shard = Field(pa.string())
    offset = Field(pa.int64())
    length = Field(pa.int64())

    def record_spans(self, suffix: str) -> tuple[Numbers, Numbers]:
        """The offsets and lengths of the records in one stream."""
        return numbers(self.column("offset" + suffix)), numbers(self.column("length" + suffix))

    def input_ids(self) -> ArrowArray:
        """The ids without the number that a piece has."""
        if self.piece.null_count == len(self):
            return self.id
        stripped = pc.replace_substring_regex(self.id, f"{PIECE_MARK}[0-9.]+$", "")
        return pc.if_else(self.piece.is_valid(), stripped, self.id)

    def names(self) -> ArrowArray:
        """What messages and lists call each row: its id, or else its place in the source."""
        line = pc.binary_join_element_wise(self.file, self.row.cast(pa.string()), ":")
        return pc.coalesce(self.id, with_piece(pc.coalesce(line, self.file), self.piece))

    def rejecting(self, reason: str, details: Iterable[str | None] | ArrowArray) -> Self:
        """Rows that have a detail become rejects, unless they already are."""
        texts = details if isinstance(details, pa.Array) else pa.array(details, pa.string())
        reasons = pa.array(np.full(len(self), reason), pa.string(), mask=np.array(texts.is_null()))
        return self.replace(
            reason=pc.coalesce(self.reason, reasons), detail=pc.coalesce(self.detail, texts)
        )


class Notes(References):
    """Rows of the list of annotations that were mended or dropped."""

    object = Field(pa.string())  # which one of its image
    action = Field(pa.string())  # "mended" or "dropped"


def with_piece(ids: ArrowArray, pieces: ArrowArray) -> ArrowArray:
    if pieces.null_count == len(pieces):
        return ids
    return pc.coalesce(pc.binary_join_element_wise(ids, pieces, PIECE_MARK), ids)
