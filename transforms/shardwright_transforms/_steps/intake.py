"""Reading references, and settling each one's id and fingerprint."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .. import _storage as storage
from .._errors import BadInput
from .._images import identify
from .._model.hashing import FINGERPRINT, fingerprint
from .._model.job import Job
from .._model.labels import names_in
from .._runtime import blocks
from .._runtime.blocks import (
    Block,
    Mask,
    Numbers,
    column,
    flags,
    pick,
    present,
    where,
    with_columns,
)
from .._runtime.flow import Bucket, Counted, Listed, Routed, Tally
from .._sources.scanning import Scope, Shelved, unshelve
from .._splitting.census import Census, digest_of
from .._versions.history import Change, content_keys, id_keys

Output = Iterator[Routed | Listed | Tally | Counted]

_NO_TEXT = pa.scalar(None, pa.string())
# What the bytes of a file decide, as long as the options and libraries stay the same.
_LASTING_REASONS = ("empty", "not-an-image", "truncated", "corrupt")


def read(shelved: Shelved, job: Job, scope: Scope) -> Output:
    for block in job.source.read(unshelve(shelved, job), scope.layout):
        block = block.rename_columns({"mtime": "time"})
        ignored = flags(column(block, "ignored"))
        if ignored.any():
            yield Listed("ignored", _named(block.filter(ignored)))
        block = _with_closed_classes(where(block, ~ignored), job, scope)
        yield Tally(Census(Counter(inputs=len(block))))
        yield Counted("inputs", len(block))
        bad = present(block, "reason")
        yield from reject(block, bad, job)
        block = where(block, ~bad)
        keys = id_keys(block) if job.source.has_ids else content_keys(block, job)
        yield Routed(block, blocks.bucket_of(keys, scope.buckets))


def identify_inputs(bucket: Bucket, job: Job, scope: Scope) -> Output:
    """Meet the inputs that have one id, now and before, and fingerprint those that are files."""
    new, old, bad = bucket.gather(job.scratch, "new", "old", "bad")
    new, repeats = _without_repeats(new)
    yield from reject(repeats, np.ones(len(repeats), np.bool_), job)
    # Of the earlier examples with one id, the live one counts, and then the last to be deleted.
    old = old.take(np.argsort(-blocks.numbers(old, "deleted_in", 2**31 - 1), kind="stable"))
    earlier = blocks.positions_in(column(new, "id"), column(old, "id"))
    if len(old):
        live = flags(pick(column(old, "old"), earlier).is_valid())
        change = np.where(live, Change.CHANGED, Change.ADDED).astype(np.int8)
        new = with_columns(new, was=pick(column(old, "split"), earlier), change=change)
    if job.source.has_image_files and len(new):
        new = _fingerprinted(new, old, earlier, bad, job)
        rejected = present(new, "reason")
        yield from reject(new, rejected, job)
        new = where(new, ~rejected)
    named_again = blocks.positions_in(column(old, "id"), column(new, "id")) >= 0
    for side, block in (("new", new), ("old", with_columns(old, named_again=named_again))):
        yield Routed(block, blocks.bucket_of(content_keys(block, job), scope.buckets), side)


def reject(block: Block, mask: Mask, job: Job) -> Output:
    """Account for rows that have a reason."""
    if mask.any():
        rows = block.filter(mask)
        counts = Counter(digest=digest_of(rows, job.recipe))
        yield Tally(Census(counts, rejects=blocks.count_values(column(rows, "reason"))))
        yield Counted("rejected", len(rows))
        yield Listed("rejected", _named(rows))


def _named(rows: Block) -> Block:
    """Rows without an id go by their place."""
    line = pc.binary_join_element_wise(
        column(rows, "file"), column(rows, "row").cast(pa.string()), ":"
    )
    rows = with_columns(rows, id=pc.coalesce(column(rows, "id"), line, column(rows, "file")))
    return blocks.only(rows, ["id", "size", "time", "fingerprint", "reason", "detail"])


def _with_closed_classes(block: Block, job: Job, scope: Scope) -> Block:
    if not job.recipe.classes or scope.layout.task == "regress":
        return block
    allowed, several = set(job.recipe.classes), scope.layout.task == "multilabel"
    labels, codes = blocks.categories(column(block, "label"))
    unknown = [[n for n in names_in(label, several) if n not in allowed] for label in labels]
    texts = [
        f"the class {n[0]!r} is not in --classes; add it there" if n else None for n in unknown
    ]
    details = pa.array(texts, pa.string()).take(codes)
    reasons = pc.if_else(details.is_valid(), "unknown-class", _NO_TEXT)
    return with_columns(
        block,
        reason=pc.coalesce(column(block, "reason"), reasons),
        detail=pc.coalesce(column(block, "detail"), details),
    )


def _without_repeats(block: Block) -> tuple[Block, Block]:
    """Of the rows with one id, the first in the source stays."""
    ids = column(block, "id")
    if len(ids.unique()) == len(ids):
        return block, block.slice(0, 0)
    order = [("file", "ascending"), ("row", "ascending")]
    block = block.take(pc.sort_indices(blocks.only(block, ["file", "row"]), order))
    first = blocks.positions_in(column(block, "id"), column(block, "id"))
    repeated = first != np.arange(len(block))
    places = blocks.only(block, ["file", "row"])
    later, earlier = places.filter(repeated), places.take(first[repeated])
    pairs = zip(later.to_pylist(), earlier.to_pylist(), strict=True)
    details = [
        f"{this['file']}:{this['row']} has the id of {that['file']}:{that['row']}; "
        "give each row its own"
        for this, that in pairs
    ]
    repeats = with_columns(block.filter(repeated), reason="repeated-id", detail=details)
    return block.filter(~repeated), repeats


def _fingerprinted(new: Block, old: Block, earlier: Numbers, bad: Block, job: Job) -> Block:
    near = column(new, "path")[0].as_py()
    new = _with_stats(new, near)
    failed = blocks.positions_in(column(new, "id"), column(bad, "id"))
    if job.previous and job.previous.manifest.libraries != job.libraries:
        failed[:] = -1
    lasting = flags(pc.is_in(pick(column(bad, "reason"), failed), pa.array(_LASTING_REASONS)))
    failed = np.where(_untouched(new, bad, failed, job) & lasting, failed, -1)
    live = flags(pick(column(old, "old"), earlier).is_valid())
    earlier = np.where(_untouched(new, old, earlier, job) & live, earlier, -1)

    unknown = (earlier < 0) & (failed < 0)
    paths = column(new, "path").filter(unknown).to_pylist()
    examined = list(storage.overlapped(_examine, paths, near=near))
    fresh = np.where(unknown, np.cumsum(unknown) - 1, -1)
    columns = {}
    for place, name in enumerate(("fingerprint", "source_format", "reason", "detail")):
        found = pa.array([row[place] for row in examined], pa.string() if place else FINGERPRINT)
        known = pick(column(old, name), earlier), pick(column(bad, name), failed)
        columns[name] = pc.coalesce(pick(found, fresh), *known)
    return with_columns(new, **columns)


def _with_stats(block: Block, near: str) -> Block:
    # Size and time are taken before the bytes, so a later write always shows in a refresh.
    if present(block, "time").all():
        return block
    stats = list(storage.overlapped(_stat, column(block, "path").to_pylist(), near=near))
    return with_columns(
        block,
        size=[found and found.size for found in stats],
        time=[found and found.mtime for found in stats],
    )


def _stat(path: str) -> storage.Stat | None:
    with suppress(PermissionError, ValueError):
        return storage.stat(path)
    return None


def _untouched(new: Block, old: Block, positions: Numbers, job: Job) -> Mask:
    size, time = (
        flags(pc.equal(column(new, name), pick(column(old, name), positions)))
        for name in ("size", "time")
    )
    return size & time & (not job.recipe.rehash)


def _examine(path: str) -> tuple[bytes | None, str | None, str | None, str | None]:
    mark = None
    try:
        data = read_input(path)
        mark = fingerprint(data)
        return mark, identify(data), None, None
    except BadInput as error:
        return mark, None, error.reason, error.detail


def read_input(path: str) -> bytes:
    """A source file's bytes. Any error but its absence or its permissions fails the job."""
    try:
        return storage.read_patiently(path)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
        raise BadInput("missing", "there is no such file; restore it or correct its path") from None
    except PermissionError:
        if storage.is_remote(path):
            raise  # there it means the credentials, not this file
        raise BadInput("unreadable", "permission denied; grant read access") from None
