"""Comparing a refresh's new and changed examples with the previous version's.

A difference is a finding if chance cannot explain it, and if it is large enough to matter. The
first keeps small days quiet and the second large ones, so no threshold depends on the data.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from .._model.labels import names_in
from .._model.wording import counted, some
from .evidence import Finding, evidence, evidence_needed
from .moving import moves_naturally
from .prediction import hits
from .sample import Sample, Values, are_gaps, is_text, without_gaps
from .summary import commonest
from .wording import number, percent, was_and_is

# The least differences that matter, as shares of the examples.
_SHIFT = 0.25  # that crossed some value. A bell curve has then moved by 0.64 deviations.
_SHARE = 0.15  # of one class or category, or of the labels that can be predicted
_JUMP = 0.05  # of gaps or black images, if that triples them
_OUTLIERS = 0.01
_RELABELLED = 0.03

_FAR = 3  # times the old range, beyond its ends
_RARE = 3  # a value seen no more often shows that there are others yet unseen
_LEAST_FOR_CATEGORIES = 20
_BLACK = 8  # of 255
_MOST_SWAPS = 20


@dataclass(frozen=True)
class Novelty:
    """Of a column with few distinct values, from all its rows and not only the sample."""

    known: Collection[str]
    arrived: Counter[str]


@dataclass(frozen=True)
class Context:
    label: str = "label"  # what the user calls it. For regression, it is among the columns.
    task: str | None = None
    categories: Mapping[str, Novelty] = field(default_factory=dict)
    classes: Novelty | None = None
    moving: Collection[str] = ()  # columns that the recipe says move


def compare(old: Sample, new: Sample, context: Context) -> list[Finding]:
    if not (len(old) and len(new)):
        return []
    pairs = {
        name: (old.columns[name], values)
        for name, values in new.columns.items()
        if name in old.columns and is_text(values) == is_text(old.columns[name])
    }
    needed = evidence_needed(len(pairs) + len(new.images) + 1)
    findings: list[Finding] = []
    steady: dict[str, tuple[Values, Values]] = {}
    with np.errstate(all="ignore"):  # the greatest floats overflow
        for name, pair in pairs.items():
            before, now = map(without_gaps, pair)
            is_target = context.task == "regress" and name == context.label
            # A target is missing only in an unlabelled split.
            found = [] if is_target else list(_gaps(name, *pair, needed))
            has_values = len(before) and len(now) and name not in context.moving
            if has_values and (is_target or not moves_naturally(name, before, now)):
                found += _values(name, before, now, needed, context.categories.get(name))
                steady |= {} if found or is_target else {name: pair}
            findings += found
        findings = _with_swaps(findings, pairs, needed)
        findings += (pictures := list(_images(old.images, new.images, needed)))
        inputs = list(steady.values())
        if "brightness" in old.images.keys() & new.images.keys() and not pictures:
            inputs.append((old.images["brightness"], new.images["brightness"]))
        findings += _classes(old.labels, new.labels, context, needed)
        if not any(finding.column == context.label for finding in findings):
            findings += _fit(old, new, inputs, context, needed)
    return findings


def relabelling(label: str, relabelled: int, examples: int) -> Iterator[Finding]:
    """`examples` were in the previous version. A few corrections are no news."""
    share = relabelled / max(1, examples)
    if (relabelled >= 10 and share >= _RELABELLED) or (relabelled >= 4 and share >= _SHIFT):
        text = f"{relabelled:,} of the {examples:,} earlier examples were relabelled"
        yield Finding(label, "relabelled", f"{label}: {text} ({percent(share)})", 0, share)


def since(
    findings: Sequence[Finding], earlier: Sequence[Mapping[str, Any]]
) -> list[dict[str, Any]]:
    """As the manifest has them, given the findings that the previous version was published with.

    A lasting change differs from the bulk for many days, and is `repeated` after the first. A
    return to what was usual before it is left out.
    """
    known = {(each["column"], each["kind"], each["value"]): each for each in earlier}
    result = []
    for finding in findings:
        last, is_repeated = known.get((finding.column, finding.kind, finding.value)), False
        is_event = finding.kind == "new-category" or (
            finding.kind == "relabelled" and finding.now >= _SHARE
        )
        if last and not is_event:
            leeway = abs(last["now"] - last["before"]) / 4
            if finding.kind in ("values", "shares") and abs(finding.now - last["before"]) < leeway:
                continue
            is_repeated = abs(finding.now - last["now"]) <= max(leeway, abs(last["now"]) / 10)
        result.append(finding._asdict() | {"repeated": is_repeated})
    return result


def _gaps(name: str, old: Values, new: Values, needed: float) -> Iterator[Finding]:
    if shares := _jump(are_gaps(old), are_gaps(new), needed):
        text = f"gaps were {percent(shares[0])}, and are {percent(shares[1])}"
        yield Finding(name, "gaps", f"{name}: {text}", *shares)


def _jump(old: Values, new: Values, needed: float) -> tuple[float, float] | None:
    before, now = float(old.mean()), float(new.mean())
    is_large = now - before >= _SHARE or (now - before >= _JUMP and now >= 3 * before)
    is_sure = evidence(old.sum(), len(old), new.sum(), len(new)) >= needed
    return (before, now) if is_large and is_sure else None


def _values(
    name: str, old: Values, new: Values, needed: float, novelty: Novelty | None = None
) -> list[Finding]:
    """The one finding that says most, if there is any."""
    found: list[Finding]
    if is_text(old):
        before, now = Counter(old.tolist()), Counter(new.tolist())
        found = list(_new_categories(name, before, novelty, needed)) if novelty else []
        found += _shares(name, before, len(old), now, len(new), needed)
        found += _lengths(name, old, new, needed)
    else:
        found = [*_shift(name, old, new, needed), *_outliers(name, old, new, needed)]
        if 2 * np.count_nonzero(old) < len(old) and old.any() and new.any():
            found += _shift(name, old[old != 0], new[new != 0], needed, "apart from zeros, ")
    return found[:1]


def _shift(name: str, old: Values, new: Values, needed: float, lead: str = "") -> Iterator[Finding]:
    """Every value is tried as a threshold, as in a Kolmogorov-Smirnov test."""
    old, new = np.sort(old), np.sort(new)
    thresholds = np.union1d(old, new)
    before, now = (np.searchsorted(each, thresholds, side="right") for each in (old, new))
    distance = np.abs(before / len(old) - now / len(new))
    if distance.max() < _SHIFT:
        return
    strength = np.where(distance >= _SHIFT, evidence(before, len(old), now, len(new)), 0)
    if strength[at := strength.argmax()] < needed:
        return
    medians = float(old[len(old) // 2]), float(new[len(new) // 2])
    if not old[len(old) * 3 // 10] <= medians[1] <= old[len(old) * 7 // 10]:
        text = f"the median {was_and_is(*medians)}"
    else:
        shares = percent(1 - before[at] / len(old)), percent(1 - now[at] / len(new))
        text = f"{shares[0]} were above {number(thresholds[at], 6)}, and {shares[1]} are"
    yield Finding(name, "values", f"{name}: {lead}{text}", *medians)


def _outliers(name: str, old: Values, new: Values, needed: float) -> Iterator[Finding]:
    """A change of unit in only some of the rows."""
    margin = _FAR * np.ptp(old)
    far = new[(new < old.min() - margin) | (new > old.max() + margin)]
    share = len(far) / len(new)
    if share >= _OUTLIERS and evidence(0, len(old), len(far), len(new)) >= needed:
        text = (
            f"values were from {number(old.min())} to {number(old.max())}, and {percent(share)} "
            f"are far outside that, such as {number(np.sort(far)[len(far) // 2])}"
        )
        yield Finding(name, "outliers", f"{name}: {text}", 0, share)


def _lengths(name: str, old: Values, new: Values, needed: float) -> Iterator[Finding]:
    """Free text has no common values to go by."""
    before, now = (np.fromiter(map(len, texts), np.float64) for texts in (old, new))
    for found in _shift(name, before, now, needed):
        if max(found.before, found.now) >= 1.5 * min(found.before, found.now):
            text = f"the median length {was_and_is(found.before, found.now)}"
            yield found._replace(kind="lengths", message=f"{name}: {text}")


def _new_categories(
    name: str, sampled: Counter[str], novelty: Novelty, needed: float
) -> Iterator[Finding]:
    """In a closed set of values any new one is news. With a tail of rare ones, only a flood is."""
    known = {"", *novelty.known, *sampled}
    novel = Counter({text: n for text, n in novelty.arrived.items() if text not in known})
    if not novel or sampled.total() < _LEAST_FOR_CATEGORIES:
        return
    rare = sum(max(1, sampled[text]) for text in known - {""} if sampled[text] <= _RARE)
    count, total, before = novel.total(), novelty.arrived.total(), sampled.total()
    rare = min(rare, before)
    is_flood = count / total >= max(_OUTLIERS, 3 * rare / before)
    if not rare or (is_flood and evidence(rare, before, count, total) >= needed):
        text = (
            f"{some(commonest(novel, len(novel)))} {'is' if len(novel) == 1 else 'are'} new, "
            f"in {counted(count, 'example')}"
        )
        yield Finding(name, "new-category", f"{name}: {text}", 0, count / total)


def _shares(
    name: str, old: Counter[str], of_old: int, new: Counter[str], of_new: int, needed: float
) -> Iterator[Finding]:
    """Of the value that grew most, or else of the one that shrank most."""
    moved = [
        (new[text] / of_new - old[text] / of_old, text)
        for text in {*old, *new}
        if abs(new[text] / of_new - old[text] / of_old) >= _SHARE
        and evidence(old[text], of_old, new[text], of_new) >= needed
    ]
    if moved:
        text = max(moved)[1] if max(moved)[0] > 0 else min(moved)[1]
        before, now = old[text] / of_old, new[text] / of_new
        message = f"{name}: {text!r} was {percent(before)}, and is {percent(now)}"
        yield Finding(name, "shares", message, before, now, text)


def _with_swaps(
    findings: list[Finding], pairs: Mapping[str, tuple[Values, Values]], needed: float
) -> list[Finding]:
    """Say so where each of two columns now looks as the other did."""

    def looks_like(name: str, other: str) -> bool:
        old, new = without_gaps(pairs[other][0]), without_gaps(pairs[name][1])
        if is_text(old) != is_text(new) or not (len(old) and len(new)):
            return False
        return not _values(name, old, new, needed / 2)

    moved = [finding.column for finding in findings if finding.kind != "gaps"][:_MOST_SWAPS]
    swaps = {a: b for a, b in combinations(moved, 2) if looks_like(a, b) and looks_like(b, a)}
    return [
        each._replace(message=f"{each.message}. It may be swapped with {swaps[each.column]}")
        if each.column in swaps and each.kind != "gaps"
        else each
        for each in findings
    ]


def _images(
    old: Mapping[str, Values], new: Mapping[str, Values], needed: float
) -> Iterator[Finding]:
    for measure in (each for each in new if each in old):
        before, now, name = (
            without_gaps(old[measure]),
            without_gaps(new[measure]),
            f"image {measure}",
        )
        if not (len(before) and len(now)):
            continue
        # Measurements of another depth have their own scale.
        black = min(_BLACK, np.median(before) / 8) if measure == "brightness" else None
        if black is not None and (shares := _jump(before <= black, now <= black, needed)):
            text = f"{percent(shares[0])} of the images were black, and {percent(shares[1])} are"
            yield Finding(name, "black", f"{name}: {text}", *shares)
        else:
            yield from _values(name, before, now, needed)


def _classes(old: Values, new: Values, context: Context, needed: float) -> Iterator[Finding]:
    several = context.task != "classify"
    labels = [Counter(each for each in side.tolist() if each is not None) for side in (old, new)]
    before, now = Counter[str](), Counter[str]()
    for counts, texts in zip((before, now), labels, strict=True):
        for text, count in texts.items():
            counts.update(dict.fromkeys(names_in(text, several), count))
    if all(labels):
        novelty = context.classes or Novelty((), now)
        found = list(_new_categories(context.label, before, novelty, needed))
        found += _shares(context.label, before, labels[0].total(), now, labels[1].total(), needed)
        yield from found[:1]


def _fit(
    old: Sample, new: Sample, inputs: list[tuple[Values, Values]], context: Context, needed: float
) -> Iterator[Finding]:
    if context.task == "classify":
        labels = old.labels, new.labels
        used = [np.array([each is not None for each in side]) for side in labels]
    elif context.task == "regress" and context.label in old.columns.keys() & new.columns.keys():
        labels = old.columns[context.label], new.columns[context.label]
        used = [~are_gaps(side) for side in labels]
    else:
        return
    columns = [(before[used[0]], now[used[1]]) for before, now in inputs]
    if found := hits(columns, labels[0][used[0]], labels[1][used[1]]):
        before, now = (float(each.mean()) for each in found)
        is_sure = evidence(found[0].sum(), len(found[0]), found[1].sum(), len(found[1])) >= needed
        if before - now >= _SHARE and is_sure:
            text = (
                f"{percent(before)} of the labels fitted their inputs, and {percent(now)} do. "
                "They may be inverted or misaligned"
            )
            yield Finding(context.label, "labels", f"{context.label}: {text}", before, now)
