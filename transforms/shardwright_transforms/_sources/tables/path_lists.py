"""Lists with an image's path and its label on each line, and only spaces between them.

Paths and labels may hold spaces too, so a line is divided after the image's extension. The lines
are then rewritten with tabs, and read like any delimited text.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow.compute as pc

from ..._images import EXTENSIONS
from ..._model.recipe import Recipe
from ..._model.recipe.amounts import standard_split
from .dialect import Dialect
from .files import is_image
from .headers import is_number
from .limits import check_width
from .names import check_distinct, numbered, tidy
from .trained_columns import TrainedColumns

_EXTENSION = "|".join(map(re.escape, sorted(EXTENSIONS)))
_LINE = re.compile(rf"""(["']?)(.*?(?:{_EXTENSION}))\1(?:\s+(.*))?""", re.IGNORECASE)
_DELIMITER = re.compile(r"[,;|\t]")
# In a label, these may begin another column or a comment.
IN_LABEL = re.compile(r"[,;|]| #")
_SAMPLE_LINES = 1000


def sniff_list(
    head: bytes, file: str, recipe: Recipe, trained: TrainedColumns | None
) -> Dialect | None:
    """The dialect of such a list. None for any other file, or if options say how to divide it."""
    if recipe.delimiter or recipe.header or recipe.header_line or recipe.data_line:
        return None
    texts = (_bare(line.decode(errors="replace")) for line in head.splitlines()[:_SAMPLE_LINES])
    lines = {number: text for number, text in enumerate(texts, 1) if text}
    data_line = next((number for number, text in lines.items() if _is_entry(text)), None)
    if data_line is None:
        return None
    above = [text for number, text in lines.items() if number < data_line]
    body = [text for number, text in lines.items() if number >= data_line]
    labels = [match[3] for text in body if (match := _LINE.fullmatch(text)) and _is_spaced(match)]
    if 2 * len(labels) <= len(body) or len(above) > max(3, len(body)):
        return None
    if all("\t" in text for text in body) and not any(" \t" in text for text in body):
        return None
    while above and above[-1].rpartition(" ")[2] in labels and " " in above[-1]:
        above.pop()  # this line is no header, but a path that lacks its extension
        data_line = list(lines)[len(above)]
    top = above[-1] if above and recipe.header is None else ""
    width, delimiter = _columns(labels, top, recipe.column_names or ())
    header = _header(top.replace(delimiter or " ", " "), width) if top else None
    names = header or [numbered(position) for position in range(width)]
    if trained:
        names = trained.names_for(names, bool(header), file)
    elif recipe.column_names:
        if len(recipe.column_names) != width:
            return None
        names = list(recipe.column_names)
    check_width(width, file)
    check_distinct(names, file, "Rename one, or name them all with --column-names.")
    notes = []
    if any(not is_number(text) for text in above[: -1 if header else None]):
        notes.append(
            f"What stands above line {data_line} of {file} lists no image, and was left out."
        )
    if width > 2 and not (header or recipe.column_names or trained):
        notes.append(
            f"{file} has no header, so its columns are {numbered(0)} to {numbered(width - 1)}. "
            "--column-names names them."
        )
    plain = Dialect("\t", False, False, False, tuple(names), frozenset(), False, data_line, ())
    plain = replace(plain, is_path_list=True, label_delimiter=delimiter)
    return replace(plain, has_header=bool(header), notes=tuple(notes))


def divided_labels(cells: Any) -> list[str]:
    """The least label that may be a label and something more, such as `cat,checked`, if any."""
    least = pc.min(cells.filter(pc.match_substring_regex(cells, IN_LABEL.pattern))).as_py()
    return [least] if least else []


def with_tabs(data: bytes, dialect: Dialect) -> bytes:
    """The same lines, with a tab between cells."""
    lines = (_bare(line.decode(errors="surrogateescape")) for line in data.splitlines())
    width, delimiter = len(dialect.names), dialect.label_delimiter
    rows = (_divided(s, width, delimiter) if delimiter else cells_of_line(s, width) for s in lines)
    text = "".join("\t".join(row) + "\n" for row in rows)
    return text.encode(errors="surrogateescape")


def cells_of_line(line: str, width: int) -> list[str]:
    match = _LINE.fullmatch(line)
    if match is None:  # the path lacks its extension, or has one that is not read
        return line.rsplit(None, width - 1)
    words = (match[3] or "").split()
    if width > 2:
        return [match[2], *words]
    label = re.sub(r"[^\S\t]+", " ", match[3] or "")  # a tab begins a cell too many
    quoted = re.fullmatch(r'"([^"]*)"', label)
    return [match[2], quoted[1] if quoted else label]


def _divided(line: str, width: int, delimiter: str) -> list[str]:
    """The cells of a line such as `a.jpg cat,checked`. Those at its end may be absent."""
    path, *rest = cells_of_line(line, 2) or [""]
    cells = [path, *(cell.strip() for cell in "".join(rest).split(delimiter))]
    return cells + [""] * (width - len(cells))


def _bare(line: str) -> str:
    """Remove the quotes or the final delimiter that a spreadsheet adds when it saves a list."""
    line = line.strip().rstrip(",; \t")
    return line[1:-1] if re.fullmatch(r'"[^"]*"', line) else line


def _is_entry(line: str) -> bool:
    """Whether a line starts with a file's path, even one that is no image."""
    return line[0] != "#" and bool(
        _LINE.fullmatch(line) or re.search(r"\w[./\\]\w", line.split()[0])
    )


def _is_spaced(match: re.Match[str]) -> bool:
    """Whether a label follows, and the line is no row of a CSV file."""
    return bool(match[3]) and not _DELIMITER.search(match[2] + match[3][0])


def _columns(labels: list[str], top: str, given: Sequence[str]) -> tuple[int, str | None]:
    """A list's width, and what divides the cells after the path if spaces do not.

    `top` is the line above the list, and `given` is --column-names. Either may show that there are
    more columns than the labels alone suggest.
    """
    rows = [label.split() for label in labels]
    width = 1 + _label_columns(rows)
    if found := next(filter(None, map(IN_LABEL.search, labels)), None):
        delimiter = found[0]
        names = given or (top.replace(delimiter, " ").split() if delimiter in top else ())
        most = 2 + max(label.count(delimiter) for label in labels)
        if len(names) >= most if given else len(names) == most:
            return len(names), delimiter
    names = given or top.lstrip("#").split()
    return len(names) if {len(row) + 1 for row in rows} == {len(names)} else width, None


def _label_columns(rows: list[list[str]]) -> int:
    """How many columns follow the path. `golden retriever` is one; `3 17` and `cat train` two."""
    [(usual, count)] = Counter(map(len, rows)).most_common(1)
    distinct = {tuple(row) for row in rows if len(row) == usual}
    columns = [set(column) for column in zip(*distinct, strict=True)]
    typed = any(all(map(test, column)) for column in columns for test in (is_number, is_image))
    # A split holds several classes. `train station` and `test tube` are one class each.
    typed |= any(all(map(standard_split, c)) and len(c) < len(distinct) for c in columns)
    return usual if typed and count >= 0.9 * len(rows) else 1


def _header(line: str, width: int) -> list[str] | None:
    """The column names in a line, or None. It may leave the column of paths unnamed."""
    names = [tidy(name) for name in line.lstrip("#").split()]
    if all(map(is_number, names)):
        return None
    if len(names) == width - 1 > 1:
        return [numbered(0), *names]
    return names if len(names) == width else None
