"""Class names, their order, and the label features made from them."""

import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from .._records.columns import Column
from .._runtime.arrays import ArrowArray, Numbers, categories, count_values, numbers

MAX_CLASSES = 200_000
NO_CLASS = -1

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")


def has_several(task: str | None) -> bool:
    """Whether an example has any number of classes."""
    return task in ("multilabel", "detect", "segment")


def has_classes(task: str | None) -> bool:
    return task == "classify" or has_several(task)


def names_in(label: str | None, several: bool) -> list[str]:
    """The classes that a reference's label text stands for."""
    if label is None:
        return []
    return list(json.loads(label)) if several else [label]


def name_lists(labels: ArrowArray) -> ArrowArray:
    """`names_in` for a whole column of labels with several classes."""
    texts, codes = categories(labels)
    lists = json.loads(f"[{','.join(text or '[]' for text in texts)}]")
    return pa.array(lists, pa.list_(pa.string())).take(codes)


def count_classes(labels: ArrowArray, several: bool) -> Counter[str]:
    """How many of the labels have each class."""
    return count_values(name_lists(labels).flatten() if several else labels.drop_null())


def label_text(names: Iterable[str]) -> str:
    """The label text of an input that has several classes."""
    return json.dumps(sorted(set(names)), ensure_ascii=False)


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None and math.isfinite(float(text))


def in_order(names: Collection[str]) -> list[str]:
    if all(map(is_number, names)):
        return sorted(names, key=lambda name: (float(name), name))
    return sorted(names)


def told_apart(names: Sequence[str]) -> list[str]:
    """A source's class names by id. Those that repeat, as `crane` does in ImageNet, get the id."""
    names = [unicodedata.normalize("NFC", name) for name in names]
    counts = Counter(names)
    return [name if name and counts[name] == 1 else f"{name} ({n})" for n, name in enumerate(names)]


class Vocabulary:
    """Classes by id. With `several`, an example has any number of them."""

    def __init__(self, classes: Sequence[str], several: bool = False) -> None:
        self.classes = tuple(classes)
        self.several = several

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.classes)}

    def ids(self, labels: Any) -> Column:
        """Class ids for an Arrow array of label texts. No label gives -1, or an empty list."""
        lists = name_lists(labels) if self.several else None
        names, codes = categories(labels if lists is None else lists.flatten())
        ids = np.array([self._ids.get(name, NO_CLASS) for name in names], np.int64)[codes]
        if lists is None:
            return Column.of(ids, len(ids))
        lengths = numbers(lists.value_lengths()).astype(np.int64)
        owners = np.repeat(np.arange(len(lengths)), lengths)
        return Column(ids[np.lexsort((ids, owners))], lengths[:, None])

    def one_hot(self, ids: Column) -> Column:
        rows = np.zeros((len(ids), len(self.classes)), np.uint8)
        owners = np.repeat(np.arange(len(ids)), np.diff(ids.offsets))
        known = (ids.values >= 0) & (ids.values < len(self.classes))
        rows[owners[known], ids.values[known].astype(np.int64)] = 1
        return Column.from_numpy(rows)

    def counts(self, ids: Column) -> Numbers:
        known = ids.values[(ids.values >= 0) & (ids.values < len(self.classes))]
        return np.bincount(known.astype(np.int64), minlength=len(self.classes))
