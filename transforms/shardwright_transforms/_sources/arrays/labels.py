"""Interpret a label array: as classes, one-hot or multi-hot rows, or a regression target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._errors import DataError
from ..._model.hashing import fingerprint_rows, halves
from ..._model.labels import MAX_CLASSES, is_number, label_text
from ..._model.recipe import Recipe
from ..._model.schema import Shape, Task
from ..._records.columns import Column
from .stats import ArrayStats, by_rank

Form = Literal["class", "one-hot", "multi-hot", "list", "target"]

TASKS: dict[Form, Task] = {
    "class": "classify",
    "one-hot": "classify",
    "multi-hot": "multilabel",
    "list": "multilabel",
    "target": "regress",
}
_NO_TEXT = pa.scalar(None, pa.string())


@dataclass(frozen=True)
class Labelling:
    form: Form
    names: tuple[str, ...] = ()  # class names, by class number or by position in a row
    separator: str | None = None

    def texts(self, column: Column) -> tuple[Any, Any]:
        """Return each example's label as text or null, and for each null the reason."""
        if self.form == "target" and column.shapes.shape[1]:
            marks = halves(fingerprint_rows({"label": column}))[0]
            return pa.array(marks).cast(pa.string()), pa.nulls(len(column), pa.string())
        if self.form == "target":
            texts, problem = as_texts(column.values, whole=False), "the label is NaN"
        elif self.form == "class":
            texts, problem = self._named(column.values), "the label is NaN, empty or not UTF-8"
        elif self.form == "list":
            texts, problem = self._lists(column), "a label is NaN, empty or not UTF-8"
        else:
            texts, problem = self._marked(column), f"the label row is not {self.form}"
        return texts, pc.if_else(texts.is_valid(), _NO_TEXT, problem)

    def _named(self, values: Any) -> Any:
        texts = as_texts(values)
        if not self.names:
            return texts
        numbers = pa.array([str(number) for number in range(len(self.names))])
        return pc.coalesce(pa.array(self.names).take(pc.index_in(texts, numbers)), texts)

    def _lists(self, column: Column) -> Any:
        lists = pa.LargeListArray.from_arrays(column.offsets, self._named(column.values))
        texts: list[str | None] = []
        for names in lists.to_pylist():
            if self.separator and None not in names:
                parts = self.separator.join(names).split(self.separator)
                names = list(filter(None, map(str.strip, parts)))
            texts.append(None if None in names else label_text(names))
        return pa.array(texts, pa.string())

    def _marked(self, column: Column) -> Any:
        rows = column.values.reshape(len(column), len(self.names))
        ones = rows == 1
        good = (ones | (rows == 0)).all(axis=1)
        if self.form == "one-hot":
            good &= ones.sum(axis=1) == 1
            return pa.array(self.names).take(pa.array(ones.argmax(axis=1), mask=~good))
        texts = [label_text(self.names[n] for n in np.flatnonzero(row)) for row in ones]
        return pc.if_else(good, pa.array(texts, pa.string()), _NO_TEXT)


def as_texts(values: Any, whole: bool = True) -> Any:
    """Values as text, or null where they are missing. With `whole`, 1.0 is "1"."""
    if not isinstance(values, np.ndarray):
        try:
            texts = values.cast(pa.string())
        except pa.ArrowInvalid:
            texts = pa.array(map(_decoded, values.to_pylist()), pa.string())
        return pc.if_else(pc.equal(texts, ""), _NO_TEXT, texts)
    if values.dtype.kind in "biu":
        return pa.array(values.astype(np.uint8) if values.dtype == bool else values).cast("string")
    if values.dtype.kind == "c":
        return pa.array(values.astype(str), pa.string(), mask=np.isnan(values))
    floats = values.astype(np.float32) if values.dtype == np.float16 else values
    texts = pa.array(floats, mask=np.isnan(floats)).cast(pa.string())
    if not whole:
        return texts
    exact = (np.abs(floats) < 2**63) & (floats == np.trunc(floats))
    return pc.if_else(exact, as_texts(np.where(exact, floats, 0).astype(np.int64)), texts)


def depends_on_values(shape: Shape, dtype: np.dtype[Any]) -> bool:
    """Whether the values, and not just the type and shape, tell what this label is."""
    if len(shape) > 1 or None in shape or dtype.kind not in "biuf":
        return False
    return dtype.kind == "f" if shape in ((), (1,)) else (shape[0] or 0) <= MAX_CLASSES


