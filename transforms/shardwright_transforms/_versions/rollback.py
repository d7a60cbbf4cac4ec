"""Publishing an earlier version's content as the next version.

The files are linked as they are, except for the list of deleted examples. That gains the examples
of the versions being undone, so that one that comes back returns to the split that it had.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from .. import _storage as storage
from .._errors import DataError
from .._model.hashing import hash_categories, hash_text, mix
from .._model.keys import example_hashes
from .._model.manifest import MANIFEST, DamagedManifest, Manifest
from .._model.references import References
from .._model.schema import Schema
from .._model.wording import counted, some
from .._runtime.arrays import Hashes, Mask, is_set
from . import STAGING, Version, folder_of, number_of, output, published
from .commits import commit, files_of, unless_overtaken
from .comparison import Changes, Indexes, compare
from .draft import Draft
from .index import DELETED, DELETED_COLUMNS, table_writer
from .integrity import checksum_fault, damaged_files, manifest_fault
from .numbering import next_number
from .recovery import lost_version, rows_by_split

Hasher = Callable[[References], Hashes]


def roll_back(dataset: str, target: Version, repair: bool) -> str | None:
    """The new version's folder, or None if the current one already is this. The caller locks."""
    _check_whole(target)
    newest = max(published(dataset))
    folder = lost_version(dataset, newest) or folder_of(dataset, newest)
    current, lost = _current_indexes(folder)
    manifest = current.version.manifest
    is_current = target.manifest.version in (manifest.version, manifest.rolled_back_to)
    if is_current and not lost and not damaged_files(current.version, hash_shards=False):
        return None
    if lost and not repair:
        raise DataError(
            f"{folder} is damaged: {some(lost, shown=str)} cannot be relied on, so the splits of "
            "its examples may not all be known. Restore it from a copy, or add --repair: an "
            "example that no intact index lists then counts as new if it comes back."
        )
    run = storage.join(dataset, STAGING, f"run-{os.urandom(8).hex()}")
    created = datetime.now(UTC).isoformat(timespec="seconds")
    number = next_number(dataset, manifest.version)
    draft = Draft(dataset, run, None, created, {}, number, manifest.version)
    try:
        with unless_overtaken(draft):
            return commit(draft, _write_draft(draft, target, current, lost))
    finally:
        with suppress(OSError):  # the next run, or `prune`, removes what is left
            storage.remove_tree(run)


def _check_whole(target: Version) -> None:
    if fault := manifest_fault(target):
        faults = {MANIFEST: f"is damaged ({fault})"}
    else:  # a store copies its shards itself, so only those that were written to are downloaded
        is_local = not storage.is_remote(target.folder)
        faults = damaged_files(target, hash_shards=is_local, hash_touched=True)
    if faults:
        named = some((f"{name} {fault}" for name, fault in faults.items()), shown=str)
        raise DataError(
            f"{target.folder} is damaged: {named}. Nothing was published. Restore it from a copy, "
            "or roll back to another version."
        )


def _current_indexes(folder: str) -> tuple[Indexes, list[str]]:
    """The indexes of the current version that can be relied on, and the files that cannot."""
    with suppress(DamagedManifest, FileNotFoundError):
        version = Version(folder, Manifest.read(folder))
        if not manifest_fault(version):
            sizes, files = Indexes.of(version).sizes, version.manifest.files
            lost = [n for n in (*sizes, DELETED) if checksum_fault(version.path(n), files[n])]
            return Indexes(version, {n: sizes[n] for n in sizes if n not in lost}), lost
    version = Version(
        folder, Manifest(number_of(storage.basename(folder)) or 0, Schema(()), (), {})
    )
    found = [e.name for e in storage.walk(folder) if e.name.endswith(".parquet")]
    names = [name for name in found if name.startswith("index/") and "/_" not in name]
    sizes = {name: rows for name in names if (rows := rows_by_split(version, name).total())}
    return Indexes(version, sizes), [MANIFEST, *[DELETED] * (not rows_by_split(version, DELETED))]


