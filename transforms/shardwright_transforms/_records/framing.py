"""TFRecord framing: length, CRC of the length, payload, CRC of the payload."""

import io
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import BinaryIO

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from .._errors import DataError
from .memory import enough_memory
from .slicing import SMALL_VALUE_BYTES, slices

HEADER_BYTES = 12
FOOTER_BYTES = 4
FRAMING_BYTES = HEADER_BYTES + FOOTER_BYTES
MAX_RECORD_BYTES = 2**31 - 1  # protocol buffers parse nothing larger

_MASK_DELTA = 0xA282EAD8
_ONES = 0xFFFFFFFF
_READ_BYTES = 4 << 20
_LENGTH = struct.Struct("<Q")
_CRC = struct.Struct("<I")

Positions = NDArray[np.int64]


class DamagedRecord(DataError):
    """A file cannot be read past this record. Records count from 0."""

    def __init__(self, file: str, record: int, offset: int, problem: str) -> None:
        super().__init__(file, record, offset, problem)
        self.file = file
        self.record = record
        self.offset = offset
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.file}, record {self.record} at byte {self.offset}: {self.problem}"


@dataclass(frozen=True)
class RecordBatch:
    """Consecutive records whose CRCs hold. `starts` and `stops` bound the payloads in `buffer`."""

    buffer: bytes
    starts: Positions
    stops: Positions
    first_record: int
    first_offset: int  # of `buffer` in the uncompressed file

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, position: int) -> bytes:
        return self.buffer[self.starts[position] : self.stops[position]]

    def __iter__(self) -> Iterator[bytes]:
        return map(self.buffer.__getitem__, map(slice, self.starts.tolist(), self.stops.tolist()))

    @property
    def offsets(self) -> Positions:
        return self.starts + (self.first_offset - HEADER_BYTES)


def masked_crc(data: bytes | memoryview) -> int:
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + _MASK_DELTA) & 0xFFFFFFFF


def masked_crcs(
    buffer: bytes | memoryview, starts: Positions, stops: Positions
) -> NDArray[np.uint32]:
    """The ranges ascend, and do not overlap."""
    with_gaps = slices(buffer, np.stack([starts, stops], axis=1).reshape(-1))
    payloads = islice(with_gaps, 0, None, 2)
    crcs = np.fromiter(map(google_crc32c.value, payloads), np.uint32, len(starts))
    return (crcs >> 15 | crcs << 17) + np.uint32(_MASK_DELTA)


def header(length: int) -> bytes:
    packed = _LENGTH.pack(length)
    return packed + _CRC.pack(masked_crc(packed))


def frame(payload: bytes) -> bytes:
    return b"".join((header(len(payload)), payload, _CRC.pack(masked_crc(payload))))


def starts_with_record(head: bytes) -> bool:
    return len(head) >= HEADER_BYTES and header(_LENGTH.unpack_from(head)[0]) == head[:HEADER_BYTES]


def is_whole_record(framed: memoryview) -> bool:
    length = len(framed) - FRAMING_BYTES
    return (
        length >= 0
        and framed[:HEADER_BYTES] == header(length)
        and framed[-FOOTER_BYTES:] == _CRC.pack(masked_crc(framed[HEADER_BYTES:-FOOTER_BYTES]))
    )


def are_whole_records(buffer: bytes, offsets: Positions, lengths: Positions) -> bool:
    """`is_whole_record` for many ascending ranges of one buffer."""
    ends = offsets + lengths
    overlap = (ends[:-1] > offsets[1:]).any()
    if overlap or ends.max() > len(buffer) or lengths.min() < FRAMING_BYTES:
        return False
    has_lengths = (at_every_byte(buffer, "<u8")[offsets] == lengths - FRAMING_BYTES).all()
    return (
        bool(has_lengths)
        and not _first_damage(buffer, offsets + HEADER_BYTES, ends - FOOTER_BYTES)[1]
    )


def unframe(framed: bytes, file: str, record: int, offset: int) -> bytes:
    """The payload of exactly one framed record, with both CRCs checked."""
    length = len(framed) - FRAMING_BYTES
    if length < 0 or framed[:HEADER_BYTES] != header(length):
        raise DamagedRecord(file, record, offset, "no record of the expected length starts here")
    payload = framed[HEADER_BYTES:-FOOTER_BYTES]
    if _CRC.pack(masked_crc(payload)) != framed[-FOOTER_BYTES:]:
        raise DamagedRecord(file, record, offset, "the data does not match its CRC")
    return payload


def at_every_byte(buffer: bytes | memoryview, dtype: str) -> NDArray[np.unsignedinteger]:
    """A view in which element i is the integer that starts at byte i."""
    count = max(0, len(buffer) - np.dtype(dtype).itemsize + 1)
    return np.ndarray((count,), dtype, buffer, strides=(1,))


