"""The members of sets of near-duplicates: bringing them together, and linking or dropping them."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ..._model.hashing import mix
from ..._model.keys import Keys, input_hashes
from ..._model.references import References
from ..._runtime.arrays import Hashes, Mask, bucket_of, find, is_set, numbers, pick
from ..._runtime.flow import Bucket, Routed, Tally
from ..._runtime.scratch import Scratch
from ..._runtime.streaming import Blocks
from ..census import Census
from ..plan import SplitPlan
from ..rules import SplitRules
from .search import signature_hashes
from .sets import NearSets

Rows = Blocks[References]

_SIZE = "source_height", "source_width"


def links(references: References, plan: SplitPlan) -> tuple[Hashes, Mask] | None:
    if not plan.rules.links_near_duplicates:
        return None
    return mix(numbers(references.near_set), plan.keys.seed), is_set(references.near_set)


def route_by_set(
    bucket: Bucket, scratch: Scratch, sets: NearSets, keys: Keys, buckets: int, rules: SplitRules
) -> Iterator[Routed | Tally]:
    """Mark the members of each set, and send them to one bucket, with their earlier versions."""
    if bucket.number >= buckets:  # one of the search's
        return
    sides = {
        side: Blocks.of(bucket, scratch, References, side)
        for side in sorted({side for side, _ in bucket.pieces})
    }
    # Rows with one fingerprint must stay together, even if an earlier one has another signature.
    inputs, found = [np.zeros(0, np.uint64)], [np.zeros(0, np.uint64)]
    for side in ("new", "old"):
        for block in sides.get(side, ()):
            signed = block.select(["fingerprint", "signature"]).filter(is_set(block.signature))
            own, crowded = sets.find(signature_hashes(signed))
            inputs.append(input_hashes(signed)[own != 0])
            found.append(own[own != 0])
            if side == "new":
                yield Tally(Census(compared=len(signed), crowded=int(crowded.sum())))
    order = np.argsort(np.concatenate(found))
    members, names = np.concatenate(inputs)[order], pa.array(np.concatenate(found)[order])
    for side, blocks in sides.items():
        for block in blocks:
            near = pick(names, find(input_hashes(block), members))
            moves = is_set(near) & rules.links_near_duplicates
            places = np.where(moves, mix(numbers(near), keys.seed), keys.by_content(block))
            yield Routed(block.replace(near_set=near), bucket_of(places, buckets), side)


def are_in(rows: Rows) -> bool:
    return any(block.near_set.null_count < len(block) for block in rows)


def without_near_copies(
    new: Rows, old: Rows, rules: SplitRules, dropped_before: bool
) -> tuple[Rows, Rows]:
    """For `--near-duplicates drop`: one input of each set, and the others as rejects.

    It is the one that the dataset has, or one that the user put outside `train`, or the largest.
    An input that an earlier `drop` kept stays, even if a new picture now links it to another.
    """
    members = new.map(_in_sets).select(
        ["id", "file", "row", "piece", "fingerprint", "label", "split", "near_set", *_SIZE]
    )
    stored = old.array(lambda block: input_hashes(block)[is_set(block.previous_shard)])
    is_new = find(input_hashes(members), stored) < 0
    held_out = rules.given(members) & (np.array(members.split.to_pylist()) != "train")
    pixels = numbers(members.source_height).astype(np.int64) * numbers(members.source_width)
    ties = members.order_by("id", "fingerprint", "file", "row", "piece")
    members = members.take(ties[np.lexsort((-pixels[ties], ~held_out[ties], is_new[ties]))])

    def kept_for(block: References) -> References:
        return members.take(np.maximum(find(numbers(block.near_set), numbers(members.near_set)), 0))

    def is_dropped(block: References) -> Mask:
        result: Mask = input_hashes(kept_for(block)) != input_hashes(block)
        stays = (find(input_hashes(block), stored) >= 0) & dropped_before
        return result & is_set(block.near_set) & ~stays

    def rejecting(block: References) -> References:
        kept = kept_for(block)
        columns = (each.to_pylist() for each in (kept.names(), kept.label, block.label))
        details = [
            f"a near-duplicate of {name}, which was kept"
            + ("" if label == own else f" with the label {label!r}, not {own!r}")
            for name, label, own in zip(*columns, strict=True)
        ]
        return block.rejecting("duplicate", details)

    dropped = new.array(is_dropped)
    return new.filter(~dropped), new.filter(dropped).map(rejecting)


def with_splits_of_deleted(new: Rows, gone: Rows) -> Rows:
    """Tell each member the split of its set's last member to be deleted."""
    earlier = gone.map(_in_sets).select(["near_set", "split", "deleted_in"])
    by_name = earlier.order_by("split")
    recency = -numbers(earlier.deleted_in, 2**31 - 1)[by_name]
    earlier = earlier.take(by_name[np.argsort(recency, kind="stable")])
    sets = numbers(earlier.near_set)
    return new.map(
        lambda block: block.replace(
            split_of_near_set=pick(earlier.split, find(numbers(block.near_set), sets))
        )
    )


def _in_sets(block: References) -> References:
    return block.filter(is_set(block.near_set))
