"""The single pass over the inputs, in small parts that keep every worker busy to the end."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._model.hashing import digest, fingerprint
from .._model.keys import Keys, input_hashes
from .._model.references import References, with_piece
from .._model.renaming import with_renamed_classes
from .._model.schema import ANNOTATED_TASKS, IMAGE_ENCODINGS
from .._runtime.arrays import count_values, is_set, numbers
from .._runtime.flow import Bucket, Counted, Hint, Listed, Routed, Tally, even_cuts
from .._runtime.scratch import Handle, Scratch
from .._sharding.parts import held_bytes
from .._sharding.records import reads_source_again
from .._splitting.census import (
    Census,
    Labels,
    Sample,
    account_for_objects,
    account_for_rejects,
    digest_of,
    without_rejects,
)
from .._splitting.grouping import SAMPLE_EXAMPLES
from .._splitting.kept_classes import with_kept_classes
from .._splitting.near_duplicates.search import route_signatures
from .intake import listing_hashes, routed
from .masks import mended_masks, without_given_masks
from .objects import with_placed_objects
from .parts import (
    INPUT,
    DistinctFormats,
    Found,
    convert_to_part,
    receipt_of,
    step_hashes,
    with_findings,
)
from .pixel_choices import Measurements
from .plan import ConversionPlan, Intake

_PART_BYTES = 8 << 20
_PART_IMAGES = 512
_PART_ROWS = 4096
_PARTS_PER_WORKER = 16
_MEASURED_IN_DRY_RUN = 2  # of each part
# An image of fewer bytes takes longer in Python than in the codecs, so threads queue for the GIL.
_TINY_IMAGE_BYTES = 8 << 10
_TINY_IMAGES_WORTH_PROCESSES = 20_000


class Waiting(NamedTuple):
    """References that wait for the plan by which all are grouped."""

    references: Handle
    side: str = "new"


class Part(NamedTuple):
    """Inputs that are converted together. Afterwards it has a receipt, and the options used."""

    inputs: Handle
    receipt: Handle | None = None
    options: str = ""


def cut_parts(
    bucket: Bucket, scratch: Scratch, plan: ConversionPlan
) -> Iterator[Part | Waiting | Tally]:
    """Parts follow the final order, so packing later reads them from front to back."""
    [inputs] = bucket.gather(scratch, References, "new")
    if not len(inputs):
        return
    if not (plan.features or inputs.fingerprint.null_count):
        yield Waiting(scratch.put(inputs.compact()))
        return
    keys = plan.scanned.keys.by_order(inputs)
    sample = Sample()
    if plan.scanned.recipe.dry_run and plan.converter.steps:
        sample = Sample.of(inputs, keys, SAMPLE_EXAMPLES)
    yield Tally(Intake(pending=len(inputs), sample=sample))
    inputs = inputs.take(np.lexsort((listing_hashes(inputs), keys)))
    for start, stop in _cuts(inputs, plan, scratch.workers):
        yield Part(scratch.put(inputs.slice(start, stop).table))


def measure_part(part: Part | Waiting, scratch: Scratch, plan: ConversionPlan) -> Iterator[Tally]:
    """A first reading of the images, for the options that depend on all of them."""
    if isinstance(part, Part) and not plan.choices.are_complete(plan.scanned.declared):
        inputs = References(scratch.get(part.inputs))
        if plan.scanned.recipe.dry_run:
            inputs = inputs.slice(0, _MEASURED_IN_DRY_RUN)
        scratch.check_running()
        yield Tally(Measurements.of(plan.converter.read(inputs), plan.converter.images))


def convert_part(
    part: Part | Waiting, scratch: Scratch, plan: ConversionPlan
) -> Iterator[Part | Waiting | Tally | Routed | Hint]:
    if isinstance(part, Waiting):
        yield part
    elif not plan.stopped:
        inputs = References(scratch.get(part.inputs))
        receipt, tallies = _converted(inputs, scratch, plan)
        yield from tallies
        yield from _hints(inputs, receipt, plan)
        if plan.scanned.recipe.duplicates == "drop" and not plan.draft.parent:
            files = receipt.select(["fingerprint", "source_format"])
            yield routed(files.filter(is_set(files.source_format)), plan.scanned, Keys.by_content)
        yield Part(part.inputs, scratch.put(receipt.compact()), _options(plan))


def count_distinct_formats(bucket: Bucket, scratch: Scratch) -> Iterator[Tally]:
    """Copies that will be dropped have no say in a new dataset's encoding."""
    [files] = bucket.gather(scratch, References, "new")
    firsts = np.unique(input_hashes(files), return_index=True)[1]
    yield Tally(DistinctFormats(count_values(files.source_format.take(firsts))))


