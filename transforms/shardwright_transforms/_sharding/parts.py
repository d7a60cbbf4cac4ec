"""Encoding in small parts. Each leaves a receipt, so that a later run can skip it."""

import itertools
import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .. import _storage as storage
from .._model.hashing import fingerprint
from .._model.job import Job
from .._model.references import CARRIED
from .._runtime import blocks
from .._runtime.batching import batch_bytes
from .._runtime.blocks import Block, Numbers, column, numbers, present, with_columns
from .._runtime.flow import Bucket, Counted, Listed, Tally
from .._runtime.scratch import Handle, deserialize, serialize
from .._splitting.blueprint import Blueprint
from .._splitting.matching import TOMBSTONE, example_keys, with_ids
from .._splitting.ordering import Filling, in_order
from .._versions import output
from .._versions.history import Change
from .._versions.index import index_columns, stream_suffixes
from .encoding import Records, Refused, Size, encode
from .reuse import Earlier

OWN = -1  # in the column "old": the record is in the part's own file
# Rejects that say nothing about the bytes that were fingerprinted.
PASSING_REASONS = ("changed", "missing", "unreadable")

_PART_BYTES = 8 << 20
_PART_ROWS = 1 << 15
_PART_IMAGES = 512
_PARTS_PER_WORKER = 16


class Part(NamedTuple):
    bucket: int
    number: int
    split: str
    rows: Handle


class Encoded(NamedTuple):
    """A finished part. Its rows say where each record is."""

    bucket: int
    number: int
    split: str
    rows: Handle
    file: str
    examples: int


@dataclass(frozen=True)
class Receipts:
    examples: Counter[tuple[str, int]] = field(default_factory=Counter)  # by split and bucket
    bytes: Counter[str] = field(default_factory=Counter)
    classes: Counter[tuple[str, int]] = field(default_factory=Counter)  # by split and class
    changes: Counter[int] = field(default_factory=Counter)
    rejects: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "Receipts") -> "Receipts":
        for name, counts in vars(self).items():
            counts.update(getattr(other, name))
        return self


Output = Iterator[Part | Encoded | Listed | Tally | Counted]


def cut_parts(bucket: Bucket, job: Job, plan: Blueprint, filling: Filling) -> Output:
    for split, rows in in_order(bucket, job, plan, filling):
        sizes = numbers(rows, "size")
        bounds = _bounds(rows, job, plan)
        for number, (start, stop) in enumerate(itertools.pairwise(bounds)):
            some, part = rows.slice(start, stop - start), Part(bucket.number, number, split, b"")
            if sizes.any() or plan.pictures:
                yield part._replace(rows=job.scratch.put(some))
            else:
                # These rows carry their values, and moving them again would cost more than this.
                yield from _encode(part, some, job, plan)


def encode_part(part: Part | Encoded, job: Job, plan: Blueprint, *_inflated: object) -> Output:
    if isinstance(part, Encoded):
        yield part
    else:
        yield from _encode(part, job.scratch.get(part.rows), job, plan)


