"""Turning a draft into `vNNNN`, so that of two runs with one parent at most one succeeds.

A local draft gets its manifest and is renamed, in one step that fails if the name is taken.

An object store cannot rename. There a run claims a free number with a conditional create, copies
its files, and then races for the parent's one commit record, which holds the manifest. Only the
winner writes that manifest. If it dies first, the next run writes it from the record.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count

from .. import _storage as storage
from .._errors import DataError
from .._model.job import Job
from .._model.manifest import MANIFEST, Manifest
from . import STAGING, claim_of, folder_of, is_version, number_of, published


@contextmanager
def unless_overtaken(job: Job) -> Iterator[None]:
    """Like runs share their parts, and the first to publish removes them under the others."""
    try:
        yield
    except FileNotFoundError:
        parent = number_of(storage.basename(job.parent or "")) or 0
        if max(published(job.dataset), default=0) > parent:
            raise _overtaken(job) from None
        raise


def commit(job: Job, manifest: Manifest) -> str:
    if max(published(job.dataset), default=0) >= manifest.version:
        raise _overtaken(job)
    return _copy(job, manifest) if storage.is_remote(job.dataset) else _rename(job, manifest)


def published_like(job: Job, manifest: Manifest) -> str | None:
    """The folder of this very version, if a repeat of this step or a twin run has published it."""
    for number in published(job.dataset):
        if number >= manifest.version:
            found = Manifest.read(folder_of(job.dataset, number))
            if (found.splits, found.recipe) == (manifest.splits, manifest.recipe):
                return folder_of(job.dataset, number)
    return None


def finish_commit(dataset: str) -> None:
    """Write the manifest of a run that won its race and died."""
    parent = max(published(dataset), default=0)
    record = _record(dataset, parent)
    try:
        data = storage.read(record)
    except FileNotFoundError:
        return
    if max(published(dataset), default=0) == parent:
        manifest = Manifest.from_bytes(data, record)
        folder = folder_of(dataset, manifest.version)
        # Someone may have cleared away what looked like a failed copy.
        if {entry.name for entry in storage.walk(folder)}.issuperset(_files(manifest)):
            storage.create_exclusive(storage.join(folder, MANIFEST), data)
            storage.remove(claim_of(dataset, manifest.version))
    storage.remove(record)


def _record(dataset: str, parent: int) -> str:
    return storage.join(dataset, STAGING, "commits", f"after-v{parent:04d}")


def _rename(job: Job, manifest: Manifest) -> str:
    folder = folder_of(job.dataset, manifest.version)
    storage.write(storage.join(job.draft, MANIFEST), manifest.to_bytes(), durable=True)
    files = [storage.join(job.draft, entry.name) for entry in storage.walk(job.draft)]
    for each in (*files, storage.join(job.draft, "index"), job.draft):
        _sync(each)
    try:
        os.rename(job.draft, folder)
    except OSError as error:
        if error.errno not in (errno.EEXIST, errno.ENOTEMPTY, errno.ENOTDIR):
            raise
        if is_version(folder):
            raise _overtaken(job) from None
        raise DataError(
            f"{folder} exists but has no manifest, so it is not ours to replace. Move it away, "
            "and run the same command again."
        ) from None
    _sync(job.dataset)
    return folder


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network disks cannot
            raise
    finally:
        os.close(descriptor)


def _copy(job: Job, manifest: Manifest) -> str:
    # This is the version before, unless that has lost its manifest.
    parent = max((n for n in published(job.dataset) if n < manifest.version), default=0)
    run = storage.basename(job.scratch.folder).encode()
    number = next(number for number in count(manifest.version) if _claim(job, number, run))
    folder, data = folder_of(job.dataset, number), replace(manifest, version=number).to_bytes()

    def copy(name: str) -> None:
        storage.copy(storage.join(job.draft, name), storage.join(folder, name))

    for _ in storage.overlapped(copy, _files(manifest), near=folder):
        pass
    record = _record(job.dataset, parent)
    storage.create_exclusive(record, data)
    finish_commit(job.dataset)  # whoever won
    if is_version(folder):
        return folder
    # A record goes once its version is out, so ours may have come after the winner's. It is void.
    if max(published(job.dataset), default=0) > parent:
        storage.remove(record)
    storage.remove_tree(folder)
    storage.remove(claim_of(job.dataset, number))
    if twin := published_like(job, manifest):
        return twin
    raise _overtaken(job)


def _files(manifest: Manifest) -> list[str]:
    shards = [shard.file for split in manifest.splits.values() for shard in split.shards]
    return [*shards, *manifest.files]


def _claim(job: Job, number: int, run: bytes) -> bool:
    claim, folder = claim_of(job.dataset, number), folder_of(job.dataset, number)
    try:
        return storage.read(claim) == run
    except FileNotFoundError:
        pass
    if not storage.create_exclusive(claim, run):
        return False
    if storage.is_dir(folder):  # published meanwhile, or someone else's
        storage.remove(claim)
        return False
    return True


def _overtaken(job: Job) -> DataError:
    return DataError(
        f"Another run published a version of {job.dataset} while this one was working, so this "
        "one published nothing. Run the same command again to build on that version."
    )
