"""Gathering a version's sample while its records are framed.

A record that is copied or kept has no values at hand. They come from the previous version's
sample, or else from the record itself, which takes many deletions or a version without a sample.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .. import _storage as storage
from .._model.references import Change, References
from .._model.schema import Schema
from .._records.columns import Column
from .._records.framing import FOOTER_BYTES, HEADER_BYTES
from .._runtime.arrays import Hashes, Mask, find, numbers
from .._statistics.measuring import MOST_CATEGORIES, Measures, count_categories, sample_keys
from .._statistics.sample import Sample, Values, greatest_key
from .._versions.index import stream_suffixes
from .records import Framer

# By column. None once there are too many distinct values.
CategoryCounts = dict[str, Counter[str] | None]

_DESCRIBING = ("label", "source_height", "source_width", "source_format", "brightness")
_READ_BYTES = 16 << 20


@dataclass(frozen=True)
class Sampling:
    measures: Measures
    limit: int  # the greatest key in the version's sample
    limit_of_new: int | None  # and in that of a refresh's new and changed examples

    @classmethod
    def of(cls, measures: Measures, changes: Counter[int], is_refresh: bool) -> "Sampling":
        width, new = len(measures.names), changes[Change.ADDED] + changes[Change.CHANGED]
        return cls(
            measures,
            greatest_key(changes.total(), width),
            greatest_key(new, width) if is_refresh else None,
        )

    def are_new(self, rows: References) -> Mask:
        is_new = np.isin(numbers(rows.change), (Change.ADDED, Change.CHANGED))
        return is_new & (self.limit_of_new is not None)

    def chosen(self, keys: Hashes, is_new: Mask) -> Mask:
        result: Mask = (keys <= self.limit) | (is_new & (keys <= (self.limit_of_new or 0)))
        return result


class Unread(NamedTuple):
    """Sampled examples whose values are in the previous version."""

    keys: Hashes
    is_new: Mask
    table: pa.Table


@dataclass(frozen=True)
class Gathered:
    old: list[Sample] = field(default_factory=list)
    new: list[Sample] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)
    old_categories: CategoryCounts = field(default_factory=dict)
    new_categories: CategoryCounts = field(default_factory=dict)

    def __add__(self, other: "Gathered") -> "Gathered":
        self.old.extend(other.old)
        self.new.extend(other.new)
        self.unread.extend(other.unread)
        _add_categories(self.old_categories, other.old_categories)
        _add_categories(self.new_categories, other.new_categories)
        return self


class Sampler:
    """For one batch. `see` gets the values of the rows that are framed anew."""

    def __init__(self, sampling: Sampling) -> None:
        self._sampling = sampling
        self._gathered = Gathered()

    def see(self, rows: References, columns: Mapping[str, Column]) -> None:
        sampling, measures, gathered = self._sampling, self._sampling.measures, self._gathered
        keys, is_new = sample_keys(rows), sampling.are_new(rows)
        if len(chosen := np.flatnonzero(sampling.chosen(keys, is_new))):
            described = rows.select(_DESCRIBING).take(chosen)
            sample = measures.described(described, keys[chosen], measures.values(columns, chosen))
            _add_sample(gathered, sample, is_new[chosen])
        for counts, mask in ((gathered.old_categories, ~is_new), (gathered.new_categories, is_new)):
            for name in measures.texts if mask.any() else ():
                texts = columns[name].values
                found = count_categories(texts if mask.all() else texts.filter(mask))
                _add_categories(counts, {name: found})

    def finish(self, rows: References, framer: Framer) -> Gathered:
        """`rows` are all of the batch, with the places of those that have an earlier record."""
        gathered = self._gathered
        if rows.previous_shard.null_count < len(rows):
            keys, is_new = sample_keys(rows), self._sampling.are_new(rows)
            chosen = np.flatnonzero(self._sampling.chosen(keys, is_new))
            seen = [np.zeros(0, np.uint64), *(each.keys for each in gathered.old + gathered.new)]
            if len(chosen := chosen[~np.isin(keys[chosen], np.concatenate(seen))]):
                assert framer.earlier is not None
                places = _places(framer.earlier.parent.manifest.schema)
                table = rows.select([*_DESCRIBING, "previous_shard", *places]).take(chosen).table
                gathered.unread.append(Unread(keys[chosen], is_new[chosen], table))
        return gathered


def sample_kept(rows: References, position: int, sampling: Sampling, framer: Framer) -> Gathered:
    """Of the previous version's shard in this position, which `--append` keeps."""
    unchanged = np.full(len(rows), Change.UNCHANGED, np.int8)
    shard = np.full(len(rows), position, np.int32)
    return Sampler(sampling).finish(rows.replace(previous_shard=shard, change=unchanged), framer)