def read_batches(
    stream: BinaryIO,
    file: str,
    size: int | None = None,
    least_bytes: int = 0,
    guess: Callable[[], Positions] | None = None,
) -> Iterator[RecordBatch]:
    """Every record of an uncompressed stream of `size` bytes, up to the first damage.

    A batch has about `least_bytes`, or a few megabytes if that is more. `guess` gives the likely
    lengths of some of the next records, with their framing. A wrong one only costs time.
    """
    record = offset = 0
    buffer = b""
    while True:
        wanted = _bytes_of_next_record(buffer, file, record, offset, size)
        with enough_memory(f"{file}, record {record} ({wanted:,} bytes)"):
            buffer, failure = _extend(stream, buffer, max(wanted, least_bytes))
        if len(buffer) < wanted:
            if failure or buffer:
                problem = failure or f"the file ends {len(buffer)} bytes into this record"
                raise DamagedRecord(file, record, offset, problem)
            return
        bounds = _bounds(buffer, guess() if guess else np.zeros(0, np.int64))
        starts, stops = bounds[:-1] + HEADER_BYTES, bounds[1:] - FOOTER_BYTES
        good, problem = _first_damage(buffer, starts, stops)
        if good:
            yield RecordBatch(buffer, starts[:good], stops[:good], record, offset)
        used = int(bounds[good])
        record, offset, buffer = record + good, offset + used, buffer[used:]
        if damage := problem or failure:
            raise DamagedRecord(file, record, offset, damage)


def _bytes_of_next_record(head: bytes, file: str, record: int, at: int, size: int | None) -> int:
    if len(head) < HEADER_BYTES:
        return HEADER_BYTES
    if not starts_with_record(head):
        raise DamagedRecord(file, record, at, "the length does not match its CRC")
    length: int = _LENGTH.unpack_from(head)[0]
    if size is not None and at + length + FRAMING_BYTES > size:
        problem = f"it claims {length} bytes, but the file ends {size - at} bytes into it"
        raise DamagedRecord(file, record, at, problem)
    if length > MAX_RECORD_BYTES:
        raise DamagedRecord(file, record, at, f"it claims {length} bytes; the limit is 2 GiB")
    return length + FRAMING_BYTES


def _extend(stream: BinaryIO, buffer: bytes, wanted: int) -> tuple[bytes, str]:
    # Reading in steps keeps memory to what the file really holds, whatever a length claims.
    # `BytesIO` grows in place, where joining the pieces would hold a large record twice.
    held, failure = io.BytesIO(), ""
    held.write(buffer)
    try:
        while held.tell() < wanted and (piece := stream.read(_READ_BYTES)):
            held.write(piece)
    except DataError as error:
        failure = str(error)
    return held.getvalue(), failure


def _bounds(buffer: bytes, guessed: Positions) -> Positions:
    """Where each whole record starts, and where the last one ends."""
    known = _confirmed(buffer, guessed)
    bounds, at, end, unpack = [], int(known[-1]), len(buffer), _LENGTH.unpack_from
    last = end - FRAMING_BYTES
    while at <= last and (at := at + unpack(buffer, at)[0] + FRAMING_BYTES) <= end:
        bounds.append(at)
    return np.concatenate([known, np.array(bounds, np.int64)])


def _confirmed(buffer: bytes, lengths: Positions) -> Positions:
    """The bounds of those records of these lengths that fit, if their headers all agree."""
    if len(lengths) and lengths.min() >= FRAMING_BYTES and lengths.max() <= MAX_RECORD_BYTES:
        ends = lengths.cumsum()
        bounds = np.concatenate([[0], ends[: np.searchsorted(ends, len(buffer), side="right")]])
        stored = at_every_byte(buffer, "<u8")[bounds[:-1]].view(np.int64)
        if (stored == np.diff(bounds) - FRAMING_BYTES).all():
            return bounds
    return np.zeros(1, np.int64)


def _first_damage(buffer: bytes, starts: Positions, stops: Positions) -> tuple[int, str]:
    words = at_every_byte(buffer, "<u4")
    lengths = np.unique(stops - starts)
    expected = np.array([masked_crc(_LENGTH.pack(n)) for n in lengths.tolist()], np.uint32)
    bad_length = words[starts - 4] != expected[np.searchsorted(lengths, stops - starts)]
    is_small = len(buffer) < SMALL_VALUE_BYTES * len(starts)
    if is_small and not bad_length.any() and _data_crcs_hold(buffer, starts, stops):
        return len(starts), ""
    bad = bad_length | (words[stops] != masked_crcs(buffer, starts, stops))
    if not bad.any():
        return len(starts), ""
    first = int(bad.argmax())
    return first, f"the {'length' if bad_length[first] else 'data'} does not match its CRC"


def _data_crcs_hold(buffer: bytes, starts: Positions, stops: Positions) -> bool:
    """Check the payloads of many records with one call. False if other bytes lie between them.

    A CRC is the remainder of a division, so a payload followed by its CRC leaves none, and neither
    do any number of such pairs in a row. For that the headers are blanked, and each CRC is freed
    of TFRecord's mask and of the two inversions that CRC32C adds.
    """
    if (starts[1:] != stops[:-1] + FRAMING_BYTES).any():
        return False
    plain = bytearray(buffer)
    words = at_every_byte(memoryview(plain), "<u4")
    at_every_byte(memoryview(plain), f"V{HEADER_BYTES}")[starts - HEADER_BYTES] = b""
    rotated = words[stops] - np.uint32(_MASK_DELTA)
    words[stops] = ~(rotated >> 17 | rotated << 15)
    words[starts] ^= np.uint32(_ONES)
    pairs = memoryview(plain)[starts[0] : stops[-1] + FOOTER_BYTES]
    return bool(google_crc32c.extend(_ONES, pairs) == _ONES)  # it too inverts on both sides
