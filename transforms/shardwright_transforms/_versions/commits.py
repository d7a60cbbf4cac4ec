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
from .._model.manifest import MANIFEST, Manifest
from . import STAGING, claim_of, folder_of, is_version, published
from .draft import Draft
from .numbering import record_used


@contextmanager
def unless_overtaken(draft: Draft) -> Iterator[None]:
    """Like runs share their parts, and the first to publish removes them under the others."""
    try:
        yield
    except FileNotFoundError:
        if max(published(draft.dataset), default=0) > draft.follows:
            raise _overtaken(draft) from None
        raise


def commit(draft: Draft, manifest: Manifest) -> str:
    if max(published(draft.dataset), default=0) > draft.follows:
        raise _overtaken(draft)
    return _copy(draft, manifest) if storage.is_remote(draft.dataset) else _rename(draft, manifest)


def published_like(draft: Draft, manifest: Manifest) -> str | None:
    """The folder of this very version, if a repeat of this step or a twin run has published it."""
    for number in published(draft.dataset):
        if number > draft.follows:
            found = Manifest.read(folder_of(draft.dataset, number))
            if (found.splits, found.recipe) == (manifest.splits, manifest.recipe):
                return folder_of(draft.dataset, number)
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
        if {entry.name for entry in storage.walk(folder)}.issuperset(files_of(manifest)):
            record_used(dataset, manifest.version)
            storage.create_exclusive(storage.join(folder, MANIFEST), data)
            storage.remove(claim_of(dataset, manifest.version))
    storage.remove(record)


def _record(dataset: str, parent: int) -> str:
    return storage.join(dataset, STAGING, "commits", f"after-v{parent:04d}")


def _rename(draft: Draft, manifest: Manifest) -> str:
    folder = folder_of(draft.dataset, manifest.version)
    storage.write(storage.join(draft.folder, MANIFEST), manifest.to_bytes(), durable=True)
    files = [storage.join(draft.folder, entry.name) for entry in storage.walk(draft.folder)]
    for each in (*files, storage.join(draft.folder, "index"), draft.folder):
        _sync(each)
    try:
        os.rename(draft.folder, folder)
    except OSError as error:
        if error.errno not in (errno.EEXIST, errno.ENOTEMPTY, errno.ENOTDIR):
            raise
        if is_version(folder):
            raise _overtaken(draft) from None
        raise DataError(
            f"{folder} exists but has no manifest, so it is not ours to replace. Move it away, "
            "and run the same command again."
        ) from None
    record_used(draft.dataset, manifest.version)
    _sync(draft.dataset)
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


def _copy(draft: Draft, manifest: Manifest) -> str:
    # This is the version before, unless that has lost its manifest.
    parent = max((n for n in published(draft.dataset) if n <= draft.follows), default=0)
    run = storage.basename(draft.run_folder).encode()
    number = next(number for number in count(manifest.version) if _claim(draft, number, run))
    folder, data = folder_of(draft.dataset, number), replace(manifest, version=number).to_bytes()

    def copy(name: str) -> None:
        storage.copy(storage.join(draft.folder, name), storage.join(folder, name))

    for _ in storage.overlapped(copy, files_of(manifest), near=folder):
        pass
    record = _record(draft.dataset, parent)
    storage.create_exclusive(record, data)
    finish_commit(draft.dataset)  # whoever won
    if is_version(folder):
        return folder
    # A record goes once its version is out, so ours may have come after the winner's. It is void.
    if max(published(draft.dataset), default=0) > parent:
        storage.remove(record)
    storage.remove_tree(folder)
    storage.remove(claim_of(draft.dataset, number))
    if twin := published_like(draft, manifest):
        return twin
    raise _overtaken(draft)


def files_of(manifest: Manifest) -> list[str]:
    shards = [shard.file for split in manifest.splits.values() for shard in split.shards]
    return [*shards, *manifest.files]


def _claim(draft: Draft, number: int, run: bytes) -> bool:
    claim, folder = claim_of(draft.dataset, number), folder_of(draft.dataset, number)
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


def _overtaken(draft: Draft) -> DataError:
    return DataError(
        f"Another run published a version of {draft.dataset} while this one was working, so this "
        "one published nothing. Run the same command again to build on that version."
    )
