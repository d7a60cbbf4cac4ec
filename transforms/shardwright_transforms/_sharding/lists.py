"""A version's lists: what was rejected, ignored, found twice or deleted."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .. import _storage as storage
from .._model.hashing import Hashes, halves, hash_text, mix
from .._model.job import Job
from .._model.sheets import csv_bytes
from .._runtime import blocks
from .._runtime.blocks import Block, column
from .._runtime.flow import Tally
from .._runtime.scratch import Handle
from .._splitting.matching import TOMBSTONE
from .._versions import output
from .._versions.index import DELETED, DUPLICATES, REJECTED, read_blocks, table_writer
from .duplicates import MEMBER
from .packing import Written

REJECTS_SHEET = "rejects.csv"

_SORTED_ROWS = 1 << 19


class _List(NamedTuple):
    table: str | None
    columns: tuple[str, ...]
    order: tuple[str, ...]
    sheet: str | None = None
    shown: tuple[str, ...] = ()


_REJECT = ("id", "reason", "detail")
_LISTS = {
    "rejected": _List(
        REJECTED, (*_REJECT, "size", "time", "fingerprint"), _REJECT, REJECTS_SHEET, _REJECT
    ),
    "ignored": _List(None, ("id", "reason"), ("id",), "ignored.csv", ("id", "reason")),
    "deleted": _List(DELETED, TOMBSTONE, ("id", "deleted_in", "fingerprint")),
    "duplicates": _List(
        DUPLICATES,
        ("kind", "set", *MEMBER, "conflict", "leak"),
        ("kind", "set", "id"),
        "duplicates.csv",
        ("kind", "set", "id", "label", "split", "conflict", "leak"),
    ),
}


def list_names(_: Job) -> Iterator[tuple[str, None]]:
    """Every list is written, even an empty one."""
    yield from ((name, None) for name in _LISTS)


def write_list(group: tuple[str, Iterable[Handle | None]], job: Job) -> Iterator[Tally]:
    name, handles = group
    kind = _LISTS[name]
    found = (blocks.only(job.scratch.get(h), kind.columns) for h in handles if h is not None)
    counts, files = Counter[tuple[str, str]](), {}
    known = _earlier_rejects(job) if name == "rejected" else Counter[int]()
    with ExitStack() as stack:
        if kind.table:
            files[kind.table] = stack.enter_context(
                output.create(storage.join(job.draft, kind.table))
            )
            types = blocks.only(blocks.concat([]), kind.columns).schema
            writer = stack.enter_context(table_writer(files[kind.table], types))
        if kind.sheet:
            files[kind.sheet] = stack.enter_context(
                output.create(storage.join(job.draft, kind.sheet))
            )
            files[kind.sheet].write(csv_bytes([kind.shown]))
        for block in _sorted_if_small(found, kind.order):
            if kind.table:
                writer.write_table(block)
            if kind.sheet:
                cells = [column(block, heading).to_pylist() for heading in kind.shown]
                files[kind.sheet].write(csv_bytes(zip(*cells, strict=True)))
            if "reason" in kind.columns:
                counts.update((name, reason) for reason in column(block, "reason").to_pylist())
            if name == "rejected":
                counts.update(("new", reason) for reason in _new_reasons(block, known, job))
    yield Tally(Written([], {path: file.checksum for path, file in files.items()}, counts))


def _sorted_if_small(found: Iterator[Block], order: tuple[str, ...]) -> Iterator[Block]:
    held, rows = [], 0
    for block in found:
        held.append(block)
        rows += len(block)
        if rows > _SORTED_ROWS:
            yield from chain(held, found)
            return
    if rows:
        yield pa.concat_tables(held).sort_by([(name, "ascending") for name in order])


def _earlier_rejects(job: Job) -> Counter[int]:
    known = Counter[int]()
    if job.previous and REJECTED not in job.damage.files:
        for block in read_blocks(job.previous, REJECTED):
            known.update(_identities(block, job).tolist())
    return known


def _new_reasons(block: Block, known: Counter[int], job: Job) -> Iterator[str]:
    reasons = column(block, "reason").to_pylist()
    for identity, reason in zip(_identities(block, job).tolist(), reasons, strict=True):
        if known[identity]:
            known[identity] -= 1
        else:
            yield reason


def _identities(block: Block, job: Job) -> Hashes:
    """What makes a reject the same one as before. A line's number does not: lines move."""
    contents = mix(halves(column(block, "fingerprint"))[0], hash_text(column(block, "reason")))
    named = job.source.has_image_files & ~blocks.present(block, "fingerprint")
    return np.where(named, mix(contents, hash_text(column(block, "id"))), contents)
