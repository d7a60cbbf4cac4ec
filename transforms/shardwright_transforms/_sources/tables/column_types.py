"""Infer each column's type from the statistics of all its cells."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ..._errors import DataError
from ..._model.schema import Shape
from .column_stats import ColumnStats
from .dates import DateReading
from .limits import MAX_NESTING
from .numbers import MARKS


@dataclass(frozen=True)
class ColumnType:
    dtype: str
    shape: Shape = ()
    mark: str = "."  # the decimal mark of its cells
    unit: str | None = None  # the currency or unit that its cells are written with
    dates: DateReading | None = None  # for dates, which become int64

    def __str__(self) -> str:
        if self.dates:
            return "date"
        sides = "".join(f"[{'' if side is None else side}]" for side in self.shape)
        return self.dtype + sides

    def to_json(self) -> dict[str, Any]:
        unit = {"unit": self.unit} if self.unit else {}
        dates = {"dates": asdict(self.dates)} if self.dates else {}
        plain = {"dtype": self.dtype, "shape": list(self.shape), "decimal_mark": self.mark}
        return plain | unit | dates

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> "ColumnType":
        plain = value["dtype"], tuple(value["shape"]), value["decimal_mark"]
        dates = DateReading(**value["dates"]) if "dates" in value else None
        return cls(*plain, value.get("unit"), dates)


class TypeInference:
    """Chooses types and decimal marks, and collects warnings about them.

    `mark` is --decimal-mark. `commas` says that the delimiter is a comma, which makes a decimal
    comma unlikely.
    """

    def __init__(self, columns: Iterable[ColumnStats], mark: str | None, commas: bool) -> None:
        self.warnings: list[str] = []
        self._declared, self._commas = mark, commas
        self._shown: set[str] = set()  # decimal marks that some column proves to be in use
        for stats in columns:
            marks = _marks(stats)
            if marks == ["."] and "point" in stats.first_cells:
                self._shown.add(".")
            if marks == [","] and "comma" in stats.first_cells and not commas:
                self._shown.add(",")

    def inferred(self, name: str, stats: ColumnStats, *, quiet: bool = False) -> ColumnType:
        shape, counts, first_cells = shape_of(name, stats), stats.counts, stats.first_cells
        if not counts["values"]:
            return ColumnType(_common(stats.dtypes) if stats.dtypes else "string", shape)
        if counts["booleans"] == counts["values"]:
            return ColumnType("bool", shape)
        mark = None if "code" in first_cells else self._mark(name, stats)
        if mark is None:
            if not quiet and "code" not in first_cells and 2 * counts["numbers"] > counts["values"]:
                self.warnings.append(_why_text(name, stats, self._declared))
            return ColumnType("string", shape)
        if "fraction" + mark not in first_cells:
            whole = stats.dtypes - {"string"}
            dtype = _common(whole) if whole else "int64"
            return ColumnType("int64" if dtype.startswith("float") else dtype, shape, mark)
        wider = f"--types '{name}=float64'"
        if cell := first_cells.get("huge") or first_cells.get("long"):
            problem = f"float32 cannot hold {cell} in the column {name!r}"
            if stats.dtypes and "huge" in first_cells:
                raise DataError(f"{problem}. Give {wider}.")
            self.warnings.append(f"{problem}, so it stays text. {wider} makes it numbers.")
            return ColumnType("string", shape)
        if cell := first_cells.get("rounded") or first_cells.get("tiny"):
            self.warnings.append(f"float32 rounds {cell} in the column {name!r}. {wider} keeps it.")
        return ColumnType("float32", shape, mark)

    def declared(self, name: str, stats: ColumnStats, text: str) -> ColumnType:
        dtype, shape = text.removesuffix("[]"), shape_of(name, stats)
        if dtype != text:
            return ColumnType(dtype, (None,) * max(1, len(shape)))
        if dtype in ("string", "bool"):
            return ColumnType(dtype, shape)
        mark = self._declared or self._mark(name, stats)
        if mark is None:  # some cells are no numbers, so judge the mark by those that are
            only_commas = "comma" in stats.first_cells and "point" not in stats.first_cells
            mark = "," if only_commas and not self._commas and "." not in self._shown else "."
            mark = "," if self._shown == {","} else mark
        return ColumnType(dtype, shape, mark)

    def with_unit(self, name: str, amounts: ColumnStats, dtype: str, unit: str) -> ColumnType:
        """The type of a column such as `3 kg`. `amounts` describes its cells without the unit."""
        if not self._declared and _marks(amounts) == [","]:
            return ColumnType(dtype, mark=",", unit=unit)
        return replace(self.declared(name, amounts, dtype), unit=unit)

    def kept(self, name: str, stats: ColumnStats, was: ColumnType, declared: bool) -> ColumnType:
        """In a refresh, return the column's previous type. Raise if its values no longer fit it."""
        shape, first_cells = shape_of(name, stats), stats.first_cells
        sides = zip(was.shape, shape, strict=False)
        reshaped = len(shape) != len(was.shape) or any(a not in (None, b) for a, b in sides)
        if stats.shapes and reshaped and (shape or not declared):
            fix = f"give --types '{name}={was.dtype}[]' so that it may vary"
            raise DataError(
                f"The column {name!r} was {was}, and is now {replace(was, shape=shape)}. Mend the "
                f"source, or {fix if shape else 'build a new dataset'}."
            )
        if declared or was.dtype == "string":
            return was
        if was.dtype == "bool":
            if stats.counts["booleans"] == stats.counts["values"]:
                return was
            found = "values that are neither true nor false"
        else:
            odd = ["huge", "long"]
            if not was.dtype.startswith("float"):
                # 7.0 fits: pandas writes a column of integers so as soon as it has a gap.
                odd = ["huge", "part"] if "fraction" + was.mark in first_cells else []
            misfits = [
                first_cells[key] for key in ("text" + was.mark, "code", *odd) if key in first_cells
            ]
            if not misfits:
                return was
            found = str(misfits[0])
        is_number = was.dtype != "bool" and not {"text" + was.mark, "code"} & first_cells.keys()
        wider = "float64" if {"huge", "long", "rounded"} & first_cells.keys() else "float32"
        raise DataError(
            f"The column {name!r} was {was}, and now holds {found}. Readers count on its type. "
            f"Mend the source, make rejects of such rows with --types '{name}={was.dtype}', or "
            f"change the type with --types '{name}={wider if is_number else 'string'}'."
        )

    def _mark(self, name: str, stats: ColumnStats) -> str | None:
        """The column's decimal mark, or None if it does not hold numbers."""
        marks, first_cells = _marks(stats), stats.first_cells
        with_mark = first_cells.get("comma") or first_cells.get("point")
        if self._declared or not marks:
            return self._declared if self._declared in marks else None
        if marks == [","]:
            return (
                ","
                if "," in self._shown and ("comma" in first_cells or "." not in self._shown)
                else None
            )
        if marks == ["."] or not with_mark:
            return "," if self._shown == {","} and len(marks) > 1 else "."
        if "comma" not in first_cells and "," not in self._shown:
            return "."
        if len(self._shown) != 1:
            raise DataError(
                f"In the column {name!r}, {with_mark} could have a decimal mark or a sign between "
                "thousands. Say which with --decimal-mark . or --decimal-mark , or keep the text "
                f"with --types '{name}=string'."
            )
        [mark] = self._shown
        if mark not in with_mark.text:
            self.warnings.append(
                f"In the column {name!r}, {with_mark} was read as thousands, since other columns "
                f"have {mark!r} as their decimal mark. --decimal-mark settles it."
            )
        return mark


