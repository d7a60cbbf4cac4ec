"""Which of a file's first rows is its header, if any."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from ..._errors import DataError, UsageError
from ..._model.recipe import Recipe
from .files import is_image
from .names import LABEL_NAMES, fold, numbered
from .numbers import NA_SPELLINGS

_NUMBER = re.compile(r"[-+]?([0-9][0-9.,\u00a0\u202f]*|[.,][0-9]+)([eE][-+]?[0-9]+)?|[-+]?(?i:inf)")
_NA_SPELLINGS = frozenset(NA_SPELLINGS.to_pylist())
_MOST_TITLE_ROWS = 40
_JUDGED_COLUMNS = 200


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


@dataclass(frozen=True)
class Row:
    cells: list[str]
    raw: list[str]  # with their quotes and spaces
    line: int
    next_line: int

    @cached_property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


class Sample:
    def __init__(self, rows: list[Row], file: str, recipe: Recipe, known: Collection[str]) -> None:
        self.notes: list[str] = []
        self._rows = [row for row in rows if row.filled]
        self._file, self._recipe, self._known = file, recipe, set(map(fold, known))
        self._gaps = _NA_SPELLINGS | set(recipe.missing)
        # Measure the width below the last blank line near the top, since a title above that line
        # may have more rows than a small table.
        blanks = [n for n, row in enumerate(rows[:_MOST_TITLE_ROWS]) if not row.filled]
        parts = ([row for row in rows[n:] if row.filled] for n in reversed([0, *blanks]))
        body = next((part for part in parts if len(part) > 2), self._rows)
        widths = Counter(len(row.cells) for row in body)
        self.width = max(widths, key=lambda width: (widths[width], width > 1))

    def header_and_data(self) -> tuple[Row | None, int]:
        """The header, and the line on which the data starts."""
        recipe = self._recipe
        if recipe.header is False and recipe.header_line:
            raise UsageError("--no-header and --header-line exclude each other. Keep one.")
        fixed = recipe.header_line or recipe.header is False
        first = self._rows[0] if fixed else self._below_title()
        above = [row for row in self._rows if row.line < first.line]
        has_header = bool(recipe.header_line) or recipe.header
        if has_header is None:
            has_header = self._is_header(first, above)
        if above:
            self.notes.append(
                f"What stands above line {first.line} of {self._file} was taken for a title, and "
                "left out. --header-line says where a table starts."
            )
        if not has_header:
            return None, recipe.data_line or first.line
        if recipe.data_line and recipe.data_line < first.next_line:
            raise UsageError(
                f"--data-line {recipe.data_line} is not below the header of {self._file}, on line "
                f"{first.line}. Give a later line, or add --no-header."
            )
        if not recipe.data_line:
            self._check_one_header(first)
        return first, recipe.data_line or first.next_line

    def names_in(self, header: Row) -> list[str]:
        """The header's names, padded or trimmed to the width of the rows."""
        if len(header.cells) == self.width + 1 and not header.cells[-1]:
            return header.cells[:-1]
        side = self._unnamed_side(header)
        return {"left": ["", *header.cells], "right": [*header.cells, ""]}.get(side, header.cells)

    def _below(self, row: Row) -> list[Row]:
        return [r for r in self._rows if r.line > row.line and len(r.cells) == self.width]

    def _unnamed_side(self, header: Row) -> str:
        """If the header is one cell short, say whether it lacks the "left" or the "right" one.

        Some programs end each row with a delimiter, and R starts each with a row number.
        """
        body = self._below(header)
        if len(header.cells) != self.width - 1 or not body or self.width < 3:
            return ""
        if not any(row.cells[-1] for row in body):
            return "right"
        numbers = [row.cells[0] for row in body] == [str(n + 1) for n in range(len(body))]
        return "left" if numbers and header.raw[0].startswith('"') else ""

    def _below_title(self) -> Row:
        rows = self._rows[:_MOST_TITLE_ROWS]
        # An export's preamble may be as wide as the table, but a blank line ends it.
        for number, (above, row) in enumerate(pairwise(rows)):
            if number and above.next_line < row.line and len(row.cells) == row.filled == self.width:
                words, numbers = self._votes(row)
                if words and not numbers and not self._votes(rows[1])[1]:
                    return row
        for number, row in enumerate(rows):
            if len(self.names_in(row)) != self.width:
                if row.filled > 1 and self._known & set(map(fold, row.cells)):
                    return row  # it has expected names, so rows of another width become rejects
                continue
            # A spreadsheet pads a title with empty cells, to the table's width.
            later = [r for r in rows[number + 1 :] if len(r.cells) == self.width]
            least = row.filled + (not row.cells[0])
            worded = (r for r in later if not any(map(is_number, r.cells)))
            fuller = next((r for r in worded if r.filled > least), None)
            if fuller is None or any(
                r.filled >= fuller.filled for r in later if r.line < fuller.line
            ):
                return row
            sparse = row.filled <= max(1, self.width // 2) and not row.cells[-1]
            if not sparse and not self._votes(fuller)[0]:
                return row
            if any(self._votes(r)[1] > 1 for r in [row, *later] if r.line < fuller.line):
                return row
        return rows[0]

    def _votes(self, row: Row) -> tuple[int, int]:
        """Count a row's words and numbers, in the columns that hold numbers further down."""
        body, words, numbers = self._below(row), 0, 0
        for position, cell in enumerate(self.names_in(row)[: min(self.width, _JUDGED_COLUMNS)]):
            below = [r.cells[position] for r in body if r.cells[position] not in self._gaps]
            if cell not in self._gaps and 2 * sum(map(is_number, below)) > len(below):
                numbers += is_number(cell)
                words += not is_number(cell)
        return words, numbers

    def _is_header(self, row: Row, above: list[Row]) -> bool:
        folded = set(map(fold, row.cells))
        if self._recipe.column_names:
            if folded & set(map(fold, self._recipe.column_names)):
                return True
            return self._looks_like_header(row) is True and self._votes(row)[0] > 0
        if any(not is_number(name) for name in folded & self._known):
            return True
        if {numbered(0), numbered(self.width - 1)} <= self._known and self.width > 1:
            return False
        verdict = self._looks_like_header(row)
        touching = above and above[-1].next_line == row.line and len(above[-1].cells) > 1
        if above and (verdict is False or (touching and not self._has_names(row, above[-1]))):
            cells = len(above[-1].cells)
            seen = f"{cells} cells" if cells != self.width else f"{above[-1].filled} filled in"
            raise DataError(
                f"In {self._file}, line {above[-1].line} has {seen} and most "
                f"rows have {self.width}, so the header is unclear. Mend it, or say how to read "
                "the file with --delimiter, --header-line N, or --no-header --data-line N."
            )
        if verdict is None:
            raise DataError(
                f"Line {row.line} of {self._file} could be column names or data: "
                f"{', '.join(row.cells[:6])[:200]!r}. Say which, with --header or --no-header."
            )
        if not verdict:
            self.notes.append(
                f"{self._file} has no header, so its columns are {numbered(0)} to "
                f"{numbered(self.width - 1)}. --column-names names them; --header says it has one."
            )
        return verdict

    def _has_names(self, row: Row, title: Row) -> bool:
        """Whether the row is surely the header, though the line right above it could be one."""
        if self._votes(row)[0]:
            return True
        body = self._below(row)
        above_images = any(is_image(cell) for below in body[:1] for cell in below.cells)
        usual = any(fold(cell) in LABEL_NAMES[:-1] for cell in row.cells)
        return title.filled == 1 and (above_images or usual)

    def _looks_like_header(self, row: Row) -> bool | None:
        body, (words, numbers) = self._below(row), self._votes(row)
        if any(map(is_image, row.cells)):
            return False
        if words and not numbers:
            return True
        columns = [[r.cells[n] for r in body] for n in range(min(self.width, _JUDGED_COLUMNS))]
        pairs = [(c, below) for c, below in zip(row.cells, columns, strict=False) if c]
        texts = [(cell, below) for cell, below in pairs if not is_number(cell)]
        recurs = any(cell in below for cell, below in texts)
        usual = any(fold(cell) in LABEL_NAMES[:-1] for cell, _ in texts)
        if not numbers:
            if not texts:
                return not row.cells[0] or (False if not body else None)
            return (
                None if recurs and not usual and row.cells not in (r.cells for r in body) else True
            )
        if usual:
            return True
        # A header may be numbers that count up, such as positions, years or wavelengths.
        figures = [cell for cell in row.cells if is_number(cell)]
        whole = [int(cell) for cell in figures if cell.isdigit() and len(cell) < 10]
        counts = len(whole) == len(figures) > 1 and all(b == a + 1 for a, b in pairwise(whole))
        if counts and not recurs and (whole[0] == 0 or 1800 < whole[0] < 2200 or words):
            alike = all(cell.isdigit() for r in body for cell in r.cells)
            return None if alike and not words and row.cells[0] else True
        stands_out = any(
            cell not in self._gaps and 4 * len(set(below)) <= len(below) for cell, below in texts
        )
        return None if words or (stands_out and not recurs) else False

    def _check_one_header(self, header: Row) -> None:
        body = self._below(header)
        if len(body) < 3 or any(map(is_number, body[0].cells)):
            return
        second, words = body[0], self._votes(body[0])[0]
        # One word above numbers may be a typo and not a second header, unless it looks like a unit.
        units = second.filled < header.filled or any(
            cell[:1] in "([" for cell in second.cells if cell
        )
        dashes = set(second.cells) <= {"-", ""} and self._votes(header)[0]
        if second.cells != header.cells and (words > 1 or (words and units) or dashes):
            raise DataError(
                f"Lines {header.line} and {second.line} of {self._file} both look like headers. "
                f"If the names are on line {second.line}, give --header-line {second.line}. If "
                f"that line holds units, give --data-line {second.next_line}; if data, "
                f"--data-line {second.line}."
            )
