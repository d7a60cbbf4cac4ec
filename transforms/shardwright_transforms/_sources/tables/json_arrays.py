"""A JSON array of objects as JSON Lines, in memory that does not follow its length."""

import json
import re
from collections.abc import Iterator

from ..._errors import DataError
from . import limits

_SPACE = re.compile(r"[ \t\r\n]*")
_AFTER_ROW = re.compile(r"[ \t\r\n]*([,\]])")
# Used only to find where a row ends. Numbers stay text, so that huge ones cannot fail.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)


def as_lines(blocks: Iterator[bytes], file: str) -> Iterator[bytes]:
    """Row N of the array becomes line N. The first block has the opening bracket."""
    text, count, opened, closed = "", 0, False, False
    problem = "it is not closed"
    for block in blocks:
        # Invalid UTF-8 passes through, so that only its own row is rejected.
        text += block.decode(errors="surrogateescape")
        position, lines = 0 if opened else text.index("[") + 1, []
        opened = True
        while (position := _skip_spaces(text, position)) < len(text):
            if closed:
                raise _no_table(file, "more follows its first array")
            if not count and text[position] == "]":
                position, closed = position + 1, True
                continue
            if not count and text[position] not in "{n":
                raise _no_table(file, "its array does not hold objects")
            try:
                end = _DECODER.raw_decode(text, position)[1]
            except json.JSONDecodeError as error:  # the next block may complete the row
                problem = error.msg
                break
            except RecursionError:
                raise _no_table(file, f"row {count + 1:,} is nested too deep") from None
            if not (after := _AFTER_ROW.match(text, end)):
                problem = "no , or ] follows it"
                break
            lines.append(text[position:end].replace("\n", "").replace("\r", "") + "\n")
            position, closed, count = after.end(), after[1] == "]", count + 1
            problem = "the array is not closed"
        text = text[position:]
        if lines:
            yield "".join(lines).encode(errors="surrogateescape")
        if len(text) > limits.MAX_ROW_BYTES:
            problem += f", or it is longer than the limit of {limits.MAX_ROW_BYTES >> 20} MiB"
            break
    if not closed:
        raise DataError(
            f"{file} is cut off or is not valid JSON at row {count + 1:,} of its array "
            f"({problem}). Mend it, or copy it again."
        )


def check_not_a_document(head: bytes, file: str) -> None:
    """Refuse a whole file that is one object with lists or objects in it, like COCO annotations."""
    line = head.strip()
    if line and not line.startswith(b"{") and re.search(rb"(?m)^\s*[\[{]\s*$", line):
        raise _no_table(file, "it starts with neither [ nor {")
    if line.startswith(b"{") and b"\n" not in line and re.search(rb'":\s*[\[{]', line):
        raise _no_table(
            file, "it is one JSON object", " If it is one row, give --source-type table."
        )


def check_one_object_a_line(head: bytes, file: str) -> None:
    first = head.lstrip().partition(b"\n")[0].strip()
    if first == b"{" or first.endswith((b"[", b"{")):
        raise _no_table(file, "it starts with an object that runs over several lines")


def _skip_spaces(text: str, position: int) -> int:
    spaces = _SPACE.match(text, position)
    return spaces.end() if spaces else position


def _no_table(file: str, reason: str, more: str = "") -> DataError:
    return DataError(
        f"{file} is not a table: {reason}. Save the rows as one array of objects, "
        f'[{{"a": 1}}, {{"a": 2}}], or with one object on each line.{more}'
    )
