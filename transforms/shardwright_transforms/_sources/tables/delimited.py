"""Whole rows of CSV or TSV as columns of text."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from ..._errors import DataError
from . import row_boundaries
from .dialect import Dialect
from .headers import is_number
from .names import tidy
from .rows import NOT_UTF8, Fault, Rows, mask_of, whole
from .text import repair_utf8

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_UNCLOSED = "a quote opens a cell and does not close it; mend it, or see --no-quotes"


def parse(
    data: bytes, dialect: Dialect, first_line: int, file: str, last: bool, by_row: bool = False
) -> Rows:
    """Parse whole rows.

    `last` says that the file ends here. With `by_row`, a row counts as one line even if a cell has
    line breaks, as in a workbook.
    """
    unfinished = not data.endswith((b"\n", b"\r"))
    data, damaged = repair_utf8(data + b"\n" if unfinished else data)
    if dialect.delimiter == " ":
        data = row_boundaries.single_spaces(data)
    data, unclosed = (
        row_boundaries.regular(data, dialect.delimiter) if dialect.quoted else (data, [])
    )
    table, misfits = _read(data, dialect)
    count, line_count = len(table) + len(misfits), row_boundaries.count_lines(data)
    one_each = by_row or count == line_count
    lines = np.arange(count) if one_each else row_boundaries.first_lines(data, dialect.quoted)
    width = len(dialect.names)
    fix = f"mend it, or quote cells that hold {dialect.delimiter!r}"
    if dialect.is_path_list:
        fix = "give a path, a space and a label, as on the other lines"
    details = {
        row: f"it has {cells} cells instead of {width}; {fix}"
        for row, cells in misfits.items()
        if cells
    }
    for bad_lines, detail in ((unclosed, _UNCLOSED), (damaged, NOT_UTF8)):
        details |= dict.fromkeys((np.searchsorted(lines, bad_lines, "right") - 1).tolist(), detail)
    lines = lines.astype(np.int64) + first_line
    if unfinished and (0 < misfits.get(count - 1, 0) < width or line_count - 1 in unclosed):
        raise DataError(
            f"{file} ends in the middle of the row on line {lines[-1]}, so it seems cut off. Copy "
            "it again. If it is whole, remove that line or end it with a line break."
        )
    faults = [Fault(int(lines[row]), "malformed-row", text) for row, text in details.items()]
    parsed = np.delete(np.arange(count), list(misfits))
    columns = [whole(column) for column in table.columns]
    if dialect.padded:
        columns = [_unpadded(column) for column in columns]
    rows = Rows(dict(zip(dialect.names, columns, strict=True)), lines[parsed], faults)
    rows = rows.without(np.isin(parsed, list(details)) | _blank(columns))
    return _without_total(_without_headers(rows, dialect), last)


def _read(data: bytes, dialect: Dialect) -> tuple[Any, dict[int, int]]:
    """Return the rows of the right width, and for each other row its width, or 0 if it is blank."""
    misfits: dict[int, int] = {}

    def note(row: Any) -> str:
        blank = not row.text.replace(dialect.delimiter, "").strip(" \t\x1a")
        misfits[row.number - 2] = 0 if blank else row.actual_columns
        return "skip"

    # A first row of our own keeps Arrow from taking the data's first bytes for a byte order mark.
    names = [str(position) for position in range(len(dialect.names))]
    data = dialect.delimiter.join(names).encode() + b"\n" + data
    table = csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(use_threads=False, block_size=len(data) + 1),
        csv.ParseOptions(
            delimiter=dialect.delimiter,
            quote_char='"' if dialect.quoted else False,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=note,
        ),
        csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    return table, misfits


def _unpadded(column: Any) -> Any:
    trimmed = pc.ascii_ltrim(column, " ")
    return pc.if_else(pc.equal(trimmed, ""), None, trimmed)


def _blank(columns: list[Any]) -> NDArray[np.bool_]:
    blank = np.ones(len(columns[0]), np.bool_)
    for column in columns:
        blank &= mask_of(pc.or_kleene(column.is_null(), pc.ascii_is_space(column)))
        if not blank.any():
            break
    return blank


def _without_headers(rows: Rows, dialect: Dialect) -> Rows:
    """Drop repeats of the header, which come from joining files end to end."""
    named = [name for name in dialect.names if name not in dialect.unnamed]
    if not dialect.has_header or len(named) < 2:
        return rows
    again = mask_of(pc.equal(rows.cells[named[1]], named[1]))
    for name in named if again.any() else ():
        found = np.flatnonzero(again)
        again[found] = [tidy(c or "") == name for c in rows.cells[name].take(found).to_pylist()]
    rows.faults += [Fault(line, "a repeated header") for line in rows.lines[again].tolist()]
    return rows.without(again)


def _without_total(rows: Rows, last: bool) -> Rows:
    if not last or len(rows) < 3:
        return rows
    cells = [(column, (column[-1].as_py() or "").strip()) for column in rows.cells.values()]
    (column, word), *rest = [(column, cell) for column, cell in cells if cell] or cells
    if not _TOTAL.fullmatch(word) or not rest or not all(is_number(cell) for _, cell in rest):
        return rows
    if pc.sum(pc.equal(column, column[-1])).as_py() > 1:
        return rows
    rows.faults.append(Fault(int(rows.lines[-1]), "a row of totals"))
    return rows.without(rows.lines == rows.lines[-1])
