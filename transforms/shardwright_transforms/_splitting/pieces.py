"""Pieces: the examples that a step made of one input, such as tiles. They share its split."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._model.hashing import hash_categories, hash_text, mix
from .._model.references import References
from .._runtime.arrays import Hashes, Mask, Numbers, find, is_set, numbers
from .._runtime.streaming import Blocks
from .plan import SplitPlan


def links(references: References, plan: SplitPlan) -> tuple[Hashes, Mask] | None:
    if not has_pieces(references):
        return None
    # Copies that may part differ in the low bits alone, since the high ones chose the bucket.
    keys = plan.keys.by_content(references)
    own = mix(keys, numbers(references.occurrence).astype(np.uint64)) >> np.uint64(32)
    return keys ^ own, is_set(references.piece)


def any_pieces(rows: Blocks[References]) -> bool:
    return any(map(has_pieces, rows))


def has_pieces(references: References) -> bool:
    return bool(references.piece.null_count < len(references))


def first_pieces(references: References) -> Numbers:
    """For each row, the position of the first row that came from the same input."""
    keys = _input_keys(references)
    return find(keys, keys)


def as_inputs(references: References, order: NDArray[Any]) -> tuple[Blocks[References], Numbers]:
    """For each input its first row in `order`, and which of those inputs each row came from."""
    firsts, owners = np.unique(first_pieces(references.take(order)), return_inverse=True)
    inputs = references.take(order[firsts])
    inputs = inputs.replace(id=inputs.input_ids(), piece=None)
    return Blocks(lambda: [inputs]), owners[np.argsort(order)]


def _input_keys(references: References) -> Hashes:
    if not references.id.null_count:
        return hash_text(references.input_ids())
    return mix(hash_categories(references.file), numbers(references.row).view(np.uint64))