def _bounds(rows: Block, job: Job, plan: Blueprint) -> list[int]:
    """Parts of about equal work, and enough of them to keep every worker busy to the end."""
    stored = sum(
        (f._size or 0) * (1 if f.role == "one_hot" else np.dtype(f.dtype).itemsize)
        for f in plan.schema
        if f.dtype != "string" and f.encoding in ("list", "raw", "tensor")
    )
    costs = np.maximum(numbers(rows, "size"), max(stored, rows.nbytes // len(rows))).cumsum()
    most = _PART_ROWS
    if plan.pictures:
        share = plan.census.counts["usable"] // (_PARTS_PER_WORKER * job.scratch.workers)
        most = min(_PART_IMAGES, max(8, share))
    size = batch_bytes(_PART_BYTES, max(len(plan.schema), rows.num_columns))
    count = max(math.ceil(costs[-1] / size), math.ceil(len(rows) / most))
    cuts = np.searchsorted(costs, np.linspace(0, costs[-1], count + 1)[1:-1], side="right")
    return sorted({0, *cuts.tolist(), len(rows)})


def _encode(part: Part, rows: Block, job: Job, plan: Blueprint) -> Output:
    job.scratch.check_running()
    name = fingerprint(part.split.encode() + example_keys(rows, job).tobytes()).hex()
    file = storage.join(plan.parts, f"{name}-{len(rows)}")
    receipt = _receipt_of(file) or _write(file, rows, job, plan)
    uncarried = [name for name in rows.schema.names if not name.startswith(CARRIED)]
    found = {name: column(receipt, name) for name in receipt.schema.names}
    rows = with_columns(with_ids(rows.select(uncarried)), split=part.split, **found)
    refused = present(rows, "reason")
    if refused.any():
        yield from _list_refused(rows.filter(refused), job)
        rows = rows.filter(~refused)
    classes = (
        plan.vocabulary.counts(plan.vocabulary.ids(column(rows, "label"))).tolist()
        if plan.vocabulary.classes
        else []
    )
    size = sum(int(numbers(rows, "length" + end).sum()) for end in stream_suffixes(plan.schema))
    yield Tally(
        Receipts(
            Counter({(part.split, part.bucket): len(rows)}),
            Counter({part.split: size}),
            Counter({(part.split, number): n for number, n in enumerate(classes) if n}),
            blocks.count_values(pa.array(numbers(rows, "change"))),
            blocks.count_values(column(receipt, "reason").drop_null()),
        )
    )
    yield Counted("written", len(rows))
    yield Counted("rejected", int(refused.sum()))
    if len(rows):
        kept = blocks.lean(blocks.only(rows, [*index_columns(plan.schema), "old", "twins"]))
        yield Encoded(part.bucket, part.number, part.split, job.scratch.put(kept), file, len(rows))


def _list_refused(rows: Block, job: Job) -> Iterator[Listed]:
    yield Listed("rejected", rows)
    lost = rows.filter(numbers(rows, "change") >= Change.UNCHANGED)
    if job.previous and len(lost):
        when = np.full(len(lost), job.previous.manifest.version + 1, np.int32)
        yield Listed("deleted", blocks.only(with_columns(lost, deleted_in=when), TOMBSTONE))


def _write(file: str, rows: Block, job: Job, plan: Blueprint) -> Block:
    """Write a part's records, and then its receipt: where each row's record is, or why not."""
    copied, kept = Earlier(job, plan).sort_out(rows)
    ends = stream_suffixes(plan.schema)
    places: dict[str, Numbers] = {
        name + end: np.where(copied, numbers(rows, name + end), 0)
        for name in ("offset", "length")
        for end in ends
    }
    sizes: list[Size] = []
    refusals: list[Refused] = []
    with ExitStack() as stack:
        files = [
            stack.enter_context(output.create(part_file(file, stream), lasting=False))
            for stream in range(len(ends))
        ]
        for result in encode(rows, np.flatnonzero(~copied), kept, job, plan):
            if isinstance(result, Records):
                for end, framed, target in zip(ends, result.streams, files, strict=True):
                    places["offset" + end][result.rows] = target.bytes + framed.offsets[:-1]
                    places["length" + end][result.rows] = np.diff(framed.offsets)
                    target.write(framed.data.data)
            elif isinstance(result, Size):
                sizes.append(result)
            else:
                refusals.append(result)
    receipt = pa.table(places | {"old": np.where(copied, numbers(rows, "old"), OWN)})
    receipt = with_columns(
        receipt,
        source_height=_amended(rows, "source_height", {s.row: s.height for s in sizes}),
        source_width=_amended(rows, "source_width", {s.row: s.width for s in sizes}),
        reason=_amended(rows, "reason", {r.row: r.reason for r in refusals}),
        detail=_amended(rows, "detail", {r.row: r.detail for r in refusals}),
    )
    receipt = blocks.lean(receipt)
    checksums = {"checksums": json.dumps([target.checksum for target in files])}
    storage.write(f"{file}.receipt", serialize(receipt.replace_schema_metadata(checksums)))
    return receipt


def _amended(rows: Block, name: str, found: Mapping[int, object]) -> Any:
    values = column(rows, name)
    return [found.get(*each) for each in enumerate(values.to_pylist())] if found else values


def _receipt_of(file: str) -> Block | None:
    """The receipt of a part that an earlier run finished, if its records are still whole."""
    with suppress(FileNotFoundError, pa.ArrowException, ValueError, TypeError):
        receipt = deserialize(storage.read(f"{file}.receipt"))
        expected = json.loads(receipt.schema.metadata[b"checksums"])
        whole = all(output.checksum_of(part_file(file, n)) == c for n, c in enumerate(expected))
        if whole and not set(column(receipt, "reason").to_pylist()) & set(PASSING_REASONS):
            return receipt
    return None


def part_file(file: str, stream: int) -> str:
    return f"{file}.{stream}"


def examples_done(parts: str) -> int:
    names = (child.name for child in storage.children(parts))
    return sum(int(n[:-8].rpartition("-")[2]) for n in names if n.endswith(".receipt"))
