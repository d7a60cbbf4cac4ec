"""Group inputs by fingerprint, to find duplicates and the survivors of the previous version."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from .._model.keys import Keys, input_hashes
from .._model.references import References
from .._model.schema import Task
from .._runtime.arrays import count_values, find, flags, is_set, numbers
from .._runtime.flow import Bucket, Listed, Tally
from .._runtime.scratch import Scratch
from .census import Census, Labels, Sample, account_for_rejects, digest_of, without_rejects
from .duplicates import rejecting_copies, with_copies, with_groups_of_copies
from .rules import SplitRules
from .survivors import with_history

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


def match(bucket: Bucket, scratch: Scratch, plan: GroupPlan) -> Iterator[object]:
    rules = plan.rules
    new, old, filtered = bucket.gather(scratch, References, "new", "old", "filtered now")
    new = with_copies(new.contiguous(), rules)
    if rules.duplicates == "drop" and is_set(new.copies).any():
        new = rejecting_copies(new)
        yield from account_for_rejects(new, rules.shuffle)
        new = without_rejects(new).contiguous()
    if len(old):
        new, gone = with_history(new, old.contiguous(), plan.keys.has_ids)
        yield Tally(_losses(gone.filter(is_set(gone.previous_shard)), new, filtered))
        if not rules.resplit:
            yield Listed("deleted", gone.replace(deleted_in=numbers(gone.deleted_in, plan.version)))
    if len(new):
        if rules.has_groups and rules.duplicates == "together":
            new, links = with_groups_of_copies(new, rules)
            yield Tally(Census(links=links))
        yield Tally(_census(new, plan))
        yield Bucket(bucket.number, [("new", scratch.put(new.compact()))])


def _losses(gone: References, new: References, filtered: References) -> Census:
    """Which of the examples that are gone still have something in their place."""
    hashes, pieces = input_hashes(gone), new.filter(is_set(new.piece))
    reworked = find(hashes, np.concatenate([input_hashes(filtered), input_hashes(pieces)])) >= 0
    reworked |= is_set(gone.piece) & (find(hashes, input_hashes(new)) >= 0)
    replaced = flags(gone.id_in_use) & ~reworked
    return Census(replaced=int(replaced.sum()), reworked=int(reworked.sum()))


def _census(references: References, plan: GroupPlan) -> Census:
    copies = numbers(references.copies)
    sizes = copies[(copies > 0) & (numbers(references.occurrence) == 0)]
    places = examples = Sample()
    if not plan.rules.shuffle:
        size = _PLACES_PER_BUCKET * plan.buckets
        places = Sample.of(references.select(["file", "row"]), plan.keys.by_order(references), size)
    if plan.dry_run:
        examples = Sample.of(references, plan.keys.by_order(references), SAMPLE_EXAMPLES)
    return Census(
        digest=digest_of(references, plan.rules.shuffle),
        labels=Labels.of(references, plan.task),
        set_sizes=count_values(pa.array(sizes)),
        changes=count_values(pa.array(numbers(references.change))),
        places=places,
        examples=examples,
    )
