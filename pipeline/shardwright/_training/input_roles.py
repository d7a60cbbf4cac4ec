"""Telling the user what the built-in model makes of text and dates, and what it leaves out."""

import shlex
from collections.abc import Sequence

from shardwright_transforms._errors import DataError
from shardwright_transforms._model.schema import Feature
from shardwright_transforms._model.wording import counted, some

from .._console.terminal import note
from .statistics import Statistics

_MOST_NAMED = 8


def check_something_is_left(
    features: Sequence[Feature], left_out: Sequence[Feature], statistics: Statistics
) -> None:
    """A model of nothing but the flags of gaps would train, and answer the commonest class."""
    names, unused = {each.name for each in features}, {each.name for each in left_out}
    # A run that began before this check goes on with its flags.
    flags = names & {f"{name}_missing" for name in unused} if statistics.revision > 1 else set()
    if names - unused - flags:
        return
    reasons = "; ".join(_why_left_out(each, statistics) for each in left_out[:_MOST_NAMED])
    remains = f" Only the gaps would be seen, in {some(sorted(flags))}." if flags else ""
    fix = "Build the dataset with more rows or other columns, or give your own --model."
    if text := next((each.name for each in left_out if each.name in statistics.texts), None):
        as_date, as_number = (shlex.quote(f"{text}={each}") for each in ("date", "float32"))
        fix = (
            f"If that is dates or numbers, build the dataset with --types {as_date} or "
            f"--types {as_number}. Otherwise add rows or other columns, or give your own --model."
        )
    raise DataError(f"No input is left to learn from: {reasons}.{remains} {fix}")


def describe(
    features: Sequence[Feature], left_out: Sequence[Feature], statistics: Statistics
) -> None:
    names, unused = {each.name for each in features}, {each.name for each in left_out}
    for feature in left_out:
        has_flag = f"{feature.name}_missing" in names
        outcome = "only whether it is empty is used" if has_flag else "it is not used"
        note(f"warning: {_why_left_out(feature, statistics)}, so {outcome}.")
    texts = {name: each for name, each in statistics.texts.items() if name in names - unused}
    if categories := [name for name, column in texts.items() if column.kind == "category"]:
        note(f"Categories: {some(categories, _MOST_NAMED)}.")
    for name, column in texts.items():
        if column.kind == "free text":
            words, runs = len(column.free_text.words), len(column.free_text.runs)
            note(
                f"Free text: {name!r}, split into words. The model knows {words:,} words and "
                f"pairs, and {counted(runs, 'run')} of characters."
            )
    for name, calendar in statistics.calendars.items():
        if name in names - unused:
            cycles = "".join(f", the cycle of the {each.name}" for each in calendar.cycles)
            note(f"Date: {name!r}, as a trend{cycles}.")


def _why_left_out(feature: Feature, statistics: Statistics) -> str:
    if feature.date:
        return f"{feature.name!r} has only one date in train, or none"
    column = statistics.texts.get(feature.name)
    if column is None:
        return f"no value of {feature.name!r} repeats in train"
    if not column.distinct:
        return f"{feature.name!r} is empty in train"
    if column.kind == "category":
        return f"the values of {feature.name!r} are not UTF-8 text"
    return f"{feature.name!r} looks like an id, as its values and words hardly repeat in train"
