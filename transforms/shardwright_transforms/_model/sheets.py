"""CSV that a spreadsheet opens as text, whatever the names in it are."""

import csv
import io
from collections.abc import Iterable

_FORMULA_STARTS = tuple("=+-@\t\r\n\uff1d\uff0b\uff0d\uff20")


def as_cell(value: object) -> str:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    text = "" if value is None else str(value)
    risky = text.startswith(_FORMULA_STARTS) or text.lstrip().startswith(_FORMULA_STARTS)
    return "'" + text if risky and isinstance(value, str) else text


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    # Every cell is quoted, so that a spreadsheet which splits at semicolons finds no new cell.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(as_cell, row) for row in rows)
    return text.getvalue().encode()
