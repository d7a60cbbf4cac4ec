"""One type for each column, from the facts about all its cells."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._errors import DataError
from ..._model.schema import Shape
from .facts import Facts
from .limits import MAX_NESTING
from .numbers import MARKS


@dataclass(frozen=True)
class Kind:
    dtype: str
    shape: Shape = ()
    mark: str = "."  # the decimal mark of its cells
    unit: str | None = None  # the currency or unit that its cells are written with

    def __str__(self) -> str:
        sides = "".join(f"[{'' if side is None else side}]" for side in self.shape)
        return self.dtype + sides

    def to_json(self) -> dict[str, Any]:
        unit = {"unit": self.unit} if self.unit else {}
        return {"dtype": self.dtype, "shape": list(self.shape), "decimal_mark": self.mark, **unit}

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> "Kind":
        return cls(value["dtype"], tuple(value["shape"]), value["decimal_mark"], value.get("unit"))


class Judge:
    """`commas` says that commas divide the cells, so a comma in one is hardly a decimal mark."""

    def __init__(self, columns: Iterable[Facts], mark: str | None, commas: bool) -> None:
        self.warnings: list[str] = []
        self._declared, self._commas = mark, commas
        self._shown: set[str] = set()  # the marks that some column can only be read with
        for facts in columns:
            marks = _marks(facts)
            if marks == ["."] and "point" in facts.spots:
                self._shown.add(".")
            if marks == [","] and "comma" in facts.spots and not commas:
                self._shown.add(",")

    def inferred(self, name: str, facts: Facts, *, quiet: bool = False) -> Kind:
        shape, counts, spots = shape_of(name, facts), facts.counts, facts.spots
        if not counts["values"]:
            return Kind(_common(facts.dtypes) if facts.dtypes else "string", shape)
        if counts["truths"] == counts["values"]:
            return Kind("bool", shape)
        mark = None if "code" in spots else self._mark(name, facts)
        if mark is None:
            if not quiet and "code" not in spots and 2 * counts["numbers"] > counts["values"]:
                self.warnings.append(_why_text(name, facts, self._declared))
            return Kind("string", shape)
        if "fraction" + mark not in spots:
            whole = facts.dtypes - {"string"}
            dtype = _common(whole) if whole else "int64"
            return Kind("int64" if dtype.startswith("float") else dtype, shape, mark)
        wider = f"--types '{name}=float64'"
        if spot := spots.get("huge") or spots.get("long"):
            problem = f"float32 cannot hold {spot} in the column {name!r}"
            if facts.dtypes and "huge" in spots:
                raise DataError(f"{problem}. Give {wider}.")
            self.warnings.append(f"{problem}, so it stays text. {wider} makes it numbers.")
            return Kind("string", shape)
        if spot := spots.get("rounded") or spots.get("tiny"):
            self.warnings.append(f"float32 rounds {spot} in the column {name!r}. {wider} keeps it.")
        return Kind("float32", shape, mark)

    def declared(self, name: str, facts: Facts, text: str) -> Kind:
        dtype, shape = text.removesuffix("[]"), shape_of(name, facts)
        if dtype != text:
            return Kind(dtype, (None,) * max(1, len(shape)))
        if dtype in ("string", "bool"):
            return Kind(dtype, shape)
        mark = self._declared or self._mark(name, facts)
        if mark is None:  # some cells will be rejects, and must not decide for the rest
            only_commas = "comma" in facts.spots and "point" not in facts.spots
            mark = "," if only_commas and not self._commas and "." not in self._shown else "."
            mark = "," if self._shown == {","} else mark
        return Kind(dtype, shape, mark)

    def with_unit(self, name: str, amounts: Facts, dtype: str, unit: str) -> Kind:
        """`amounts` are the facts about the column's cells without their unit."""
        if not self._declared and _marks(amounts) == [","]:
            return Kind(dtype, mark=",", unit=unit)
        return replace(self.declared(name, amounts, dtype), unit=unit)

    def kept(self, name: str, facts: Facts, was: Kind, declared: bool) -> Kind:
        """The type that a column had in the previous version, if its values still fit it."""
        shape, spots = shape_of(name, facts), facts.spots
        sides = zip(was.shape, shape, strict=False)
        reshaped = len(shape) != len(was.shape) or any(a not in (None, b) for a, b in sides)
        if facts.shapes and reshaped and (shape or not declared):
            fix = f"build a new dataset with --types '{name}={was.dtype}[]' so that it may vary"
            raise DataError(
                f"The column {name!r} was {was}, and is now {replace(was, shape=shape)}. Mend the "
                f"source, or {fix if shape else 'build a new dataset'}."
            )
        if declared or was.dtype == "string":
            return was
        if was.dtype == "bool":
            if facts.counts["truths"] == facts.counts["values"]:
                return was
            found = "values that are neither true nor false"
        else:
            odd = ["huge", "long"] if was.dtype.startswith("float") else ["fraction" + was.mark]
            misfits = [spots[kind] for kind in ("text" + was.mark, "code", *odd) if kind in spots]
            if not misfits:
                return was
            found = str(misfits[0])
        raise DataError(
            f"The column {name!r} was {was}, and now holds {found}. Readers count on its type. "
            f"Mend the source, make rejects of such rows with --types '{name}={was.dtype}', or "
            "build a new dataset."
        )

    def _mark(self, name: str, facts: Facts) -> str | None:
        """None when the column is not numbers."""
        marks, spots = _marks(facts), facts.spots
        signed = spots.get("comma") or spots.get("point")
        if self._declared or not marks:
            return self._declared if self._declared in marks else None
        if marks == [","]:
            return (
                "," if "," in self._shown and ("comma" in spots or "." not in self._shown) else None
            )
        if marks == ["."] or not signed:
            return "," if self._shown == {","} and len(marks) > 1 else "."
        if "comma" not in spots and "," not in self._shown:
            return "."
        if len(self._shown) != 1:
            raise DataError(
                f"In the column {name!r}, {signed} could have a decimal mark or a sign between "
                "thousands. Say which with --decimal-mark . or --decimal-mark , or keep the text "
                f"with --types '{name}=string'."
            )
        [mark] = self._shown
        if mark not in signed.text:
            self.warnings.append(
                f"In the column {name!r}, {signed} was read as thousands, since other columns "
                f"have {mark!r} as their decimal mark. --decimal-mark settles it."
            )
        return mark


