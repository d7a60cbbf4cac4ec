"""What a refresh may take from the previous version, which may be damaged.

Files that the source can give again, such as shards, are written again without asking. The indexes
are the only record of each example's split, so damage to them, or to the manifest that vouches for
them, stops the refresh until the user chooses `--repair` or `--resplit`.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa

from .. import _storage as storage
from .._errors import DataError
from .._model.manifest import MANIFEST, REBUILD, DamagedManifest, Manifest, Shard, Split
from .._model.recipe import Recipe
from .._model.schema import Schema
from .._model.wording import some
from . import Version, claim_of, folder_of, is_version, number_of, published
from .index import DELETED, FILTERED, REJECTED, read_blocks
from .integrity import DETECTED_TYPES, damaged_files, lists_every_example, manifest_fault

# A shard's index, or a shard. Its stream, if it has one, follows the split's name after a dot.
_NUMBERED = re.compile(r"([^.]+)[^/]*-([0-9]{5})-of-([0-9]{5})\.(parquet|tfrecord.*)")


@dataclass(frozen=True)
class Damage:
    """What the stages of a refresh need to know. It is empty for an intact version."""

    files: tuple[str, ...] = ()  # nothing may be read from these
    lost_split: str | None = None  # its index is gone, so it gets the inputs that nothing places
    warnings: tuple[str, ...] = ()


class Previous(NamedTuple):
    """With damage, the manifest of `version` is cut down to what can be relied on."""

    version: Version
    damage: Damage


def previous_version(dataset: str, recipe: Recipe) -> Previous | None:
    """The dataset's newest version, checked. It raises if going on could change a split."""
    numbers = published(dataset)
    folder = lost_version(dataset, max(numbers, default=0))
    try:
        if folder:
            raise DamagedManifest(f"{storage.join(folder, MANIFEST)} is missing. {REBUILD}")
        if not numbers:
            return None
        folder = folder_of(dataset, numbers[-1])
        version = Version(folder, Manifest.read(folder))
    except DamagedManifest:
        if not (folder and recipe.repair):
            raise
        return _without_manifest(folder, recipe)
    fault = manifest_fault(version)
    if fault and not recipe.repair:
        raise DataError(
            f"{version.path(MANIFEST)} is damaged: {fault}. Restore it from a copy. Or check the "
            "`recipe` and `classes` in it, and run the command again with --repair: examples keep "
            "their splits, and the source's layout is detected again."
        )
    if fault and not lists_every_example(version):
        return _without_manifest(folder, recipe)
    faults = damaged_files(
        version, hash_shards=recipe.rehash or recipe.repair, hash_touched=bool(recipe.append)
    )
    if fault:
        faults[MANIFEST] = "is damaged"
        version = Version(folder, _undetected(version.manifest, folder))
    return _recovered(version, faults, recipe) if faults else Previous(version, Damage())


def lost_version(dataset: str, newest: int) -> str | None:
    """A later version than `newest` that has lost its manifest.

    A copy that a run is making on an object store has no manifest yet either, but it has a claim.
    """
    numbers = [number_of(child.name) or 0 for child in storage.children(dataset) if child.is_dir]
    for number in sorted((n for n in numbers if n > newest), reverse=True):
        folder = folder_of(dataset, number)
        index = storage.join(folder, "index")
        unclaimed = storage.is_dir(index) and storage.stat(claim_of(dataset, number)) is None
        # The index is looked for again, since a run that loses a race removes its claim last.
        if unclaimed and not is_version(folder) and storage.is_dir(index):
            return folder
    return None


