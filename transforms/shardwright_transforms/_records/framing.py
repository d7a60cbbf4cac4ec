"""TFRecord framing: length, CRC of the length, payload, CRC of the payload."""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from .._errors import DataError
from .memory import enough_memory

HEADER_BYTES = 12
FOOTER_BYTES = 4
FRAMING_BYTES = HEADER_BYTES + FOOTER_BYTES
MAX_RECORD_BYTES = 2**31 - 1  # protocol buffers parse nothing larger

_MASK_DELTA = 0xA282EAD8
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
    crc, bounds = google_crc32c.value, zip(starts.tolist(), stops.tolist(), strict=True)
    crcs = np.array([crc(buffer[start:stop]) for start, stop in bounds], np.uint32)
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
    """`is_whole_record` for many ranges of one buffer."""
    ends = offsets + lengths
    if ends.max() > len(buffer) or lengths.min() < FRAMING_BYTES:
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
    stream: BinaryIO, file: str, size: int | None = None, least_bytes: int = 0
) -> Iterator[RecordBatch]:
    """Every record of an uncompressed stream of `size` bytes, up to the first damage.

    A batch has about `least_bytes`, or a few megabytes if that is more.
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
        bounds = _bounds(buffer)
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


def _bounds(buffer: bytes) -> Positions:
    bounds, at, end, unpack = [0], 0, len(buffer), _LENGTH.unpack_from
    last = end - FRAMING_BYTES
    while at <= last and (at := at + unpack(buffer, at)[0] + FRAMING_BYTES) <= end:
        bounds.append(at)
    return np.array(bounds, np.int64)


def _first_damage(buffer: bytes, starts: Positions, stops: Positions) -> tuple[int, str]:
    words = at_every_byte(buffer, "<u4")
    lengths, which = np.unique(stops - starts, return_inverse=True)
    expected = np.array([masked_crc(_LENGTH.pack(n)) for n in lengths.tolist()], np.uint32)
    bad_length = words[starts - 4] != expected[which]
    bad = bad_length | (words[stops] != masked_crcs(buffer, starts, stops))
    if not bad.any():
        return len(starts), ""
    first = int(bad.argmax())
    return first, f"the {'length' if bad_length[first] else 'data'} does not match its CRC"
