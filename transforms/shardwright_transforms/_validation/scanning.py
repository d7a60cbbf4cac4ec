"""Checking a whole batch of records against the schema with array operations.

Our writer has one way to spell an `Example`. A cursor for each record steps through the keys in
order and compares each header with what that writer would put there. The scan can only accept: a
batch that it does not recognise goes to the protocol buffer parser, which has the last word.
"""

from functools import lru_cache
from typing import Any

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
        length, size, _ = reader.field_length(batch.starts)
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
            starts, cursor = reader.entry(cursor, key, kind, tagged)
            if feature and scannable(feature):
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


def _is_text_list(feature: Feature) -> bool:
    return feature.encoding == "list" and feature._size != 1


def _expect(condition: Any) -> None:
    if not condition:
        raise _Unrecognised


@lru_cache(maxsize=1 << 14)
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

    def field_length(self, cursor: Numbers) -> tuple[Numbers, Any, Any]:
        """The length of field 1 at each cursor, the size of its tag and length, and 8 bytes."""
        words = self._words[cursor].view(np.int64)
        _expect(((words & 0xFF) == 0x0A).all())
        size: Any = 2
        length, more = words >> 8 & 0x7F, words >> 15 & 1
        for place in range(1, 5):
            if not more.any():
                break
            length = length | (words >> 8 * (place + 1) & 0x7F) * more << 7 * place
            size, more = size + more, more & words >> 8 * (place + 1) + 7
        return length, size, words.view(np.uint64)

    def skip(self, cursor: Numbers, layouts: list[tuple[bytes, bytes]]) -> Numbers:
        expected, mask = (b"".join(layout[part] for layout in layouts) for part in (0, 1))
        if expected:
            _expect((cursor + len(expected) <= self._stops).all())
            padding = bytes(-len(expected) % 8)
            found = sliding_window_view(self._bytes, len(expected + padding))[cursor].view("<u8")
            found &= np.frombuffer(mask + padding, "<u8")
            _expect((found == np.frombuffer(expected + padding, "<u8")).all())
        return cursor + len(expected)

    def entry(self, cursor: Numbers, key: str, kind: str, tagged: bool) -> tuple[Numbers, Numbers]:
        """Where the payload of the entry at each cursor starts and stops."""
        lengths, size, first = self.field_length(cursor)
        stops = cursor + size + lengths
        _expect((stops <= self._stops).all())
        low, high = int(lengths.min()), int(lengths.max())
        which: Any
        if high - low < 32:
            distinct, which = list(range(low, high + 1)), lengths - low if high > low else 0
            used = np.bincount(lengths - low).tolist() if high > low else [1]
            distinct = [n if count else low for n, count in zip(distinct, used, strict=True)]
        else:
            found, which = np.unique(lengths, return_inverse=True)
            distinct = found.tolist()
        heads = [_header(key, kind, tagged, length) for length in distinct]
        width = -(-max(map(len, heads)) // 8) * 8
        expected = np.frombuffer(b"".join(h.ljust(width, b"\0") for h in heads), "<u8")
        masks = np.frombuffer(
            b"".join((b"\xff" * len(h)).ljust(width, b"\0") for h in heads), "<u8"
        )
        for word in range(width // 8):
            words = self._words[cursor + 8 * word] if word else first
            here = slice(word, None, width // 8)
            _expect(not ((words ^ expected[here].take(which)) & masks[here].take(which)).any())
        return cursor + np.array([len(head) for head in heads])[which], stops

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
            lengths, size, _ = self.field_length(cursor)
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
