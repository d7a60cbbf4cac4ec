"""The rows that the user's steps are given, and the labels that they give back."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from .._errors import DataError
from .._model.labels import label_text, names_in
from .._model.references import References
from .._model.schema import Task
from .._model.source import Layout
from .._records.columns import Column
from .examples import Row


def rows_of(references: References, columns: Mapping[str, Column], layout: Layout) -> list[Row]:
    """Python's own numbers and text, arrays that may be written to, and None for a gap."""
    hidden = {f"{name}_missing" for name in layout.with_gaps}
    values = {name: _values(column) for name, column in columns.items() if name not in hidden}
    for name in filter(values.__contains__, layout.with_gaps):
        for row in np.flatnonzero(columns[f"{name}_missing"].values).tolist():
            values[name][row] = None
    if layout.task == "regress":
        values.setdefault("label", [None] * len(references))
    elif layout.task:
        values["label"] = [_label(text, layout) for text in references.label.to_pylist()]
    if alias := label_alias(layout):
        values[alias] = values["label"]
    if not values:
        return [{} for _ in range(len(references))]
    return [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)]


def label_alias(layout: Layout) -> str | None:
    """A step finds the label under its own column's name too."""
    name = layout.label_name
    return (
        name if layout.task and name not in ("label", *(f.name for f in layout.features)) else None
    )


def take_label(row: Row, given: Row, alias: str | None, example: str) -> Any:
    """Remove a step's label from its row. It is the input's own unless the step set another."""
    before = given.get("label")
    found = [row.pop(name) for name in ("label", alias) if name in row]
    changed = [value for value in found if value is not before and not _equal(value, before)]
    if len(changed) > 1 and not _equal(*changed):
        raise DataError(
            f"The steps gave {example} one label as 'label' and another as {alias!r}. Set one."
        )
    return changed[0] if changed else before


def task_for(label: Any) -> Task:
    """For a label that a step adds where the source has none."""
    if np.asarray(label).dtype.kind == "f" and np.size(label):
        return "regress"
    return "multilabel" if _is_collection(label) else "classify"


def class_text(label: Any, task: Task, example: str) -> str:
    """A class, or several, as references hold them."""
    if task == "multilabel":
        names = label if _is_collection(label) else [label]
        return label_text(class_text(name, "classify", example) for name in names)
    if isinstance(label, bool | np.bool_):
        return str(label).lower()
    if isinstance(label, str) and label:
        return str(label)
    if isinstance(label, Real) and float(label).is_integer():
        return str(int(label))  # type: ignore[call-overload]
    raise DataError(
        f"The steps gave {example} the label {repr(label)[:80]}, which is no class. Give a name "
        "or a whole number, or see --task."
    )


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _equal(first: Any, second: Any) -> bool:
    return bool(np.array_equal(np.asarray(first, object), np.asarray(second, object)))


def _label(text: str | None, layout: Layout) -> Any:
    names = names_in(text, layout.task == "multilabel")
    values = [int(n) if layout.label_is_number and n.lstrip("-").isdecimal() else n for n in names]
    return None if text is None else values if layout.task == "multilabel" else values[0]


def _values(column: Column) -> list[Any]:
    is_text = not isinstance(column.values, np.ndarray)
    if not column.shapes.shape[1]:
        return [*map(_text, column.values.to_pylist())] if is_text else column.values.tolist()
    decode = np.frompyfunc(_text, 1, 1)
    return [decode(array) if is_text else array.copy() for array in column.arrays()]


def _text(value: bytes) -> str | bytes:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value
