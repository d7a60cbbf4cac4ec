"""Warn about columns that would be stored in another way than their author meant."""

import json
import shlex
import unicodedata
from collections.abc import Callable, Collection, Iterator

import numpy as np

from ..._errors import DataError
from ..._model.source import Setting
from ..._model.wording import some
from . import units
from .column_stats import ColumnStats
from .column_types import ColumnType
from .samples import SAMPLED_COLUMNS, SAMPLED_FLOATS, ColumnSample, ambiguous_cells
from .table_stats import TableStats
from .workbook_cells import UNSAVED

_MAX_DOUBTS = 10


def column_doubts(
    evidence: TableStats, setting: Setting, types: dict[str, ColumnType], declared: Collection[str]
) -> tuple[str, ...]:
    """`types` has the inputs and targets. `declared` are the columns whose type the user chose."""
    if setting.predicting:
        return ()
    found = list(_mixed_decimal_marks(evidence, setting, types))
    # A refresh keeps each column's type, so there the fix needs a new dataset.
    build = "build a new dataset with" if setting.previous else "give"
    floats = [n for n, each in types.items() if each.dtype == "float32" and n not in declared]
    found += _unchecked_floats(floats, evidence, build)
    for name, column_type in types.items():
        stats, sample = evidence.columns[name], evidence.samples.get(name, ColumnSample())
        if column_type.dtype == "float32" and name not in declared:
            found += _merged_floats(name, sample, build)
        if column_type.dtype == "string" and name not in declared:
            found += _amounts_as_text(name, stats, sample, build)
            found += _quoted_numbers(name, stats, sample.quoted, build)
            found += _accents(name, sample)
        if column_type.dtype == "string" and setting.recipe.trim_spaces is None:
            found += _spaces(name, sample, build)
    if len(found) > _MAX_DOUBTS:
        found[_MAX_DOUBTS:] = [f"There are {len(found) - _MAX_DOUBTS:,} more such warnings."]
    return tuple(found)


def unread_cell_doubts(
    evidence: TableStats, spellings: dict[str, str], used: Collection[str]
) -> Iterator[str]:
    """Warn about workbook cells that have no value. Raise for a column of nothing but those."""
    cells: dict[str, list[tuple[str, int, str, int]]] = {}
    for name, content, count, line, file in map(json.loads, evidence.tagged("unread")):
        if spellings[name] in used:
            cells.setdefault(content, []).append((file, line, spellings[name], count))
    for content, places in sorted(cells.items()):
        file, line, first, _ = min(places)
        fix = (
            f"Mend them, or if they are meant as missing, give `--missing {shlex.quote(content)}`."
        )
        if content == UNSAVED:
            fix = "Open the workbook in Excel or LibreOffice and save it, which stores the results."
            for _, _, name, _ in sorted(places):
                if not evidence.columns[name].counts["present"]:
                    raise DataError(
                        f"The column {name!r} holds only formulas with no saved result. {fix} To "
                        f"leave it out, give `--drop-columns {shlex.quote(name)}`."
                    )
        yield (
            f"Cells that hold {content} were read as missing: {sum(p[3] for p in places):,} of "
            f"them, the first in the column {first!r} ({file}:{line}). {fix}"
        )


def _unchecked_floats(names: list[str], evidence: TableStats, build: str) -> Iterator[str]:
    """Name the columns that `_merged_floats` has no sample of, if it might have warned."""
    unchecked = []
    for name in names:
        if extremes := evidence.samples.get(name, ColumnSample()).extremes:
            low, high = extremes
            size = max(abs(low), abs(high))
            if low < high and (high - low < size / 16 or np.spacing(np.float32(size)) > 0.005):
                unchecked.append(name)
    if unchecked:
        yield (
            f"float32 may merge distinct values of {some(unchecked)}. Only the first "
            f"{SAMPLED_COLUMNS} columns of a file are checked for that. To be sure, {build} "
            f"{_types(unchecked[0], 'float64')}, or a glob of the names. Declaring float32 "
            "accepts the rounding."
        )


def unit_of(stats: ColumnStats, sample: ColumnSample) -> str | None:
    """The unit that most cells have, if no cell has another.

    A bare number counts as another, as in `500` beside `2k`, except among amounts of money.
    """
    if len(sample.units) != 1 or 2 * sample.units.total() <= stats.counts["values"]:
        return None
    [unit] = sample.units
    return unit if units.is_currency(unit) or not _has_bare_numbers(stats, sample) else None


def _has_bare_numbers(stats: ColumnStats, sample: ColumnSample) -> bool:
    return bool(stats.counts["numbers"] or sample.quoted.counts["numbers"])


def _types(name: str, dtype: str) -> str:
    return "--types " + shlex.quote(f"{name}={dtype}")


