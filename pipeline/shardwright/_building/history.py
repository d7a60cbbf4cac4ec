"""`versions` and `prune`."""

import os
from contextlib import suppress
from typing import Any

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import UsageError
from shardwright_transforms._model.manifest import MANIFEST, DamagedManifest, Manifest
from shardwright_transforms._versions import (
    MARKER,
    STAGING,
    folder_of,
    is_version,
    locate,
    number_of,
    published,
)
from shardwright_transforms._versions.tags import read_tags

# A manifest has this prefix and its version's name while that version's files are being removed.
_WITHDRAWN = ".pruning-"


def versions(dataset: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """Each version's number, path, time, examples, bytes, changes and tags, oldest first.

    An older version whose manifest cannot be read has None for all but its number, path and tags.
    `rolled_back_to` is the version whose content a rollback gave it, or None.
    """
    folder = _dataset(dataset)
    tags = read_tags(folder)
    return [
        _summary(folder_of(folder, number), number)
        | {"tags": [name for name in tags if tags[name] == number]}
        for number in published(folder)
    ]


def _summary(path: str, number: int) -> dict[str, Any]:
    known = {"version": number, "path": path}
    try:
        manifest = Manifest.read(path)
    except DamagedManifest:
        return known | dict.fromkeys(("created", "examples", "bytes", "changes", "rolled_back_to"))
    return known | {
        "created": manifest.created,
        "examples": manifest.counts.get("written"),
        "bytes": sum(s.bytes for split in manifest.splits.values() for s in split.shards),
        "changes": manifest.changes,
        "rolled_back_to": manifest.rolled_back_to,
    }


def prune(
    dataset: str | os.PathLike[str], *, keep: int, dry_run: bool = False
) -> dict[str, list[Any]]:
    """Remove all but the newest `keep` versions and the tagged ones, and what crashed runs left.

    It returns the numbers of the versions `removed` and `kept`, the paths of the `leftovers`
    removed, and as `foreign` the files that were left in place because they are not ours.
    """
    from shardwright_transforms._versions.leftovers import dead_folders, unfinished_copies
    from shardwright_transforms._versions.target import holding

    if isinstance(keep, bool) or not isinstance(keep, int) or keep < 1:
        raise UsageError(f"--keep {keep!r} is not valid. Give 1 or more: the current one stays.")
    folder = _dataset(dataset)
    with holding(folder) as alone:
        numbers = published(folder)
        dead = dead_folders(folder, alone) + unfinished_copies(folder)
        tagged = set(read_tags(folder).values())
        doomed = [number for number in numbers[:-keep] if number not in tagged]
        result: dict[str, list[Any]] = {"removed": doomed, "kept": sorted({*numbers} - {*doomed})}
        result |= {"leftovers": dead, "foreign": []}
        if dry_run:
            return result
        for number in doomed:
            _withdraw(folder, number)
        tagged = set(read_tags(folder).values())  # again, since tagging takes no lock
        for name, note in _withdrawn(folder):
            if (late := number_of(name)) in tagged:
                _move(note, storage.join(folder, name, MANIFEST))
                result["removed"] = [number for number in result["removed"] if number != late]
                result["kept"] = sorted({*result["kept"], late})
            else:
                result["foreign"] += _erase(folder, name, note)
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
    """Where earlier releases put withdrawn manifests."""
    return storage.join(dataset, STAGING, "pruning")


def _withdraw(dataset: str, number: int) -> None:
    """The manifest goes first, to where a later `prune` finds it if this one is killed."""
    folder = folder_of(dataset, number)
    note = storage.join(dataset, _WITHDRAWN + storage.basename(folder))
    _move(storage.join(folder, MANIFEST), note)


def _move(source: str, target: str) -> None:
    if storage.is_remote(source):
        storage.copy(source, target)
        storage.remove(source)
    else:
        os.replace(source, target)  # unlike a new file or folder, this works on a full disk


def _withdrawn(dataset: str) -> list[tuple[str, str]]:
    """The names of the versions that are being removed, each with the path of its manifest."""
    notes = _notes(dataset)
    found = [(name, storage.join(notes, name)) for name, _ in storage.children(notes)]
    for child in storage.children(dataset):
        name = child.name.removeprefix(_WITHDRAWN)
        if name != child.name and number_of(name) is not None:
            found.append((name, storage.join(dataset, child.name)))
    return sorted(found)


def _erase(dataset: str, name: str, note: str) -> list[str]:
    """Remove the files that a withdrawn manifest lists, and return any others."""
    folder = storage.join(dataset, name)
    others = []
    if name.startswith("v") and not is_version(folder) and storage.is_dir(folder):
        shards, ours = [], set()
        with suppress(DamagedManifest):  # then every file is left, and named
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
