"""Find the cells of an .xlsx sheet that have no value: errors, and formulas without a result.

`python-calamine` gives both as blank cells, so they are looked up in the sheet's XML.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree

UNSAVED = "a formula with no saved result"

_ERROR_OR_FORMULA = re.compile(rb"""t=["']e["']|<(\w+:)?f[ />]""")
_ADDRESS = re.compile(r"([A-Z]+)[0-9]+")


class UnreadCell(NamedTuple):
    row: int  # from 1
    column: int  # from 0, for column A
    content: str  # an error such as #DIV/0!, or `UNSAVED`


def unread_cells(content: bytes, sheet: str) -> list[UnreadCell] | None:
    """A sheet's cells without a value. None if the workbook is not in the .xlsx format."""
    if not content.startswith(b"PK"):
        return None
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return None
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        xml = archive.read(_member_of(sheet, book, archive))
    if not _ERROR_OR_FORMULA.search(xml):
        return []
    found, zeros, is_calculated = [], [], False
    for row, column, cell in _cells(xml):
        value = cell.findtext("{*}v")
        if cell.get("t") == "e":
            found.append(UnreadCell(row, column, value or "#N/A"))
        elif cell.find("{*}f") is None:
            continue
        elif value == "0":
            zeros.append(UnreadCell(row, column, UNSAVED))
        elif value or cell.find("{*}is") is not None or (value == "" and cell.get("t") == "str"):
            is_calculated = True
        else:
            found.append(UnreadCell(row, column, UNSAVED))
    # XlsxWriter saves 0 as the result of every formula, and asks Excel to calculate on loading.
    if not is_calculated and book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None:
        found += zeros
    return sorted(found)


def _member_of(sheet: str, book: ElementTree.Element, archive: zipfile.ZipFile) -> str:
    """The name of a sheet's XML file in the archive."""
    entry = {each.get("name"): each for each in book.iterfind("{*}sheets/{*}sheet")}[sheet]
    link = {key.rpartition("}")[2]: value for key, value in entry.items()}["id"]
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {each.get("Id"): each.get("Target", "") for each in links}[link]
    path = posixpath.normpath(posixpath.join("/xl", target))[1:]
    return {name.lower(): name for name in archive.namelist()}[path.lower()]


def _cells(xml: bytes) -> Iterator[tuple[int, int, ElementTree.Element]]:
    """Each cell with its row and column. One without an address follows the one before it."""
    row = 0
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        if element.tag.rpartition("}")[2] != "row":
            continue
        row, column = int(element.get("r", row + 1)), -1
        for cell in element.iterfind("{*}c"):
            address = _ADDRESS.fullmatch(cell.get("r", ""))
            column = _column_number(address[1]) if address else column + 1
            yield row, column, cell
        element.clear()


def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**n for n, letter in enumerate(reversed(letters))) - 1