def traits_of(column: Column) -> frozenset[str]:
    """Properties of some labels that `_guess` uses to choose the task. All have one shape."""
    values = column.values
    ones = (values == 1).reshape(len(column), len(values) // len(column))
    with np.errstate(invalid="ignore"):
        traits = {
            "fractions": values.dtype.kind == "f" and (np.abs(values - np.trunc(values)) > 0).any(),
            "large": (values > 100).any(),
            "not-binary": not (ones.reshape(-1) | (values == 0)).all(),
            "not-one": (ones.sum(axis=1) != 1).any(),
        }
    return frozenset(name for name, found in traits.items() if found)


def choose(
    stats: ArrayStats, traits: frozenset[str], inputs: Sequence[Shape], recipe: Recipe, before: Any
) -> tuple[Labelling, list[str]]:
    """Decide how to read the label array, and return that with any warnings.

    `before` is the `Form` of the previous version, in a refresh.
    """
    shapes = list(by_rank(stats.shapes))
    single = all(shape in ((), (1,)) for shape in shapes)
    text = "string" in stats.dtypes
    width = shapes[0][0] if len(shapes) == 1 and len(shapes[0]) == 1 and not text else None
    rows = not single and width is not None and 1 < width <= MAX_CLASSES
    flat = all(len(shape) <= 1 for shape in shapes)
    task = recipe.task or (before and TASKS[before])
    warnings: list[str] = []
    if task is None:
        task, warnings = _guess(stats, traits, recipe, single, rows, shapes[0] in inputs)
    if any(dtype.startswith("complex") for dtype in stats.dtypes) and task != "regress":
        single = rows = flat = False
    form: Form
    if task == "regress" and not text:
        return Labelling("target"), warnings
    if task == "classify" and (single or rows):
        form = "class" if single else "one-hot"
    elif task == "multilabel" and flat:
        marks = before == "multi-hot" if before else "not-binary" not in traits
        form = "multi-hot" if rows and marks else "list"
    else:
        fix = (
            "Save it as numbers" if task == "regress" else "Use --task regress to keep it as it is"
        )
        raise DataError(
            f"The label of an example in {stats.origin.place} is {min(stats.dtypes)} of shape "
            f"{shapes[0]}, which does not suit the task {task}. {fix}, or choose another array "
            "with --label-column."
        )
    names = recipe.classes if recipe.classes and not any(map(is_number, recipe.classes)) else ()
    if form in ("one-hot", "multi-hot"):
        names = recipe.classes or tuple(map(str, range(width or 0)))
        if len(names) != width:
            raise DataError(
                f"--classes names {len(names):,} classes, but the {form} rows of "
                f"{stats.origin.place} have {width:,} columns. Name each column, in order."
            )
    elif text:
        names = ()
    return Labelling(form, names, recipe.label_separator), warnings


def _guess(
    stats: ArrayStats,
    traits: frozenset[str],
    recipe: Recipe,
    single: bool,
    rows: bool,
    like_input: bool,
) -> tuple[Task, list[str]]:
    name = repr(stats.origin.name)
    floats = any(dtype.startswith(("float", "complex")) for dtype in stats.dtypes)
    real = not any(dtype.startswith("complex") for dtype in stats.dtypes)
    has_classes = bool(recipe.classes or recipe.label_as_id or recipe.one_hot)
    if "string" in stats.dtypes:
        return "classify" if single and not recipe.label_separator else "multilabel", []
    if single and (has_classes or not floats):
        return "classify", []
    if single and real and not traits & {"fractions", "large"}:
        hint = "If they are classes, use --task classify."
        return "regress", [f"{name} holds whole numbers as floats, taken for a target. {hint}"]
    if rows and real and not traits & {"not-binary", "not-one"}:
        return "classify", []
    if rows and real and "not-binary" not in traits and (has_classes or not like_input):
        return "multilabel", [
            f"The rows of {name} are 0s and 1s, but not all have one 1, so they were taken for "
            "several labels each. --task classify rejects those rows; --task regress keeps all "
            "as they are."
        ]
    return "multilabel" if has_classes else "regress", []


def _decoded(data: bytes) -> str | None:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None
