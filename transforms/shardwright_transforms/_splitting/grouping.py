"""Group inputs by fingerprint, to find duplicates and the survivors of the previous version."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from .._model.keys import Keys, input_hashes
from .._model.references import References
from .._model.schema import Task
from .._runtime.arrays import Hashes, count_values, find, flags, is_set, numbers, run_starts
from .._runtime.flow import Bucket, Listed, Tally
from .._runtime.scratch import Scratch
from .._runtime.streaming import Blocks
from .census import Census, Labels, Sample, account_for_objects, account_for_rejects, digest_of
from .duplicates import with_copies, without_copies
from .file_order import FileNames
from .groups import EARLIER_GROUPS, earlier_groups, sharing_groups, with_groups_of_copies
from .near_duplicates import members
from .plan import PLACE
from .rules import SplitRules
from .survivors import with_history
from .untouched import UNTOUCHED

SAMPLE_EXAMPLES = 32
_PLACES_PER_BUCKET = 32


@dataclass(frozen=True)
class GroupPlan:
    keys: Keys
    buckets: int
    rules: SplitRules
    task: Task | None
    version: int  # the number of the one being made
    dry_run: bool
    dropped_near_duplicates: bool = False  # whether the previous version did


def match(bucket: Bucket, scratch: Scratch, plan: GroupPlan) -> Iterator[object]:
    rules, joins_groups = plan.rules, False
    new = Blocks.of(bucket, scratch, References)
    old = Blocks.of(bucket, scratch, References, "old")
    if marked := with_copies(new, old, rules):
        new, joins_groups = marked, rules.has_groups and rules.duplicates == "together"
        if rules.duplicates == "drop":
            new, dropped = without_copies(new)
            for block in dropped:
                yield from account_for_rejects(block, rules.shuffle)
    has_near_sets = rules.links_near_duplicates and members.are_in(new)
    if has_near_sets and rules.near_duplicates == "drop":
        new, dropped = members.without_near_copies(new, old, rules, plan.dropped_near_duplicates)
        for block in dropped:
            yield from account_for_rejects(block, rules.shuffle)
    elif has_near_sets:
        joins_groups = rules.has_groups
    pieces = []
    if bucket.has("old"):
        if rules.has_groups and rules.deals and not rules.resplit:
            pieces += [(EARLIER_GROUPS, scratch.put(earlier_groups(each).table)) for each in old]
        new, gone = with_history(new, old, plan.keys.has_ids)
        if has_near_sets:
            new = members.with_splits_of_deleted(new, gone)
        yield from _losses(gone, new, bucket.gather(scratch, References, "filtered now")[0], plan)
    if joins_groups:
        new = with_groups_of_copies(new, rules)
    for block in filter(len, new):
        if joins_groups:
            yield Tally(Census(links=sharing_groups(block, rules)))
        yield Tally(_census(block, plan))
        yield from account_for_objects(block)
        pieces.append(("new", scratch.put(block.compact())))
    if bucket.has(UNTOUCHED):
        [summary] = bucket.gather(scratch, References, UNTOUCHED)
        pieces.append((UNTOUCHED, scratch.put(summary.table)))
    bucket.discard(scratch)
    if pieces:
        yield Bucket(bucket.number, pieces)


def _losses(
    gone: Blocks[References], new: Blocks[References], filtered: References, plan: GroupPlan
) -> Iterator[Tally | Listed]:
    """List the examples that are gone, and count those that still have something in their place."""
    if not any(map(len, gone)):
        return
    present = new.array(lambda block: _distinct(input_hashes(block)))
    cut = new.array(lambda block: _distinct(input_hashes(block)[is_set(block.piece)]))
    for block in filter(len, gone):
        lost = block.filter(is_set(block.previous_shard))
        hashes = input_hashes(lost)
        reworked = find(hashes, np.concatenate([input_hashes(filtered), cut])) >= 0
        reworked |= is_set(lost.piece) & (find(hashes, present) >= 0)
        replaced = flags(lost.id_in_use) & ~reworked
        yield Tally(Census(replaced=int(replaced.sum()), reworked=int(reworked.sum())))
        if not plan.rules.resplit:
            yield Listed(
                "deleted", block.replace(deleted_in=numbers(block.deleted_in, plan.version))
            )


def _distinct(hashes: Hashes) -> Hashes:
    """`np.unique` takes ten times as long, where nearly all differ."""
    ordered = np.sort(hashes)
    return ordered[run_starts(ordered)]


def _census(references: References, plan: GroupPlan) -> Census:
    copies = numbers(references.copies)
    sizes = copies[(copies > 0) & (numbers(references.occurrence) == 0)]
    places = examples = Sample()
    is_by_name = not (plan.rules.shuffle or plan.rules.by_time)
    if not plan.rules.deals:
        size = _PLACES_PER_BUCKET * plan.buckets
        places = Sample.of(references.select(PLACE), plan.keys.by_order(references), size)
    if plan.dry_run:
        examples = Sample.of(references, plan.keys.by_order(references), SAMPLE_EXAMPLES)
    return Census(
        digest=digest_of(references, plan.rules.shuffle),
        labels=Labels.of(references, plan.task),
        set_sizes=count_values(pa.array(sizes)),
        changes=count_values(pa.array(numbers(references.change))),
        shuffled_bytes=references.table.nbytes,
        places=places,
        files=FileNames.of(references) if is_by_name else FileNames(),
        examples=examples,
    )
