"""Pieces: the examples that a step made of one input, such as tiles. They share its split."""

import numpy as np

from .._model.hashing import hash_categories, hash_text, mix
from .._model.references import References
from .._runtime.arrays import Hashes, Numbers, find, numbers


def has_pieces(references: References) -> bool:
    return bool(references.piece.null_count < len(references))


def first_pieces(references: References) -> Numbers:
    """For each row, the position of the first row that came from the same input."""
    keys = _input_keys(references)
    return find(keys, keys)


def as_inputs(references: References) -> tuple[References, Numbers]:
    """One row for each input, in place of its pieces, and which of those each row came from."""
    firsts, owners = np.unique(first_pieces(references), return_inverse=True)
    inputs = references.take(firsts)
    return inputs.replace(id=inputs.input_ids(), piece=None), owners


def _input_keys(references: References) -> Hashes:
    if not references.id.null_count:
        return hash_text(references.input_ids())
    return mix(hash_categories(references.file), numbers(references.row).view(np.uint64))