def _write_draft(draft: Draft, target: Version, current: Indexes, lost: list[str]) -> Manifest:
    def take_over(name: str) -> None:
        # People open the small files in editors, which would write through a link.
        is_small = name in target.manifest.files and not name.startswith("index/")
        (storage.copy if is_small else storage.link)(target.path(name), draft.path(name))

    names = [name for name in files_of(target.manifest) if name != DELETED]
    if outside := [name for name in names if name.startswith("/") or ".." in name.split("/")]:
        raise DataError(f"{target.path(MANIFEST)} lists {outside[0]!r}, outside its folder.")
    for _ in storage.overlapped(take_over, names, near=draft.folder):
        pass
    changes = Changes()
    with (
        output.create(draft.path(DELETED)) as file,
        table_writer(file, References, DELETED_COLUMNS) as write,
    ):
        for block in filter(len, _absent(draft, target, current, DELETED not in lost, changes)):
            write(block)
    return replace(
        target.manifest,
        version=draft.number,
        created=draft.created,
        rolled_back_to=target.manifest.version,
        changes=changes.by_kind,
        split_changes=dict(sorted(changes.by_splits.items())),
        warnings=(*target.manifest.warnings, *_warnings(draft, changes, lost)),
        files=target.manifest.files | {DELETED: file.checksum},
    )


def _absent(
    draft: Draft, target: Version, current: Indexes, has_deleted: bool, changes: Changes
) -> Iterator[References]:
    """Every example that either version knows of and the target does not hold."""
    restored = Indexes.of(target)
    held = _sorted_hashes(restored, _identities)
    group_by = target.manifest.recipe.get("group_by")
    is_regrouped = current.version.manifest.recipe.get("group_by", group_by) != group_by
    groups, placed = (
        _sorted_hashes(restored, hashes) if group_by else held[:0]
        for hashes in (_groups, _groups_in_splits)
    )

    def undone() -> Iterator[References]:
        for pairs in compare(current, restored, changes, DELETED_COLUMNS):
            if pairs.before is not None and not pairs.same_content:
                yield pairs.before.replace(deleted_in=draft.number)
        for block in Indexes(current.version, {DELETED: 0} if has_deleted else {}).read(
            DELETED_COLUMNS
        ):
            yield block.filter(~_among(_identities(block), held))

    listed = [held[:0]]
    for block in filter(len, undone()):
        rows = block.drop("group") if is_regrouped else block
        # After --resplit a group may have had another split. Its members must not bring that back.
        astray = _among(_groups(rows), groups) & ~_among(_groups_in_splits(rows), placed)
        yield rows.filter(~(astray & is_set(rows.group)))
        listed.append(_identities(rows))
    known = np.sort(np.concatenate(listed))
    for block in Indexes(target, {DELETED: 0}).read(DELETED_COLUMNS):
        yield block.filter(~_among(_identities(block), known))


def _identities(rows: References) -> Hashes:
    return mix(example_hashes(rows), hash_text(rows.id))


def _groups(rows: References) -> Hashes:
    return hash_categories(rows.group)


def _groups_in_splits(rows: References) -> Hashes:
    return mix(_groups(rows), hash_categories(rows.split))


def _sorted_hashes(indexes: Indexes, hashes: Hasher) -> Hashes:
    blocks = indexes.read(["id", "fingerprint", "piece", "group", "split"])
    found = np.concatenate([np.zeros(0, np.uint64), *(np.unique(hashes(b)) for b in blocks)])
    found.sort()
    return found


def _among(wanted: Hashes, ordered: Hashes) -> Mask:
    return ordered.searchsorted(wanted) < ordered.searchsorted(wanted, side="right")


def _warnings(draft: Draft, changes: Changes, lost: list[str]) -> Iterator[str]:
    if lost:
        yield (
            f"Version {draft.follows} was damaged: {some(lost, shown=str)}. An example that none "
            "of its intact indexes lists counts as new if it comes back."
        )
    if moves := changes.by_splits:
        listed = ", ".join(f"{count:,} from {move}" for move, count in sorted(moves.items()))
        yield (
            f"The rollback put {counted(moves.total(), 'example')} back in an earlier split: "
            f"{listed}. Figures from version {draft.follows} and this one cannot be compared."
        )
