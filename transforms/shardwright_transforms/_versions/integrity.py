"""Checking a stored version against its manifest, without parsing any record."""

from collections.abc import Iterator
from functools import partial

from .. import _storage as storage
from .._model.manifest import MANIFEST, Shard, has_valid_checksum
from . import Version, number_of
from .index import DELETED, FILTERED, REJECTED
from .output import checksum_of

# What a refresh looks up in `detected`, with the types of the values.
DETECTED_TYPES: dict[str, type | tuple[type, ...]] = {
    "source": str,
    "layout": dict,
    "split": dict,
    "pictures": dict,
    "usual_encoding": (str, type(None)),
}


def manifest_fault(version: Version) -> str | None:
    """What is wrong with a manifest that could be parsed. Early ones have no checksum."""
    manifest = version.manifest
    if not has_valid_checksum(storage.read(version.path(MANIFEST))):
        return "its content does not match its own checksum"
    for name, kind in DETECTED_TYPES.items():
        if not isinstance(manifest.detected.get(name, ...), kind):
            return f"`detected` has no valid {name!r}"
    if "resizer" not in manifest.libraries:
        return "`libraries` is incomplete"
    if number_of(storage.basename(version.folder)) not in (None, manifest.version):
        return f"it says that it is version {manifest.version}"
    if not lists_every_example(version):
        return "its lists of files and its counts disagree"
    return None


def lists_every_example(version: Version) -> bool:
    """Whether the manifest has checksums for indexes that cover all of its examples."""
    manifest = version.manifest
    sizes = {s.index: s.examples for split in manifest.splits.values() for s in split.shards}
    complete = sum(sizes.values()) == manifest.counts.get("written")
    lists = [DELETED, REJECTED, *[FILTERED] * ("filtered" in manifest.counts)]
    return complete and {*sizes, *lists} <= set(manifest.files)


def damaged_files(
    version: Version, *, hash_shards: bool, hash_touched: bool = False
) -> dict[str, str]:
    """What is wrong with each damaged file, by name.

    Shards are large, so only their sizes are compared unless `hash_shards` is set. With
    `hash_touched`, those that were written to after the manifest are hashed too.
    """
    manifest = storage.stat(version.path(MANIFEST)) if hash_touched else None
    published = manifest.mtime if manifest else None
    if published and storage.is_remote(version.folder):
        published += 10**9 - 1 - published % 10**9  # stores tell only whole seconds
    return dict(sorted(_faults(version, hash_shards, published)))


def _faults(
    version: Version, hash_shards: bool, published: int | None
) -> Iterator[tuple[str, str]]:
    files = version.manifest.files
    shards = [shard for split in version.manifest.splits.values() for shard in split.shards]
    of_files = storage.overlapped(
        lambda name: checksum_fault(version.path(name), files[name]), files, near=version.folder
    )
    yield from ((name, fault) for name, fault in zip(files, of_files, strict=True) if fault)
    check = partial(shard_fault, version, hashed=hash_shards, published=published)
    of_shards = storage.overlapped(check, shards, near=version.folder)
    yield from ((s.file, fault) for s, fault in zip(shards, of_shards, strict=True) if fault)


def shard_fault(
    version: Version, shard: Shard, *, hashed: bool, published: int | None = None
) -> str | None:
    path = version.path(shard.file)
    found = storage.stat(path)
    if found is None:
        return "is missing"
    if found.size != shard.bytes:
        return f"has {found.size:,} bytes instead of {shard.bytes:,}"
    is_touched = published is not None and found.mtime > published
    return checksum_fault(path, shard.checksum) if hashed or is_touched else None


def checksum_fault(path: str, checksum: str) -> str | None:
    try:
        return None if checksum_of(path) == checksum else "does not match its checksum"
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return "is missing"
