"""Columns of `--types NAME=date`: how all their cells are read, and which others look like one."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..._errors import DataError, UsageError
from ..._model.order_values import read_time, time_text
from ..._model.recipe import Recipe
from ..._model.source import Setting
from ..._runtime.arrays import categories
from . import dates
from .column_stats import ColumnStats, SampleCell
from .column_types import ColumnType, shape_of
from .dates import ANY_ORDER, ORDERS, UNITS, DateReading
from .names import select
from .rows import Rows, mask_of
from .table_stats import TableStats
from .values import as_names

DATE = "date"

# The keys that this module adds to a column's `counts` and `first_cells`. Each of `UNITS` is one
# too, and so is `_NOT` with each of `ORDERS`.
PLACEHOLDERS = "date: placeholder"
_READ, _UNREAD, _ZONED = "date: read", "date: unread", "date: with a zone"
_AMBIGUOUS, _NOT = "date: ambiguous", "date: not "
_SHORT_YEAR, _FINER = "date: short year", "date: finer"

_ORDER_NAMES = {"dmy": "day", "mdy": "month", "ymd": "year"}
_USUAL_FORMATS = {"dmy": "%d/%m/%Y", "mdy": "%m/%d/%Y", "ymd": "%y/%m/%d"}
_BELOW_MICROSECONDS = r":[0-9]{2}[.,][0-9]{6}[0-9]*[1-9]|^[0-9]{15,16}(..[1-9]|.[1-9].|[1-9]..)$"
# Three parts, which a version such as 1.2.10 has too, but not with a slash, a name or such a year.
_WHOLE_DATE = re.compile(r"(?=.*(/|[A-Za-z]{3}|\b(19|20)[0-9]{2}\b))\w+\W+\w+\W+\w")
_MOST_HINTS = 5


def date_stats(rows: Rows, file: str, recipe: Recipe) -> TableStats:
    """What a chunk's cells show of the way in which each column of dates is written."""
    declared: dict[str, str] = {}
    for pattern, text in recipe.types.items():
        with suppress(UsageError):  # this file may lack the column
            declared |= dict.fromkeys(select([pattern], rows.cells, "--types"), text)
    names = (name for name, text in declared.items() if text == DATE)
    usable = (name for name in names if not pa.types.is_nested(rows.cells[name].type))
    columns = {name: _examined(rows.cells[name], file, rows.lines, recipe) for name in usable}
    return TableStats(columns=columns)


def _examined(cells: Any, file: str, lines: NDArray[np.int64], recipe: Recipe) -> ColumnStats:
    texts = dates.without_placeholders(as_names(cells))
    _, gaps, unread, zoned = dates.standard_times(texts, recipe.date_format)
    stats = ColumnStats(Counter({PLACEHOLDERS: texts.null_count - cells.null_count, _ZONED: zoned}))
    stats.counts[_READ] = int((~gaps & ~unread).sum())
    marks = {_FINER: mask_of(pc.match_substring_regex(texts, _BELOW_MICROSECONDS))}
    if "%y" in (recipe.date_format or ""):
        marks[_SHORT_YEAR] = ~gaps & ~unread & ~mask_of(pc.match_substring_regex(texts, r"^\d{4}-"))
    distinct, codes = categories(texts.filter(unread))
    kinds: dict[tuple[str, ...], int] = {}
    kind_of = np.array([kinds.setdefault(_traits(text), len(kinds)) for text in distinct], int)
    for traits, kind in kinds.items():
        mask = unread.copy()
        mask[unread] = kind_of[codes] == kind
        marks |= {trait: marks.get(trait, False) | mask for trait in traits}
    for trait, mask in marks.items():
        if mask.any():
            row = int(mask.argmax())
            stats.counts[trait] += int(mask.sum())
            stats.first_cells[trait] = SampleCell(file, int(lines[row]), texts[row].as_py()[:60])
    return stats


def _traits(text: str) -> tuple[str, ...]:
    """Of a cell that neither fits --date-format nor is an ISO date."""
    if (count := dates.count_in(text)) is not None and (unit := dates.unit_of(count)):
        return (unit,)
    found = dates.meanings(text)
    if not found:
        return (_UNREAD,)
    moment = next(iter(found.values()))
    traits = {_ZONED: moment.tzinfo is not None, _SHORT_YEAR: str(moment.year) not in text}
    if ANY_ORDER not in found:
        traits |= {_NOT + order: order not in found for order in ORDERS}
        traits[_AMBIGUOUS] = len(set(found.values())) > 1
    return (_READ, *(trait for trait, holds in traits.items() if holds))


def date_type(
    name: str, stats: ColumnStats, setting: Setting, was: DateReading | None, warnings: list[str]
) -> ColumnType:
    """Decide how a column is read. `was` is how the previous version, or training, read it."""
    if shape_of(name, stats):
        raise DataError(f"The column {name!r} holds lists, and a date is one value. Leave it out.")
    counts, date_format = stats.counts, setting.recipe.date_format
    unit = max(UNITS, key=counts.__getitem__)
    is_counted = counts[unit] > counts[_READ]
    if counts[_UNREAD] > counts[_READ] + counts[unit] and not was:
        raise DataError(_unreadable(name, stats.first_cells[_UNREAD], date_format))
    earlier = was or DateReading()
    order = dates.order_in(date_format or "") or _order(name, stats, setting, earlier.order)
    reading = DateReading(date_format, order, earlier.unit or (unit if is_counted else None))
    warnings += _warnings(name, stats, reading)
    return ColumnType("int64", dates=reading)


