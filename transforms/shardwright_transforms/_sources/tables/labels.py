"""What a table's label means, and each row's label as text."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._errors import DataError, UsageError
from ..._model.labels import label_text
from ..._model.recipe.amounts import everyday_splits, split_name
from ..._model.schema import Task
from ..._model.source import Setting
from ..._model.wording import some
from ..._runtime.arrays import categories
from .evidence import SEPARATORS, Evidence
from .kinds import Kind
from .numbers import KIN
from .roles import Roles
from .rows import is_text
from .typed import is_list
from .values import Values, as_names

_QUOTED_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([^,\s][^,]*)""")


@dataclass(frozen=True)
class Labelling:
    task: Task | None = None
    packed: bool = False  # the label is several columns
    separator: str | None = None
    unlabelled: frozenset[str] = frozenset()  # splits


def choose_labelling(
    evidence: Evidence, setting: Setting, roles: Roles, kinds: dict[str, Kind], warnings: list[str]
) -> Labelling:
    recipe, previous = setting.recipe, setting.previous
    if setting.predicting:
        return Labelling()
    if recipe.label_value is not None:
        if recipe.task not in (None, "classify"):
            raise UsageError("For a table, --label-value is one class. Leave out --task.")
        return Labelling("classify")
    if not roles.label:
        choices = [name for name in evidence.columns if name != roles.image]
        fix = "Add a column of labels"
        if choices:
            fix = f"Name one of {some(choices, 12)} with --label-column"
        asked = recipe.task or recipe.classes or recipe.label_separator or recipe.label_as_id
        if asked and not recipe.steps:
            raise DataError(f"No label was found in {recipe.source}. {fix}.")
        if not recipe.unlabelled:
            warnings.append(f"No label was found. {fix}, or give --unlabelled.")
        return Labelling()
    name = roles.label[0]
    kind, facts = kinds[name], evidence.columns[name]
    packed = "label" in recipe.features and bool(recipe.features["label"].columns)
    task = previous["task"] if previous else recipe.task or _usual_task(setting, kind, packed)
    if task == "classify" and (kind.shape or packed):
        raise UsageError(
            f"The label {some(roles.label)} has several values in a row, so it is not one class. "
            "Use --task multilabel or --task regress."
        )
    if kind.dtype == "string" and (task == "regress" or packed):
        raise UsageError(f"The label {name!r} has to be numbers here. Check its type.")
    if task == "multilabel" and len(kind.shape) > 1:
        raise DataError(f"The label {name!r} holds lists of lists. Make it one list of classes.")
    if task != "regress" and kind.dtype == "string" and (spot := facts.spots.get("kin")):
        warnings.append(
            f"The class {spot} is spelled like a missing value, and was kept. With "
            f"--missing '{spot.text}' its rows are rejects."
        )
    if task == "regress" and not (recipe.task or packed or kind.shape or "part" in facts.spots):
        warnings.append(
            f"The label {name!r} is written as floats, so it is a regression target, though all "
            "its values are whole. For classes, use --task classify."
        )
    seen = [sign for sign in SEPARATORS if sign in evidence.signed("separator")]
    separator = recipe.label_separator or (previous and previous["label_separator"])
    if not separator and seen and not kind.shape and not packed:
        separator = seen[0]
        warnings.append(f"Labels were divided at {separator!r}. --label-separator overrides that.")
    return Labelling(task, packed, separator or None, _unlabelled(evidence, setting, roles))


def _usual_task(setting: Setting, kind: Kind, packed: bool) -> Task:
    recipe = setting.recipe
    classes = recipe.classes or recipe.label_as_id or recipe.one_hot or recipe.label_separator
    if (packed or kind.dtype.startswith("float")) and not classes:
        return "regress"
    return "multilabel" if kind.shape or packed or recipe.label_separator else "classify"


def _unlabelled(evidence: Evidence, setting: Setting, roles: Roles) -> frozenset[str]:
    """The held-out splits in which no row has a label."""
    labelled: dict[str, bool] = {}
    splits = splits_by_cell(evidence, setting)
    for (own, cell), filled in evidence.filled.items():
        by_cell = roles.split and cell and own not in setting.recipe.add_split
        split = splits.get(cell) if by_cell else own
        if split and split != "train":
            labelled[split] = labelled.get(split, False) or not filled.isdisjoint(roles.label)
    return frozenset(split for split, found in labelled.items() if not found)


def splits_by_cell(evidence: Evidence, setting: Setting) -> dict[str | None, str | None]:
    """The split that each value of the split column stands for.

    With --split-column, a value that can name a split is kept as it is written.
    """
    cells = {cell for _, cell in evidence.filled if cell}
    everyday, declared = everyday_splits(cells), setting.recipe.split_column
    return {
        cell: (declared and named_split(cell)) or everyday.get(cell) or named_split(cell)
        for cell in cells
    }


def named_split(cell: str | None) -> str | None:
    try:
        return None if cell is None else split_name(cell)
    except ValueError:
        return None


def class_labels(cells: Any, kind: Kind, labelling: Labelling) -> Any:
    """Null where a row has none."""
    if is_list(cells.type):
        items = iter(as_names(cells.flatten()).to_pylist())
        sets = (
            None if count is None else [next(items) for _ in range(count)]
            for count in pc.list_value_length(cells).to_pylist()
        )
        texts = [None if s is None else label_text(map(_composed, filter(None, s))) for s in sets]
        return pa.array(texts, pa.string())
    names = as_names(cells)
    if kind.dtype != "string" and is_text(cells):
        names = pc.if_else(pc.is_in(names, KIN), None, names)
        if kind.dtype != "bool":  # 1.0 is the class 1
            names = pc.replace_substring_regex(names, r"^(-?[0-9]+)\.0*$", r"\1")
    if labelling.task == "classify" and pc.all(pc.string_is_ascii(names)).as_py():
        return names
    distinct, codes = categories(names)
    distinct = [text and _composed(text) for text in distinct]
    if labelling.task == "multilabel":
        distinct = [text and label_text(_several(text, labelling.separator)) for text in distinct]
    return pa.array(distinct, pa.string()).take(codes)


def marked_labels(values: Mapping[str, Values]) -> Any:
    """For a column for each class: those whose number is above 0."""
    marks = np.stack([each.flat > 0 for each in values.values()], axis=1)
    distinct, codes = np.unique(marks, axis=0, return_inverse=True)
    names = np.array(list(values), object)
    texts = pa.array([label_text(names[row]) for row in distinct], pa.string())
    return texts.take(codes.reshape(-1))


def _several(text: str, separator: str | None) -> list[str]:
    if text[0] + text[-1] == "[]":
        names = ["".join(groups) for groups in _QUOTED_ITEM.findall(text[1:-1])]
    else:
        names = text.split(separator) if separator else [text]
    return [name.strip() for name in names if name.strip()]


def _composed(name: str) -> str:
    """macOS writes an accent as a character of its own, which must not make another class."""
    return unicodedata.normalize("NFC", name)