def sampled_columns(schema: Schema) -> list[str]:
    """Those of an index that `sample_kept` needs."""
    return ["fingerprint", "piece", *_DESCRIBING, *_places(schema)]


def _places(schema: Schema) -> list[str]:
    return [name + end for end in stream_suffixes(schema) for name in ("offset", "length")]


def complete(
    gathered: Gathered, sampling: Sampling, framer: Framer, previous: Sample | None
) -> tuple[Sample, Sample]:
    """The samples of the examples that were there before, and of the new and changed ones."""
    found, measures = Gathered([*gathered.old], [*gathered.new]), sampling.measures
    if gathered.unread:
        keys = np.concatenate([each.keys for each in gathered.unread])
        is_new = np.concatenate([each.is_new for each in gathered.unread])
        rows = References.concat([References(each.table) for each in gathered.unread])
        is_known = np.full(len(keys), not measures.features)
        columns: dict[str, Values] = {}
        if previous and measures.features and list(previous.columns) == measures.names:
            places = find(keys, previous.keys)
            is_known = places >= 0
            columns = previous.take(places[is_known]).columns
        sample = measures.described(rows.filter(is_known), keys[is_known], columns)
        _add_sample(found, sample, is_new[is_known])
        missing = np.flatnonzero(~is_known)
        sizes = numbers(rows.length)[missing].cumsum()
        for some in np.split(missing, np.flatnonzero(np.diff(sizes // _READ_BYTES)) + 1):
            is_read, columns = _read(rows.take(some), measures, framer)
            some = some[is_read]
            _add_sample(
                found, measures.described(rows.take(some), keys[some], columns), is_new[some]
            )
    return Sample.joined(found.old), Sample.joined(found.new)


def _read(rows: References, measures: Measures, framer: Framer) -> tuple[Mask, dict[str, Values]]:
    """Which of the earlier records are whole, and their values."""
    earlier = framer.earlier
    assert earlier is not None
    manifest, shards = earlier.parent.manifest, earlier.parent.shards()
    for position in (
        np.unique(numbers(rows.previous_shard)).tolist() if manifest.compression else ()
    ):
        for shard in shards[position]:
            if storage.stat(storage.join(earlier.inflated, shard.file)) is None:  # a kept one
                earlier.inflate(shard.file)
    records = earlier.read(rows) if len(rows) else []
    payloads = ([bytes(s[HEADER_BYTES:-FOOTER_BYTES]) for s in each] for each in records if each)
    examples = [manifest.schema._decode(each, pixels=False) for each in payloads]
    is_read = np.array([each is not None for each in records], np.bool_)
    if not examples:
        return is_read, {}
    names = [feature.name + end for feature, _ in measures.features for end in ("", "_missing")]
    columns = {n: Column.from_arrays([e[n] for e in examples]) for n in names if n in examples[0]}
    return is_read, measures.values(columns, np.arange(len(examples)))


def _add_sample(gathered: Gathered, sample: Sample, is_new: Mask) -> None:
    for samples, mask in ((gathered.old, ~is_new), (gathered.new, is_new)):
        if mask.any():
            samples.append(sample if mask.all() else sample.take(mask))


def _add_categories(sums: CategoryCounts, more: CategoryCounts) -> None:
    for name, counts in more.items():
        held = sums.get(name, Counter())
        total = None if held is None or counts is None else held + counts
        sums[name] = total if total is not None and len(total) <= MOST_CATEGORIES else None
