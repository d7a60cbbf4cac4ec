"""Statistics of one column's cells. They can be added up in any order."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..._model.schema import Shape
from . import numbers
from .limits import MAX_NESTING
from .rows import mask_of, nulls_of
from .typed import dtype_of, innermost, is_numeric, unnest

_FLOAT32 = np.finfo(np.float32)


class SampleCell(NamedTuple):
    file: str
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.text!r} ({self.file}:{self.line})" if self.line else repr(self.text)


@dataclass
class ColumnStats:
    """What a column holds, from which its type is inferred.

    `counts` has:
          present                 rows that are not null
          na                      values spelled like a missing one, such as NA
          values                  all other values
          numbers, booleans       those among `values`

    `first_cells` has the first cell with each of these traits, if there is one:
          na                      spelled like a missing value
          comma, point            a number with that character in it
          "text." and "text,"     not a number, if that is the decimal mark
          word                    not a number with either decimal mark
          "fraction." "fraction," a number not written as an integer, with that decimal mark
          part                    a number with a fractional part
          code                    digits that a number would not keep, such as 007
          long, rounded           an integer that float64, or float32, may change
          huge, tiny              beyond the range of float32
          unusable                of a type that cannot be stored
    """

    counts: Counter[str] = field(default_factory=Counter)
    first_cells: dict[str, SampleCell] = field(default_factory=dict)
    dtypes: frozenset[str] = frozenset()  # the types that the files declare
    shapes: dict[int, Shape] = field(default_factory=dict)  # by rank

    def __add__(self, other: "ColumnStats") -> "ColumnStats":
        first_cells, shapes = self.first_cells | other.first_cells, self.shapes | other.shapes
        for trait in self.first_cells.keys() & other.first_cells.keys():
            first_cells[trait] = min(self.first_cells[trait], other.first_cells[trait])
        for rank in self.shapes.keys() & other.shapes.keys():
            sides = zip(self.shapes[rank], other.shapes[rank], strict=True)
            shapes[rank] = tuple(a if a == b else None for a, b in sides)
        return ColumnStats(
            self.counts + other.counts, first_cells, self.dtypes | other.dtypes, shapes
        )


def stats_of(column: Any, file: str, lines: NDArray[np.int64], plain: Any = None) -> ColumnStats:
    """Examine a column. `plain` is the result of `numbers.plain` for it, if that is known."""
    stats = ColumnStats(Counter(present=len(column) - column.null_count))
    arrow_type, rank = innermost(column.type)
    dtype = dtype_of(arrow_type)
    if (dtype is None and arrow_type != pa.null()) or rank > MAX_NESTING:
        stats.first_cells["unusable"] = SampleCell(
            file, 0, "" if arrow_type == pa.struct([]) else str(arrow_type)
        )
        return stats
    if dtype and arrow_type != pa.string():
        stats.dtypes = frozenset([dtype])
    if not stats.counts["present"]:
        return stats
    stats.shapes[rank] = ()
    if rank:
        present = ~nulls_of(column)
        column, shapes, owners, _ = unnest(column)
        lows, highs = shapes[present].min(axis=0).tolist(), shapes[present].max(axis=0).tolist()
        stats.shapes[rank] = tuple(a if a == b else None for a, b in zip(lows, highs, strict=True))
        lines = lines[owners]
    if column.null_count < len(column):
        _Cells(column, lines, file, stats).examine(plain)
    return stats


@dataclass(frozen=True)
class _Cells:
    values: Any
    lines: NDArray[np.int64]
    file: str
    stats: ColumnStats

    def __len__(self) -> int:
        return int(len(self.values) - self.values.null_count)

    def examine(self, plain: Any) -> None:
        arrow_type, counts = self.values.type, self.stats.counts
        if is_numeric(arrow_type):
            counts.update(values=len(self), numbers=len(self))
            if pa.types.is_floating(arrow_type):
                self._note_first_match(pc.is_valid, "fraction.", "fraction,")
            self._sizes(self.values, written_whole=pa.types.is_integer(arrow_type))
        elif arrow_type in (pa.bool_(), pa.large_binary()):
            counts.update(values=len(self), booleans=len(self) * (arrow_type == pa.bool_()))
            self._note_first_match(pc.is_valid, "text.", "text,")
        elif not self._plain(plain):
            trimmed = self._with(pc.ascii_trim_whitespace(self.values))
            na = mask_of(pc.is_in(trimmed.values, numbers.NA_SPELLINGS.cast(arrow_type)))
            counts["na"] += int(na.sum())
            trimmed._note_first(na & mask_of(pc.not_equal(trimmed.values, "")), "na")
            rest = trimmed._only(~na & ~nulls_of(self.values))
            if arrow_type != pa.string():
                counts["values"] += len(rest)
                rest._note_first_match(pc.is_valid, "text.", "text,")
            elif len(rest) and not rest._plain(numbers.plain(rest.values)):
                rest._mixed()

    def _plain(self, values: Any) -> bool:
        if values is None:
            return False
        self.stats.counts.update(values=len(self), numbers=len(self))
        if values.type == pa.float64():
            self._note_first_match(_matching("[.eE]"), "fraction.")
            self._note_first_match(_matching("[.]"), "point")
            self._note_first_match(
                lambda some: pc.invert(_matching(numbers.NUMBER[","])(some)), "text,"
            )
            if "text," not in self.stats.first_cells:
                self._note_first_match(_matching("[eE]"), "fraction,")
        self._sizes(values, written_whole=values.type == pa.int64())
        return True

    def _mixed(self) -> None:
        counts = self.stats.counts
        counts["values"] += len(self)
        # The count matters only if every cell is a boolean, so skip it unless the first is.
        if pc.is_in(self.values[:1], numbers.BOOLEANS)[0].as_py():
            counts["booleans"] += pc.sum(pc.is_in(self.values, numbers.BOOLEANS)).as_py()
        likely = numbers.may_be_numbers(self.values)
        if not likely.any():  # the patterns below take long to compile
            self._note_first(~likely, "text.", "text,", "word")
            return
        candidates = self._only(likely)
        # One pass rules out dates and the like.
        likely[likely] = mask_of(_matching(numbers.EITHER)(candidates.values))
        candidates = self._only(likely)
        either = np.zeros(len(self), np.bool_)
        for mark in numbers.MARKS:
            valid = likely.copy()
            valid[likely] = mask_of(_matching(numbers.NUMBER[mark])(candidates.values))
            self._note_first(~valid, "text" + mark)
            if valid.any():
                self._only(valid)._numbers(mark)
            either |= valid
        counts["numbers"] += int(either.sum())
        self._note_first(~either, "word")

    def _numbers(self, mark: str) -> None:
        for trait, pattern in (("code", numbers.CODE), ("comma", ","), ("point", "[.]")):
            self._note_first_match(_matching(pattern), trait)
        spelled = numbers.standard(self.values, mark)
        whole = mask_of(_matching(numbers.WHOLE)(spelled))
        self._note_first(~whole, "fraction" + mark)
        integers = numbers.fitting(spelled.filter(whole), "int64")
        self._only(whole)._note_first(nulls_of(integers), "code")
        self._only(whole)._sizes(integers, written_whole=True)
        others = self._only(~whole)
        floats = spelled.filter(~whole).cast(pa.float64())
        others._sizes(floats, written_whole=False)
        if (infinite := mask_of(pc.is_inf(floats))).any():
            others._note_first(infinite & mask_of(_matching("[0-9]")(others.values)), "huge")

    def _sizes(self, values: Any, written_whole: bool) -> None:
        sizes = np.abs(values.to_numpy(zero_copy_only=False).astype(np.float64, copy=False))
        if not written_whole:
            self._note_first(np.floor(sizes) < sizes, "part")
            self._note_first((sizes < _FLOAT32.smallest_subnormal) & (sizes > 0), "tiny")
        if (large := sizes > 2**24).any():
            with np.errstate(over="ignore"):
                narrow = sizes.astype(np.float32)
            self._note_first(np.isinf(narrow) & np.isfinite(sizes), "huge")
            exact = sizes < numbers.EXACT
            self._note_first(
                large & exact & (narrow != sizes) & (sizes == np.floor(sizes)), "rounded"
            )
            self._note_first(large & ~exact & written_whole, "long")

    def _with(self, values: Any) -> "_Cells":
        return _Cells(values, self.lines, self.file, self.stats)

    def _only(self, mask: NDArray[np.bool_]) -> "_Cells":
        if mask.all():
            return self
        return _Cells(self.values.filter(mask), self.lines[mask], self.file, self.stats)

    def _note_first(self, mask: NDArray[np.bool_], *traits: str) -> None:
        if mask.any():
            row = int(mask.argmax())
            cell = SampleCell(self.file, int(self.lines[row]), str(self.values[row].as_py())[:60])
            for trait in traits:
                self.stats.first_cells[trait] = min(self.stats.first_cells.get(trait, cell), cell)

    def _note_first_match(self, test: Callable[[Any], Any], *traits: str) -> None:
        """Note the first cell that passes a test. Trying the first few alone is quicker."""
        for values in (self.values.slice(0, 64), self.values):
            if (mask := mask_of(test(values))).any():
                self._note_first(mask, *traits)
                return


def _matching(pattern: str) -> Callable[[Any], Any]:
    return lambda cells: pc.match_substring_regex(cells, pattern)
