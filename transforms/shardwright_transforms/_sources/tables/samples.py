"""Small summaries of a column's values, which add up to the same however the rows were cut."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from . import units
from .column_stats import ColumnStats, SampleCell, stats_of
from .column_types import ColumnType
from .numbers import MARKS
from .rows import is_text, mask_of
from .values import convert

SAMPLED_FLOATS = 256
# A sample of floats is large, so only the first columns of a file get one.
SAMPLED_COLUMNS = 200
_MAX_TEXTS = 1000
_MAX_TEXT_BYTES = 80
_MAX_UNITS = 8


@dataclass(frozen=True)
class ColumnSample:
    # The least and greatest number that round to each of some float32 values. The sample is the
    # values with the lowest hashes.
    floats: dict[int, tuple[float, float]] = field(default_factory=dict)
    # The distinct short texts, or None when there are too many for categories.
    texts: frozenset[str] | None = frozenset()
    # How many cells have each unit, and what their numbers are like without it.
    units: Counter[str] = field(default_factory=Counter)
    amounts: ColumnStats = field(default_factory=ColumnStats)
    first_amount: SampleCell | None = None
    # Statistics of the numbers without a unit, in a column that JSON or Parquet declares as text.
    quoted: ColumnStats = field(default_factory=ColumnStats)
    # For each separator and file, the first cell such as 1.250, which could be 1.25 or 1250.
    ambiguous: dict[tuple[str, str], SampleCell] = field(default_factory=dict)
    # In place of `floats`, past `SAMPLED_COLUMNS`: the least and greatest number with a fraction.
    extremes: tuple[float, ...] = ()

    def __add__(self, other: "ColumnSample") -> "ColumnSample":
        floats, ambiguous = self.floats | other.floats, self.ambiguous | other.ambiguous
        for key in self.floats.keys() & other.floats.keys():
            ends = (*self.floats[key], *other.floats[key])
            floats[key] = min(ends), max(ends)
        for place in self.ambiguous.keys() & other.ambiguous.keys():
            ambiguous[place] = min(self.ambiguous[place], other.ambiguous[place])
        texts = None if self.texts is None or other.texts is None else self.texts | other.texts
        extremes = sorted((*self.extremes, *other.extremes))
        return ColumnSample(
            dict(sorted(floats.items())[:SAMPLED_FLOATS]),
            texts if texts is not None and len(texts) <= _MAX_TEXTS else None,
            _first_units(self.units + other.units),
            self.amounts + other.amounts,
            min(filter(None, (self.first_amount, other.first_amount)), default=None),
            self.quoted + other.quoted,
            ambiguous,
            (*extremes[:1], *extremes[-1:]),
        )


def sample_of(
    cells: Any, plain: Any, stats: ColumnStats, file: str, lines: NDArray[np.int64], position: int
) -> ColumnSample:
    """Summarise a column. `plain` is the result of `numbers.plain` for it."""
    if pa.types.is_floating(cells.type) or plain is not None:
        numbers = cells if plain is None else plain
        floats = numbers.drop_null().to_numpy() if numbers.type == pa.float64() else np.empty(0)
        return _of_numbers(floats, stats, file, position)
    if not is_text(cells):
        return ColumnSample()
    if marks := [mark for mark in MARKS if "text" + mark not in stats.first_cells]:
        floats = convert(cells, ColumnType("float64", mark=marks[0])).flat
        return _of_numbers(floats, stats, file, position)
    declared, cells = cells.type != pa.string(), cells.cast(pa.string())
    distinct = _distinct(cells)
    texts = None if distinct is None else frozenset(_short(distinct).to_pylist())
    # In a column of categories, each is tried once.
    if distinct is not None and not mask_of(units.are_amounts(distinct)).any():
        return ColumnSample(texts=texts)
    if not (likely := mask_of(units.are_amounts(cells))).any():
        return ColumnSample(texts=texts)
    cells, lines = cells.filter(likely), lines[likely]
    number, unit = units.split(cells)
    bare = mask_of(pc.equal(unit, "")) & declared
    quoted = stats_of(number.filter(bare), file, lines[bare]) if bare.any() else ColumnStats()
    chosen = mask_of(pc.not_equal(unit, ""))
    if not chosen.any():
        return ColumnSample(texts=texts, quoted=quoted)
    names, counts = (each.to_pylist() for each in unit.filter(chosen).value_counts().flatten())
    row = int(chosen.argmax())
    return ColumnSample(
        texts=texts,
        units=_first_units(Counter(dict(zip(names, counts, strict=True)))),
        amounts=stats_of(number.filter(chosen), file, lines[chosen]),
        first_amount=SampleCell(file, int(lines[row]), cells[row].as_py()),
        quoted=quoted,
    )


def _of_numbers(
    values: NDArray[np.float64], stats: ColumnStats, file: str, position: int
) -> ColumnSample:
    # Skip whole numbers: they are checked elsewhere, and another segment may parse them as
    # integers.
    values = values[np.floor(values) < values]
    ambiguous = ambiguous_cells(stats, file)
    if not len(values):
        return ColumnSample(ambiguous=ambiguous)
    if position >= SAMPLED_COLUMNS:
        return ColumnSample(ambiguous=ambiguous, extremes=(values.min(), values.max()))
    return ColumnSample(_floats(values), ambiguous=ambiguous)


def _floats(values: NDArray[np.float64]) -> dict[int, tuple[float, float]]:
    # An odd factor spreads the bits, and keeps different values apart.
    hashes = values.astype(np.float32).view(np.uint32) * np.uint32(0x9E3779B1)
    likely = hashes[hashes <= min(2**32 - 1, 2**34 * SAMPLED_FLOATS // max(1, len(hashes)))]
    keys = np.unique(likely)
    keys = (keys if len(keys) >= SAMPLED_FLOATS else np.unique(hashes))[:SAMPLED_FLOATS]
    chosen = hashes <= keys.max(initial=0)
    indices, values = keys.searchsorted(hashes[chosen]), values[chosen]
    lows, highs = np.full(len(keys), np.inf), np.full(len(keys), -np.inf)
    np.minimum.at(lows, indices, values)
    np.maximum.at(highs, indices, values)
    return dict(zip(keys.tolist(), zip(lows.tolist(), highs.tolist(), strict=True), strict=True))


def _distinct(cells: Any) -> Any:
    """The different cells, or None if too many of them are short to be categories."""
    # Try the first cells alone, which rules out free text quickly.
    for some in (cells.slice(0, 4 * _MAX_TEXTS), cells):
        found = some.unique()
        if len(_short(found)) > _MAX_TEXTS:
            return None
    return found


def _short(cells: Any) -> Any:
    return cells.filter(pc.less_equal(pc.binary_length(cells), _MAX_TEXT_BYTES))


def ambiguous_cells(stats: ColumnStats, file: str) -> dict[tuple[str, str], SampleCell]:
    if any("text" + mark in stats.first_cells for mark in MARKS):
        return {}
    traits = {".": "point", ",": "comma"}
    return {
        (sign, file): stats.first_cells[key]
        for sign, key in traits.items()
        if key in stats.first_cells
    }


def _first_units(counts: Counter[str]) -> Counter[str]:
    return Counter(dict(sorted(counts.items())[:_MAX_UNITS]))
