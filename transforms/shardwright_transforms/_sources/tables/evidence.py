"""What the pieces of all the files add up to."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from ..._errors import DataError
from ..._model.recipe import Recipe
from ..._runtime.arrays import categories
from .facts import Facts, facts_of
from .limits import MAX_SPLITS, check_width
from .names import LABEL_NAMES, SPLIT_NAMES, find, fold
from .numbers import KIN, MARKS
from .pieces import Piece
from .rows import Rows, is_text, mask_of, nulls_of
from .samples import ColumnSample, sample_of
from .typed import is_list
from .values import as_names

SEPARATORS = "|;, "  # between labels, the likeliest first
_MAX_NOTES = 8
_SAMPLED_COLUMNS = 200  # of each file


class Header(NamedTuple):
    """The columns of some files. JSON has none: any line may lack any key."""

    split: str | None
    names: tuple[str, ...]
    fixed: bool


@dataclass(frozen=True)
class Evidence:
    counts: Counter[str] = field(default_factory=Counter)  # "rows", and files by format
    columns: dict[str, Facts] = field(default_factory=dict)  # by each spelling of a name
    places: dict[str, tuple[bool, str, int, int]] = field(default_factory=dict)  # where first seen
    headers: dict[Header, str] = field(default_factory=dict)  # with the first file that has it
    # By the split of the file and the cell of the split column, the columns that hold anything.
    filled: dict[tuple[str | None, str | None], frozenset[str]] = field(default_factory=dict)
    # Pairs: ("unnamed" or "index", column), ("delimiter", sign), ("separator", sign), and others.
    signs: frozenset[tuple[str, str]] = frozenset()
    notes: tuple[str, ...] = ()
    samples: dict[str, ColumnSample] = field(default_factory=dict)

    def __add__(self, other: "Evidence") -> "Evidence":
        filled = _merged(self.filled, other.filled, frozenset.union)
        columns = _merged(self.columns, other.columns, Facts.__add__)
        check_width(len(columns), "The source")
        return Evidence(
            self.counts + other.counts,
            columns,
            _merged(self.places, other.places, min),
            _merged(self.headers, other.headers, min),
            dict(sorted(filled.items(), key=str)[: 2 * MAX_SPLITS]),
            self.signs | other.signs,
            tuple(sorted({*self.notes, *other.notes})[:_MAX_NOTES]),
            _merged(self.samples, other.samples, ColumnSample.__add__),
        )

    def signed(self, sort: str) -> set[str]:
        return {value for kind, value in self.signs if kind == sort}

    def spellings(self, preferred: Iterable[str]) -> dict[str, str]:
        """The one name for each spelling. Names that one file tells apart by case stay apart."""
        loose = {name for header in self.headers if not header.fixed for name in header.names}
        loose |= self.signed("key")
        apart: set[str] = set()
        for names in [loose, *(header.names for header in self.headers)]:
            apart |= {name for name, count in Counter(map(fold, names)).items() if count > 1}
        chosen = {fold(name): name for name in preferred}
        return {
            name: name if fold(name) in apart else chosen.setdefault(fold(name), name)
            for name in sorted(self.places, key=lambda name: (self.places[name], name))
        }

    def renamed(self, names: dict[str, str]) -> "Evidence":
        """With its columns in the order of the first file."""
        columns: dict[str, Facts] = {}
        for spelling, name in names.items():
            facts = self.columns[spelling]
            columns[name] = columns[name] + facts if name in columns else facts
        headers: dict[Header, str] = {}
        for header, file in sorted(self.headers.items(), key=lambda pair: pair[1]):
            headers.setdefault(header._replace(names=tuple(names[n] for n in header.names)), file)
        filled = {key: frozenset(names[n] for n in some) for key, some in self.filled.items()}
        samples: dict[str, ColumnSample] = {}
        for spelling, sample in self.samples.items():
            samples[names[spelling]] = samples.get(names[spelling], ColumnSample()) + sample
        return replace(self, columns=columns, headers=headers, filled=filled, samples=samples)


def gather(rows: Rows, piece: Piece, recipe: Recipe) -> Evidence:
    columns = {
        name: facts_of(cells, piece.file, rows.lines, rows.numbers.get(name))
        for name, cells in rows.cells.items()
    }
    held_out, fixed = piece.split not in (None, "train"), piece.format != "jsonl"
    first = 0 if fixed else piece.line
    places = {name: (held_out, piece.file, first, n) for n, name in enumerate(columns)}
    header = Header(piece.split, tuple(columns) if fixed else (), fixed)
    signs = {("key", name) for name in columns if not fixed}
    if dialect := piece.dialect:
        signs |= {("delimiter", dialect.delimiter)} if piece.format == "delimited" else set()
        signs |= {("unnamed", name) for name in dialect.unnamed}
        signs |= {("index", name) for name in dialect.names[:1] if name in dialect.unnamed}
    signs |= {("decimal mark " + mark, piece.file) for mark in _marks_shown(columns.values())}
    signs |= {("sheet", piece.sheet)} if piece.sheet else set()
    signs |= {("web page", piece.file)} if piece.format == "web page" else set()
    if recipe.task == "multilabel" and not recipe.label_separator:
        signs |= {("separator", sign) for sign in _separators(rows, recipe)}
    filled = _filled(rows, columns, piece, recipe) if len(rows) else {}
    headers = {header: piece.file} if len(rows) or not fixed else {}
    notes = [*piece.notes]
    for fault in (fault for fault in rows.faults if fault.reason == "a row of totals"):
        notes.append(f"Line {fault.line} of {piece.file} was taken for totals, and left out.")
    counts = Counter(rows=len(rows), faults=len(rows.faults))
    samples = {
        name: sample_of(
            rows.cells[name], rows.numbers.get(name), columns[name], piece.file, rows.lines
        )
        for name in islice(columns, _SAMPLED_COLUMNS)
    }
    return Evidence(
        counts, columns, places, headers, filled, frozenset(signs), tuple(notes), samples
    )


def _marks_shown(columns: Iterable[Facts]) -> Iterator[str]:
    """The decimal marks that some column can only be read with."""
    for facts in columns:
        marks = [mark for mark in MARKS if "text" + mark not in facts.spots]
        if len(marks) == 1 and facts.spots.keys() & {"point", "comma"}:
            yield marks[0]


def split_column_in(names: Any, recipe: Recipe) -> str | None:
    """The declared one, or one whose name suggests it."""
    if recipe.split_column:
        return find(recipe.split_column, names)
    return next((name for usual in SPLIT_NAMES for name in names if name.lower() == usual), None)


def _filled(
    rows: Rows, columns: dict[str, Facts], piece: Piece, recipe: Recipe
) -> dict[tuple[str | None, str | None], frozenset[str]]:
    some = frozenset(name for name, facts in columns.items() if _has_values(facts))
    name = split_column_in(rows.cells, recipe)
    if name is None or columns[name].spots.get("unusable") or is_list(rows.cells[name].type):
        return {(piece.split, None): some}
    splits, codes = categories(as_names(rows.cells[name]))
    if len(splits) > MAX_SPLITS:
        if recipe.split_column:
            raise DataError(
                f"The column {name!r} has more than {MAX_SPLITS} different values in {piece.file}, "
                "too many for --split-column. To keep rows together, use --group-by."
            )
        return {(piece.split, "?"): some}
    found: list[set[str]] = [set() for _ in splits]
    for name in some:
        cells, facts = rows.cells[name], columns[name]
        gaps = nulls_of(cells)
        if facts.counts["kin"] and is_text(cells):
            gaps |= mask_of(pc.is_in(pc.ascii_trim_whitespace(cells), KIN.cast(cells.type)))
        for code in np.unique(codes[~gaps]).tolist() if gaps.any() else range(len(splits)):
            found[code].add(name)
    return {(piece.split, split): frozenset(n) for split, n in zip(splits, found, strict=True)}


def _has_values(facts: Facts) -> bool:
    return bool(facts.counts["values"] or any(facts.shapes))


def _separators(rows: Rows, recipe: Recipe) -> set[str]:
    """In the label's column, or while that is unknown in those that may be it."""
    wanted = [recipe.label_column] if recipe.label_column else LABEL_NAMES
    names = [name for name in (find(name, rows.cells) for name in wanted) if name]
    columns = [
        as_names(c) for n, c in rows.cells.items() if is_text(c) and (n in names or not names)
    ]
    return {s for s in SEPARATORS for c in columns if pc.any(pc.match_substring(c, s)).as_py()}


def _merged(first: dict[Any, Any], second: dict[Any, Any], join: Any) -> dict[Any, Any]:
    return first | {key: join(first[key], v) if key in first else v for key, v in second.items()}
