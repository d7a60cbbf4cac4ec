"""The reasons not to publish what a run has found."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from .._errors import DataError
from .._model.manifest import Manifest
from .._model.recipe import Recipe
from .._model.recipe.amounts import Limit
from .._model.references import Change
from .._model.schema import Schema
from .._model.source import Layout
from .census import LIMIT, Census
from .kept_classes import check_kept_classes
from .rereading import mistaken, unrecognised

SUPERSEDED = "superseded"
# The user asked for these to be dropped, so they are no sign of bad data.
_ASKED_FOR = ("duplicate", SUPERSEDED)
_CORRECTIONS = "If later rows are corrections, give --repeated-ids last."
_SUBSET_OPTIONS = ("keep_classes", "limit")


def check_inputs(census: Census, source: str | None) -> None:
    if not census.inputs:
        raise DataError(
            f"{source or 'The source'} holds no examples. Check the path, and that it is mounted."
        )


def check_subset(recipe: Recipe, layout: Layout, census: Census, earlier: Sequence[str]) -> None:
    """`earlier` are the previous version's classes, which may have no inputs just now."""
    if recipe.keep_classes and layout.task in ("classify", "multilabel", "regress", None):
        known = {*census.offered.classes, *layout.classes, *earlier, *(recipe.classes or ())}
        check_kept_classes(recipe.keep_classes, known)


def excess_rejects(limit: str, census: Census, is_refresh: bool = False) -> str | None:
    """Rejects from before `--limit` are a share of all inputs, and later ones of its subset."""
    early = census.screened
    if early and (
        stop := too_many_rejects(
            limit, early, census.considered + census.skipped[LIMIT], "", is_refresh
        )
    ):
        return stop
    return too_many_rejects(
        limit, census.rejects - early, census.considered - early.total(), "", is_refresh
    )


def too_many_rejects(
    limit: str, rejects: Counter[str], inputs: int, which: str = "", is_refresh: bool = False
) -> str | None:
    """One bad file is a large share of a few, so a refresh allows one reject more than a share."""
    faults = Counter(
        {reason: count for reason, count in rejects.items() if reason not in _ASKED_FOR}
    )
    reasons = ", ".join(f"{reason} {count:,}" for reason, count in sorted(faults.items()))
    if not which and 0 < faults.total() == inputs:
        return f"All {inputs:,} inputs were rejected ({reasons})."
    allowed = Limit.parse(limit)
    is_lenient = is_refresh and allowed.relative and allowed.value > 0 and faults.total() < inputs
    if allowed.allows(faults.total() - is_lenient, inputs):
        return None
    return (
        f"{faults.total():,} of {inputs:,} {which}inputs were rejected ({reasons}), more than "
        f"--max-rejects {limit}. Mend them, or raise that limit."
    )


def main_reject(census: Census) -> str:
    """A sentence with the fix, if most rejects have one reason."""
    faults = Counter({r: count for r, count in census.rejects.items() if r not in _ASKED_FOR})
    for reason, count in faults.most_common(1):
        if 2 * count > faults.total() and reason in census.first_rejects.by_reason:
            name, detail = census.first_rejects.by_reason[reason]
            advice = f" {_CORRECTIONS}" if reason == "repeated-id" else ""
            return f" The main reason is {reason}, as for {name}: {detail.rstrip('.')}.{advice}"
    return ""


def repeat_warnings(recipe: Recipe, census: Census) -> Iterator[str]:
    if recipe.id_column and recipe.repeated_ids == "first" and census.rejects["repeated-id"]:
        yield f"Of the rows that share an id, the first was kept. {_CORRECTIONS}"


def lost_split(added: Iterable[str], census: Census) -> str | None:
    """A source given with --add-split may be too small to pass --max-rejects, and all be bad."""
    left = {split for split, _ in census.labels.splits}
    for name in sorted(set(added) - left):
        return (
            f"No example is left of --add-split {name}: its inputs were all rejected or filtered "
            "out. Mend them, or leave that option out."
        )
    return None


def check_some_are_left(census: Census) -> None:
    if not census.considered:
        raise DataError(
            f"None of the {census.inputs:,} inputs has a class of --keep-classes. Name others."
        )
    if not census.usable:
        raise DataError(
            f"The steps left no example: {census.filtered:,} were filtered out, and "
            f"{census.rejects.total():,} rejected. A step has to return the rows that it keeps."
        )


def check_loss(recipe: Recipe, census: Census, previous: Manifest, reread_by: str) -> None:
    """`reread_by` names the options for reading that have changed, if any have."""
    limit, source, before = recipe.max_loss, recipe.source, previous.counts["written"]
    changes = changes_of(census, previous)
    lost = changes["deleted"] - census.reworked + mistaken(changes, reread_by)
    now = recipe._declared()
    if any(now.get(name) != previous.recipe.get(name) for name in _SUBSET_OPTIONS):
        lost -= census.skipped.total()  # a smaller subset was asked for
    allowed, strangers = Limit.parse(limit), unrecognised(changes, reread_by) if reread_by else 0
    if allowed.allows(max(0, lost - strangers), before):
        if recipe.resplit or len(previous.splits) < 2 or allowed.allows(max(0, lost), before):
            return
        raise DataError(
            f"After the change of {reread_by}, {strangers:,} of the {before:,} examples of version "
            f"{previous.version} have other values and no id that they had, so they cannot keep "
            "their splits. Add --resplit to deal all anew: test examples may then move to `train`."
        )
    raise DataError(
        f"{lost:,} of the {before:,} examples of version {previous.version} "
        f"are gone from {source or 'the source'}, more than --max-loss {limit}. "
        "Check that it is mounted and complete. If that is meant, use --max-loss 100%."
    )


def changes_of(census: Census, previous: Manifest | None) -> dict[str, int]:
    """What became of the previous version's examples."""
    counts = census.changes
    kept = {
        "changed": min(counts[Change.CHANGED], census.replaced) + counts[Change.ALTERED],
        "relabelled": counts[Change.RELABELLED],
        "moved": counts[Change.MOVED],
        "unchanged": counts[Change.UNCHANGED],
    }
    before = previous.counts["written"] if previous else 0
    survivors = sum(kept.values())
    return {"added": counts.total() - survivors, **kept, "deleted": before - survivors}


def check_same_features(before: Schema, now: Schema) -> None:
    """Readers of a dataset count on its features, so only new options or steps may change them."""
    for old in before:
        if old.role == "one_hot":
            continue
        if old.name not in now:
            problem = "is gone from the source"
        elif (new := now[old.name]).dtype != old.dtype or new.shape != old.shape:
            problem = f"was {old.dtype} {old.shape}, and is now {new.dtype} {new.shape}"
        else:
            continue
        raise DataError(
            f"The feature {old.name!r} {problem}. Mend the source, or build a new dataset."
        )
