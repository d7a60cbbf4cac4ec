"""How a delimited file is written, judged from its first rows."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice

from ..._errors import UsageError
from ..._model.recipe import Recipe
from . import row_boundaries
from .files import ending
from .headers import Row, Sample, is_number
from .limits import MAX_COLUMNS, check_width
from .names import check_distinct, numbered, tidy
from .trained_columns import TrainedColumns

_DELIMITERS = "\t;,|"  # ties go to the earlier one, since commas also occur in text and numbers
_SAMPLE_ROWS = 100
_FEWEST_ROWS = 12
_SAMPLE_CHARACTERS = 1 << 15
_UNNAMED = re.compile(r"(Unnamed: \d+)?")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoted: bool
    padded: bool  # a space follows every delimiter in the rows
    tight_header: bool  # no space follows the delimiters in the header
    names: tuple[str, ...]
    unnamed: frozenset[str]  # the columns that a header leaves without a name
    has_header: bool
    data_line: int
    notes: tuple[str, ...]
    is_path_list: bool = False  # its lines get their delimiters from `path_lists.with_tabs`
    label_delimiter: str | None = None  # in such a list, what divides the cells after the path


def sniff(
    head: bytes,
    file: str,
    recipe: Recipe,
    known: Collection[str],
    trained: TrainedColumns | None = None,
) -> Dialect | None:
    """Detect the dialect, or return None for an empty file. `known` are expected column names."""
    lines = head.splitlines(keepends=True)
    told = re.fullmatch(rb'"?sep=([ -/:-@|\t])"?\s*', lines[0]) if lines else None
    start = recipe.header_line or (recipe.header is False and recipe.data_line) or 1 + bool(told)
    head = b"".join(lines[start - 1 :])
    delimiter = recipe.delimiter or (told and told[1].decode()) or _delimiter(head, file, recipe)
    rows = _rows(head, delimiter, recipe.quotes, start)
    if not any(row.filled for row in rows):
        if start > 1 + bool(told):
            raise UsageError(f"{file} has no rows from line {start} on. Give an earlier line.")
        return None
    check_width(max(len(row.cells) for row in rows), file)
    if trained:
        recipe = trained.with_header_option(recipe, next(row.cells for row in rows if row.filled))
    sample = Sample(rows, file, recipe, known)
    header, data_line = sample.header_and_data()
    names = [""] * sample.width if header is None else sample.names_in(header)
    unnamed = {n for n, name in enumerate(names) if header and _UNNAMED.fullmatch(tidy(name))}
    names = [numbered(n) if n in unnamed or not header else tidy(s) for n, s in enumerate(names)]
    if trained:
        names, unnamed = trained.names_for(names, header is not None, file), set()
    elif recipe.column_names:
        if len(recipe.column_names) != len(names):
            raise UsageError(
                f"--column-names has {len(recipe.column_names)} names, but {file} has "
                f"{len(names)} columns. Name each one."
            )
        names, unnamed = list(recipe.column_names), set()
    check_distinct(names, file, "Rename one, or name them all with --column-names.")
    full = [row for row in rows if len(row.cells) == len(names) and row.line >= data_line]
    later = [cell for row in full for cell in row.raw[1:] if cell]
    padded = bool(later) and all(cell.startswith(" ") for cell in later)
    return Dialect(
        delimiter,
        recipe.quotes,
        padded,
        header is not None and not all(cell[:1] in " " for cell in header.raw[1:]),
        tuple(names),
        frozenset(names[n] for n in unnamed),
        header is not None,
        data_line,
        tuple(sample.notes),
    )


def _rows(head: bytes, delimiter: str, quoted: bool, line: int) -> list[Row]:
    text = (row_boundaries.single_spaces(head) if delimiter == " " else head).decode(
        errors="replace"
    )
    sign = re.escape(delimiter)
    spaces = "" if delimiter == " " else " *"
    inside = rf'{spaces}"((?:[^"]++|"")*+)"{spaces}' if quoted else "((?!))"
    cell = re.compile(rf"({inside}|[^{sign}\r\n]*+)({sign}|\r\n|\r|\n|\Z)")
    rows, cells, raw, first = list[Row](), list[str](), list[str](), line
    for match in islice(cell.finditer(text), 3 * MAX_COLUMNS + 3):
        raw.append(match[1])
        cells.append((match[1] if match[2] is None else match[2].replace('""', '"')).strip())
        line += len(re.findall(r"\r\n|\r|\n", match[2])) if match[2] else 0
        if match[3] != delimiter or len(cells) > MAX_COLUMNS:
            line += 1
            rows.append(Row(cells, raw, first, line))
            cells, raw, first = [], [], line
            wide = len(rows) >= _FEWEST_ROWS and match.end() > _SAMPLE_CHARACTERS
            if len(rows) == _SAMPLE_ROWS or wide or not match[3]:
                break
    return rows


def _delimiter(head: bytes, file: str, recipe: Recipe) -> str:
    fits: dict[str, list[int]] = {}  # the lines that have the usual number of cells
    for sign in _DELIMITERS:
        rows = _rows(head, sign, recipe.quotes, 1) if sign.encode() in head else []
        rows = [row for row in rows if row.filled]
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        if 2 * widths.total() > len(rows) or (widths.total() > 1 and len(rows[-1].cells) > 1):
            width = widths.most_common(1)[0][0]
            fits[sign] = [row.line for row in rows if len(row.cells) == width]
    if "\t" in fits and ending(file) in (".tsv", ".tab"):
        return "\t"

    def within_cells(sign: str) -> bool:
        """Whether this character is only text inside the cells of another delimiter.

        It is, if the other also divides an earlier line, which would be the header.
        """
        first = fits[sign][0]
        return any(
            o[0] < first and first in o and 2 * len(o) > len(fits[sign]) for o in fits.values()
        )

    if fits:
        return max(fits, key=lambda sign: (not within_cells(sign), len(fits[sign])))
    rows = [row for row in _rows(head, " ", recipe.quotes, 1) if row.filled]
    cells = [cell for row in rows for cell in row.cells]
    even = len({len(row.cells) for row in rows}) == 1 and len(cells) > len(rows) > 1
    if even and 3 * sum(map(is_number, cells)) > len(cells):
        return " "
    return "\t" if ending(file) in (".tsv", ".tab") else ","
