"""The rows that the user's steps are given, and the labels that they give back."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from .._errors import DataError
from .._model.hashing import fingerprint
from .._model.labels import label_text, names_in
from .._model.order_values import time_of
from .._model.references import References
from .._model.schema import ANNOTATED_TASKS, Feature, Task
from .._model.source import Layout
from .._records.columns import Column
from .examples import Row

UNKNOWN_CLASS = "the class {!r} is not in --classes; add it there"


def rows_of(references: References, columns: Mapping[str, Column], layout: Layout) -> list[Row]:
    """Python's own numbers, text and times, arrays that may be written to, and None for a gap."""
    hidden = gap_flags(layout)
    values = {name: _values(column) for name, column in columns.items() if name not in hidden}
    for name in (each.name for each in layout.features if each.date and each.name in values):
        values[name] = [*map(time_of, values[name])]
    for name in filter(values.__contains__, layout.with_gaps):
        for row in np.flatnonzero(columns[f"{name}_missing"].values).tolist():
            values[name][row] = None
    if layout.task == "regress":
        values.setdefault("label", [None] * len(references))
    elif layout.task and layout.task not in ANNOTATED_TASKS:
        values["label"] = [_label(text, layout) for text in references.label.to_pylist()]
    if alias := label_alias(layout):
        values[alias] = values["label"]
    if not values:
        return [{} for _ in range(len(references))]
    return [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)]


def gap_flags(layout: Layout) -> set[str]:
    """Features that a step does not see, since it is given None for a gap."""
    return {f"{name}_missing" for name in layout.with_gaps}


def blank_row(layout: Layout) -> Row:
    """None for everything that a step was given in the build."""
    names = [each.name for each in layout.features if each.name not in gap_flags(layout)]
    label = None if layout.task in (None, *ANNOTATED_TASKS) else "label"
    return dict.fromkeys(filter(None, [*names, label, label_alias(layout)]))


def layout_to_json(layout: Layout) -> dict[str, Any]:
    """As much of it as serving needs to give the steps their rows."""
    features = [feature._to_json() for feature in layout.features]
    label = {"task": layout.task, "label_name": layout.label_name}
    return {"features": features, "gaps": layout.with_gaps, **label}


def layout_from_json(value: Mapping[str, Any]) -> Layout:
    features, gaps = tuple(Feature(**each) for each in value["features"]), tuple(value["gaps"])
    return Layout("", features, value["task"], with_gaps=gaps, label_name=value["label_name"])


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
    label = changed[0] if changed else before
    return None if isinstance(label, float | np.floating) and np.isnan(label) else label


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


def target_text(target: Any, example: str) -> str:
    """A regression target as references hold it: the number, or a hash of several."""
    array = np.asarray(target)
    if array.dtype.kind not in "biufc":
        raise DataError(
            f"The steps gave {example} the target {repr(target)[:80]}. Give numbers, or use "
            "--task classify."
        )
    return fingerprint(array.tobytes()).hex() if array.ndim else f"{array.item():.7g}"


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
        return (
            [*map(text_or_bytes, column.values.to_pylist())] if is_text else column.values.tolist()
        )
    decode = np.frompyfunc(text_or_bytes, 1, 1)
    return [decode(array) if is_text else array.copy() for array in column.arrays()]


def text_or_bytes(value: bytes) -> str | bytes:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value
