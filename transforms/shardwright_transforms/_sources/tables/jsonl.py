"""Lines of JSON objects as columns."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json

from ..._errors import DataError
from .limits import MAX_NESTING, check_width
from .names import check_distinct, tidy
from .numbers import EXACT
from .rows import NOT_UTF8, Fault, Rows, whole
from .text import repair_utf8
from .typed import is_list, simplified

_SAMPLE_LINES = 500
_MAX_CELLS = 200_000_000
_UNTYPED = (pa.ArrowException, OverflowError, TypeError)


def parse(data: bytes, first_line: int, file: str) -> Rows:
    data, damaged = repair_utf8(data)
    lines = data.splitlines()
    if not damaged and (rows := _uniform(data, lines, first_line, file)):
        return rows
    records, numbers, faults, broken = [], [], [], set(damaged)
    for number, line in enumerate(lines):
        if not line.strip():
            continue
        try:
            if number in broken:
                raise ValueError(NOT_UTF8)
            records.append(_record(line))
            numbers.append(first_line + number)
        except ValueError as error:
            if number == len(lines) - 1 and not data.endswith((b"\n", b"\r", b"}")):
                raise DataError(
                    f"{file} ends in the middle of line {first_line + number}, so it seems cut "
                    "off. Copy it again. If it is whole, remove that line."
                ) from None
            faults.append(Fault(first_line + number, "malformed-row", str(error)))
    return Rows(_named(_fields("", records, file), file), np.array(numbers, np.int64), faults)


def _uniform(data: bytes, lines: list[bytes], first_line: int, file: str) -> Rows | None:
    """Parse quickly with Arrow, or return None unless all lines have the types of the first few.

    Arrow is given a schema, because otherwise it turns text into dates.
    """
    # Arrow would take `null` for a row, and let an object run over several lines.
    if {line[:1] + line[-1:] for line in lines} - {b"{}", b""}:
        return None
    try:
        sample = [_record(line) for line in lines[:_SAMPLE_LINES] if line.strip()]
        schema = pa.schema(list(pa.infer_type(sample)))
        if len(schema) * len(lines) > _MAX_CELLS:
            return None
        table = arrow_json.read_json(
            pa.BufferReader(data),
            arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except (ValueError, *_UNTYPED):
        return None
    filled = np.flatnonzero(np.fromiter(map(len, lines), np.int64, len(lines)))
    pairs = zip(table.schema.names, table.columns, strict=True)
    cells = [pair for name, column in pairs for pair in simplified(name, whole(column))]
    if len(table) != len(filled) or any(_may_be_rounded(column) for _, column in cells):
        return None
    return Rows(_named(iter(cells), file), filled.astype(np.int64) + first_line)


def _may_be_rounded(column: Any) -> bool:
    while is_list(column.type):
        column = column.flatten()
    return pa.types.is_floating(column.type) and (pc.max(pc.abs(column)).as_py() or 0) >= EXACT


def _record(line: bytes) -> dict[str, Any]:
    too_deep = ValueError(f"it is nested more than {MAX_NESTING} deep, which is the limit")
    try:
        record = _DECODER.decode(line.decode())
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON: {error.msg} at character {error.colno}") from None
    except RecursionError:
        raise too_deep from None
    if not isinstance(record, dict):
        raise ValueError("it is not a JSON object; put one {...} on each line")
    if line.count(b"{") + line.count(b"[") > MAX_NESTING and _depth(record) > MAX_NESTING + 1:
        raise too_deep
    if b"\\ud" in line or b"\\uD" in line:
        try:
            json.dumps(record, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise ValueError("it has half of a surrogate pair, which is no character") from None
    return record


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        raise ValueError("it has one key twice; keep one")
    return result


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def _depth(record: Any) -> int:
    level, depth = [record], 0
    while level:
        inside = (v for each in level for v in (each.values() if isinstance(each, dict) else each))
        level, depth = [value for value in inside if isinstance(value, dict | list)], depth + 1
    return depth


def _fields(prefix: str, records: list[Any], file: str) -> Iterator[tuple[str, Any]]:
    keys = dict.fromkeys(key for record in records if record for key in record)
    check_width(len(keys), file)
    if len(keys) * len(records) > _MAX_CELLS:
        raise DataError(
            f"The objects in {file} have {len(keys):,} different keys and few in common, so they "
            "are no table. Give every line the same keys."
        )
    for key in keys:
        yield from _columns(prefix + key, [r.get(key) if r else None for r in records], file)


def _columns(name: str, values: list[Any], file: str) -> Iterator[tuple[str, Any]]:
    value_types = set(map(type, values)) - {type(None)}
    if value_types == {dict}:
        yield from _fields(name + ".", values, file)
    elif value_types == {list}:
        offsets = pa.array(np.cumsum([0, *(len(value or ()) for value in values)]))
        gaps = pa.array([value is None for value in values])
        for inner, flat in _columns(name, [v for value in values for v in value or ()], file):
            yield inner, pa.LargeListArray.from_arrays(offsets, flat, mask=gaps)
    elif value_types & {dict, list}:
        yield name, pa.nulls(len(values), pa.struct([]))
    else:
        yield name, _scalars(values, value_types)


def _scalars(values: list[Any], value_types: set[type]) -> Any:
    try:
        if len(value_types) < 2 or value_types == {int, float}:
            return pa.array(values, pa.large_string() if value_types == {str} else None)
    except _UNTYPED:
        pass
    # Mixed values, and integers that fit no type, are judged like the cells of a CSV file.
    texts = [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]
    return pa.array(texts, pa.string())


def _named(columns: Iterator[tuple[str, Any]], file: str) -> dict[str, Any]:
    pairs = [(tidy(name) or "_", column) for name, column in columns]
    check_width(len(pairs), file)
    check_distinct([name for name, _ in pairs], file, "Spell the key in one way.")
    return dict(pairs)
