"""The column of `--order-by`: whether it holds numbers or dates, and each row's key."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._errors import DataError
from ..._model.order_values import Scale, number_keys, read_time, time_key
from ..._model.recipe import Recipe
from ..._runtime.arrays import categories
from . import numbers
from .column_types import ColumnType, TypeInference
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
_CLOCK = re.compile(r"[ T,]+[0-9]{1,2}(:[0-9]{2})(:[0-9]{2})?(\.[0-9]+)?( ?[AaPp][Mm])?( ?\S+)?$")
_DATE_FORMATS = (
    *(
        each.replace("/", sign)
        for each in ("%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d")
        for sign in "/.-"
    ),
    *("%d%m%Y", "%m%d%Y", "%m/%Y", "%Y/%m"),
    *(
        each.replace("%b", month)
        for each in ("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%b %d %Y", "%b %Y")
        for month in ("%b", "%B")
    ),
)


@dataclass(frozen=True)
class OrderColumn:
    scale: Scale
    mark: str = "."  # the decimal mark of its numbers

    def keys(self, cells: Any) -> Values:
        if self.scale.kind == "time":
            return _times(_filled(cells), self.scale.date_format)[0]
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
    values, zoned = _times(cells, recipe.date_format)
    counts.update({_ZONED: zoned, _LOCAL: int((~values.bad).sum()) - zoned})
    others = sorted({*unread.to_pylist(), *cells.filter(values.bad).to_pylist()})
    shown = others[:1]
    for text in others[:: len(others) // _TRIED_CELLS + 1]:
        if formats := [_FITS + each for each in _formats_of(text)]:
            counts.update(formats)
            shown = [text]
    return TableStats(counts, tags=frozenset((_UNREAD, text[:60]) for text in shown))


def choose_order(
    evidence: TableStats, recipe: Recipe, inference: TypeInference, warnings: list[str]
) -> OrderColumn:
    name = require(recipe.order_by or "", evidence.columns, "--order-by")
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
        warnings.append(
            f"In the column {name!r}, {counts[_ZONED]:,} times have a zone and {counts[_LOCAL]:,} "
            "have none. Those were taken for UTC. If they are not, add their zone in the source."
        )
    return OrderColumn(Scale(name, "time", recipe.date_format))


def _unreadable(name: str, cells: set[str], fits: dict[str, int], date_format: str | None) -> str:
    if not cells:
        return f"The column {name!r} holds no numbers or dates. Give --order-by another column."
    example = min(cells, key=lambda text: (not any(_formats_of(text)), text))
    problem = f"does not fit {date_format!r}" if date_format else "is no number or ISO date"
    found = f"--order-by cannot read the column {name!r}: {example!r} {problem}."
    best = [each for each in sorted(fits) if fits[each] == max(fits.values())]
    if not best:
        return f"{found} If it is a date, give its strptime codes with --date-format."
    options = " or ".join(f"`--date-format {shlex.quote(each)}`" for each in best)
    return f"{found} {'The dates are ambiguous. ' * (len(best) > 1)}Give {options}."


def _filled(cells: Any) -> Any:
    """The cells as text, with null for every spelling of a missing value."""
    texts = as_names(cells)
    return pc.if_else(
        pc.or_(pc.is_in(texts, numbers.NA_SPELLINGS), pc.equal(texts, "NaT")), None, texts
    )


def _times(texts: Any, date_format: str | None) -> tuple[Values, int]:
    """The keys of dates and times, and how many of them have a zone."""
    gaps = mask_of(texts.is_null())
    for zone in () if date_format else (None, "UTC"):
        # Arrow is far quicker, but gives up on all the cells if one is unlike the others.
        with suppress(pa.ArrowInvalid):
            keys = texts.cast(pa.timestamp("us", zone)).cast(pa.int64()).fill_null(0).to_numpy()
            return Values(keys, gaps, np.zeros_like(gaps)), int((~gaps).sum()) * bool(zone)
    distinct, codes = categories(texts)
    moments = [read_time(text, date_format) if text else None for text in distinct]
    keys = np.array([time_key(each) if each else 0 for each in moments], np.int64)[codes]
    unread = np.array([each is None for each in moments], np.bool_)[codes]
    zoned = np.array([bool(each and each.tzinfo) for each in moments], np.bool_)[codes]
    return Values(keys, gaps, unread & ~gaps), int(zoned.sum())


def _formats_of(text: str) -> Iterator[str]:
    """The usual formats that read a cell which is no ISO date."""
    clock = ""
    if match := _CLOCK.search(text):
        _, seconds, fraction, half, zone = match.groups("")
        clock = match[0][: len(match[0]) - len(match[0].lstrip(" T,"))]
        clock += ("%I:%M" if half else "%H:%M") + ":%S" * bool(seconds) + ".%f" * bool(fraction)
        clock += re.sub(r"\S+", "%p", half) + re.sub(r"\S+", "%Z" if "UTC" in zone else "%z", zone)
    for each in _DATE_FORMATS if re.search("[0-9]{2}", text) and len(text) < 50 else ():
        with suppress(ValueError):
            datetime.strptime(text, each + clock)
            yield each + clock
