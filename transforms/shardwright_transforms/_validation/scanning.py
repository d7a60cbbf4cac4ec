"""Checking a whole batch of records against the schema with array operations.

Our writer has one way to spell an `Example`. A cursor for each record steps through the keys in
order and compares each header with what that writer would put there. The scan can only accept: a
batch that it does not recognise goes to the protocol buffer parser, which has the last word.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from .._model.kinds import KINDS
from .._model.kinds.images import ImageKind
from .._model.schema import IMAGE_ENCODINGS, Feature, Schema
from .._records.columns import Column, offsets_of, spans
from .._records.examples import entry_header
from .._records.framing import RecordBatch, at_every_byte
from .._records.wire import parse_varints, varint
from .._runtime.arrays import Numbers, ranges

_SIGNATURES = {
    encoding: [int.from_bytes(signature, "little") for signature in kind.signatures]
    for encoding, kind in KINDS.items()
    if isinstance(kind, ImageKind)
}
_MAX_VARINT_BYTES = 10


class _Unrecognised(Exception):
    pass


class _Form(NamedTuple):
    """Of a map entry. See `entry_header`."""

    key: str
    kind: str
    tagged: bool
    is_one_integer: bool  # which is then checked with the header


def scannable(feature: Feature) -> bool:
    """Whether the scan checks it completely."""
    # A label's lists of text are short. Long ones are quicker in the parser.
    is_short = feature.role == "label" and feature.shape == (None,)
    plain_text = feature.dtype != "string" or feature.shape == () or is_short
    if feature.role in ("label", "one_hot", "id") and feature.encoding != "list":
        return False
    return feature.encoding != "tensor" and not feature.shape_key and plain_text


def scan(batch: RecordBatch, schema: Schema, wanted: set[str]) -> dict[str, Column] | None:
    """The `wanted` columns among the scannable ones, or None if anything is out of the ordinary."""
    keys: dict[str, Feature | None] = {f.shape_key: None for f in schema if f.shape_key}
    keys |= {feature.key: feature for feature in schema}
    padding = max(len(key.encode()) for key in keys) + 64
    reader = _Reader(batch.buffer + bytes(padding), batch.stops)
    columns = {}
    try:
        length, size = reader.field_length(batch.starts)
        cursor = batch.starts + size
        _expect((cursor + length == batch.stops).all())
        layouts: list[tuple[bytes, bytes]] = []  # of a run of entries alike in every record
        for key, feature in sorted(keys.items()):
            if feature and feature.name not in wanted and (fixed := _fixed_layout(feature)):
                layouts.append(fixed)
                continue
            cursor, layouts = reader.skip(cursor, layouts), []
            kind = feature._list_kind if feature else "int64_list"
            tagged = kind == "bytes_list" and feature is not None and _is_text_list(feature)
            is_one_integer = bool(feature and feature.name not in wanted and _is_one_int64(feature))
            starts, cursor = reader.entry(cursor, _Form(key, kind, tagged, is_one_integer))
            if feature and scannable(feature) and not is_one_integer:
                found = reader.values(feature, starts, cursor - starts, feature.name in wanted)
                columns[feature.name] = found
        _expect((reader.skip(cursor, layouts) == batch.stops).all())
    except _Unrecognised:
        return None
    return {name: found for name, found in columns.items() if found is not None}


@lru_cache(maxsize=1 << 14)
def _fixed_layout(feature: Feature) -> tuple[bytes, bytes] | None:
    """The bytes of a short entry of floats, and a mask that leaves out their values."""
    if feature._list_kind != "float_list" or not scannable(feature) or feature._size not in (1, 2):
        return None
    values = bytes(4 * (feature._size or 0))
    head = entry_header(feature.key, "float_list", False, len(values))
    return head + values, b"\xff" * len(head) + values


def _is_one_int64(feature: Feature) -> bool:
    is_list = feature._list_kind == "int64_list" and scannable(feature)
    return is_list and feature.dtype == "int64" and feature._size == 1


def _is_text_list(feature: Feature) -> bool:
    return feature.encoding == "list" and feature._size != 1


def _expect(condition: Any) -> None:
    if not condition:
        raise _Unrecognised


@lru_cache(maxsize=1 << 14)
def _pattern(form: _Form, length: int) -> tuple[bytes, bytes, int]:
    """How an entry of this length starts, a mask for the bits that count, and its header's size."""
    head = _header(form.key, form.kind, form.tagged, length)
    expected, mask = head, b"\xff" * len(head)
    if form.is_one_integer:  # each of its bytes but the last says that another follows
        digits = 1 + len(varint(length)) + length - len(head)
        _expect(1 <= digits <= _MAX_VARINT_BYTES)
        expected, mask = expected + b"\x80" * (digits - 1) + b"\0", mask + b"\x80" * digits
    return expected, mask, len(head)


