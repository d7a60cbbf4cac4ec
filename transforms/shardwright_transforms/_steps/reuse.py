"""Finding the inputs whose converted values the previous version already holds."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from .._model.hashing import hash_categories, hash_text, mix
from .._model.keys import Keys, input_hashes
from .._model.references import References, with_piece
from .._runtime.arrays import Hashes, Mask, Numbers, find, is_set, numbers, ranges, run_starts
from .._runtime.flow import Bucket, Routed, Tally
from .._runtime.scratch import Scratch
from .._splitting.census import Census
from .converting import Waiting
from .intake import routed
from .masks import MaskStep, with_current_masks
from .objects import NOT_PLACED
from .parts import Found, step_hashes
from .plan import ConversionPlan


def find_reusable(
    bucket: Bucket, scratch: Scratch, plan: ConversionPlan
) -> Iterator[Routed | Waiting | Tally]:
    """The inputs that still have to be converted go on, in their order."""
    new, old, filtered = bucket.gather(scratch, References, "new", "old", "filtered")
    if len(old):
        yield Waiting(scratch.put(old.compact()), "old")
    if plan.reuses and plan.features and len(new):
        assert plan.draft.parent is not None
        shards, damaged = plan.draft.parent.shards(), plan.draft.parent.damage.files
        usable = [n for n, files in enumerate(shards) if not any(f.file in damaged for f in files)]
        stored = old.filter(np.isin(numbers(old.previous_shard, -1), usable))
        if plan.scanned.layout.task == "detect" and not plan.step_identity:
            stored = stored.replace(label=pc.if_else(stored.label.is_valid(), NOT_PLACED, None))
        if plan.step_identity:
            reused, found = _with_steps(
                new, References.concat([stored, filtered]), plan.step_identity
            )
        else:
            has_ids = plan.scanned.keys.has_ids
            reused, found = _without_steps(new, stored, has_ids, plan.converter.masks)
        new = new.filter(~found)
        if len(reused):
            yield Tally(Census(added_by_steps=len(reused) - int(found.sum())))
            yield Tally(Found(reference_bytes=reused.table.nbytes, reused=len(reused)))
            yield Waiting(scratch.put(reused.compact()))
    yield routed(new, plan.scanned, Keys.by_order)


def _without_steps(
    new: References, stored: References, has_ids: bool, masks: MaskStep | None
) -> tuple[References, Mask]:
    """Any earlier example with the same bytes has the image. An equal one has the whole record."""

    def whole(references: References) -> Hashes:
        # A stored mask may have fewer classes than its source, which the next hash stands for.
        hashes = mix(input_hashes(references), 0 if masks else hash_categories(references.label))
        hashes = mix(hashes, numbers(references.metadata_hash))
        return mix(hashes, hash_text(references.id)) if has_ids else hashes

    equal = find(whole(new), whole(stored))
    donors = np.where(equal >= 0, equal, find(input_hashes(new), input_hashes(stored)))
    found = (donors >= 0) & is_set(new.fingerprint)
    stored = stored.take(donors[found])
    reused = _with_records(new.filter(found), stored).replace(record_is_current=equal[found] >= 0)
    return with_current_masks(reused, stored, masks) if masks else reused, found


def _with_steps(new: References, earlier: References, identity: str) -> tuple[References, Mask]:
    """An input that gives the steps what it gave them before has the same outcomes again."""
    keys = mix(input_hashes(earlier), numbers(earlier.metadata_hash))
    # Identical rows without ids have one key. A single copy of each of their pieces will do.
    order = np.unique(mix(keys, hash_categories(earlier.piece)), return_index=True)[1]
    order = order[np.argsort(keys[order], kind="stable")]
    earlier, starts = earlier.take(order), run_starts(keys[order])
    counts: Numbers = np.diff(starts, append=len(order))
    complete = counts == numbers(earlier.pieces)[starts]  # a shard with some may be damaged
    starts, counts = starts[complete], counts[complete]

    hashes = step_hashes(new, identity)
    runs = find(mix(input_hashes(new), hashes), keys[order][starts])
    found = (runs >= 0) & is_set(new.fingerprint)
    owners = np.repeat(np.flatnonzero(found), counts[runs[found]])
    inputs, outcomes = (
        new.take(owners),
        earlier.take(ranges(starts[runs[found]], counts[runs[found]])),
    )
    reused = _with_records(inputs, outcomes).replace(
        id=with_piece(inputs.id, outcomes.piece),
        input_label=inputs.label,
        metadata_hash=hashes[owners],
        record_is_current=True,
        **{name: outcomes.column(name) for name in ("label", "piece", "pieces", "filtered_by")},
    )
    for name in {"placed", "mask_summary"} & set(outcomes.table.schema.names):
        reused = reused.replace(**{name: outcomes.column(name)})
    return reused, found


def _with_records(new: References, donors: References) -> References:
    places = [n for n in donors.table.schema.names if n.partition(".")[0] in ("offset", "length")]
    names = ["previous_shard", "source_height", "source_width", "orientation", *places]
    names += ["stored_height", "stored_width", "signature", "brightness"]
    return new.replace(**{name: donors.column(name) for name in names})