def _order(name: str, stats: ColumnStats, setting: Setting, was: str | None) -> str | None:
    """The one order of day, month and year that fits every cell. Raise if there is none."""
    first_cells = stats.first_cells
    misfits = {order: first_cells[_NOT + order] for order in ORDERS if _NOT + order in first_cells}
    fitting = [order for order in ORDERS if order not in misfits]
    if was in fitting:
        return was
    if not was and (len(fitting) == 1 or (fitting and _AMBIGUOUS not in first_cells)):
        return fitting[0] if len(fitting) == 1 else None
    lead, iso = f"In the column {name!r},", "Write them all as ISO dates, such as 2024-03-05"
    if was:
        orders = [was]
        problem = f"the {_ORDER_NAMES[was]} came first, and in {misfits[was]} it cannot"
    elif fitting:
        cell = first_cells[_AMBIGUOUS]
        found = dates.meanings(cell.text)
        orders = [order for order in fitting if order in found]
        days = " or ".join(dict.fromkeys(f"{found[o].day} {found[o]:%B %Y}" for o in orders))
        problem = f"the order of day and month is ambiguous: {cell} may be {days}"
    else:
        orders = ["dmy", "mdy"]
        problem = (
            f"the order of day and month varies: the day cannot come first in {misfits['dmy']}, "
            f"nor the month in {misfits['mdy']}"
        )
    if setting.predicting:
        raise DataError(f"{lead} {problem}. {iso}.")
    example = first_cells.get(_AMBIGUOUS) or misfits[orders[0]]
    formats = _USUAL_FORMATS | {dates.order_in(f): f for f in dates.formats_of(example.text)}
    options = " or ".join(
        f"`--date-format {shlex.quote(formats[order])}` if the {_ORDER_NAMES[order]} comes first"
        for order in orders
    )
    if fitting and not was:
        raise DataError(f"{lead} {problem}. Give {options}.")
    raise DataError(f"{lead} {problem}. {iso}. Or, to reject the other rows, give {options}.")


def _unreadable(name: str, cell: SampleCell, date_format: str | None) -> str:
    fix = "If it is one, give its strptime codes, as in --date-format '%d/%m/%Y %H:%M'."
    if date_format:
        fix = f"It does not fit --date-format {shlex.quote(date_format)} either."
    if re.fullmatch(r"[0-9]{5}([.,][0-9]+)?", cell.text):
        fix = "If it is a spreadsheet's count of days, format the cells there as dates."
    return f"--types makes dates of the column {name!r}, but {cell} is no date. {fix}"


def _warnings(name: str, stats: ColumnStats, reading: DateReading) -> Iterator[str]:
    counts, first_cells = stats.counts, stats.first_cells
    if 0 < counts[_ZONED] < counts[_READ]:
        yield mixed_zones(name, counts[_ZONED], counts[_READ] - counts[_ZONED])
    if reading.unit and (cell := first_cells.get(reading.unit)):
        yield (
            f"The numbers in the column {name!r} were read as {reading.unit} since 1970, so {cell} "
            f"is {_as_read(cell, reading)}. If they mean something else, give --date-format."
        )
    if cell := first_cells.get(_SHORT_YEAR):
        yield (
            f"The column {name!r} has years of two digits, as in {cell}. They were read as 1969 "
            "to 2068. If some are earlier, write them with four digits."
        )
    if cell := first_cells.get(_FINER):
        yield (
            f"A date is stored to the microsecond, so {cell} in the column {name!r} loses its last "
            f"digits. --types {shlex.quote(f'{name}=string')} keeps them."
        )


def _as_read(cell: SampleCell, reading: DateReading) -> str:
    return time_text(int(reading.times(pa.array([cell.text])).values[0]))


def mixed_zones(name: str, zoned: int, local: int) -> str:
    return (
        f"In the column {name!r}, {zoned:,} times have a zone and {local:,} have none. Those were "
        "taken for UTC. If they are not, add their zone in the source."
    )


def date_hints(evidence: TableStats, texts: Collection[str]) -> Iterator[str]:
    """Name those among the columns `texts` that look like dates."""
    found: dict[str, SampleCell] = {}
    for name in texts:
        cell, sample = evidence.columns[name].first_cells.get("text."), evidence.samples.get(name)
        # A column of very many values has no sample, and is judged by its first cell.
        others = sorted(sample.texts or () if sample else ())
        others = others[:: len(others) // 50 + 1]
        if cell and _is_date(cell.text) and 2 * sum(map(_is_date, others)) >= len(others):
            found[name] = cell
    if names := list(found)[:_MOST_HINTS]:
        more = f" So do {len(found) - 1:,} more." if len(found) > 1 else ""
        yield (
            f"The column {names[0]!r} holds dates such as {found[names[0]].text!r}, and is stored "
            f"as text.{more} For a model to use the calendar, give "
            f"--types {shlex.quote(','.join(f'{name}={DATE}' for name in names))}."
        )


def _is_date(text: str) -> bool:
    text = text.strip()
    return bool(_WHOLE_DATE.match(text) and (read_time(text, None) or dates.meanings(text)))
