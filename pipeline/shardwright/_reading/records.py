"""A split as a Python sequence, without TensorFlow."""

import operator
import pickle
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, SupportsIndex, overload

import numpy as np
from numpy.typing import NDArray

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import DataError, UsageError
from shardwright_transforms._model.manifest import Shard
from shardwright_transforms._records.framing import unframe
from shardwright_transforms._versions import Version
from shardwright_transforms._versions.reading import decode_example, read_examples
from shardwright_transforms._versions.selections import select

from .splits import RESTORE, missing, read_table

Example = dict[str, Any]
Transform = Callable[[Example], Any]


class Records(Sequence[Any]):
    """Holds no open file, so that threads and forked or spawned workers can all share it."""

    def __init__(
        self, version: Version, split: str | None, transform: Transform | None = None
    ) -> None:
        if transform is not None and not callable(transform):
            raise UsageError(
                f"transform= is of the type {type(transform).__name__}, which cannot be called. "
                "Give a function that takes one example's dict."
            )
        self._transform = transform
        self._version = version
        self._stretches = select(version, split)
        self._split = split or self._stretches[0].split
        stored = version.manifest.splits[self._stretches[0].split]
        self._starts = [0, *accumulate(each.examples for each in self._stretches)]
        hidden = () if stored.labelled else ("label", "one_hot")
        self._names = [f.name for f in version.manifest.schema if f.role not in hidden]
        self._bounds: dict[str, NDArray[np.int64]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        if self._transform is None:
            return Records, (self._version, self._split)
        return _with_transform, (self._version, self._split, _pickled(self._transform))

    def __repr__(self) -> str:
        # Grain compares this text when it restores a checkpoint.
        return f"Records({self._version.folder!r}, {self._split!r})"

    def __len__(self) -> int:
        return self._starts[-1]

    @overload
    def __getitem__(self, position: SupportsIndex) -> Any: ...
    @overload
    def __getitem__(self, position: slice) -> list[Any]: ...
    def __getitem__(self, position: SupportsIndex | slice) -> Any:
        if isinstance(position, slice):
            return [self[each] for each in range(len(self))[position]]
        number = operator.index(position)
        if not -len(self) <= number < len(self):
            raise IndexError(f"{self._split!r} has {len(self):,} examples, so none at {number:,}.")
        if compression := self._version.manifest.compression:
            raise UsageError(
                f"{self._version.folder} is compressed with {compression}, so its records can only "
                "be read in order. Iterate over them, or build without --compression."
            )
        number %= len(self)
        shards, record = self._place(number)
        return self._given(decode_example(self._version, self._payloads(number), shards[0], record))

    def __iter__(self) -> Iterator[Any]:
        for _, shards, start, stop in self._stretches:
            # Not `map`, which would end quietly if the transform raised StopIteration.
            for values in read_examples(self._version, shards, start, stop):
                yield self._given(values)

    def _place(self, number: int) -> tuple[Sequence[Shard], int]:
        """The aligned shards that hold an example, and its record's number in them."""
        group = bisect_right(self._starts, number) - 1
        _, shards, start, _ = self._stretches[group]
        return shards, start + number - self._starts[group]

    def _payloads(self, number: int) -> list[bytes]:
        shards, record = self._place(number)
        return [self._payload(shard, record) for shard in shards]

    def _payload(self, shard: Shard, record: int) -> bytes:
        if shard.file not in self._bounds:
            self._bounds[shard.file] = self._read_bounds(shard)
        start, stop = self._bounds[shard.file][record : record + 2].tolist()
        path = self._version.path(shard.file)
        try:
            return unframe(storage.read(path, start, stop - start), path, record, start)
        except FileNotFoundError:
            raise missing(path) from None

    def _read_bounds(self, shard: Shard) -> NDArray[np.int64]:
        """Where each record of a shard starts, and where the last one ends."""
        first = shard.stream == self._version.manifest.schema._streams[0]
        column = "offset" if first else f"offset.{shard.stream}"
        offsets = read_table(self._version, shard.index, [column]).column(0)
        bounds = np.append(offsets.fill_null(-1).to_numpy(), shard.bytes).astype(np.int64)
        if len(offsets) != shard.examples or bounds[0] != 0 or (np.diff(bounds) <= 0).any():
            path = self._version.path(shard.index)
            raise DataError(f"{path} does not describe {shard.file}. {RESTORE}")
        return bounds

    def _given(self, values: Example) -> Any:
        example = {name: _owned(values[name]) for name in self._names}
        return example if self._transform is None else self._transform(example)


def _pickled(transform: Transform) -> bytes:
    """By name where that works, so that it sees the globals which a worker sets for itself."""
    try:
        return pickle.dumps(transform)
    except (pickle.PicklingError, AttributeError):  # a lambda, or a function inside another
        import cloudpickle

        return bytes(cloudpickle.dumps(transform))


def _with_transform(version: Version, split: str, transform: bytes) -> Records:
    return Records(version, split, pickle.loads(transform))


def _owned(array: NDArray[Any]) -> Any:
    """A scalar, or an array that may be changed in place, as PyTorch expects."""
    if array.ndim == 0:
        return array[()]
    return array if array.flags.writeable else array.copy()
