"""Cutting each ordered bucket into small batches, and finding how large their records are.

The number of shards follows from that size. Rows that have only the source's values are framed
here, since that is the way to measure them. Converted ones are framed straight into the shards.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .. import _storage as storage
from .._model.keys import with_ids
from .._model.masks.summary import count_pixels
from .._model.objects.records import count_objects
from .._model.references import References
from .._runtime.arrays import numbers
from .._runtime.batching import batch_bytes
from .._runtime.flow import Bucket, Counted, Tally, even_cuts
from .._runtime.scratch import Handle, Scratch
from .._splitting.ordering import Ranking, in_order
from .._splitting.split_changes import SplitChanges
from .._versions.index import stream_suffixes
from .parts import held_bytes
from .plan import RECORDS, PackPlan
from .records import Stream
from .sampling import Sampler

_BATCH_BYTES = 8 << 20
_BATCH_ROWS = 1 << 15
# Converted values are copied twice while they are framed, so fewer are framed at once.
_FRAMED_BYTES = _BATCH_BYTES // 3
# Encoded images wait in their parts, and a batch holds only their references.
_IMAGE_BATCH_BYTES = 12 * _FRAMED_BYTES


class Batch(NamedTuple):
    """Consecutive examples of one split. Their records are in `file`, if they have been framed."""

    bucket: int
    number: int
    split: str
    references: Handle
    examples: int
    file: str | None = None
    is_measured: bool = False


@dataclass(frozen=True)
class Sizes:
    examples: Counter[tuple[str, int]] = field(default_factory=Counter)  # by split and bucket
    bytes: Counter[str] = field(default_factory=Counter)
    classes: Counter[tuple[str, int]] = field(default_factory=Counter)  # by split and class
    objects: Counter[tuple[str, int]] = field(default_factory=Counter)  # or pixels of masks

    def __add__(self, other: "Sizes") -> "Sizes":
        for name, counts in vars(self).items():
            counts.update(getattr(other, name))
        return self


Output = Iterator[Batch | Tally | Counted]


def cut_batches(
    bucket: Bucket, scratch: Scratch, plan: PackPlan, ranking: Ranking, *_inflated: object
) -> Output:
    for split, references in in_order(bucket, scratch, ranking):
        if plan.draft.parent:
            yield Tally(SplitChanges.of(references, split))
        # Arrays that are still in their files take long to read, so other workers share that.
        is_slow = not plan.framer.conversion.features and numbers(references.size).any()
        cuts = _cuts(references, plan, _batch_bytes(references, plan))
        for number, (start, stop) in enumerate(cuts):
            rows = references.slice(start, stop)
            batch = Batch(bucket.number, number, split, b"", len(rows))
            if is_slow:
                yield batch._replace(references=scratch.put(rows.table))
            else:
                yield from _measured(batch, rows, scratch, plan)


def measure_batch(batch: Batch, scratch: Scratch, plan: PackPlan) -> Output:
    if batch.is_measured:
        yield batch
    else:
        yield from _measured(batch, References(scratch.get(batch.references)), scratch, plan)


def records_of(batch: Batch, references: References, plan: PackPlan) -> Iterator[list[Stream]]:
    """The records of some consecutive rows of a batch, a few at a time."""
    if batch.file is None:
        for start, stop in _cuts(references, plan, _FRAMED_BYTES):
            yield plan.framer.frame(references.slice(start, stop))
        return
    streams = []
    for number, suffix in enumerate(stream_suffixes(plan.framer.schema)):
        offsets, lengths = references.record_spans(suffix)
        data = storage.read(f"{batch.file}.{number}", int(offsets[0]), int(lengths.sum()))
        streams.append(Stream([data], lengths))
    yield streams


def discard(batch: Batch, scratch: Scratch, plan: PackPlan) -> None:
    """For a batch that has been written whole."""
    scratch.discard(batch.references)
    for number in range(len(plan.framer.schema._streams)) if batch.file else ():
        scratch.empty(f"{batch.file}.{number}")


def _batch_bytes(references: References, plan: PackPlan) -> int:
    if not plan.framer.conversion.features:
        return _BATCH_BYTES
    return _IMAGE_BATCH_BYTES if plan.framer.measures_unread(references) else _FRAMED_BYTES


def _cuts(references: References, plan: PackPlan, most_bytes: int) -> list[tuple[int, int]]:
    schema, table = plan.framer.schema, references.table
    fixed = sum(
        (f._size or 0) * (1 if f.role == "one_hot" else np.dtype(f.dtype).itemsize)
        for f in schema
        if f.dtype != "string" and f.encoding in ("list", "raw", "tensor")
    )
    costs = np.maximum(numbers(references.size), numbers(references.length))
    if plan.framer.conversion.features:
        costs = held_bytes(references) + numbers(references.length)
    costs = np.maximum(costs, max(fixed, table.nbytes // len(table)))
    most = batch_bytes(most_bytes, max(len(schema), table.num_columns))
    return even_cuts(costs, most, _BATCH_ROWS)


def _measured(batch: Batch, references: References, scratch: Scratch, plan: PackPlan) -> Output:
    scratch.check_running()
    sampler = Sampler(plan.sampling)
    framer = replace(plan.framer, observer=sampler.see)
    references = given = with_ids(references).replace(split=batch.split)
    if framer.conversion.features:
        size = framer.measure(references)
    else:
        name = f"{batch.split}-{batch.bucket}-{batch.number}-{batch.examples}"
        batch = batch._replace(file=scratch.path(RECORDS, name))
        streams = framer.frame(references)
        size = sum(int(stream.lengths.sum()) for stream in streams)
        references = references.select([*plan.index_columns, "copies"])
        places: dict[str, Any] = {}
        for number, suffix in enumerate(stream_suffixes(framer.schema)):
            runs, lengths = streams[number]
            storage.write(f"{batch.file}.{number}", runs[0] if len(runs) == 1 else b"".join(runs))
            places |= {"offset" + suffix: lengths.cumsum() - lengths, "length" + suffix: lengths}
        references = references.replace(**places)
    examples = Counter({(batch.split, batch.bucket): batch.examples})
    yield Tally(Sizes(examples, Counter({batch.split: size})))
    yield Tally(count_contents(references, batch.split, plan))
    yield Tally(sampler.finish(given, framer))
    yield Counted("written", batch.examples)
    yield batch._replace(references=scratch.put(references.compact()), is_measured=True)


def count_contents(references: References, split: str, plan: PackPlan) -> Sizes:
    """The classes and objects of some examples."""
    vocabulary = plan.framer.vocabulary
    classes: Any = ()
    if vocabulary.classes:
        classes = vocabulary.counts(vocabulary.ids(references.label))
    is_detection = plan.framer.schema.task == "detect"
    objects = count_objects(references.placed, vocabulary.classes) if is_detection else {}
    if plan.framer.schema.task == "segment":
        objects = count_pixels(references)
    return Sizes(
        classes=Counter({(split, number): int(n) for number, n in enumerate(classes) if n}),
        objects=Counter({(split, number): n for number, n in objects.items()}),
    )
