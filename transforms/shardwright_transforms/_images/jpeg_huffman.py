"""Walk the coded data of a sequential JPEG and count what it holds.

A decoder that finds bytes left over cannot say why. They may be padding. Or bytes were lost
earlier, it fell out of step and finished too soon, and they are the end of the picture. Only in
that case do they parse as whole blocks. This is plain Python, and runs on suspect files alone.
"""

from collections.abc import Iterator
from functools import cache, lru_cache

import numpy as np
import simplejpeg

from . import jpeg_segments as markers
from . import rejects
from .jpeg_segments import Header
from .jpeg_streams import Part

# By the next 16 bits: how many bits to skip, and how many coefficients they stand for.
_Table = list[tuple[int, int]]
_END_OF_BLOCK, _INVALID = 1 << 8, 1 << 9


def check_scans(parts: list[Part], header: Header) -> None:
    """Raise unless each stretch of coded data holds just the blocks that it should."""
    definitions = dict(_standard_tables())
    sampling: dict[int, tuple[int, int]] = {}
    restart = 0
    for marker, content, intervals in parts:
        if marker == markers.HUFFMAN_TABLES:
            definitions.update(_definitions(content))
        elif marker == markers.RESTART_INTERVAL:
            restart = int.from_bytes(content)
        elif marker in markers.FRAMES:
            sampling = {content[i]: divmod(content[i + 1], 16) for i in range(6, len(content), 3)}
        elif marker == markers.SCAN:
            units, blocks = _scan_plan(content, header, sampling, definitions)
            step = restart or units
            counts = [min(step, units - done) for done in range(0, units, step)]
            # Some cameras put a restart marker after the last interval too.
            if not len(counts) <= len(intervals) <= len(counts) + 1 or not all(
                _holds(interval, blocks, count)
                for interval, count in zip(intervals, counts, strict=False)
            ):
                raise rejects.data_missing("jpeg")


def _scan_plan(
    scan: bytes, header: Header, sampling: dict[int, tuple[int, int]], definitions: dict[int, bytes]
) -> tuple[int, list[tuple[_Table, _Table]]]:
    """How many coded units the scan has, and the DC and AC tables of each block in one."""
    widest, tallest = map(max, zip(*sampling.values(), strict=True))
    blocks = []
    across = down = 1
    for component, tables in zip(scan[1:-3:2], scan[2:-3:2], strict=True):
        dc, ac = tables >> 4, 0x10 | tables & 0xF
        if component not in sampling or dc not in definitions or ac not in definitions:
            raise rejects.corrupt("jpeg", "a scan names a component or table that is not there")
        pair = _table(definitions[dc], False), _table(definitions[ac], True)
        if scan[0] == 1:
            blocks, (across, down) = [pair], sampling[component]
        else:
            blocks += [pair] * (sampling[component][0] * sampling[component][1])
    columns = -(-header.width * across // (8 * widest))
    rows = -(-header.height * down // (8 * tallest))
    return rows * columns, blocks


def _holds(interval: bytes, blocks: list[tuple[_Table, _Table]], expected: int) -> bool:
    coded = interval.replace(b"\xff\0", b"\xff")
    units = 0
    for units, end in enumerate(_unit_ends(coded, blocks), 1):
        # Encoders fill the last byte of the data with ones, or a few of them with zeros.
        ones = (1 << -end % 8) - 1
        fill = coded[(end - 1) // 8] & ones
        if units == expected and fill not in (0, ones):
            return False
        if units > expected and 8 * len(coded) - end < 8 and fill == ones:
            return False
    return units >= expected


def _unit_ends(coded: bytes, blocks: list[tuple[_Table, _Table]]) -> Iterator[int]:
    """The bit position after each unit, until the data ends or stops making sense."""
    # The 32 bits that start at each byte. The zeros let a block run past the end unchecked.
    padded = coded + bytes(256)
    windows = np.ndarray(len(padded) - 3, ">u4", padded, strides=1).astype(np.uint32).data
    position, end = 0, 8 * len(coded)
    while True:
        for dc, ac in blocks:
            bits, covered = dc[windows[position >> 3] >> 16 - (position & 7) & 0xFFFF]
            position += bits
            while covered < 64:
                bits, step = ac[windows[position >> 3] >> 16 - (position & 7) & 0xFFFF]
                position += bits
                covered += step
            if position > end or covered >= _INVALID or 64 < covered < _END_OF_BLOCK:
                return
        yield position


@lru_cache(maxsize=8)
def _table(definition: bytes, ac: bool) -> _Table:
    table: _Table = []
    lengths = (length for length, count in enumerate(definition[:16], 1) for _ in range(count))
    for length, symbol in zip(lengths, definition[16:], strict=False):
        zeros, size = divmod(symbol, 16)
        step = 1 if not ac else zeros + 1 if size or zeros == 15 else _END_OF_BLOCK
        table += [(length + size, step)] * (1 << 16 - length)
    return table + [(0, _INVALID)] * ((1 << 16) - len(table))


def _definitions(content: bytes) -> Iterator[tuple[int, bytes]]:
    while content:
        end = 17 + sum(content[1:17])
        yield content[0], content[1:end]
        content = content[end:]


@cache
def _standard_tables() -> dict[int, bytes]:
    """Motion JPEG frames leave their tables out. The encoder writes these by default."""
    sample = simplejpeg.encode_jpeg(np.zeros((8, 8, 3), np.uint8))
    return {
        name: definition
        for marker, start, end in markers.segments(sample)
        if marker == markers.HUFFMAN_TABLES
        for name, definition in _definitions(sample[start:end])
    }
