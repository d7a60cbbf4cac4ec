"""What a table's label means, and each row's label as text."""

import re
import shlex
import unicodedata
from collections.abc import Iterator, Mapping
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
from .column_types import ColumnType
from .label_cells import holds_lists, joined_classes, placeholder_splits
from .names import LABEL_NAMES, fold, numbered, select
from .numbers import NA_SPELLINGS
from .path_lists import IN_LABEL
from .roles import Roles
from .rows import is_text
from .table_stats import SEPARATORS, TableStats
from .typed import is_list
from .values import Values, as_names

_QUOTED_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([^,\s][^,]*)""")
_KEPT = "This dataset keeps its reading, but a new build would"


@dataclass(frozen=True)
class Labelling:
    task: Task | None = None
    packed: bool = False  # the label is several columns
    separator: str | None = None
    unlabelled: frozenset[str] = frozenset()  # splits
    reads_placeholders: bool = True  # False for a dataset built before placeholders were recognised
    doubts: tuple[str, ...] = ()


def choose_labelling(
    evidence: TableStats,
    setting: Setting,
    roles: Roles,
    types: dict[str, ColumnType],
    warnings: list[str],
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
            warnings.append(f"No label was found. {fix}, or give --unlabelled.{_hint(evidence)}")
        return Labelling()
    name = roles.label[0]
    column_type, stats = types[name], evidence.columns[name]
    declared = "label" in recipe.features and bool(recipe.features["label"].columns)
    packed = declared or len(roles.label) > 1
    usual = recipe.task or _usual_task(evidence, setting, name, column_type, packed, declared)
    task = previous["task"] if previous else usual
    if packed and not declared and not recipe.task and task == "multilabel":
        warnings.append(
            f"The columns {some(roles.label)} say yes or no, so each was taken for a class. "
            "--label-column names one label, and --unlabelled stores them as they are."
        )
    if task == "classify" and column_type.shape:
        raise UsageError(
            f"The label {some(roles.label)} has several values in a row, so it is not one class. "
            "Use --task multilabel or --task regress."
        )
    if column_type.dtype == "string" and (task == "regress" or packed):
        raise UsageError(f"The label {name!r} has to be numbers here. Check its type.")
    if task == "multilabel" and len(column_type.shape) > 1:
        raise DataError(f"The label {name!r} holds lists of lists. Make it one list of classes.")
    if (
        task != "regress"
        and column_type.dtype == "string"
        and (cell := stats.first_cells.get("na"))
    ):
        warnings.append(
            f"The class {cell} is spelled like a missing value, and was kept. With "
            f"--missing '{cell.text}' its rows are rejects."
        )
    if task == "regress" and not (
        recipe.task or packed or column_type.shape or "part" in stats.first_cells
    ):
        warnings.append(
            f"The label {name!r} is written as floats, so it is a regression target, though all "
            "its values are whole. For classes, use --task classify."
        )
    seen = [sign for sign in SEPARATORS if sign in evidence.tagged("separator")]
    separator = recipe.label_separator or (previous and previous["label_separator"])
    if not separator and seen and not column_type.shape and not packed:
        separator = seen[0]
        warnings.append(f"Labels were divided at {separator!r}. --label-separator overrides that.")
    unlabelled = _unlabelled(evidence, setting, roles)
    reads_placeholders = not previous or previous.get("reads_placeholders", False)
    doubts = list(_doubts(evidence, setting, name)) if task == "classify" and not packed else []
    if task != "multilabel":
        doubts = list(_divided_label(evidence, setting, task)) or doubts
    if task == "regress":
        is_meant = name in select(recipe.types, evidence.columns, "--types")
        keep = f"If it is a measurement, give `--types {shlex.quote(name + '=float32')}`."
    else:
        is_meant = bool(recipe.classes)
        keep = "If it is a class, list it with the others in --classes."
    if not packed and not is_meant:
        splits = splits_by_cell(evidence, setting) if roles.split else {}
        for split, value in placeholder_splits(evidence, name, splits, task).items():
            seen_as = f"Every label in {split} is {value!r}, which train never has"
            if reads_placeholders:
                unlabelled |= {split}
                warnings.append(f"{seen_as}, so {split} is stored without labels. {keep}")
            else:
                doubts.append(f"{seen_as}. {_KEPT} store {split} without labels.")
    return Labelling(task, packed, separator or None, unlabelled, reads_placeholders, tuple(doubts))


def _hint(evidence: TableStats) -> str:
    """Advice for a manifest in which no label was found."""
    if len(marks := [name for name in evidence.columns if name in evidence.tagged("marks")]) > 1:
        return (
            f" If each of {some(marks, 3)} is a class, list them as `columns` under "
            "[features.label] in a recipe, and give --task classify or --task multilabel."
        )
    captions = sorted(evidence.tagged("captions"))
    return f" The sentences in {some(captions)} are stored as text." if captions else ""


def _doubts(evidence: TableStats, setting: Setting, name: str) -> Iterator[str]:
    """Warn if a column that was guessed to hold one class a row looks like something else."""
    recipe = setting.recipe
    if recipe.task or recipe.classes or recipe.label_as_id:
        return
    sample = evidence.samples.get(name)
    guessed = not recipe.label_column and fold(name) not in LABEL_NAMES
    if not recipe.label_column and name in evidence.tagged("paths"):
        yield f"The classes are the paths in {name!r}. {_KEPT} stop at a second column of images."
    elif guessed and setting.previous and name in evidence.tagged("captions"):
        yield f"The classes are the sentences in {name!r}. {_KEPT} store them as text."
    elif holds_lists(evidence, name):
        yield f"Each list in {name!r} is one class. {_KEPT} read the classes in it."
    elif sample and sample.texts and (joined := joined_classes(sample.texts)):
        label, sign = joined
        yield (
            f"The label {label!r} was taken for one class. If it is several, build with "
            f"`--label-separator {shlex.quote(sign)}`. If it is one, give `--task classify`."
        )


def _divided_label(evidence: TableStats, setting: Setting, task: Task) -> Iterator[str]:
    """Warn if a list's line such as `a.jpg cat,checked` was read as one label by guess."""
    recipe, label = setting.recipe, min(evidence.tagged("divided label"), default="")
    is_settled = recipe.task or recipe.classes or (task == "regress" and recipe.decimal_mark)
    if (found := IN_LABEL.search(label)) and not is_settled:
        names = ["path", "label", *map(numbered, range(2, 2 + label.count(found[0])))]
        yield (
            f"The list's label {label!r} was taken for one value. If the label ends at "
            f"{found[0]!r}, build with `--column-names {','.join(names)}`. If it is several "
            f"classes, give `--label-separator {shlex.quote(found[0])}`, and if it is one value, "
            f"`--task {task}`."
        )


