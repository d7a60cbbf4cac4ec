"""Cut a table file into segments that workers read in parallel."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from ... import _storage as storage
from ..._errors import DataError
from ..._model.hashing import fingerprint
from ..._model.recipe import Recipe
from ..._model.source import Chunk
from . import delimited, json_arrays, path_lists, row_boundaries
from .dialect import Dialect, sniff
from .files import Format, ending, format_of, is_workbook
from .limits import MAX_COLUMNS, MAX_ROW_BYTES
from .rows import Fault, Rows
from .text import Text
from .trained_columns import TrainedColumns
from .typed import with_gaps
from .workbook_cells import UnreadCell

SEGMENT_BYTES = 8 << 20
_HEAD_BYTES = 1 << 17
_HEAD_LINES = 8
_WIDE = 1000  # a table with this many columns gets larger segments
_JSON_KEY = re.compile(rb'"[^"]*+"\s*:')
_SHEET_HEAD_ROWS = 100
# A download that fails often saves the server's answer under the name of the file.
_WEB_PAGE = re.compile(
    rb"\s*<(!doctype\s+html|html|head|body|\?xml)\b([^\r\n]*>\s*([\r\n]|\Z)|.*</html>\s*\Z)",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class Segment:
    """Some rows of a file, as the note of a chunk.

    Their text is in the chunk's block, or else still in the file, at `span`.
    """

    root: int
    name: str  # relative to the root
    path: str
    split: str | None  # by --add-split or the file's name
    file: str  # the name to show in messages and rejects
    format: Format | None = None
    dialect: Dialect | None = None
    line: int = 1
    last: bool = False
    span: tuple[int, int, bytes] | None = None  # offset, length and fingerprint
    notes: tuple[str, ...] = ()
    # Columns that the block holds as parsed numbers instead of text.
    as_numbers: tuple[str, ...] = ()
    trained: TrainedColumns | None = None  # in a prediction
    predicting: bool = False
    sheet: str | None = None  # of a workbook
    earlier_sheets: tuple[str, ...] = ()  # those that the previous version read
    # The file is the whole of a new source, and no option says that it is a table.
    alone: bool = False
    keeps_padding: bool = False  # see `Tables._keeps_padding`
    of_manifest: bool = False
    # A sheet's cells without a value: by column and content, their count and the first one's row.
    # Only its last segment has them. None if the workbook's format does not tell.
    unread: tuple[tuple[str, str, int, int], ...] | None = ()


def cut(segment: Segment, recipe: Recipe, known: Collection[str], size: int) -> Iterator[Chunk]:
    """Cut a whole file into chunks of about `size` bytes."""
    try:
        if format_of(segment.name) == "parquet" or storage.read(segment.path, 0, 5) == b"PAR1\x15":
            from .parquet import batches

            for rows in batches(segment.path, size):
                yield Chunk(replace(segment, format="parquet"), rows.to_block())
        elif is_workbook(segment.name):
            yield from _cut_workbook(segment, recipe, known, size)
        else:
            yield from _cut_text(segment, recipe, known, size)
    except PermissionError:
        raise DataError(
            f"{segment.path} cannot be read: permission denied. Grant access."
        ) from None


def rows_of(chunk: Chunk, recipe: Recipe) -> Rows:
    segment: Segment = chunk.note
    if segment.format == "jsonl":
        from .jsonl import parse

        rows = parse(_text_of(chunk), segment.line, segment.path)
    elif segment.dialect:
        text, by_row = _text_of(chunk), segment.format == "workbook"
        if segment.dialect.is_path_list:
            text = path_lists.with_tabs(text, segment.dialect)
        rows = delimited.parse(
            text, segment.dialect, segment.line, segment.path, segment.last, by_row
        )
    else:
        rows = Rows.from_block(chunk.block)
    # Spark and Hive keep a column in the names of folders.
    for name, equals, value in (part.partition("=") for part in segment.name.split("/")[:-1]):
        if name and equals and segment.format and unquote(name) not in rows.cells:
            cell = None if value in ("", "__HIVE_DEFAULT_PARTITION__") else unquote(value)
            rows.cells[unquote(name)] = pa.repeat(pa.scalar(cell, pa.string()), len(rows))
    rows.cells = {name: with_gaps(cells, recipe.missing) for name, cells in rows.cells.items()}
    return rows


def _cut_workbook(
    segment: Segment, recipe: Recipe, known: Collection[str], size: int
) -> Iterator[Chunk]:
    from .workbooks import read_sheet

    mark = recipe.decimal_mark or "."
    sheet = read_sheet(segment.path, recipe.sheet, segment.earlier_sheets, mark, segment.predicting)
    if sheet is None:
        return
    wanted = max(recipe.header_line or 0, recipe.data_line or 0) + _SHEET_HEAD_ROWS
    first = list(islice(sheet.rows, wanted))
    # With one line for each row, line numbers in options and messages are the sheet's own.
    head = b"".join(b" ".join(row.splitlines()) + b"\n" for row in first)
    as_csv = recipe.model_copy(update={"delimiter": ",", "quotes": True})
    dialect = sniff(head, segment.file, as_csv, known, segment.trained)
    if dialect is None:
        return
    line, notes = dialect.data_line, sheet.notes + dialect.notes
    segment = replace(segment, format="workbook", dialect=dialect, sheet=sheet.name, notes=notes)
    size *= max(1, len(dialect.names) // _WIDE)
    held, length = list[bytes](), 0
    for row in islice(chain(first, sheet.rows), line - 1, None):
        if length >= size and row.strip(b",\n"):
            yield _with_text(replace(segment, line=line), b"".join(held))
            line, held, length = line + len(held), [], 0
        held.append(row)
        length += len(row)
    unread = None if sheet.unread is None else _by_column(sheet.unread, dialect, recipe)
    yield _with_text(replace(segment, line=line, last=True, unread=unread), b"".join(held))


def _by_column(
    cells: list[UnreadCell], dialect: Dialect, recipe: Recipe
) -> tuple[tuple[str, str, int, int], ...]:
    """Summarise the table's cells without a value, other than errors that --missing names."""
    lines: dict[tuple[str, str], list[int]] = {}
    for line, column, content in cells:
        is_data = line >= dialect.data_line and 0 <= column < len(dialect.names)
        if is_data and content not in recipe.missing:
            lines.setdefault((dialect.names[column], content), []).append(line)
    return tuple((*key, len(each), each[0]) for key, each in lines.items())