def _recovered(version: Version, faults: dict[str, str], recipe: Recipe) -> Previous:
    manifest = version.manifest
    lost = [
        n for n, split in manifest.splits.items() if any(s.index in faults for s in split.shards)
    ]
    # The source itself tells the splits that had no share.
    dealt = [name for name in lost if name in (manifest.detected["split"] or lost)]
    named = [f"{name} {fault}" for name, fault in faults.items()]
    more = f", and {len(named) - 5:,} more files are damaged" if len(named) > 5 else ""
    found = f"{version.folder} is damaged: {', '.join(named[:5])}{more}."
    warnings = [f"{found} The new version is whole."]
    if not recipe.resplit:
        warnings += _consequences(found, dealt, DELETED in faults, recipe)
    splits = {
        name: replace(split, shards=tuple(s for s in split.shards if s.index not in faults))
        for name, split in manifest.splits.items()
    }
    known = sum(group[0].examples for split in splits.values() for group in split._aligned())
    counts = manifest.counts | {"written": known}
    # Without a digest, a refresh publishes even if the source is unchanged.
    usable = replace(manifest, splits=splits, counts=counts, digest=None)
    lost_split = dealt[0] if dealt and not recipe.resplit else None
    damage = Damage(tuple(faults), lost_split, tuple(warnings))
    return Previous(Version(version.folder, usable), damage)


def _consequences(found: str, lost: list[str], forgets_deleted: bool, recipe: Recipe) -> list[str]:
    """What going on means for the splits. It raises unless the user has agreed to that."""
    if len(lost) > 1:
        raise DataError(
            f"{found} Nothing tells the examples of {some(lost)} apart any more. Restore the "
            "files from a copy, or add --resplit to deal all examples anew: test examples may "
            "then move to `train`."
        )
    effects = [
        f"Inputs that no intact index lists go to {name!r}, and count as added. That includes new "
        "ones, unless their group or a duplicate is in another split."
        for name in lost
    ]
    if forgets_deleted:
        effects.append("An example that was deleted earlier and comes back counts as new.")
    if effects and not recipe.repair:
        raise DataError(
            f"{found} Restore it from a copy, or run the command again with --repair, which keeps "
            f"every example of that version in its split. {' '.join(effects)}"
        )
    return effects


def _undetected(manifest: Manifest, folder: str) -> Manifest:
    """The manifest without what was detected, but with the encoding that readers count on."""
    encoding = manifest.detected.get("usual_encoding")
    detected = dict.fromkeys(DETECTED_TYPES)
    detected["usual_encoding"] = encoding if encoding in ("jpeg", "png") else None
    number = number_of(storage.basename(folder)) or manifest.version
    return replace(manifest, version=number, detected=detected, libraries={})


def _without_manifest(folder: str, recipe: Recipe) -> Previous:
    """Recover the splits from the indexes alone. Their names tell which of them there should be."""
    blank = _undetected(Manifest(0, Schema(()), _class_names(folder), {}), folder)
    version, faults = Version(folder, blank), {MANIFEST: "is unreadable"}
    names = [storage.basename(entry.name) for entry in storage.walk(folder)]
    counts = {m[1]: int(m[3]) for m in map(_NUMBERED.fullmatch, sorted(names)) if m}
    splits = {}
    for split, count in counts.items():
        shards = []
        for index in (f"index/{split}-{n:05d}-of-{count:05d}.parquet" for n in range(count)):
            rows = rows_by_split(version, index)
            if set(rows) != {split}:
                faults[index] = "is unreadable"
            shards.append(Shard("", rows[split], 0, "", index))
        splits[split] = Split(sum(shard.examples for shard in shards), tuple(shards))
    for name in (DELETED, REJECTED, *[FILTERED] * (storage.basename(FILTERED) in names)):
        try:
            for _ in read_blocks(version, name):
                pass
        except DataError:
            faults[name] = "is unreadable"
    previous = _recovered(Version(folder, replace(blank, splits=splits)), faults, recipe)
    if blank.classes or recipe.classes:
        return previous
    warning = "If that version had classes, their ids may have changed. --classes sets them."
    return previous._replace(
        damage=replace(previous.damage, warnings=(*previous.damage.warnings, warning))
    )


def rows_by_split(version: Version, index: str) -> Counter[str]:
    """Empty if the index cannot be read."""
    rows = Counter[str]()
    try:
        for block in read_blocks(version, index):
            block.validate(full=True)
            rows.update(block["split"].to_pylist())
    except (DataError, KeyError, pa.ArrowException):
        return Counter()
    return rows


def _class_names(folder: str) -> tuple[str, ...]:
    """From the list that an uncompressed version has for TFDS."""
    for name, _ in storage.children(folder):
        if name.endswith(".labels.txt"):
            text = storage.read(storage.join(folder, name)).decode(errors="replace")
            return tuple(text.splitlines())
    return ()