def _usual_task(
    evidence: TableStats,
    setting: Setting,
    name: str,
    column_type: ColumnType,
    packed: bool,
    declared: bool,
) -> Task:
    recipe = setting.recipe
    if packed and not declared:
        return "multilabel" if evidence.counts["other marks"] else "classify"
    if holds_lists(evidence, name) and not recipe.classes:
        return "multilabel"
    classes = recipe.classes or recipe.label_as_id or recipe.one_hot or recipe.label_separator
    if (packed or column_type.dtype.startswith("float")) and not classes:
        return "regress"
    return "multilabel" if column_type.shape or packed or recipe.label_separator else "classify"


def _unlabelled(evidence: TableStats, setting: Setting, roles: Roles) -> frozenset[str]:
    """The held-out splits in which no row has a label."""
    labelled: dict[str, bool] = {}
    splits = splits_by_cell(evidence, setting)
    for (own, cell), filled in evidence.filled.items():
        by_cell = roles.split and cell and own not in setting.recipe.add_split
        split = splits.get(cell) if by_cell else own
        if split and split != "train":
            labelled[split] = labelled.get(split, False) or not filled.isdisjoint(roles.label)
    return frozenset(split for split, found in labelled.items() if not found)


def splits_by_cell(evidence: TableStats, setting: Setting) -> dict[str | None, str | None]:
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


def class_labels(cells: Any, column_type: ColumnType, labelling: Labelling) -> Any:
    """Each row's class or classes as label text, or null if it has none."""
    if is_list(cells.type):
        items = iter(as_names(cells.flatten()).to_pylist())
        sets = (
            None if count is None else [next(items) for _ in range(count)]
            for count in pc.list_value_length(cells).to_pylist()
        )
        texts = [None if s is None else label_text(map(_composed, filter(None, s))) for s in sets]
        return pa.array(texts, pa.string())
    names = as_names(cells)
    if column_type.dtype != "string" and is_text(cells):
        names = pc.if_else(pc.is_in(names, NA_SPELLINGS), None, names)
        if column_type.dtype != "bool":  # 1.0 is the class 1
            names = pc.replace_substring_regex(names, r"^(-?[0-9]+)\.0*$", r"\1")
    if labelling.task == "classify" and pc.all(pc.string_is_ascii(names)).as_py():
        return names
    distinct, codes = categories(names)
    distinct = [text and _composed(text) for text in distinct]
    if labelling.task == "multilabel":
        distinct = [text and label_text(_several(text, labelling.separator)) for text in distinct]
    return pa.array(distinct, pa.string()).take(codes)


def marked_labels(values: Mapping[str, Values]) -> Any:
    """Label text from one column for each class. A row has the classes whose value is above 0."""
    marks = np.stack([each.flat > 0 for each in values.values()], axis=1)
    distinct, codes = np.unique(marks, axis=0, return_inverse=True)
    names = np.array(list(values), object)
    texts = pa.array([label_text(names[row]) for row in distinct], pa.string())
    return texts.take(codes.reshape(-1))


def marked_class(values: Mapping[str, Values]) -> Any:
    """For one-hot columns: the one whose number is above 0. Null where there is not just one."""
    marks = np.stack([each.flat > 0 for each in values.values()], axis=1)
    names = pa.array(list(values), pa.string())
    return names.take(pa.array(marks.argmax(axis=1), mask=marks.sum(axis=1) != 1))


def _several(text: str, separator: str | None) -> list[str]:
    if text[0] + text[-1] == "[]":
        names = ["".join(groups) for groups in _QUOTED_ITEM.findall(text[1:-1])]
    else:
        names = text.split(separator) if separator else [text]
    return [name.strip() for name in names if name.strip()]


def _composed(name: str) -> str:
    """Normalise to NFC, so that the way macOS encodes accents does not make a second class."""
    return unicodedata.normalize("NFC", name)