def _with_text(segment: Segment, text: bytes) -> Chunk:
    return Chunk(segment, pa.table({"text": pa.array([text], pa.large_binary())}))


def _blocks_of(text: Text, segment: Segment) -> Iterator[bytes]:
    """The file's text in blocks. A JSON array is converted to one line for each row."""
    blocks = filter(None, text)
    first = next(blocks, b"")
    kind = format_of(segment.name)
    is_json = kind == "jsonl" or ending(segment.name) == ".json"
    if re.match(rb"\s*\[" if is_json else rb'\s*\[\s*\{\s*"', first) and kind != "delimited":
        text.offset = None
        return json_arrays.as_lines(chain([first], blocks), segment.path)
    if segment.alone and ending(segment.name) == ".json":
        # A full block without a line end is the start of a long document.
        json_arrays.check_not_a_document(first, segment.path)
    return chain([first] if first else [], blocks)


def _cut_text(
    segment: Segment, recipe: Recipe, known: Collection[str], size: int
) -> Iterator[Chunk]:
    text = Text(segment.path, recipe.text_encoding, size)
    blocks, data = _blocks_of(text, segment), b""
    wanted = max(recipe.header_line or 0, recipe.data_line or 0) + _HEAD_LINES
    ended = True
    for block in blocks:
        data += block
        if len(data) > 2 * _HEAD_BYTES and row_boundaries.count_lines(data) > wanted:
            ended = False
            break
        if len(data) > MAX_ROW_BYTES:
            ended = False
            break
    ends = row_boundaries.line_ends(data) + 1
    _check_row(len(data) if not len(ends) else int(ends[0]), segment, 1)
    reach = max(int(ends.searchsorted(_HEAD_BYTES)), wanted)
    head = data if ended and reach >= len(ends) else data[: ends[min(reach, len(ends) - 1)]]
    if _WEB_PAGE.match(head) and recipe.header is None and not recipe.column_names:
        fault = Fault(1, "not-a-table", "it is a web page or a server's error; download it again")
        rows = Rows({}, np.zeros(0, np.int64), [fault])
        yield Chunk(replace(segment, format="web page", last=True), rows.to_block())
        return
    segment = _described(segment, head, recipe, known)
    if segment.format is None:
        return
    done = (
        0 if segment.line == 1 else int([*ends[segment.line - 2 : segment.line - 1], len(data)][0])
    )
    data, line = data[done:], segment.line
    quoted = segment.dialect.delimiter if segment.dialect and segment.dialect.quoted else None
    # Each column of a segment has a fixed cost, so segments grow with the table's width.
    least = size * (_width(segment, head) // _WIDE)
    for block in chain(blocks, [b""]):
        # Blank lines at the end stay with the last row, which may be one of totals.
        blank = len(data) < 2 * size and not block.strip(b" \t\r\n,;")
        if block and (blank or len(data) < least):
            data += block
            continue
        end = row_boundaries.last_boundary(data, quoted) if block else len(data)
        if end or not block:
            whole = data[:end]
            _check_rows(whole, quoted, segment, line)
            notes = _encoding_notes(segment, text)
            note = replace(segment, line=line, last=not block, notes=segment.notes + notes)
            if text.offset is None:
                yield _with_text(note, whole)
            else:
                yield Chunk(replace(note, span=(text.offset + done, end, fingerprint(whole))))
            done, line = done + end, line + row_boundaries.count_lines(whole)
        _check_row(len(data) - end, segment, line)
        data = data[end:] + block


def _described(segment: Segment, head: bytes, recipe: Recipe, known: Collection[str]) -> Segment:
    """Fill in the segment's format and dialect. The format stays None for an empty file."""
    kind = format_of(segment.name)
    if not head.strip():
        return segment
    if (
        kind == "jsonl"
        or ending(segment.name) == ".json"
        or (not kind and head.lstrip()[:1] == b"{")
    ):
        json_arrays.check_one_object_a_line(head, segment.path)
        return replace(segment, format="jsonl")
    dialect = None
    if segment.of_manifest:
        dialect = path_lists.sniff_list(head, segment.file, recipe, segment.trained)
    dialect = dialect or sniff(head, segment.file, recipe, known, segment.trained)
    if dialect is None:
        return segment
    line, notes = dialect.data_line, dialect.notes
    if recipe.trim_spaces is False:
        dialect = replace(dialect, padded=False)
    elif dialect.padded and dialect.tight_header and segment.keeps_padding:
        dialect = replace(dialect, padded=False)
        notes += (
            f"The rows of {segment.file} have a space after each delimiter, which this dataset "
            "keeps in its text. A new dataset would leave it out.",
        )
    return replace(segment, format="delimited", dialect=dialect, line=line, notes=notes)


def _width(segment: Segment, head: bytes) -> int:
    """About how many columns the file has."""
    if segment.dialect:
        return len(segment.dialect.names)
    return min(len(set(_JSON_KEY.findall(head.lstrip().partition(b"\n")[0]))), MAX_COLUMNS)


def _encoding_notes(segment: Segment, text: Text) -> tuple[str, ...]:
    if not (text.encoding and text.encoding.guessed):
        return ()
    name = "Windows-1252" if text.encoding.name == "cp1252" else "UTF-16"
    return (
        f"{segment.file} is not UTF-8, and was read as {name}. --text-encoding overrides that.",
    )


def _check_rows(data: bytes, delimiter: str | None, segment: Segment, line: int) -> None:
    """Raise if one of these whole rows is too long. Without a delimiter, rows are lines."""
    if len(data) <= MAX_ROW_BYTES:
        return
    data += b"" if data.endswith((b"\n", b"\r")) else b"\n"
    regular = row_boundaries.regular(data, delimiter)[0] if delimiter else data
    firsts = row_boundaries.first_lines(regular, bool(delimiter))
    starts = np.concatenate(([0], row_boundaries.line_ends(data) + 1))[firsts]
    lengths = np.diff(starts, append=len(data)) - 1
    longest = int(lengths.argmax())
    _check_row(int(lengths[longest]), segment, line + int(firsts[longest]))


def _check_row(length: int, segment: Segment, line: int) -> None:
    if length > MAX_ROW_BYTES:
        raise DataError(
            f"The row on line {line} of {segment.path} is longer than {MAX_ROW_BYTES >> 20} MiB, "
            "which is the limit. Look there for a quote that is never closed, or see --no-quotes."
        )


def _text_of(chunk: Chunk) -> bytes:
    segment: Segment = chunk.note
    data: Any
    if segment.span is None:
        data = chunk.block["text"][0].as_py()
    else:
        offset, length, mark = segment.span
        data = storage.read(segment.path, offset, length) if length else b""
        if fingerprint(data) != mark:
            raise DataError(
                f"{segment.path} changed while it was being read. Run the command again."
            )
    return bytes(data)
