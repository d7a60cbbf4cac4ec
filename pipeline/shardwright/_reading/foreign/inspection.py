"""`inspect`."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import DataError, UsageError
from shardwright_transforms._foreign.finding import File, find
from shardwright_transforms._foreign.inference import feature_of, infer
from shardwright_transforms._foreign.survey import Key
from shardwright_transforms._model.problems import Problem
from shardwright_transforms._model.schema import Feature
from shardwright_transforms._records.memory import enough_memory
from shardwright_transforms._versions import Version, is_ours, is_version, locate, published

from ..outputs import output_path
from .code import Reading, program
from .previews import preview
from .scanning import Group, Scan, scan

_HEAD = 3


def inspect(
    path: str | os.PathLike[str],
    *,
    head: int | None = None,
    extract: str | os.PathLike[str] | None = None,
    full: bool = False,
    version: int | str | None = None,
) -> dict[str, Any]:
    """What a dataset, one version, or anyone's TFRecord files hold: `inspect --json` as a dict.

    Damage raises `DataError`.

    Args:
        head: How many of the first records to show. The default is 3.
        extract: A folder to save the images in: all, or with `head` above 0, those records'.
        full: Describe every record. Otherwise, in large files, all are counted and some described.
        version: The version's number or tag. The default is the newest.
    """
    result = describe(path, head=head, extract=extract, full=full, version=version)
    if result["problems"]:
        raise DataError(damage_text(result))
    return result


def damage_text(result: Mapping[str, Any]) -> str:
    first, *rest = result["problems"]
    more = f" {len(rest):,} more files are damaged too." if rest else ""
    return f"{Problem(**first)}.{more} Nothing after the damage can be read or counted."


def describe(
    path: str | os.PathLike[str],
    *,
    head: int | None,
    extract: str | os.PathLike[str] | None,
    full: bool,
    version: int | str | None,
) -> dict[str, Any]:
    """`inspect`, with damage listed under `problems` beside what could be read."""
    if head is not None and (not isinstance(head, int) or head < 0):
        raise UsageError(f"--head {head!r} is not valid. Give a whole number from 0.")
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise UsageError(f"{path!r} is not a path. Give a file, a folder or a glob.")
    folder = None if extract is None else output_path(extract, "--extract", folder=True)
    place = storage.absolute(path)
    with enough_memory(place):
        return _describe(place, head, folder, full, version)


def _describe(
    place: str, head: int | None, folder: str | None, full: bool, version: int | str | None
) -> dict[str, Any]:
    shown = _HEAD if head is None else head
    known: list[Mapping[str, Feature]]
    # A dataset that lost its manifests is anyone's files again.
    unpublished = is_ours(place) and not is_version(place) and not published(place)
    if is_ours(place) and not unpublished:
        from .published import reading_of, scan_version

        ours = locate(place, version)
        schema = ours.manifest.schema
        found = scan_version(ours, shown, full)
        by_key = {feature.key: feature for feature in schema}
        known = [{"": schema[stream]} if stream else by_key for stream in schema._streams]
        result = _result(place, found, known, [reading_of(ours)]) | _of_version(ours)
    elif version is not None:
        raise UsageError(f"{place} is not a dataset, so it has no versions. Leave out the version.")
    else:
        listing = find(place)
        found = scan(listing.files, head=shown, everything=full)
        known = [{} for _ in found.groups]
        result = _result(place, found, known, [_reading(group) for group in found.groups])
        result["warnings"] += [*(f"{gap}." for gap in listing.gaps), *listing.warnings]
        if unpublished:
            result["warnings"].insert(0, f"{place} has no version with a manifest.")
    if folder is not None and not found.problems:
        from .extraction import extract_images

        pairs = zip(found.groups, known, strict=True)
        result["extracted"] = sum(
            extract_images(g.counts, folder, head or None, k) for g, k in pairs
        )
    return result


def _result(
    path: str, found: Scan, known: list[Mapping[str, Feature]], readings: list[Reading]
) -> dict[str, Any]:
    groups = list(enumerate(found.groups))
    kinds = {group.survey.record for group in found.groups}
    return {
        "path": path,
        "version": None,
        "examples": sum(group.examples for group in found.groups),
        "record": kinds.pop() if len(kinds) == 1 else "mixed",
        "splits": {},
        "classes": [],
        "groups": [
            {"record": g.survey.record, "examples": g.examples, "described": g.survey.records}
            for g in found.groups
        ],
        "files": [
            {"file": f.name, "group": n, "examples": count, "bytes": f.size}
            | {"compression": f.compression}
            for n, group in groups
            for f, count in group.counts.items()
        ],
        "features": [
            {"name": key.name, "group": n} | _feature(key, group.survey.records, known[n])
            for n, group in groups
            for key in group.survey.features
        ],
        "head": [
            {"file": file.name, "group": n, "record": record}
            | preview(payload, group.survey.bare.name, known[n])
            for n, group in groups
            for file, record, payload in group.head
        ],
        "parser": program(readings),
        "extracted": None,
        "problems": [asdict(problem) for problem in found.problems],
        "warnings": [warning for group in found.groups for warning in group.warnings()],
    }


def _of_version(version: Version) -> dict[str, Any]:
    manifest = version.manifest
    splits = {name: split.examples for name, split in manifest.splits.items()}
    return {
        "path": version.folder,
        "version": manifest.version,
        "examples": sum(splits.values()),
        "splits": splits,
        "classes": list(manifest.classes),
    }


def _reading(group: Group) -> Reading:
    sets: dict[str, list[list[File]]] = {}
    for file in group.counts:
        sets.setdefault(file.family, [[]])[0].append(file)
    return Reading(infer(group.survey), sets)


def _feature(key: Key, records: int, known: Mapping[str, Feature]) -> dict[str, Any]:
    declared = known.get("" if key.bare else key.name)
    feature = declared or (None if key.type in ("mixed", None) else feature_of(key, records))
    content = key.content
    if declared and declared.encoding == "raw":
        content = "raw"  # whatever the values happen to spell
    elif not declared and feature and feature.dtype == "string" and content != "text":
        feature = feature if feature.encoding == "tensor" else None
    return {
        "type": key.type,
        "sequence": key.sequence,
        "present": key.present,
        "length": key.lengths.to_json(),
        "steps": key.steps.to_json(),
        "bytes": key.sizes.to_json(),
        "content": content,
        "contents": dict(key.contents.most_common()),
        "formats": sorted(key.forms.get(content or "", ())),
        "sides": None if key.sides is None else [side.to_json() for side in key.sides],
        "dtype": feature.dtype if feature else None,
        "shape": list(feature.shape) if feature else None,
        "role": declared.role if declared else None,
    }
