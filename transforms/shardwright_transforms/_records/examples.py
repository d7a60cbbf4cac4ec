"""Framed records for a whole block at once.

A record is the row-by-row join of a few Arrow arrays: for each feature a header, which depends
only on the payload's length, and the payload.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .._errors import DataError
from . import framing
from .columns import spans, unspan
from .wire import prefix

_LIST_FIELDS = {"bytes_list": 1, "float_list": 2, "int64_list": 3}
_NARROW_BYTES = 64
_NOTHING = pa.scalar(b"", pa.large_binary())


class Stored(NamedTuple):
    """One key's bytes in each example of a block."""

    kind: str
    payloads: Any  # large_binary: packed numbers, one byte string, or with `tagged` several
    tagged: bool = False  # each string already has its own field prefix


class Framed(NamedTuple):
    data: NDArray[np.uint8]
    offsets: NDArray[np.int64]


@lru_cache(maxsize=1 << 14)
def entry_header(key: str, kind: str, tagged: bool, length: int) -> bytes:
    """Everything in a `Features` map entry that comes before the payload."""
    head = b"" if tagged or (not length and kind != "bytes_list") else prefix(1, length)
    head = prefix(_LIST_FIELDS[kind], len(head) + length) + head
    name = key.encode()
    head = prefix(1, len(name)) + name + prefix(2, len(head) + length) + head
    return prefix(1, len(head) + length) + head


def frame_examples(stored: Mapping[str, Stored]) -> Framed:
    """One `tf.train.Example` per row, with its keys in sorted order."""
    pieces: list[Any] = []
    even: list[tuple[bytes, NDArray[np.uint8]]] = []
    total: Any = 0
    for key, (kind, payloads, tagged) in sorted(stored.items()):
        data, offsets = unspan(payloads)
        lengths = np.diff(offsets)
        heads, sizes = by_length(lengths, partial(entry_header, key, kind, tagged))
        if isinstance(heads, pa.Scalar) and 0 < lengths[0] <= _NARROW_BYTES:
            even.append((heads.as_py(), data.reshape(len(lengths), -1)))
        else:
            pieces += [*_as_one(even), heads, payloads]
            even = []
        total = total + lengths + sizes
    heads, sizes = by_length(total, partial(prefix, 1))
    return _frame([heads, *pieces, *_as_one(even)], total + sizes)


def example_lengths(stored: Mapping[str, Stored]) -> NDArray[np.int64]:
    """The length of each row's `tf.train.Example`, from the lengths of its payloads alone."""
    total: Any = 0
    for key, (kind, payloads, tagged) in stored.items():
        lengths = lengths_of(payloads)
        total = total + lengths + by_length(lengths, partial(entry_header, key, kind, tagged))[1]
    return np.asarray(total + by_length(total, partial(prefix, 1))[1])


def _as_one(entries: list[tuple[bytes, NDArray[np.uint8]]]) -> list[Any]:
    """Neighbours of one width in every row, as one piece: the join's cost is by the piece."""
    if not entries:
        return []
    template = b"".join(head + bytes(values.shape[1]) for head, values in entries)
    count = len(entries[0][1])
    rows, at = np.tile(np.frombuffer(template, np.uint8), (count, 1)), 0
    for head, values in entries:
        start, at = at + len(head), at + len(head) + values.shape[1]
        whole = f"V{values.shape[1]}"
        rows[:, start:at].view(whole)[:] = values.view(whole)
    return [spans(rows.reshape(-1), np.arange(count + 1) * len(template))]


def frame_payloads(payloads: Any) -> Framed:
    return _frame([payloads], lengths_of(payloads))


def lengths_of(payloads: Any) -> NDArray[np.int64]:
    return np.diff(unspan(payloads)[1])


def by_length(lengths: NDArray[np.int64], make: Callable[[int], bytes]) -> tuple[Any, Any]:
    """`make(length)` for each row, and the sizes of those, with one call per distinct length."""
    if len(lengths) and lengths.min() == lengths.max():
        head = make(int(lengths[0]))
        return pa.scalar(head, pa.large_binary()), len(head)
    if len(lengths) and (low := int(lengths.min())) + _NARROW_BYTES > lengths.max():
        distinct, which = list(range(low, int(lengths.max()) + 1)), lengths - low
    else:
        coded = pc.dictionary_encode(pa.array(lengths))
        distinct, which = coded.dictionary.to_pylist(), coded.indices.to_numpy()
    heads = pa.array([make(n) for n in distinct], pa.large_binary())
    return heads.take(which), lengths_of(heads)[which]


def join(*pieces: Any) -> Any:
    return pc.binary_join_element_wise(*pieces, _NOTHING)


def _frame(pieces: Sequence[Any], lengths: NDArray[np.int64]) -> Framed:
    if lengths.max(initial=0) > framing.MAX_RECORD_BYTES:
        raise DataError(
            f"One example takes {lengths.max():,} bytes, and a record holds at most 2 GiB. "
            "Cut it into smaller examples."
        )
    heads, _ = by_length(lengths, framing.header)
    footer = pa.scalar(bytes(framing.FOOTER_BYTES), pa.large_binary())
    data, offsets = unspan(join(heads, *pieces, footer))
    data = data if data.flags.writeable else data.copy()
    stops = offsets[1:] - framing.FOOTER_BYTES
    crcs = framing.masked_crcs(data.data, offsets[:-1] + framing.HEADER_BYTES, stops)
    framing.at_every_byte(data.data, "<u4")[stops] = crcs
    return Framed(data, offsets)
