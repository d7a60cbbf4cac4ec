"""The Grouper seam: the reasons for which examples must share a split."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._model.references import References
from .._runtime.arrays import Hashes, Mask
from . import duplicates, groups, pieces
from .near_duplicates import members
from .plan import SplitPlan
from .rules import SplitRules


class Grouper(NamedTuple):
    """`links` gives a seeded key for each row, and which rows are linked to all with their key.

    Rows are in buckets by fingerprint, and the high 32 bits of a key must be those of
    `Keys.by_content`, unless the grouper `crosses_inputs`. Rows are then regrouped by key.
    """

    name: str  # of what it keeps together, for messages
    advice: str  # for when that makes the splits miss their shares
    links: Callable[[References, SplitPlan], tuple[Hashes, Mask] | None]
    crosses_inputs: Callable[[SplitRules], bool] = lambda _: False


# Where several link a row, the last one counts, so its units should take in those of the others.
GROUPERS = (
    Grouper("the pieces of an input", "Add inputs, or choose another --split.", pieces.links),
    Grouper("identical inputs", "See --duplicates, or choose another --split.", duplicates.links),
    Grouper("near-duplicates", "See --near-duplicates, or choose another --split.", members.links),
    Grouper(
        "the members of a group",
        "Choose a finer --group-by, or another --split.",
        groups.links,
        lambda rules: rules.has_groups,
    ),
)
ALONE = -1


def unit_keys(references: References, plan: SplitPlan) -> tuple[Hashes, NDArray[np.int8]]:
    """A key that the members of a unit share, and the position of the grouper that gave it."""
    keys, groupers = plan.keys.by_content(references), np.full(len(references), ALONE, np.int8)
    for position, grouper in enumerate(GROUPERS):
        if found := grouper.links(references, plan):
            own, linked = found
            keys[linked], groupers[linked] = own[linked], position
    return keys, groupers
