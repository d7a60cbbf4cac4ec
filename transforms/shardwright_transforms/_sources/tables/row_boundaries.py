"""Where the rows of delimited text end, with line ends inside quotes.

Quoting is regular when each quote opens a cell, closes one or is doubled. Then the number of quotes
before a byte tells whether it is inside a cell, and no Python runs for each row.
"""

import re
from functools import cache

import numpy as np
from numpy.typing import NDArray

Positions = NDArray[np.intp]

_QUOTE, _CR, _LF = b'"\r\n'


def count_lines(data: bytes) -> int:
    """Count the line ends: LF, CRLF or CR."""
    if b"\r" in data:
        return len(line_ends(data))
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == _LF))


def line_ends(data: bytes) -> Positions:
    """The position of the last byte of each line end."""
    view = np.frombuffer(data, np.uint8)
    feeds = np.flatnonzero(view == _LF)
    if b"\r" not in data:
        return feeds
    returns = np.flatnonzero(view == _CR)
    alone = returns[view[np.minimum(returns + 1, len(view) - 1)] != _LF]
    return np.union1d(feeds, alone) if len(alone) else feeds


def last_boundary(data: bytes, delimiter: str | None) -> int:
    """Where the last complete row of unfinished text ends. Without a delimiter, rows are lines."""
    # A final CR may be half of a CRLF.
    end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, len(data) - 1)) + 1
    if delimiter is None or data.find(b'"', 0, end) < 0:
        return end
    quotes = _regular_quotes(np.frombuffer(data, np.uint8, end), delimiter)
    if quotes is None:
        cells = _patterns(delimiter)[1].finditer(data, 0, end)
        spans = [(cell.start(), end if cell.end() == end else cell.end() - 1) for cell in cells]
        quotes = np.array(spans, np.intp).reshape(-1)
    while end and (before := int(np.searchsorted(quotes, end - 1, "right"))) % 2:
        opening = quotes[before - 1]
        end = max(data.rfind(b"\n", 0, opening), data.rfind(b"\r", 0, opening)) + 1
    return end


def regular(data: bytes, delimiter: str) -> tuple[bytes, list[int]]:
    """Make the quoting regular. Also return the lines, from 0, on which a quote is never closed.

    Spaces around a quoted cell are removed. Quotes that do not enclose a cell are kept as its text.
    """
    if b'"' not in data:
        return data, []
    quotes = _regular_quotes(np.frombuffer(data, np.uint8), delimiter)
    if quotes is not None and len(quotes) % 2 == 0:
        return data, []
    unclosed = []

    def requote(cell: re.Match[bytes]) -> bytes:
        if cell["quoted"]:
            return cell["quoted"]
        if cell[0].lstrip(b" ").startswith(b'"') and cell[0].count(b'"') % 2:
            unclosed.append(cell.start())
        return b'"' + cell[0].replace(b'"', b'""') + b'"'

    result = _patterns(delimiter)[0].sub(requote, data)
    return result, np.searchsorted(line_ends(data), unclosed).tolist()


def first_lines(data: bytes, quoted: bool) -> Positions:
    """The line, from 0, on which each row of regular text starts. The text has a final line end."""
    ends = line_ends(data)
    last = np.arange(len(ends))
    if quoted:
        quotes = np.flatnonzero(np.frombuffer(data, np.uint8) == _QUOTE)
        last = last[np.searchsorted(quotes, ends) % 2 == 0]
    return np.concatenate(([0], last + 1))[:-1]


def single_spaces(data: bytes) -> bytes:
    """Reduce the spaces that align columns to one between each two cells."""
    return re.sub(
        rb'("[^"]*")|(?<![^\r\n]) +| +(?![^\r\n])|( ) +', lambda m: m[1] or m[2] or b"", data
    )


def _regular_quotes(view: NDArray[np.uint8], delimiter: str) -> Positions | None:
    quotes = np.flatnonzero(view == _QUOTE)
    edge = np.zeros(256, np.bool_)
    edge[[_QUOTE, _CR, _LF, ord(delimiter)]] = True
    before = view[np.maximum(quotes[::2] - 1, 0)]
    after = view[np.minimum(quotes[1::2] + 1, len(view) - 1)]
    return quotes if edge[before].all() and edge[after].all() else None


@cache
def _patterns(delimiter: str) -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
    """Two patterns: any cell with a quote in it, and a quoted cell that may be left open."""
    plain = rf"[^{re.escape(delimiter)}\r\n]"
    start, end = rf"(?<!{plain})", rf"(?!{plain})"
    spaces = "" if delimiter == " " else " *+"
    opened = r'"(?:[^"]++|"")*+'
    any_cell = rf'{start}(?:{spaces}(?P<quoted>{opened}"){spaces}{end}|{plain}*?"{plain}*+)'
    quoted_cell = rf'{start}{spaces}{opened}(?:"{spaces}{end}|\Z)'
    return re.compile(any_cell.encode()), re.compile(quoted_cell.encode())