def shape_of(name: str, facts: Facts) -> Shape:
    if spot := facts.spots.get("unusable"):
        mixed = f"mixes single values, lists and records, or is nested over {MAX_NESTING} deep"
        problem = f"is of the type {spot.text}, which cannot be stored" if spot.text else mixed
        raise DataError(
            f"The column {name!r} of {spot.file} {problem}. Convert it, or leave it out with "
            f"--drop-columns '{name}'."
        )
    shapes = [facts.shapes[rank] for rank in sorted(facts.shapes)] or [()]
    # An empty list does not show how deep its column is.
    if any(shape[-1:] != (0,) for shape in shapes[:-1]):
        raise DataError(
            f"The column {name!r} mixes single values and lists, or lists of different depth. "
            f"Make them alike, or leave it out with --drop-columns '{name}'."
        )
    steady = len(shapes) == 1 and facts.counts["present"] > 1
    return tuple(side if steady and side else None for side in shapes[-1])


def common_dtype(dtypes: Iterable[str]) -> str:
    """For numbers that are stored together."""
    distinct = frozenset(dtypes)
    return "float64" if "float64" in distinct else _common(distinct)


def _common(dtypes: frozenset[str]) -> str:
    if "string" in dtypes:
        return "string"
    if any(dtype.startswith("float") for dtype in dtypes):
        return "float32"
    dtype = np.result_type(*dtypes)
    return "int64" if dtype.kind == "f" else dtype.name


def _marks(facts: Facts) -> list[str]:
    return [mark for mark in MARKS if "text" + mark not in facts.spots]


def _why_text(name: str, facts: Facts, declared: str | None) -> str:
    spots = facts.spots
    if "word" in spots or facts.dtypes:
        return (
            f"The column {name!r} is mostly numbers, but is stored as text because of "
            f"{spots.get('word') or spots['text.']}. --missing makes a gap of such a value, and "
            f"--types '{name}=float32' a reject of its row."
        )
    return (
        f"The column {name!r} is stored as text because of {spots['text' + (declared or '.')]}. "
        "If it holds numbers, write them all in one way and see --decimal-mark."
    )
