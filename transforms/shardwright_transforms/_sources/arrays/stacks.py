"""Stacks, and how they are cut into ranges of rows.

A stack is a set of arrays, such as x and y, that have one row for each of the same examples.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..._errors import DataError
from ..._model.schema import Shape
from ..._records.columns import offsets_of
from .files import Array, ArrayPath, check_example_size, header, load, members
from .rows import read_rows, stream_rows, verify
from .unnamed import scan, stream_examples

_RANGE_BYTES = 8 << 20
_RANGE_ROWS = 1 << 17
_MAX_EMPTY_EXAMPLES = 10_000


@dataclass(frozen=True)
class StackedArray:
    """One array of a stack.

    If examples differ in shape, `array` has their values end to end, and `shapes` their shapes.
    """

    name: str
    array: Array
    shapes: Array | None = None
    unnamed: bool = False  # the examples are the members arr_0, arr_1, ... of an .npz file

    @property
    def count(self) -> int:
        return (self.shapes or self.array).shape[0]


@dataclass(frozen=True)
class Stack:
    file: str  # orders the stacks, and names their rows in messages
    parts: dict[str, StackedArray]  # by role
    names: frozenset[str]  # of all its arrays, including those that are left out
    split: str | None = None
    label: str | None = None  # one label for all its examples, from its file's name or the recipe


@dataclass(frozen=True)
class RowRange:
    """Some rows of a stack. Arrays that are not addressable come in the chunk's block."""

    stack: Stack
    start: int
    stop: int
    # For each role, the start and stop on its array's first axis.
    bounds: dict[str, tuple[int, int]]

    def shapes(self, role: str, block: Any) -> NDArray[np.int64]:
        part, count = self.stack.parts[role], self.stop - self.start
        if part.shapes:
            return np.frombuffer(_cell(block, f"shapes.{role}"), np.int64).reshape(count, -1)
        shape = part.array.shape[1:]
        return np.broadcast_to(np.array(shape, np.int64), (count, len(shape)))

    def shape(self, role: str, block: Any) -> Shape:
        """A shape that every example fits, with None for the sides that vary."""
        if not self.stack.parts[role].shapes:
            return self.stack.parts[role].array.shape[1:]
        shapes = self.shapes(role, block)
        return tuple(int(axis[0]) if (axis == axis[0]).all() else None for axis in shapes.T)

    def values(self, role: str, block: Any) -> NDArray[Any]:
        array = self.stack.parts[role].array
        data = read_rows(array, *self.bounds[role]) if array.addressable else _cell(block, role)
        if not array.dtype.itemsize:
            return np.zeros(self.shapes(role, block).prod(axis=1).sum(), "S1")
        return np.frombuffer(data, array.dtype)


def row_ranges(stack: Stack) -> Iterator[tuple[RowRange, Any]]:
    _check_lengths(stack.parts)
    count = next(iter(stack.parts.values())).count
    if not count:
        return
    _check_holds_values(stack.parts, count)
    shapes = {role: _example_shapes(part) for role, part in stack.parts.items() if part.shapes}
    starts = {role: offsets_of(each.prod(axis=1)) for role, each in shapes.items()}
    cuts = _cuts(stack, count, starts)
    bounds = {role: starts[role][cuts].tolist() if role in starts else cuts for role in stack.parts}
    streams = {}
    for role, part in stack.parts.items():
        if part.array.offset is not None:
            verify(part.array)
        if part.unnamed:
            streams[role] = stream_examples(part.array, cuts)
        elif not part.array.addressable:
            streams[role] = stream_rows(part.array, bounds[role])
    for number, (start, stop) in enumerate(pairwise(cuts)):
        cells = {role: next(stream) for role, stream in streams.items()}
        cells |= {f"shapes.{role}": each[start:stop].tobytes() for role, each in shapes.items()}
        block = pa.table(
            {name: pa.array([data], pa.large_binary()) for name, data in cells.items()}
        )
        own = {role: (each[number], each[number + 1]) for role, each in bounds.items()}
        yield RowRange(stack, start, stop, own), block if cells else None


def stacked_array_at(name: str, place: ArrayPath, shapes: ArrayPath | None) -> StackedArray:
    if place.member or members(place.path) is None:
        return StackedArray(name, header(place), header(shapes) if shapes else None)
    flat, table = scan(place.path)
    return StackedArray(
        name, flat, replace(flat, dtype=table.dtype, shape=table.shape), unnamed=True
    )


def as_one_example(part: StackedArray) -> StackedArray:
    return replace(part, array=replace(part.array, shape=(1, *part.array.shape)))


def _cuts(stack: Stack, count: int, starts: Mapping[str, NDArray[np.int64]]) -> list[int]:
    even = 0
    for role, part in stack.parts.items():
        longest = int(np.diff(starts[role]).max()) if role in starts else 1
        # Text of width 0 takes no bytes in the file, but a byte for each value once it is read.
        row_bytes = max(part.array.row_bytes, math.prod(part.array.shape[1:]))
        check_example_size(part.array, longest * row_bytes)
        even += 0 if role in starts else part.array.row_bytes
    cuts = [*range(0, count, max(1, min(_RANGE_ROWS, _RANGE_BYTES // max(1, even)))), count]
    for role, offsets in starts.items():
        marks = np.arange(0, offsets[-1], _RANGE_BYTES // max(1, stack.parts[role].array.row_bytes))
        cuts += np.searchsorted(offsets, marks).tolist()
    return sorted(set(cuts))


def _check_lengths(parts: Mapping[str, StackedArray]) -> None:
    for part in parts.values():
        if not (part.shapes or part.array).shape:
            raise DataError(
                f"{part.array.place} is a single value, not one for each example. Leave it out "
                f"with --drop-columns {part.name}, or if the file is one example, use --per-file."
            )
    if len({part.count for part in parts.values()}) > 1:
        by_count = {part.count: part.array.place for part in parts.values()}
        facts = ", ".join([f"{place} has {count:,}" for count, place in by_count.items()][:8])
        raise DataError(
            f"The arrays differ in their number of examples: {facts}. Save them with equal first "
            "axes, or leave one out with --drop-columns. If each file is an example, use "
            "--per-file; if each is a class, --label-pattern."
        )


def _check_holds_values(parts: Mapping[str, StackedArray], count: int) -> None:
    """Refuse a huge count of empty examples, which a tiny file could claim to hold."""
    if count > _MAX_EMPTY_EXAMPLES and not any(
        (p.shapes or p.array).nbytes for p in parts.values()
    ):
        array = next(iter(parts.values())).array
        raise DataError(
            f"{array.place} has the shape {array.shape}: {count:,} examples without a single "
            "value. Check the code that saved it."
        )


def _example_shapes(part: StackedArray) -> NDArray[np.int64]:
    assert part.shapes is not None
    if part.unnamed:
        return scan(part.array.place.path)[1]
    found = load(part.shapes)
    if found.dtype.kind in "iu" and found.ndim in (1, 2) and found.size:
        shapes = np.ascontiguousarray(found, np.int64).reshape(len(found), -1)
        total = shapes.prod(axis=1, dtype=np.float64).sum()
        if shapes.min() >= 0 and part.array.shape == (total,):
            return shapes
    raise DataError(
        f"{part.shapes.place} does not describe {part.array.place}, of shape {part.array.shape}. "
        "Save the values flat, and a row of whole numbers for each example's shape."
    )


def _cell(block: Any, name: str) -> Any:
    return block[name][0].as_buffer()
