"""Examine the columns that may be the label, for lists written as text and for placeholders."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..._model.recipe import Recipe
from ..._model.schema import Task
from ..._runtime.arrays import categories
from .limits import MAX_SPLITS
from .names import LABEL_NAMES, find, fold
from .rows import Rows, is_text
from .table_stats import TableStats, split_column_in
from .typed import is_numeric
from .values import as_names

_NUMBERS = [f"{number}{end}" for number in (-1, -100, -999, -9999) for end in ("", ".0", ".00")]
_PLACEHOLDERS = [*_NUMBERS, "?", "-", "unknown", "unlabeled", "unlabelled"]
_QUOTED = r"""(?:'[^']*'|"[^"]*")"""
_LIST_OF_NAMES = rf"^\[\s*(?:{_QUOTED}[\s,]*)*\]$"
_FEW_COLUMNS = 3
_SEVERAL = "\0"  # stands for "more than one class", so that the tags stay few


def label_tags(rows: Rows, split: str | None, recipe: Recipe) -> Iterator[tuple[str, str]]:
    wanted = [recipe.label_column] if recipe.label_column else LABEL_NAMES
    names = [name for name in (find(each, rows.cells) for each in wanted) if name]
    if not names and len(rows.cells) <= _FEW_COLUMNS:
        names = list(rows.cells)
    by_split = _rows_by_split(rows, recipe)
    for name in names:
        cells = rows.cells[name]
        if not (is_text(cells) or is_numeric(cells.type)):
            continue
        for cell, mask in by_split.items():
            distinct = as_names(
                (cells if mask is None else cells.filter(mask)).unique()
            ).drop_null()
            is_placeholder = pc.is_in(pc.ascii_lower(distinct), pa.array(_PLACEHOLDERS))
            classes = distinct.filter(pc.invert(is_placeholder)).unique()
            values = distinct.filter(is_placeholder).to_pylist()
            values += [_SEVERAL] if len(classes) > 1 else classes.to_pylist()
            yield from (("label", json.dumps([fold(name), split, cell, v])) for v in values)
            if len(classes):
                lists = pc.all(pc.match_substring_regex(classes, _LIST_OF_NAMES)).as_py()
                yield "lists" if lists else "not lists", fold(name)


def count_rows(rows: Rows, split: str | None, recipe: Recipe) -> Counter[str]:
    """For `TableStats.counts`: the rows of each file's split and value of the split column."""
    return Counter(
        {
            _rows_key(split, cell): len(rows) if mask is None else mask.true_count
            for cell, mask in _rows_by_split(rows, recipe).items()
        }
    )


def _rows_key(split: str | None, cell: str | None) -> str:
    return "rows in " + json.dumps([split, cell])


def holds_lists(evidence: TableStats, name: str) -> bool:
    """Whether every cell is written like `['cat', 'dog']`."""
    return fold(name) in evidence.tagged("lists") - evidence.tagged("not lists")


def placeholder_splits(
    evidence: TableStats, name: str, splits: Mapping[str | None, str | None], task: Task
) -> dict[str, str]:
    """The held-out splits whose labels are all one value such as -1, which no other split has.

    `splits` gives the split for each value of the split column.
    """
    values: dict[str, set[str]] = defaultdict(set)
    sizes: dict[str, dict[Any, int]] = defaultdict(dict)
    for column, own, cell, value in map(json.loads, evidence.tagged("label")):
        if column == fold(name):
            split = splits.get(cell) or own or "train"
            values[split].add(value.partition(".")[0] if value in _NUMBERS else value)
            sizes[split][own, cell] = evidence.counts[_rows_key(own, cell)]
    found = {split: min(own) for split, own in values.items() if len(own) == 1 and split != "train"}
    found = {split: value for split, value in found.items() if value.lower() in _PLACEHOLDERS}
    if task == "regress":  # one row may measure -1 by chance
        found = {s: v for s, v in found.items() if v in _NUMBERS and sum(sizes[s].values()) > 1}
    classes = {value for split, own in values.items() if split not in found for value in own}
    # With one class in train, -1 in test is a real label: it marks anomalies.
    if _SEVERAL not in classes and len(classes) < 2:
        return {}
    return {split: value for split, value in sorted(found.items()) if value not in classes}


def joined_classes(texts: frozenset[str]) -> tuple[str, str] | None:
    """Find a label that seems to be several classes, and return it with their separator."""
    ordered = sorted(text.strip() for text in texts if text and text.strip())
    for sign in "|;, ":
        joined = [t for t in ordered if sign in t and set(map(str.strip, t.split(sign))) <= texts]
        # `red wine` beside `red` and `wine` may be chance.
        if len(joined) > (sign == " "):
            return joined[0], sign
    lists = [text for text in ordered if text[0] + text[-1] == "[]"]
    uneven = len({text.count(",") for text in lists}) > 1  # `[0, 10]` may name a range
    return (lists[0], ",") if len(lists) == len(ordered) and uneven else None


def _rows_by_split(rows: Rows, recipe: Recipe) -> dict[str | None, Any]:
    """A mask for each value of the split column. Without one, None stands for all the rows."""
    name = split_column_in(rows.cells, recipe)
    if name is None or pa.types.is_nested(rows.cells[name].type):
        return {None: None}
    cells, codes = categories(as_names(rows.cells[name]))
    if len(cells) > MAX_SPLITS:
        return {None: None}
    return {cell: pa.array(codes == code) for code, cell in enumerate(cells)}
