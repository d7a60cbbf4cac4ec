"""The column of `--order-by`: whether it holds numbers or dates, and each row's key."""

import shlex
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..._errors import DataError
from ..._model.order_values import Scale, number_keys
from ..._model.recipe import Recipe
from . import numbers
from .column_types import ColumnType, TypeInference
from .date_columns import mixed_zones
from .dates import DateReading, formats_of, standard_times, without_placeholders
from .names import find, require
from .rows import Rows, mask_of
from .table_stats import TableStats
from .values import Values, as_names, convert

# The keys of `TableStats.counts` and `TableStats.tags` that this module writes.
_NUMBERS, _ZONED, _LOCAL = "order: numbers", "order: with a zone", "order: without a zone"
_FITS, _UNREAD = "order: fits ", "order: unread"

_TRIED_CELLS = 300  # of each chunk
# 01022024 is a date with its day or month first, and would sort wrongly as a number.
_PACKED_DATE = r"^0[1-9][0-3][0-9](19|20)[0-9][0-9]$"


@dataclass(frozen=True)
class OrderColumn:
    scale: Scale
    mark: str = "."  # the decimal mark of its numbers
    dates: DateReading | None = None  # if --types makes dates of it

    def keys(self, cells: Any) -> Values:
        if self.dates:
            return convert(cells, ColumnType("int64", dates=self.dates))
        if self.scale.kind == "time":
            return Values(*standard_times(_filled(cells), self.scale.date_format)[:3])
        if cells.type == pa.float32():  # so that its 0.7 equals a border of 0.7
            cells = cells.cast(pa.string()).cast(pa.float64())
        if self.scale.kind == "whole":
            return convert(cells, ColumnType("int64", mark=self.mark))
        values = convert(cells, ColumnType("float64", mark=self.mark))
        return values._replace(flat=number_keys(values.flat))


def order_stats(rows: Rows, recipe: Recipe) -> TableStats:
    """How many of a chunk's cells are numbers and dates, and which formats fit the others."""
    name = recipe.order_by and find(recipe.order_by, rows.cells)
    if not name or pa.types.is_nested(rows.cells[name].type):
        return TableStats()
    cells, counts = _filled(rows.cells[name]).drop_null(), Counter[str]()
    unread = cells.slice(0, 0)
    if not recipe.date_format:
        is_packed = mask_of(pc.match_substring_regex(cells, _PACKED_DATE))
        if is_packed.any():
            is_packed = mask_of(pc.match_substring_regex(cells, "^[0-9]{8}$"))
        is_number = mask_of(pc.match_substring_regex(cells, numbers.EITHER))
        counts[_NUMBERS] = int((is_number & ~is_packed).sum())
        unread, cells = cells.filter(is_packed), cells.filter(~is_number)
    _, _, bad, zoned = standard_times(cells, recipe.date_format)
    counts.update({_ZONED: zoned, _LOCAL: int((~bad).sum()) - zoned})
    others = sorted({*unread.to_pylist(), *cells.filter(bad).to_pylist()})
    shown = others[:1]
    for text in others[:: len(others) // _TRIED_CELLS + 1]:
        if formats := [_FITS + each for each in formats_of(text)]:
            counts.update(formats)
            shown = [text]
    return TableStats(counts, tags=frozenset((_UNREAD, text[:60]) for text in shown))


def choose_order(
    evidence: TableStats,
    recipe: Recipe,
    inference: TypeInference,
    warnings: list[str],
    types: Mapping[str, ColumnType] | None = None,
) -> OrderColumn:
    """`types` are those of the columns that are stored."""
    name = require(recipe.order_by or "", evidence.columns, "--order-by")
    if types and name in types and types[name].dates:
        return OrderColumn(Scale(name, "time", recipe.date_format), dates=types[name].dates)
    counts, stats = evidence.counts, evidence.columns[name]
    dates = counts[_ZONED] + counts[_LOCAL]
    fits = {key.removeprefix(_FITS): n for key, n in counts.items() if key.startswith(_FITS)}
    # With a format that reads some of the cells, the others are rejects.
    if not (dates or counts[_NUMBERS]) or (fits and not recipe.date_format):
        raise DataError(_unreadable(name, evidence.tagged(_UNREAD), fits, recipe.date_format))
    if counts[_NUMBERS] > dates:
        mark = inference.declared(name, stats, "float64").mark
        has_fractions = "fraction" + mark in stats.first_cells
        return OrderColumn(Scale(name, "number" if has_fractions else "whole"), mark)
    if counts[_ZONED] and counts[_LOCAL]:
        warnings.append(mixed_zones(name, counts[_ZONED], counts[_LOCAL]))
    return OrderColumn(Scale(name, "time", recipe.date_format))


def _unreadable(name: str, cells: set[str], fits: dict[str, int], date_format: str | None) -> str:
    if not cells:
        return f"The column {name!r} holds no numbers or dates. Give --order-by another column."
    example = min(cells, key=lambda text: (not any(formats_of(text)), text))
    problem = f"does not fit {date_format!r}" if date_format else "is no number or ISO date"
    found = f"--order-by cannot read the column {name!r}: {example!r} {problem}."
    best = [each for each in sorted(fits) if fits[each] == max(fits.values())]
    if not best:
        return f"{found} If it is a date, give its strptime codes with --date-format."
    options = " or ".join(f"`--date-format {shlex.quote(each)}`" for each in best)
    return f"{found} {'The dates are ambiguous. ' * (len(best) > 1)}Give {options}."


def _filled(cells: Any) -> Any:
    """The cells as text, with null for every spelling of a missing value."""
    return without_placeholders(as_names(cells))
