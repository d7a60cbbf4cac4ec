"""A version's lists: what was rejected, ignored, filtered out, found twice or deleted."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from typing import NamedTuple

import numpy as np

from .. import _storage as storage
from .._model.hashing import halves, hash_text, mix
from .._model.references import Notes, References
from .._model.schema import ANNOTATED_TASKS
from .._model.sheets import csv_bytes
from .._model.wording import some
from .._runtime.arrays import Hashes, is_set
from .._runtime.flow import Tally
from .._runtime.scratch import Handle, Scratch
from .._versions import output, parsed_files
from .._versions.index import (
    ANNOTATIONS,
    DELETED,
    DELETED_COLUMNS,
    DUPLICATES,
    FILTERED,
    PARSED,
    REJECTED,
    read_references,
    table_writer,
)
from .duplicates import MEMBER, Members
from .packing import Written
from .plan import VersionPlan

REJECTS_SHEET = "rejects.csv"
_IGNORED_SHEET = "ignored.csv"

_SORTED_ROWS = 1 << 19
_SHEET_ROWS = 1 << 12  # that become Python objects at once


class _List(NamedTuple):
    table: str | None  # a Parquet file
    columns: tuple[str, ...]
    order: tuple[str, ...]
    sheet: str | None = None  # a CSV file
    shown: tuple[str, ...] = ()
    rows: type[References] = Members


_REJECT = ("id", "reason", "detail")
_NOTE = ("id", "object", "label", "action", "reason", "detail")
_FILE = ("size", "time", "fingerprint")
_LISTS = {
    "rejected": _List(REJECTED, (*_REJECT, *_FILE), _REJECT, REJECTS_SHEET, _REJECT),
    "ignored": _List(None, ("id", "reason"), ("id",), _IGNORED_SHEET, ("id", "reason")),
    "filtered": _List(
        FILTERED,
        ("id", "filtered_by", *_FILE, "metadata_hash", "piece", "pieces", "source_format"),
        ("id",),
        "filtered.csv",
        ("id", "filtered_by"),
    ),
    "deleted": _List(DELETED, DELETED_COLUMNS, ("id", "deleted_in", "fingerprint")),
    "duplicates": _List(
        DUPLICATES,
        ("kind", "set", *MEMBER, "conflict", "leak"),
        ("-conflict", "-leak", "kind", "set", "id"),
        "duplicates.csv",
        ("kind", "set", "id", "label", "split", "conflict", "leak"),
    ),
    "parsed": _List(
        PARSED, parsed_files.COLUMNS, ("file", "evidence"), rows=parsed_files.ParsedChunks
    ),
    "annotations": _List(ANNOTATIONS, _NOTE, _NOTE, "annotations.csv", _NOTE, Notes),
}


def list_names(may_filter: bool) -> list[tuple[str, None]]:
    """Every list that a dataset can have rows for is written, even an empty one."""
    return [(name, None) for name in _LISTS if may_filter or name != "filtered"]


def write_list(
    group: tuple[str, Iterable[Handle | None]], scratch: Scratch, plan: VersionPlan
) -> Iterator[Tally]:
    name, handles = group
    kind = _LISTS[name]
    if name == "annotations" and plan.task not in ANNOTATED_TASKS:
        return
    if name == "parsed" and not (plan.packing and plan.packing.remembers_files):
        return
    if name == "filtered" and plan.task == "detect":  # a refresh lists their objects again
        kind = kind._replace(columns=(*kind.columns, "placed"))
    found = (kind.rows(scratch.get(h)).select(kind.columns) for h in handles if h is not None)
    counts, files = Counter[tuple[str, str]](), {}
    known = _earlier_rejects(plan) if name == "rejected" else Counter[int]()
    with ExitStack() as stack:
        for file in filter(None, (kind.table, kind.sheet)):
            files[file] = stack.enter_context(output.create(plan.draft.path(file)))
        if kind.table:
            write_table = stack.enter_context(
                table_writer(files[kind.table], kind.rows, kind.columns)
            )
        if kind.sheet:
            files[kind.sheet].write(csv_bytes([kind.shown]))
        for block in _sorted_if_small(found, kind.order):
            if kind.table:
                write_table(block)
            if kind.sheet:
                for start in range(0, len(block), _SHEET_ROWS):
                    rows = block.slice(start, start + _SHEET_ROWS)
                    cells = [rows.column(heading).to_pylist() for heading in kind.shown]
                    files[kind.sheet].write(csv_bytes(zip(*cells, strict=True)))
            if name == "ignored":
                counts.update((name, reason) for reason in block.reason.to_pylist())
            if name == "filtered":
                counts.update((name, step) for step in block.filtered_by.to_pylist())
            if name == "annotations":
                actions = block.column("action").to_pylist()
                counts.update(zip(actions, block.reason.to_pylist(), strict=True))
            if name == "parsed":
                for chunk in block.select(["file", "usable"]).table.to_pylist():
                    usable = chunk["usable"]
                    counts["incomplete" if usable is None else "usable", chunk["file"]] += (
                        usable or 0
                    )
            if name == "rejected":
                counts.update(("new", why) for why in _new_reasons(block, known, plan.has_files))
    yield Tally(Written([], {path: file.checksum for path, file in files.items()}, counts))


def newly_ignored(plan: VersionPlan) -> list[str]:
    """Warnings for a run that publishes nothing, and so leaves no list of what it ignored."""
    parent = plan.draft.parent
    if not (parent and parent.has(_IGNORED_SHEET)):
        return []
    known = {name for name, _ in _read_sheet(parent.version.path(_IGNORED_SHEET))}
    by_reason: dict[str, list[str]] = {}
    for name, reason in _read_sheet(plan.draft.path(_IGNORED_SHEET)):
        if name not in known and reason not in ("hidden", "system file"):
            by_reason.setdefault(reason, []).append(name)
    return [
        f"New in the source, but ignored ({reason}): {some(names, 10)}."
        for reason, names in sorted(by_reason.items())
    ]


def _read_sheet(path: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(storage.read(path).decode(), newline=""))


def _sorted_if_small(found: Iterator[References], order: tuple[str, ...]) -> Iterator[References]:
    held, rows = [], 0
    for block in found:
        held.append(block)
        rows += len(block)
        if rows > _SORTED_ROWS:
            yield from chain(held, found)
            return
    if rows:
        whole = held[0].concat(held)
        yield whole.take(whole.order_by(*order))


def _earlier_rejects(plan: VersionPlan) -> Counter[int]:
    known, parent = Counter[int](), plan.draft.parent
    if parent and parent.has(REJECTED):
        for block in read_references(parent.version, REJECTED):
            known.update(_identities(block, plan.has_files).tolist())
    return known


def _new_reasons(block: References, known: Counter[int], has_files: bool) -> Iterator[str]:
    identities = _identities(block, has_files).tolist()
    for identity, reason in zip(identities, block.reason.to_pylist(), strict=True):
        if known[identity]:
            known[identity] -= 1
        else:
            yield reason


def _identities(block: References, has_files: bool) -> Hashes:
    """What makes a reject the same one as before. A line's number does not: lines move."""
    contents = mix(halves(block.fingerprint)[0], hash_text(block.reason))
    unread = ~is_set(block.fingerprint) & has_files
    return np.where(unread, mix(contents, hash_text(block.id)), contents)
