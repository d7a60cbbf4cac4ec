"""Statistics of a whole table, added up from those of its segments."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from ..._errors import DataError
from ..._model.recipe import Recipe
from ..._runtime.arrays import categories
from .column_stats import ColumnStats, stats_of
from .limits import MAX_SPLITS, check_width
from .names import LABEL_NAMES, SPLIT_NAMES, find, fold
from .numbers import MARKS, NA_SPELLINGS
from .path_lists import divided_labels
from .rows import Rows, is_text, mask_of, nulls_of
from .samples import ColumnSample, sample_of
from .segments import Segment
from .typed import is_list
from .values import as_names

SEPARATORS = "|;, "  # between labels, the likeliest first
_MAX_NOTES = 8


class Header(NamedTuple):
    """The column names of a file. For JSON `fixed` is False, since any line may lack any key."""

    split: str | None
    names: tuple[str, ...]
    fixed: bool


@dataclass(frozen=True)
class TableStats:
    # "rows", "faults", and the counts that subclasses of `Tables` add.
    counts: Counter[str] = field(default_factory=Counter)
    columns: dict[str, ColumnStats] = field(default_factory=dict)  # by each spelling of a name
    first_seen: dict[str, tuple[bool, str, int, int]] = field(
        default_factory=dict
    )  # where each column first occurs: held out or not, file, line, position
    headers: dict[Header, str] = field(default_factory=dict)  # with the first file that has it
    # The columns that have values, for each pair of a file's split and a value of the split column.
    filled: dict[tuple[str | None, str | None], frozenset[str]] = field(default_factory=dict)
    # Observations as (tag, value), such as ("delimiter", ";") or ("unnamed", column).
    tags: frozenset[tuple[str, str]] = frozenset()
    notes: tuple[str, ...] = ()
    samples: dict[str, ColumnSample] = field(default_factory=dict)

    def __add__(self, other: "TableStats") -> "TableStats":
        filled = _merged(self.filled, other.filled, frozenset.union)
        columns = _merged(self.columns, other.columns, ColumnStats.__add__)
        check_width(len(columns), "The source")
        return TableStats(
            self.counts + other.counts,
            columns,
            _merged(self.first_seen, other.first_seen, min),
            _merged(self.headers, other.headers, min),
            dict(sorted(filled.items(), key=str)[: 2 * MAX_SPLITS]),
            self.tags | other.tags,
            tuple(sorted({*self.notes, *other.notes})[:_MAX_NOTES]),
            _merged(self.samples, other.samples, ColumnSample.__add__),
        )

    def tagged(self, tag: str) -> set[str]:
        return {value for name, value in self.tags if name == tag}

    def without_cells(self, names: set[str]) -> "TableStats":
        """With no more of these columns than their counts and traits."""
        columns = dict(self.columns)
        for name in names:
            firsts = {k: cell._replace(text="") for k, cell in columns[name].first_cells.items()}
            columns[name] = replace(columns[name], first_cells=firsts)
        samples = self.samples | {name: ColumnSample() for name in names if name in self.samples}
        return replace(self, columns=columns, samples=samples)

    def spellings(self, preferred: Iterable[str]) -> dict[str, str]:
        """Map each spelling of a column's name to one name.

        Names that differ only in case are one column, unless a single file has both.
        """
        loose = {name for header in self.headers if not header.fixed for name in header.names}
        loose |= self.tagged("key")
        apart: set[str] = set()
        for names in [loose, *(header.names for header in self.headers)]:
            apart |= {name for name, count in Counter(map(fold, names)).items() if count > 1}
        chosen = {fold(name): name for name in preferred}
        return {
            name: name if fold(name) in apart else chosen.setdefault(fold(name), name)
            for name in sorted(self.first_seen, key=lambda name: (self.first_seen[name], name))
        }

    def renamed(self, names: dict[str, str]) -> "TableStats":
        """Apply the result of `spellings`. Columns come in the order of the first file."""
        columns: dict[str, ColumnStats] = {}
        for spelling, name in names.items():
            stats = self.columns[spelling]
            columns[name] = columns[name] + stats if name in columns else stats
        headers: dict[Header, str] = {}
        for header, file in sorted(self.headers.items(), key=lambda pair: pair[1]):
            headers.setdefault(header._replace(names=tuple(names[n] for n in header.names)), file)
        filled = {key: frozenset(names[n] for n in some) for key, some in self.filled.items()}
        samples: dict[str, ColumnSample] = {}
        for spelling, sample in self.samples.items():
            samples[names[spelling]] = samples.get(names[spelling], ColumnSample()) + sample
        return replace(self, columns=columns, headers=headers, filled=filled, samples=samples)


def gather(rows: Rows, segment: Segment, recipe: Recipe) -> TableStats:
    columns = {
        name: stats_of(cells, segment.file, rows.lines, rows.numbers.get(name))
        for name, cells in rows.cells.items()
    }
    held_out, fixed = segment.split not in (None, "train"), segment.format != "jsonl"
    first = 0 if fixed else segment.line
    first_seen = {name: (held_out, segment.file, first, n) for n, name in enumerate(columns)}
    header = Header(segment.split, tuple(columns) if fixed else (), fixed)
    tags = {("key", name) for name in columns if not fixed}
    if dialect := segment.dialect:
        tags |= {("delimiter", dialect.delimiter)} if segment.format == "delimited" else set()
        tags |= {("unnamed", name) for name in dialect.unnamed}
        tags |= {("index", name) for name in dialect.names[:1] if name in dialect.unnamed}
    tags |= {("decimal mark " + mark, segment.file) for mark in _marks_shown(columns.values())}
    tags |= {("sheet", segment.sheet)} if segment.sheet else set()
    tags |= {("web page", segment.file)} if segment.format == "web page" else set()
    tags |= {("errors look blank", segment.file)} if segment.unread is None else set()
    tags |= {("unread", json.dumps([*each, segment.file])) for each in segment.unread or ()}
    if dialect and dialect.is_path_list and len(columns) == 2:
        tags |= {("divided label", text) for text in divided_labels(rows.cells[dialect.names[1]])}
    if recipe.task == "multilabel" and not recipe.label_separator:
        tags |= {("separator", sign) for sign in _separators(rows, recipe)}
    filled = _filled(rows, columns, segment, recipe) if len(rows) else {}
    headers = {header: segment.file} if len(rows) or not fixed else {}
    notes = [*segment.notes]
    for fault in (fault for fault in rows.faults if fault.reason == "a row of totals"):
        notes.append(f"Line {fault.line} of {segment.file} was taken for totals, and left out.")
    counts = Counter(rows=len(rows), faults=len(rows.faults))
    samples = {
        name: sample_of(
            rows.cells[name], rows.numbers.get(name), stats, segment.file, rows.lines, position
        )
        for position, (name, stats) in enumerate(columns.items())
    }
    return TableStats(
        counts, columns, first_seen, headers, filled, frozenset(tags), tuple(notes), samples
    )


def _marks_shown(columns: Iterable[ColumnStats]) -> Iterator[str]:
    """The decimal marks that some column proves to be in use."""
    for stats in columns:
        marks = [mark for mark in MARKS if "text" + mark not in stats.first_cells]
        if len(marks) == 1 and stats.first_cells.keys() & {"point", "comma"}:
            yield marks[0]


def split_column_in(names: Any, recipe: Recipe) -> str | None:
    """The column that --split-column names, or else one with a name such as `split`."""
    if recipe.split_column:
        return find(recipe.split_column, names)
    return next((name for usual in SPLIT_NAMES for name in names if name.lower() == usual), None)


def _filled(
    rows: Rows, columns: dict[str, ColumnStats], segment: Segment, recipe: Recipe
) -> dict[tuple[str | None, str | None], frozenset[str]]:
    some = frozenset(name for name, stats in columns.items() if _has_values(stats))
    name = split_column_in(rows.cells, recipe)
    if name is None or columns[name].first_cells.get("unusable") or is_list(rows.cells[name].type):
        return {(segment.split, None): some}
    splits, codes = categories(as_names(rows.cells[name]))
    if len(splits) > MAX_SPLITS:
        if recipe.split_column:
            raise DataError(
                f"The column {name!r} has more than {MAX_SPLITS} different values in "
                f"{segment.file}, too many for --split-column. To keep rows together, use "
                "--group-by."
            )
        return {(segment.split, "?"): some}
    found: list[set[str]] = [set() for _ in splits]
    for name in some:
        cells, stats = rows.cells[name], columns[name]
        gaps = nulls_of(cells)
        if stats.counts["na"] and is_text(cells):
            gaps |= mask_of(
                pc.is_in(pc.ascii_trim_whitespace(cells), NA_SPELLINGS.cast(cells.type))
            )
        for code in np.unique(codes[~gaps]).tolist() if gaps.any() else range(len(splits)):
            found[code].add(name)
    return {(segment.split, split): frozenset(n) for split, n in zip(splits, found, strict=True)}


def _has_values(stats: ColumnStats) -> bool:
    return bool(stats.counts["values"] or any(stats.shapes))


def _separators(rows: Rows, recipe: Recipe) -> set[str]:
    """The separators that occur in the label column, or in any column that may be the label."""
    wanted = [recipe.label_column] if recipe.label_column else LABEL_NAMES
    names = [name for name in (find(name, rows.cells) for name in wanted) if name]
    columns = [
        as_names(c) for n, c in rows.cells.items() if is_text(c) and (n in names or not names)
    ]
    return {s for s in SEPARATORS for c in columns if pc.any(pc.match_substring(c, s)).as_py()}


def _merged(first: dict[Any, Any], second: dict[Any, Any], join: Any) -> dict[Any, Any]:
    return first | {key: join(first[key], v) if key in first else v for key, v in second.items()}
