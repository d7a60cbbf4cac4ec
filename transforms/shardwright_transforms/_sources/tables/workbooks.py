"""One sheet of a workbook, as the rows that saving it as CSV would give."""

import io
import re
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

import python_calamine as calamine

from ... import _storage as storage
from ..._errors import DataError, UsageError
from ..._model.wording import some
from . import limits
from .names import find
from .numbers import EXACT
from .workbook_cells import UnreadCell, unread_cells

_WITH_COMMA = re.compile(r"[-+]?[0-9.\s']*,[0-9]+\s*")
_LIKE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")


class Sheet(NamedTuple):
    name: str
    rows: Iterator[bytes]  # CSV, from the sheet's first row on
    notes: tuple[str, ...]
    # The cells without a value, by their place in `rows`. None if the format does not tell.
    unread: list[UnreadCell] | None


def read_sheet(
    path: str, wanted: str | None, earlier: Collection[str], mark: str, predicting: bool
) -> Sheet | None:
    """None if no sheet has data. `earlier` are the sheets that the previous version read."""
    with _as_data_errors(path), calamine.load_workbook(content := _content(path)) as book:
        visible = {
            sheet.name: sheet.visible == calamine.SheetVisibleEnum.Visible
            for sheet in book.sheets_metadata
            if sheet.typ == calamine.SheetTypeEnum.WorkSheet
        }
        name = wanted and find(wanted, visible)
        # A file to predict on need not name its sheet as the training file did.
        if wanted and not name and not predicting:
            raise UsageError(f"--sheet names {wanted!r}, but {path} has {some(visible, 20)}.")
        if name:
            return _as_sheet(book.get_sheet_by_name(name), content, mark, ())
        sheets = {name: book.get_sheet_by_name(name) for name in visible}
    filled = [name for name, sheet in sheets.items() if _has_data(sheet)]
    if not filled:
        return None
    shown = [name for name in filled if visible[name]]
    name, *rivals = [name for name in filled if name in earlier] or shown or filled
    if rivals:
        longest = max([name, *rivals], key=lambda name: sheets[name].height)
        fix = f"Name the one to read, as in --sheet {longest!r}."
        raise DataError(
            f"{path} has data on the sheets {some(filled, 20)}. "
            + ("Save the one to predict on as a file of its own." if predicting else fix)
        )
    notes = []
    if others := [other for other in filled if other != name]:
        notes.append(
            f"The sheet {name!r} of {storage.basename(path)} was read, and not {some(others)}. "
            "--sheet names the one to read."
        )
    with _as_data_errors(path):
        return _as_sheet(sheets[name], content, mark, tuple(notes))


def _as_sheet(sheet: Any, content: io.BytesIO, mark: str, notes: tuple[str, ...]) -> Sheet:
    unread = unread_cells(content.getvalue(), sheet.name)
    if unread and sheet.start:  # the library leaves out empty columns on the left
        unread = [cell._replace(column=cell.column - sheet.start[1]) for cell in unread]
    blanks = {(cell.row, cell.column) for cell in unread or ()}
    return Sheet(sheet.name, _csv_rows(sheet, mark, blanks), notes, unread)


def _content(path: str) -> io.BytesIO:
    """Read the whole file and check its size. The library holds a sheet in memory anyway."""
    limit = limits.MAX_WORKBOOK_BYTES
    with storage.open_read(path) as file:
        data = file.read(limit + 1)
    size, content = len(data), io.BytesIO(data)
    if data.startswith(b"PK") and size <= limit:
        with zipfile.ZipFile(content) as archive:
            size = sum(member.file_size for member in archive.infolist())
    if size > limit:
        raise DataError(
            f"{path} holds more than {limit >> 20:,} MiB when unpacked, which is the limit for a "
            "workbook. Save the sheet as CSV, and give that file."
        )
    content.seek(0)
    return content


@contextmanager
def _as_data_errors(path: str) -> Iterator[None]:
    try:
        yield
    except calamine.PasswordError:
        raise DataError(f"{path} is protected by a password. Save a copy without it.") from None
    except (calamine.CalamineError, zipfile.BadZipFile, ParseError, KeyError) as error:
        raise DataError(
            f"{path} is cut off, damaged, too large or no workbook ({error}). Copy it again, or "
            "save the sheet as CSV."
        ) from None


def _has_data(sheet: Any) -> bool:
    return any(str(cell).strip() for row in sheet.iter_rows() for cell in row)


def _csv_rows(sheet: Any, mark: str, blanks: set[tuple[int, int]]) -> Iterator[bytes]:
    """`blanks` are the rows and columns of cells to leave empty."""
    # The library gives midnight as a date, so a column with any time of day gets one throughout.
    timed, has_commas = set[int](), False
    for row in sheet.iter_rows():
        for column, cell in enumerate(row):
            if type(cell) is datetime:
                timed.add(column)
            elif type(cell) is str and _WITH_COMMA.fullmatch(cell):
                has_commas = True
    for line, row in enumerate(sheet.iter_rows(), 1):
        if blanks:
            row = ["" if (line, n) in blanks else cell for n, cell in enumerate(row)]
        cells = (_text(cell, mark, n in timed, has_commas) for n, cell in enumerate(row))
        quoted = ('"' + cell.replace('"', '""') + '"' if cell else "" for cell in cells)
        yield (",".join(quoted) + "\n").encode()


def _text(cell: Any, mark: str, timed: bool, has_commas: bool) -> str:
    if type(cell) is float:
        whole = cell.is_integer() and abs(cell) < EXACT
        text = str(int(cell)) if whole else repr(cell).replace(".", mark)
        # Beside text with decimal commas, the number 1.125 must not pass for 1125.
        return text + "0" if has_commas and _LIKE_THOUSANDS.fullmatch(text) else text
    if type(cell) is bool:
        return str(cell).upper()
    if type(cell) is date and timed:
        return f"{cell} 00:00:00"
    if type(cell) is timedelta:
        hours, rest = divmod(abs(cell), timedelta(hours=1))
        return f"{'-' * (cell.days < 0)}{hours}{str(rest).removeprefix('0')}"
    return str(cell)