def _as_words(patterns: Iterable[bytes], width: int) -> NDArray[np.uint64]:
    padded = b"".join(pattern.ljust(width, b"\0") for pattern in patterns)
    return np.frombuffer(padded, "<u8").reshape(-1, width // 8)


def _header(key: str, kind: str, tagged: bool, length: int) -> bytes:
    """The header of the map entry whose own length is `length`."""
    whole = 1 + len(varint(length)) + length
    payload = whole - len(entry_header(key, kind, tagged, length))
    for guess in range(max(0, payload), max(0, payload) + 12):
        head = entry_header(key, kind, tagged, guess)
        if len(head) + guess == whole:
            return head
    raise _Unrecognised


class _Reader:
    def __init__(self, buffer: bytes, stops: Numbers) -> None:
        self._bytes = np.frombuffer(buffer, np.uint8)
        self._words = at_every_byte(buffer, "<u8")
        self._stops = stops

    def field_length(self, cursor: Numbers) -> tuple[Numbers, Any]:
        """The length of field 1 at each cursor, and the size of its tag and length."""
        words = self._words[cursor].view(np.int64)
        _expect(((words & 0xFF) == 0x0A).all())
        size: Any = 2
        length, more = words >> 8 & 0x7F, words >> 15 & 1
        for place in range(1, 5):
            if not more.any():
                break
            length = length | (words >> 8 * (place + 1) & 0x7F) * more << 7 * place
            size, more = size + more, more & words >> 8 * (place + 1) + 7
        return length, size

    def skip(self, cursor: Numbers, layouts: list[tuple[bytes, bytes]]) -> Numbers:
        expected, mask = (b"".join(layout[part] for layout in layouts) for part in (0, 1))
        if expected:
            _expect((cursor + len(expected) <= self._stops).all())
            padding = bytes(-len(expected) % 8)
            found = sliding_window_view(self._bytes, len(expected + padding))[cursor].view("<u8")
            found &= np.frombuffer(mask + padding, "<u8")
            _expect((found == np.frombuffer(expected + padding, "<u8")).all())
        return cursor + len(expected)

    def entry(self, cursor: Numbers, form: _Form) -> tuple[Numbers, Numbers]:
        """Where the payload of the entry at each cursor starts and stops."""
        size: Any = 2
        lengths = self._bytes[1:].take(cursor).astype(np.int64)
        if lengths.max() >= 0x80:
            lengths, size = self.field_length(cursor)
        stops = cursor + size + lengths
        _expect((stops <= self._stops).all())
        low, high = int(lengths.min()), int(lengths.max())
        if high - low < 32:
            which = lengths - low
            distinct = [low + n * bool(used) for n, used in enumerate(np.bincount(which).tolist())]
        else:
            found, which = np.unique(lengths, return_inverse=True)
            distinct = found.tolist()
        expected, masks, sizes = zip(*(_pattern(form, length) for length in distinct), strict=True)
        width = -(-max(map(len, expected)) // 8) * 8
        words = at_every_byte(self._bytes.data, f"V{width}")[cursor].view("<u8")
        words ^= _as_words(expected, width).take(which, axis=0).reshape(-1)
        words &= _as_words(masks, width).take(which, axis=0).reshape(-1)
        _expect(not words.max())
        return cursor + np.array(sizes).take(which), stops

    def values(
        self, feature: Feature, starts: Numbers, lengths: Numbers, wanted: bool
    ) -> Column | None:
        if feature.encoding in IMAGE_ENCODINGS:
            _expect(np.isin(self._words[starts] & 0xFFFF, _SIGNATURES[feature.encoding]).all())
            return None
        if feature.dtype == "string" and feature.shape:
            return self._texts(starts, starts + lengths)
        if feature.dtype == "string":
            return (
                Column.of(spans(self._take(starts, lengths), offsets_of(lengths)), len(starts))
                if wanted
                else None
            )
        values: Any = None
        if feature._list_kind == "int64_list":
            values, counts = self._integers(starts, lengths, wanted or feature.dtype != "int64")
            if values is not None and feature.dtype != "int64":
                _expect((values.astype(feature.dtype).astype(np.int64) == values).all())
        else:
            item = 4 if feature.encoding == "list" else np.dtype(feature.dtype).itemsize
            counts, odd = np.divmod(lengths, item)
            _expect(not odd.any())
            if wanted:
                values = self._take(starts, lengths).view("<f4")
        if feature._size is None:
            row = int(np.prod([side for side in feature.shape if side is not None]))
            _expect(not (counts % row).any())
        else:
            _expect((counts == feature._size).all())
        return Column(values, counts[:, None]) if wanted else None

    def _texts(self, starts: Numbers, stops: Numbers) -> Column:
        """A list of byte strings in each span. Each round reads the next string of every list."""
        found = [np.zeros((3, 0), np.int64)]  # rows of owners, starts and lengths
        owners, cursor = np.arange(len(starts)), starts
        while (more := cursor < stops[owners]).any():
            owners, cursor = owners[more], cursor[more]
            lengths, size = self.field_length(cursor)
            found.append(np.stack([owners, cursor + size, lengths]))
            cursor = cursor + size + lengths
            _expect((cursor <= stops[owners]).all())
        whole = np.concatenate(found, axis=1)
        owners, firsts, lengths = whole[:, np.argsort(whole[1])]
        texts = spans(self._bytes[ranges(firsts, lengths)], offsets_of(lengths))
        return Column(texts, np.bincount(owners, minlength=len(starts))[:, None])

    def _integers(self, starts: Numbers, lengths: Numbers, wanted: bool) -> tuple[Any, Numbers]:
        data = self._take(starts, lengths)
        last = data < 0x80
        if last.all():
            return data.astype(np.int64) if wanted else None, lengths
        bounds, ends = offsets_of(lengths), np.flatnonzero(last)
        _expect(last[bounds[1:][lengths > 0] - 1].all())
        _expect(np.diff(ends, prepend=-1).max() <= _MAX_VARINT_BYTES)
        return parse_varints(data) if wanted else None, np.diff(offsets_of(last)[bounds])

    def _take(self, starts: Numbers, lengths: Numbers) -> NDArray[np.uint8]:
        width = int(lengths[0])
        if (lengths != width).any():
            return self._bytes[ranges(starts, lengths)]
        if width == 1:
            return self._bytes[starts]
        return sliding_window_view(self._bytes, width)[starts].reshape(-1)