def shape_of(name: str, stats: ColumnStats) -> Shape:
    if cell := stats.first_cells.get("unusable"):
        mixed = f"mixes single values, lists and records, or is nested over {MAX_NESTING} deep"
        problem = f"is of the type {cell.text}, which cannot be stored" if cell.text else mixed
        raise DataError(
            f"The column {name!r} of {cell.file} {problem}. Convert it, or leave it out with "
            f"--drop-columns '{name}'."
        )
    shapes = [stats.shapes[rank] for rank in sorted(stats.shapes)] or [()]
    # An empty list does not show how deep its column is.
    if any(shape[-1:] != (0,) for shape in shapes[:-1]):
        raise DataError(
            f"The column {name!r} mixes single values and lists, or lists of different depth. "
            f"Make them alike, or leave it out with --drop-columns '{name}'."
        )
    steady = len(shapes) == 1 and stats.counts["present"] > 1
    return tuple(side if steady and side else None for side in shapes[-1])


def common_dtype(dtypes: Iterable[str]) -> str:
    """One dtype for columns that are packed into one feature."""
    distinct = frozenset(dtypes)
    return "float64" if "float64" in distinct else _common(distinct)


def _common(dtypes: frozenset[str]) -> str:
    if "string" in dtypes:
        return "string"
    if any(dtype.startswith("float") for dtype in dtypes):
        return "float32"
    dtype = np.result_type(*dtypes)
    return "int64" if dtype.kind == "f" else dtype.name


def _marks(stats: ColumnStats) -> list[str]:
    return [mark for mark in MARKS if "text" + mark not in stats.first_cells]


def _why_text(name: str, stats: ColumnStats, declared: str | None) -> str:
    first_cells = stats.first_cells
    if "word" in first_cells or stats.dtypes:
        return (
            f"The column {name!r} is mostly numbers, but is stored as text because of "
            f"{first_cells.get('word') or first_cells['text.']}. --missing makes a gap of such a "
            f"value, and --types '{name}=float32' a reject of its row."
        )
    cell = first_cells["text" + (declared or ".")]
    return (
        f"The column {name!r} is stored as text because of {cell}. "
        "If it holds numbers, write them all in one way and see --decimal-mark."
    )
