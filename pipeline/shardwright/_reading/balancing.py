"""Balanced sampling: which example stands at each place of an epoch.

The classes take turns, in rounds of one example from each. A class goes through all its examples
before it repeats one, and carries on from one epoch into the next. Every order is a hash of the
seed and of where it comes, so an epoch can be drawn without those before it.
"""

import secrets
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import UsageError
from shardwright_transforms._model.hashing import mix
from shardwright_transforms._runtime.arrays import categories
from shardwright_transforms._versions import Version
from shardwright_transforms._versions.selections import Stretch

from .options import LoadOptions
from .records import Records
from .splits import read_table

Positions = NDArray[np.int64]

_WITHOUT_ONE_CLASS = {
    "regress": "a number for a label",
    "multilabel": "any number of classes",
    "detect": "any number of objects",
    "segment": "a class for each pixel",
}


class Balancer:
    """One worker's draws. They are positions in `chosen`, which lists its examples."""

    def __init__(self, classes: Positions, options: LoadOptions) -> None:
        """`classes` has a number for each example of all the workers."""
        index, workers = options.shard
        by_class = np.argsort(classes, kind="stable")
        members = np.split(by_class, np.flatnonzero(np.diff(classes[by_class])) + 1)
        # Every worker needs every class, so they share the examples of one that has too few.
        own = [each[index % len(each) :: workers] for each in members]
        self.chosen = np.sort(np.concatenate(own))
        self._members = [np.searchsorted(self.chosen, each) for each in own]
        self._options = options
        self._seed = secrets.randbits(63) if options.seed is None else options.seed
        self._passes = count()

    def epochs(self, length: int) -> Iterator[Positions]:
        """Those of one pass over the dataset. When shuffling, each pass goes on from the last."""
        epochs = self._options.epochs
        first = next(self._passes) * (epochs or 1) if self._options.shuffle else 0
        for epoch in count(first) if epochs is None else range(first, first + epochs):
            yield self._draws(epoch * length, (epoch + 1) * length)

    def _draws(self, start: int, stop: int) -> Positions:
        classes = len(self._members)
        first, end = start // classes, -(-stop // classes)
        rounds = np.empty((end - first, classes), np.int64)
        for number, members in enumerate(self._members):
            cycles = range(first // len(members), -(-end // len(members)))
            turns = members[self._orders(len(members), cycles, number + 1)].reshape(-1)
            rounds[:, number] = turns[first % len(members) :][: len(rounds)]
        rounds = np.take_along_axis(rounds, self._orders(classes, range(first, end), 0), axis=1)
        return rounds.reshape(-1)[start % classes :][: stop - start]

    def _orders(self, size: int, numbers: range, salt: int) -> Positions:
        """A permutation of `size` things for each of the numbers."""
        if not self._options.shuffle:
            return np.broadcast_to(np.arange(size), (len(numbers), size))
        keys = np.arange(numbers.start, numbers.stop, dtype=np.uint64)
        keys = mix(mix(mix(keys, self._seed), salt), self._options.shard[0])
        return np.argsort(mix(keys[:, None], np.arange(size, dtype=np.uint64)), axis=1)


class BalancedRecords(Balancer):
    """A balancer of a dataset's examples, which can read those that it draws."""

    def __init__(
        self, version: Version, stretches: Sequence[Stretch], options: LoadOptions
    ) -> None:
        super().__init__(_classes(version, stretches), options)
        self._folder, self._records = version.folder, Records(version, options.split)

    def read(self, positions: Positions) -> NDArray[Any]:
        """A row for each position, with its record from each aligned file."""
        distinct, places = np.unique(self.chosen[positions], return_inverse=True)
        found = storage.overlapped(self._records._payloads, distinct.tolist(), near=self._folder)
        return np.array(list(found), object)[places]


def _classes(version: Version, stretches: Sequence[Stretch]) -> Positions:
    """From the index, so that no record is read."""
    task, split = version.manifest.schema.task, stretches[0].split
    if task in _WITHOUT_ONE_CLASS:
        raise UsageError(
            f"balance=True needs one class for each example, and those of {version.folder} have "
            f"{_WITHOUT_ONE_CLASS[task]}. Leave it out, and weigh the loss instead."
        )
    if task is None or not version.manifest.splits[split].labelled:
        raise UsageError(
            f"balance=True needs labels, and {split!r} of {version.folder} has none. Leave it out."
        )
    numbers: dict[str | None, int] = {}
    parts = []
    for _, shards, start, stop in stretches:
        labels = read_table(version, shards[0].index, ["label"])["label"]
        names, codes = categories(labels[start:stop].combine_chunks())
        parts.append(np.array([numbers.setdefault(name, len(numbers)) for name in names])[codes])
    return np.concatenate(parts)
