"""`versions` and `prune`."""

import os
from contextlib import suppress
from typing import Any

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import UsageError
from shardwright_transforms._manifest import MANIFEST, Manifest
from shardwright_transforms._versions import (
    MARKER,
    STAGING,
    folder_of,
    is_version,
    locate,
    published,
)


def versions(dataset: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """Each version's number, path, time, examples, bytes and changes, oldest first."""
    folder = _dataset(dataset)
    found = [locate(folder_of(folder, number)) for number in published(folder)]
    return [
        {
            "version": manifest.version,
            "path": path,
            "created": manifest.created,
            "examples": manifest.counts["written"],
            "bytes": sum(s.bytes for split in manifest.splits.values() for s in split.shards),
            "changes": manifest.changes,
        }
        for path, manifest in found
    ]


def prune(
    dataset: str | os.PathLike[str], *, keep: int, dry_run: bool = False
) -> dict[str, list[Any]]:
    """Remove all but the newest `keep` versions, and what crashed runs left.

    It returns the numbers of the versions `removed` and `kept`, the paths of the `leftovers`
    removed, and as `foreign` the files that were left in place because they are not ours.
    """
    from ._building.leftovers import dead_folders, unfinished_copies
    from ._building.target import holding

    if isinstance(keep, bool) or not isinstance(keep, int) or keep < 1:
        raise UsageError(f"--keep {keep!r} is not valid. Give 1 or more: the current one stays.")
    folder = _dataset(dataset)
    with holding(folder) as alone:
        numbers = published(folder)
        dead = dead_folders(folder, alone) + unfinished_copies(folder)
        doomed = numbers[:-keep]
        result: dict[str, list[Any]] = {"removed": doomed, "kept": numbers[-keep:]}
        result |= {"leftovers": dead, "foreign": []}
        if dry_run:
            return result
        for number in doomed:
            _withdraw(folder, number)
        for name, _ in sorted(storage.children(_notes(folder))):
            result["foreign"] += _erase(folder, name)
        for path in dead:
            storage.remove_tree(path)
            storage.remove(storage.join(folder, STAGING, "claims", storage.basename(path)))
        _remove_if_empty(_notes(folder))
    return result


def _dataset(path: str | os.PathLike[str]) -> str:
    folder = storage.absolute(path)
    if is_version(folder):
        raise UsageError(f"{folder} is one version. Give its dataset, {storage.parent(folder)}.")
    if storage.stat(storage.join(folder, MARKER)) is None or published(folder):
        locate(folder)  # it raises for what is no dataset, and for a format that is too new
    return folder


def _notes(dataset: str) -> str:
    return storage.join(dataset, STAGING, "pruning")


def _withdraw(dataset: str, number: int) -> None:
    """The manifest goes first, to where a later `prune` finds it if this one is killed."""
    folder = folder_of(dataset, number)
    note = storage.join(_notes(dataset), storage.basename(folder))
    storage.write(note, Manifest.read(folder).to_bytes(), durable=True)
    storage.remove(storage.join(folder, MANIFEST))


def _erase(dataset: str, name: str) -> list[str]:
    """Remove the files that a withdrawn manifest lists, and return any others."""
    folder, note = storage.join(dataset, name), storage.join(_notes(dataset), name)
    others = []
    if name.startswith("v") and not is_version(folder) and storage.is_dir(folder):
        manifest = Manifest.from_bytes(storage.read(note), note)
        shards = [shard.file for split in manifest.splits.values() for shard in split.shards]
        ours = {*manifest.files, *shards}
        # Only what the folder really holds is removed, and never through a link.
        found = list(storage.walk(folder, lambda name: _is_link(storage.join(folder, name))))
        others = [storage.join(folder, entry.name) for entry in found if entry.name not in ours]
        paths = [storage.join(folder, entry.name) for entry in found if entry.name in ours]
        if storage.is_dir(f"{folder}.idx"):  # what `shardwright index` wrote
            paths += [storage.join(f"{folder}.idx", f"{shard}.idx") for shard in shards]
        for _ in storage.overlapped(storage.remove, paths, near=folder):
            pass
        for emptied in (storage.join(folder, "index"), f"{folder}.idx", folder):
            _remove_if_empty(emptied)
    storage.remove(note)
    return sorted(others)


def _remove_if_empty(folder: str) -> None:
    if not storage.is_remote(folder):
        with suppress(OSError):
            os.rmdir(folder)


def _is_link(path: str) -> str | None:
    return "a link" if not storage.is_remote(path) and os.path.islink(path) else None