def collect(
    item: Part | Waiting, scratch: Scratch, plan: ConversionPlan
) -> Iterator[Routed | Listed | Tally | Counted]:
    """Account for what converting left out, and send the rest to be grouped."""
    scanned, shuffle = plan.scanned, plan.scanned.recipe.shuffle
    if isinstance(item, Waiting):
        references = References(scratch.get(item.references))
        if item.side == "old":
            yield routed(references, scanned, Keys.by_content, "old")
            yield from route_signatures(references, plan.search_buckets(scratch.workers))
            return
    else:
        assert item.receipt is not None
        inputs, receipt = (
            References(scratch.get(item.inputs)),
            References(scratch.get(item.receipt)),
        )
        if item.options != _options(plan):  # most files were not what their names said
            receipt = _converted(inputs, scratch, plan)[0]
        references = _outcomes(inputs, receipt, plan)
        yield Tally(Census(added_by_steps=len(references) - len(inputs)))
    if scanned.layout.task == "detect":
        image = plan.converter.images["image"].options
        references = with_placed_objects(references, scanned.recipe, image)
    yield from account_for_rejects(references, shuffle)
    references = without_rejects(references)
    steps_label = not plan.converter.layout.task and scanned.layout.task != "detect"
    if (renames := scanned.recipe.rename_class) and steps_label:
        references, met = with_renamed_classes(references, renames, scanned.layout.task)
        yield Tally(Census(renamed=Counter(met)))
    if (kept := scanned.recipe.keep_classes) and not plan.converter.layout.task:
        # The labels are from the steps, so they were not known earlier.
        yield Tally(Census(offered=Labels.of(references, scanned.layout.task)))
        references = with_kept_classes(references, kept, scanned.layout)
    is_filtered = is_set(references.filtered_by)
    if plan.converter.masks:
        yield from mended_masks(references)
    if is_filtered.any():
        filtered = references.without_carried().filter(is_filtered)
        yield Tally(Census(filtered=len(filtered), digest=digest_of(filtered, shuffle)))
        yield Counted("filtered", len(filtered))
        yield from account_for_objects(filtered)
        yield Listed("filtered", filtered.replace(id=filtered.names()))
        yield routed(filtered.select(["fingerprint"]), scanned, Keys.by_content, "filtered now")
    references = references.filter(~is_filtered)
    yield routed(references, scanned, Keys.by_content)
    if isinstance(item, Part):  # a reused example's signature comes with the previous version's
        yield from route_signatures(references, plan.search_buckets(scratch.workers))


def _cuts(inputs: References, plan: ConversionPlan, workers: int) -> list[tuple[int, int]]:
    features = [step.feature for step in plan.converter.images.values()]
    stored = sum(
        (f._size or 0) * np.dtype(f.dtype).itemsize
        for f in features
        if f.encoding not in IMAGE_ENCODINGS
    )
    costs = np.maximum(numbers(inputs.size), max(stored, inputs.table.nbytes // len(inputs)))
    share = len(inputs) * plan.scanned.buckets // (_PARTS_PER_WORKER * workers)
    most = min(_PART_IMAGES, max(8, share)) if features else min(_PART_ROWS, max(256, share))
    return even_cuts(costs, _PART_BYTES, most)


def _hints(inputs: References, receipt: References, plan: ConversionPlan) -> Iterator[Hint]:
    if not plan.converter.images or plan.scanned.recipe.dry_run:
        return
    read, written = numbers(inputs.size).sum(), held_bytes(receipt).sum()
    if max(read, written) >= _TINY_IMAGE_BYTES * len(inputs):
        if not plan.converter.steps:  # which may need much memory, or start threads
            yield Hint.MOSTLY_CODECS
    elif plan.pending >= _TINY_IMAGES_WORTH_PROCESSES:
        yield Hint.MOSTLY_PYTHON


def _options(plan: ConversionPlan) -> str:
    return digest(repr(plan.converter.images))


def _converted(
    inputs: References, scratch: Scratch, plan: ConversionPlan
) -> tuple[References, list[Tally]]:
    if plan.scanned.recipe.dry_run or not plan.features:
        receipt = receipt_of(
            plan.converter.examine(inputs, plan.scanned.layout.task in ANNOTATED_TASKS)
        )
        return receipt, [Tally(Found.of(receipt))]
    mark = fingerprint(_options(plan).encode() + listing_hashes(inputs).tobytes())
    name = f"{mark.hex()}-{len(inputs)}"
    receipt, types, losses = convert_to_part(
        plan.converter, inputs, plan.parts, name, scratch.check_running
    )
    return receipt, [Tally(Found.of(receipt)), Tally(types), Tally(losses)]


def _outcomes(inputs: References, receipt: References, plan: ConversionPlan) -> References:
    is_dry = plan.scanned.recipe.dry_run
    keeps_carried = is_dry or reads_source_again(plan.converter.layout, plan.features)
    rows = with_findings(inputs, receipt, keeps_carried)
    if plan.converter.masks and not (is_dry or plan.step_identity):
        # Cropping or shrinking may have removed a class.
        return without_given_masks(rows).replace(label=receipt.label)
    if is_dry or not plan.step_identity:
        return rows
    owners, rejected = numbers(receipt.carried(INPUT)), is_set(rows.reason)
    made = rows.replace(
        id=with_piece(rows.id, rows.piece),
        label=receipt.label,
        input_label=rows.label,
        metadata_hash=step_hashes(rows, plan.step_identity),
        pieces=np.bincount(owners)[owners].astype(np.int32),
    )
    return References.concat([rows.filter(rejected), made.filter(~rejected)]).contiguous()
