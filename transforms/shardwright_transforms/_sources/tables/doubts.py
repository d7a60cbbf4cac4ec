"""Signs that a column, as it will be stored, is not what its maker meant."""

import shlex
from collections.abc import Collection, Iterator

import numpy as np

from ..._errors import DataError
from ..._model.source import Setting
from ..._model.wording import some
from . import units
from .evidence import Evidence
from .facts import Facts
from .kinds import Kind
from .samples import SAMPLED_FLOATS, ColumnSample

_MAX_DOUBTS = 10


def column_doubts(
    evidence: Evidence, setting: Setting, kinds: dict[str, Kind], declared: Collection[str]
) -> tuple[str, ...]:
    """`kinds` are those of the inputs and targets. The user chose the type of the `declared`."""
    if setting.predicting:
        return ()
    found = list(_mixed_decimal_marks(evidence, setting, kinds))
    # A refresh keeps each column's type and reading.
    build = "build a new dataset with" if setting.previous else "give"
    for name, kind in kinds.items():
        facts, sample = evidence.columns[name], evidence.samples.get(name, ColumnSample())
        if kind.dtype == "float32" and name not in declared and "rounded" not in facts.spots:
            found += _merged_floats(name, sample, build)
        if kind.dtype == "string" and name not in declared:
            found += _amounts_as_text(name, facts, sample, build)
        if kind.dtype == "string" and setting.recipe.trim_spaces is None:
            found += _spaces(name, sample, build)
    if len(found) > _MAX_DOUBTS:
        found[_MAX_DOUBTS:] = [f"There are {len(found) - _MAX_DOUBTS:,} more such warnings."]
    return tuple(found)


def unit_of(facts: Facts, sample: ColumnSample) -> str | None:
    """The unit that most cells have, if no cell has another.

    A bare number counts as another, as in `500` beside `2k`, except among amounts of money.
    """
    if len(sample.units) != 1 or 2 * sample.units.total() <= facts.counts["values"]:
        return None
    [unit] = sample.units
    return unit if units.is_currency(unit) or not facts.counts["numbers"] else None


def _types(name: str, dtype: str) -> str:
    return "--types " + shlex.quote(f"{name}={dtype}")


def _merged_floats(name: str, sample: ColumnSample, build: str) -> Iterator[str]:
    """Among millions of numbers some always meet in float32, which is no loss by itself.

    It is one where the numbers lie close together for their size, as times and coordinates do, or
    where they are so large that hundredths are lost.
    """
    if not sample.floats:
        return
    lows, highs = np.array(sorted(sample.floats.values())).T
    size, gaps = np.maximum(np.abs(lows), np.abs(highs)), highs - lows
    close = highs.max() - lows.min() < size.max() / 16
    # A difference in the last digits of a float64 is left over from arithmetic.
    merged = np.flatnonzero((gaps > size * 1e-14) & (close | (gaps > 0.005)))
    if len(merged) > (0 if len(lows) < SAMPLED_FLOATS else SAMPLED_FLOATS // 50):
        low, high = float(lows[merged[0]]), float(highs[merged[0]])
        yield (
            f"float32 merges distinct values of the column {name!r}: {low!r} and {high!r} are "
            f"both stored as {float(np.float32(low))!r}. To keep them apart, {build} "
            f"{_types(name, 'float64')}."
        )


def _amounts_as_text(name: str, facts: Facts, sample: ColumnSample, build: str) -> Iterator[str]:
    amounts = sample.amounts
    if 2 * amounts.counts["numbers"] <= facts.counts["values"] or "code" in amounts.spots:
        return
    seen = f"The column {name!r} holds amounts such as {sample.first_amount}, but is stored as text"
    keep = f"{_types(name, 'string')} says that text is meant."
    if unit := unit_of(facts, sample):
        yield (
            f"{seen}. To read them as numbers without the {unit!r}, {build} "
            f"{_types(name, 'float32')}. {keep}"
        )
    elif all(map(units.is_common, sample.units)):
        bare = " and none" if facts.counts["numbers"] else ""
        yield (
            f"{seen}. Their units differ ({some(sorted(sample.units))}{bare}), so write them in "
            f"one unit to have numbers. {keep}"
        )


def _spaces(name: str, sample: ColumnSample, build: str) -> Iterator[str]:
    spellings: dict[str, str] = {}
    for text in sorted(sample.texts or ()):
        first = spellings.setdefault(" ".join(text.split()), text)
        if first != text and text.strip():
            yield (
                f"The column {name!r} has values that differ only in spaces, such as {first!r} and "
                f"{text!r}. To make them one, {build} --trim-spaces. --no-trim-spaces says that "
                "they are meant."
            )
            return


def _mixed_decimal_marks(
    evidence: Evidence, setting: Setting, kinds: dict[str, Kind]
) -> Iterator[str]:
    """One file's decimal mark says little about another's, which may come from another program."""
    for name, kind in kinds.items():
        if setting.recipe.decimal_mark or kind.dtype == "string" or name not in evidence.samples:
            continue
        showing = evidence.signed("decimal mark " + kind.mark)
        for (sign, file), spot in sorted(evidence.samples[name].ambiguous.items()):
            divides_cells = sign == "," and "," in evidence.signed("delimiter")
            if sign == kind.mark or not showing or file in showing or divides_cells:
                continue
            problem = (
                f"In the column {name!r}, {spot} could have a decimal mark or a sign between "
                f"thousands. {min(showing)} has {kind.mark!r} as its decimal mark, but {file} "
                f"shows none. If it is thousands, give --decimal-mark {kind.mark} and otherwise "
                "save all the files with one decimal mark."
            )
            if setting.previous is None:
                raise DataError(problem)
            yield f"{problem} It was read as thousands."
            break
