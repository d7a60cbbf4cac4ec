"""The hashes by which references are sent to buckets and put in order."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._records.columns import spans
from .._runtime.arrays import Hashes, is_set, numbers
from .hashing import halves, hash_categories, hash_text, mix
from .references import References, with_piece
from .spellings import plain_numbers

_HEX = np.frombuffer(bytes(range(256)).hex().encode(), np.uint16)


@dataclass(frozen=True)
class Keys:
    seed: int
    has_ids: bool
    has_id_column: bool = False  # then `3` and `3.0` are one id

    def by_id(self, references: References) -> Hashes:
        """The same for an input, its pieces, and the earlier examples that had its id."""
        if not self.has_ids:
            return self.by_content(references)
        ids = references.input_ids()
        ids = plain_numbers(ids, are_ids=True) if self.has_id_column else ids
        return mix(hash_text(ids), self.seed)

    def by_content(self, references: References) -> Hashes:
        """The same for identical inputs and their pieces. Unread files are spread by id."""
        keys = halves(references.fingerprint)[0]
        if references.fingerprint.null_count:
            keys = np.where(is_set(references.fingerprint), keys, hash_text(references.id))
        return mix(keys, self.seed)

    def by_order(self, references: References) -> Hashes:
        """The shuffled order: a seeded hash of each example's id."""
        if self.has_ids:
            return mix(hash_text(references.id), self.seed)
        occurrences = numbers(references.occurrence).astype(np.uint64)
        return mix(mix(example_hashes(references), occurrences), self.seed)


def input_hashes(references: References) -> Hashes:
    """The half of the fingerprint that did not choose the bucket, so it differs within one."""
    return halves(references.fingerprint)[1]


def example_hashes(references: References) -> Hashes:
    """Like `input_hashes`, but different for each piece of an input."""
    hashes, pieces = input_hashes(references), references.piece
    if pieces.null_count == len(pieces):
        return hashes
    return np.where(is_set(pieces), mix(hashes, hash_categories(pieces)), hashes)


def with_ids(references: References) -> References:
    """Rows without ids get theirs: the fingerprint in hexadecimal, and the occurrence."""
    if not references.id.null_count:
        return references
    marks = references.fingerprint
    raw = np.frombuffer(marks.buffers()[1], np.uint8, 16 * len(marks), 16 * marks.offset)
    digits = spans(_HEX[raw], np.arange(len(marks) + 1) * 32).view(pa.large_string())
    occurrences = pa.array(numbers(references.occurrence)).cast(pa.string())
    ids = pc.binary_join_element_wise(digits.cast(pa.string()), occurrences, "-")
    return references.replace(id=with_piece(ids, references.piece))
