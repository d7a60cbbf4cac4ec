"""The decisions about splits that need all the examples: which there are, and how large."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from .._errors import DataError
from .._model.folds import fold_name
from .._model.keys import Keys
from .._model.labels import Vocabulary
from .._model.order_values import Scale
from .._model.recipe.amounts import Shares
from .._model.references import Change, References
from .._model.schema import ANNOTATED_TASKS
from .._model.source import Scanned
from .._runtime.arrays import Numbers
from .._versions.draft import Parent
from .appending import Appending
from .census import MAX_LINKS, Census, Labels
from .quotas import spelled, split_totals
from .rules import SplitRules

_USUAL_SHARES: Shares = {"train": 0.8, "validation": 0.1, "test": 0.1}
_MAX_JOINED_GROUPS = 16
# The columns that give the order of --no-shuffle.
PLACE = ("order_value", "file", "row")


@dataclass(frozen=True)
class SplitPlan:
    rules: SplitRules
    keys: Keys
    buckets: int
    vocabulary: Vocabulary
    class_sizes: Counter[str]
    shares: Shares
    totals: tuple[int, ...]  # of the pool, in each split that has a share
    given: Counter[str]  # the examples that the user put in each split
    unlabelled: frozenset[str]
    copies_together: bool
    joined: dict[int, int]  # a group's hash to that of the unit which it is dealt with
    borders: References | None  # between the buckets of an unshuffled order
    lost_split: str | None  # see `Damage`
    has_history: bool  # whether some examples keep the split that they had
    warnings: tuple[str, ...]
    # With --order-by: what its column holds, the values between the buckets in which they are
    # ranked, and then the value at which each split begins, the earliest first.
    scale: Scale | None = None
    order_ranges: tuple[int, ...] = ()
    periods: dict[str, int] = field(default_factory=dict)
    appending: Appending | None = None
    parent: Parent | None = None

    @property
    def splits(self) -> tuple[str, ...]:
        """Those with a share come first."""
        others = set(self.given) - set(self.shares)
        return (*self.shares, *sorted(others, key=lambda n: (n == "test", n != "validation", n)))

    @property
    def train(self) -> int | None:
        """The split in which every class should be."""
        return self.splits.index("train") if "train" in self.shares and self.rules.deals else None

    @property
    def strata(self) -> int:
        """One for each class, and a last one for examples without a class."""
        return len(self.vocabulary.classes) + 1 if self.rules.deals else 1


def plan_splits(
    census: Census, scanned: Scanned, vocabulary: Vocabulary, parent: Parent | None
) -> SplitPlan:
    lost_split = parent.damage.lost_split if parent else None
    rules, labels, warnings = SplitRules.of(scanned.recipe), census.labels, list[str]()
    shares, given = _shares(rules, labels), _given(rules, labels)
    # An annotated image holds many classes, so their number says little about the size of `train`.
    classes = 0 if scanned.layout.task in ANNOTATED_TASKS else len(labels.classes)
    totals = _totals(rules, shares, census.usable - given.total(), classes, warnings)
    together = rules.duplicates == "drop"
    if rules.duplicates == "together":
        # Identical pictures are a leak however many there are. Identical rows may be chance.
        always = bool(scanned.layout.files) or not rules.deals
        together = always or _copies_fit(census, totals, warnings)
    if rules.folds:
        shares, totals = _in_folds(rules, shares, totals)
    warnings += census.files.warnings()
    return SplitPlan(
        rules,
        scanned.keys,
        scanned.buckets,
        vocabulary,
        labels.classes,
        shares,
        tuple(totals.tolist()),
        given,
        _unlabelled(rules, labels, shares, scanned.layout.task is not None),
        together,
        _joined_groups(census.links) if together or census.compared else {},
        None if rules.shuffle else _borders(census.places.rows, scanned.buckets),
        lost_split if lost_split in shares else None,
        not rules.resplit and census.changes[Change.ADDED] < census.usable,
        tuple(warnings),
        scale=scanned.layout.order,
        order_ranges=_order_ranges(census.places.rows, scanned.buckets),
        parent=parent,
    )


def check_splits_early(rules: SplitRules, labels: Labels, has_steps: bool) -> None:
    """Raise for what is wrong with the splits whichever inputs turn out to be bad."""
    shares = _shares(rules, labels)
    if not has_steps:  # which may add examples and labels
        _unlabelled(rules, labels, shares, True)
        pool = labels.splits.total() - _given(rules, labels).total()
        # Whole counts without a rest may add up once the bad inputs are out.
        counted = sum(share for share in shares.values() if isinstance(share, int))
        if "rest" in shares.values() or not 0 < counted <= pool:
            _totals(rules, shares, pool, 0, [])


def _given(rules: SplitRules, labels: Labels) -> Counter[str]:
    given = Counter[str]()
    for (name, _), count in labels.splits.items():
        if name and rules.is_given(name):
            given[name] += count
    return given


def _shares(rules: SplitRules, labels: Labels) -> Shares:
    own = {name for name, _ in labels.splits if name and name not in rules.added}
    if isinstance(rules.split, dict):
        option = "--split-at" if rules.split_at else "--split"
        for name in sorted(filter(rules.is_given, own & set(rules.split))):
            raise DataError(
                f"The source already has a {name!r} split, and {option} only divides `train`. "
                f"Leave {name} out of {option}."
            )
        return rules.split
    if rules.split == "none" or own:
        return {"train": "rest"}
    kept = {name: share for name, share in _USUAL_SHARES.items() if name not in rules.added}
    if len(kept) == len(_USUAL_SHARES):
        return kept
    return kept | {"train": "rest"} if "train" in kept else {"train": "rest"}


def _totals(
    rules: SplitRules, shares: Shares, pool: int, classes: int, warnings: list[str]
) -> Numbers:
    totals = split_totals(shares, pool)
    if rules.split_at:
        return totals
    classes = min(classes, pool) if rules.deals else 0
    if isinstance(rules.split, dict):
        for name, count in zip(shares, totals.tolist(), strict=True):
            if not count and shares[name]:
                raise DataError(
                    f"--split {spelled(shares)} leaves {name!r} empty: there are {pool:,} examples "
                    "to divide. Give it a larger share, or use --split none."
                )
    elif len(shares) > 1 and totals[0] < classes:
        rest = split_totals(dict.fromkeys([*shares][1:], 1 / (len(shares) - 1)), pool - classes)
        totals = np.array([classes, *rest.tolist()], np.int64)
        warnings.append("`train` has more than its share, so that it holds every class.")
    return totals


def _in_folds(rules: SplitRules, shares: Shares, totals: Numbers) -> tuple[Shares, Numbers]:
    """Folds of equal size take the place of `train` and `validation`."""
    count, is_folded = rules.folds or 1, np.array([rules.is_folded(name) for name in shares])
    examples = int(totals[is_folded].sum())
    if examples < count:
        raise DataError(
            f"--folds {count} needs as many examples in `train` and `validation`, and there are "
            f"{examples:,}. Ask for fewer folds, or hold out less."
        )
    folds: Shares = {fold_name(number + 1): "rest" for number in range(count)}
    others = {name: share for name, share in shares.items() if not rules.is_folded(name)}
    sizes = examples // count + (np.arange(count) < examples % count)
    return folds | others, np.concatenate([sizes, totals[~is_folded]])


def _copies_fit(census: Census, totals: Numbers, warnings: list[str]) -> bool:
    """Whether the smaller splits can be filled from sets that are small beside them."""
    if np.count_nonzero(totals) < 2:
        return True
    small = max(1, int(totals[totals > 0].min()) // 2)
    bulky = sum(size * sets for size, sets in census.set_sizes.items() if size > small)
    if bulky <= totals.max():
        return True
    copies = sum((size - 1) * sets for size, sets in census.set_sizes.items())
    warnings.append(
        f"Only {census.usable - copies:,} of the {census.usable:,} examples "
        "are distinct, too few to keep identical ones in one split. They were split like any other."
    )
    return False


def _unlabelled(
    rules: SplitRules, labels: Labels, shares: Shares, has_task: bool
) -> frozenset[str]:
    states: dict[str, set[bool]] = {}
    for name, labelled in labels.splits:
        for split in [name] if name and rules.is_given(name) else shares:
            states.setdefault(split, set()).add(labelled and has_task)
    for split in sorted(split for split, found in states.items() if len(found) > 1):
        raise DataError(
            f"The split {split!r} would hold both labelled and unlabelled examples. Give the "
            "unlabelled ones a split of their own, with --add-split NAME=PATH."
        )
    return frozenset(split for split, found in states.items() if found == {False})


def _joined_groups(links: frozenset[tuple[int, int]]) -> dict[int, int]:
    """Groups that share an input are dealt as one, unless that would tie too many together."""
    leaders: dict[int, int] = {}

    def leader(group: int) -> int:
        while leaders.setdefault(group, group) != group:
            leaders[group] = leaders[leaders[group]]
            group = leaders[group]
        return group

    for link in links if len(links) <= MAX_LINKS else ():
        low, high = sorted(map(leader, link))
        leaders[high] = low
    found = {group: leader(group) for group in list(leaders)}
    sizes = Counter(found.values())
    return {group: unit for group, unit in found.items() if sizes[unit] <= _MAX_JOINED_GROUPS}


def _borders(places: References | None, buckets: int) -> References | None:
    if places is None:
        return None
    order = places.order_by(*PLACE)
    return places.select(PLACE).take(order[np.arange(1, buckets) * len(order) // buckets])


def _order_ranges(places: References | None, buckets: int) -> tuple[int, ...]:
    if places is None or places.order_value.null_count == len(places):
        return ()
    values = np.sort(places.order_value.drop_null())
    return tuple(values[np.arange(1, buckets) * len(values) // buckets].tolist())
