"""`--append`: passing whole shards of a table by, when files were only added.

A shard is untouched if none of its examples has a copy, or the id or fingerprint of a new input.
Grouping then has nothing to decide about them, and dealing needs only their number in each class.
So a few summary rows go through the shuffles in their place. Whether the shard is really kept is
known once all inputs have been counted. If it is not, its index is read again.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .._model.keys import Keys, input_hashes
from .._model.labels import has_classes
from .._model.references import Change, References
from .._model.source import Scanned
from .._runtime.arrays import Hashes, numbers
from .._runtime.flow import Bucket
from .._runtime.scratch import Scratch
from .._versions.draft import Parent
from .._versions.history import EarlierTable, earlier_tables, read_earlier
from .._versions.index import DUPLICATES, read_references
from .._versions.parsed_files import as_read, with_own_history
from .appending import never_merged
from .census import Census, Labels, digest_of
from .rules import SplitRules

# The side of a bucket that has summary rows.
UNTOUCHED = "untouched"

_MOST_HASHES = 1 << 21  # every worker holds them


@dataclass(frozen=True)
class Arrivals:
    """Hashes of the new inputs' fingerprints and ids. Past a limit they are only counted."""

    count: int = 0
    hashes: tuple[Hashes, ...] = ()

    @classmethod
    def of(cls, references: References, keys: Keys) -> "Arrivals":
        hashes = _identities(references, keys)
        return cls() + cls(len(hashes), (hashes,))

    def __add__(self, other: "Arrivals") -> "Arrivals":
        count = self.count + other.count
        return Arrivals(count, self.hashes + other.hashes if count <= _MOST_HASHES else ())


@dataclass(frozen=True)
class Candidates:
    """The shards that are untouched unless they hold one of the arrivals, by position."""

    shards: frozenset[int] = frozenset()
    arrivals: Arrivals = field(default_factory=Arrivals)

    def meet(self, hashes: Hashes) -> bool:
        known, hashes = self._sorted, np.sort(hashes)  # searching in order is many times quicker
        places = np.searchsorted(known, hashes)
        return bool(len(known) and (known.take(places, mode="clip") == hashes).any())

    @cached_property
    def _sorted(self) -> Hashes:
        return np.sort(np.concatenate([np.zeros(0, np.uint64), *self.arrivals.hashes]))


def may_pass_by(scanned: Scanned) -> bool:
    """Groups, periods and the source's own order relate an example to others than its copies."""
    recipe, rules = scanned.recipe, SplitRules.of(scanned.recipe)
    has_groups = rules.has_groups or scanned.source.brings_groups
    needs_every_row = recipe.resplit or recipe.reshuffle or recipe.dry_run
    return bool(recipe.append and rules.deals and not has_groups and not needs_every_row)


def find_candidates(arrivals: Arrivals, scanned: Scanned, parent: Parent) -> Candidates:
    """For a refresh in which every file of `parent` is unchanged."""
    lists_copies = parent.manifest.detected["twins_together"] and parent.has(DUPLICATES)
    if not (may_pass_by(scanned) and lists_copies) or arrivals.count > _MOST_HASHES:
        return Candidates()
    with_copies: set[str] = set()
    for block in read_references(parent.version, DUPLICATES, ["shard"]):
        with_copies.update(block.shard.unique().to_pylist())
    shards, lasting = [files[0] for files in parent.shards()], list[bool]()
    for split in parent.manifest.splits.values():
        lasting += never_merged([files[0].examples for files in split._aligned()])
    found = (n for n, shard in enumerate(shards) if lasting[n] and shard.file not in with_copies)
    return Candidates(frozenset(found), arrivals)


def summarise(
    table: EarlierTable, candidates: Candidates, scanned: Scanned, parent: Parent
) -> tuple[References, Census] | None:
    """The summary rows of an untouched shard, and what its examples add up to."""
    if table.shard not in candidates.shards:
        return None
    keys, task = scanned.keys, scanned.layout.task
    columns = ["fingerprint", "extra", "label", "source_split", *["id"] * keys.has_ids]
    alike = ["split", *["label"] * has_classes(task)]
    summaries, census = [], Census()
    for indexed in read_references(parent.version, table.name, columns):
        rows = indexed.replace(split=indexed.source_split)
        if candidates.meet(_identities(rows, keys)):
            return None
        census += Census(
            digest=digest_of(rows, shuffle=True),
            labels=Labels.of(rows, task),
            changes=Counter({Change.UNCHANGED.value: len(rows)}),
            untouched=len(rows),
        )
        groups = rows.select(alike).table.group_by(alike, use_threads=False)
        counted = groups.aggregate([([], "count_all")]).rename_columns({"count_all": "stands_for"})
        summaries.append(References(counted))
    summary = References.concat(summaries).contiguous()
    return summary.replace(previous_shard=table.shard, previous_split=table.split), census


def read_again(bucket: Bucket, scratch: Scratch, parent: Parent, keys: Keys) -> Iterator[Bucket]:
    """The examples that a bucket's summary rows stand for, as grouping would have left them."""
    [summary] = bucket.gather(scratch, References, UNTOUCHED)
    shards = set(numbers(summary.previous_shard).tolist())
    for table in (table for table in earlier_tables(parent) if table.shard in shards):
        for earlier in read_earlier(table, parent, numbered=True):
            rows = with_own_history(as_read(earlier, keys.has_ids), earlier)
            yield Bucket(bucket.number, [("new", scratch.put(rows.compact()))])


def _identities(references: References, keys: Keys) -> Hashes:
    ids = [keys.by_id(references)] if keys.has_ids else []
    return np.concatenate([input_hashes(references), *ids])