def _merged_floats(name: str, sample: ColumnSample, build: str) -> Iterator[str]:
    """Warn if float32 makes distinct values equal, in a way that matters.

    Among millions of numbers some always collide. It matters where the values are close together
    for their size, as times and coordinates are, or so large that hundredths are lost.
    """
    if not sample.floats:
        return
    lows, highs = np.array(sorted(sample.floats.values())).T
    size, gaps = np.maximum(np.abs(lows), np.abs(highs)), highs - lows
    close = highs.max() - lows.min() < size.max() / 16
    # Ignore differences in the last digits of a float64, which are rounding errors.
    merged = np.flatnonzero((gaps > size * 1e-14) & (close | (gaps > 0.005)))
    if len(merged) > (0 if len(lows) < SAMPLED_FLOATS else SAMPLED_FLOATS // 50):
        low, high = float(lows[merged[0]]), float(highs[merged[0]])
        yield (
            f"float32 merges distinct values of the column {name!r}: {low!r} and {high!r} are "
            f"both stored as {float(np.float32(low))!r}. To keep them apart, {build} "
            f"{_types(name, 'float64')}."
        )


def _amounts_as_text(
    name: str, stats: ColumnStats, sample: ColumnSample, build: str
) -> Iterator[str]:
    amounts = sample.amounts
    if 2 * amounts.counts["numbers"] <= stats.counts["values"] or "code" in amounts.first_cells:
        return
    seen = f"The column {name!r} holds amounts such as {sample.first_amount}, but is stored as text"
    keep = f"{_types(name, 'string')} says that text is meant."
    if unit := unit_of(stats, sample):
        mark = ""
        for sign, other in ((",", "."), (".", ",")):
            if (sign, "") in ambiguous_cells(amounts, ""):
                mark = f", with --decimal-mark {other} if {sign!r} stands between thousands"
        yield (
            f"{seen}. To read them as numbers without the {unit!r}, {build} "
            f"{_types(name, 'float32')}{mark}. {keep}"
        )
    elif all(map(units.is_common, sample.units)):
        bare = " and none" if _has_bare_numbers(stats, sample) else ""
        yield (
            f"{seen}. Their units differ ({some(sorted(sample.units))}{bare}), so write them in "
            f"one unit to have numbers. {keep}"
        )


def _quoted_numbers(
    name: str, stats: ColumnStats, quoted: ColumnStats, build: str
) -> Iterator[str]:
    """Warn about fractions that the file declares as text. Quoted integers are mostly ids."""
    cell = quoted.first_cells.get("fraction.")
    only = quoted.counts["numbers"] == stats.counts["values"]
    if cell and only and not quoted.first_cells.keys() & {"code", "text."}:
        yield (
            f"The column {name!r} holds numbers such as {cell}, which the file declares as text. "
            f"To store numbers, {build} {_types(name, 'float32')}. {_types(name, 'string')} says "
            "that text is meant."
        )


def _spaces(name: str, sample: ColumnSample, build: str) -> Iterator[str]:
    if pair := _alike(sample, lambda text: " ".join(text.split())):
        yield (
            f"The column {name!r} has values that differ only in spaces, such as {pair[0]!r} and "
            f"{pair[1]!r}. To make them one, {build} --trim-spaces. --no-trim-spaces says that "
            "they are meant."
        )


def _accents(name: str, sample: ColumnSample) -> Iterator[str]:
    if pair := _alike(sample, lambda text: unicodedata.normalize("NFC", text)):
        yield (
            f"The column {name!r} has values that look the same, but whose accents are encoded in "
            f"two ways: {pair[0]!a} and {pair[1]!a}. Save the text as Unicode NFC. "
            f"{_types(name, 'string')} says that they are meant."
        )


def _alike(sample: ColumnSample, plain: Callable[[str], str]) -> tuple[str, str] | None:
    """Find two different texts that `plain` makes equal."""
    spellings: dict[str, str] = {}
    for text in sorted(sample.texts or ()):
        first = spellings.setdefault(plain(text), text)
        if first != text and text.strip():
            return first, text
    return None


def _mixed_decimal_marks(
    evidence: TableStats, setting: Setting, types: dict[str, ColumnType]
) -> Iterator[str]:
    """Stop or warn if a cell such as 1.250 would be read by the decimal mark of another file.

    The two files may come from different programs.
    """
    for name, column_type in types.items():
        if (
            setting.recipe.decimal_mark
            or column_type.dtype == "string"
            or name not in evidence.samples
        ):
            continue
        showing = evidence.tagged("decimal mark " + column_type.mark)
        for (sign, file), cell in sorted(evidence.samples[name].ambiguous.items()):
            divides_cells = sign == "," and "," in evidence.tagged("delimiter")
            if sign == column_type.mark or not showing or file in showing or divides_cells:
                continue
            problem = (
                f"In the column {name!r}, {cell} could have a decimal mark or a sign between "
                f"thousands. {min(showing)} has {column_type.mark!r} as its decimal mark, but "
                f"{file} shows none. If it is thousands, give --decimal-mark {column_type.mark} "
                "and otherwise save all the files with one decimal mark."
            )
            if setting.previous is None:
                raise DataError(problem)
            yield f"{problem} It was read as thousands."
            break
