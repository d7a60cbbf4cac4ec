"""What a build tells the user at its end."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from shardwright_transforms import _storage as storage
from shardwright_transforms._model.folds import folds_among
from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._model.schema import ANNOTATED_TASKS, Schema
from shardwright_transforms._model.wording import counted
from shardwright_transforms._versions import Version

from .._building.driver import Outcome
from .._building.plan import Plan
from .._console.terminal import note, plain, say, say_json, size_text, table

_MOST_CLASSES = 12
_MOST_FEATURES = 8
_MOST_SETS = _MOST_MEMBERS = 3
_DESCRIBING = (
    "format", "mask_format", "height", "width", "filename", "image_id", "class_names", "area",
    "is_crowd", "difficult",
)  # fmt: skip
_CHANGES = ("added", "changed", "relabelled", "moved", "deleted", "unchanged")


def print_outcome(outcome: Outcome, dataset: str, seconds: float, as_json: bool) -> None:
    warnings: tuple[str, ...] = ()
    value: dict[str, Any]
    if outcome.plan:
        value, lines = outcome.plan.to_json(), list(_plan(outcome.plan))
        warnings = tuple(outcome.plan.warnings)
    elif outcome.version is None and not outcome.submitted:
        value = {"submitted": False}
        lines = ["Beam's --dry_run translated the job, and submitted nothing."]
    elif outcome.version is None:
        value = {"submitted": True}
        lines = [f"The job was submitted. It validates and publishes {dataset} by itself."]
    elif outcome.published:
        value = _json(outcome.version, True, seconds)
        lines = list(_published(outcome.version, dataset, seconds, len(outcome.repeated)))
        warnings = tuple(w for w in outcome.version.manifest.warnings if w not in outcome.repeated)
    else:
        value = _json(outcome.version, False, seconds)
        lines = [f"Nothing has changed. {outcome.version.folder} is still the current version."]
        warnings = value["warnings"] = outcome.warnings
    if as_json:
        say_json(value)
    else:
        say("\n".join(lines))
    for warning in warnings:
        note(f"warning: {plain(warning)}")


def changes_text(changes: Mapping[str, int]) -> str:
    return ", ".join(f"{changes[name]:,} {name}" for name in _CHANGES if changes.get(name))


def _json(version: Version, published: bool, seconds: float) -> dict[str, Any]:
    manifest = version.manifest
    still = dict.fromkeys(_CHANGES, 0) | {"unchanged": manifest.counts["written"]}
    return {
        "published": published,
        "version": manifest.version,
        "path": version.folder,
        "classes": manifest.classes,
        "splits": {name: split.examples for name, split in manifest.splits.items()},
        "inputs": manifest.counts["inputs"],
        "rejects": manifest.rejects,
        "steps": manifest.recipe.get("steps", []),
        "filtered": manifest.filtered,
        "ignored": manifest.ignored,
        "annotations": manifest.annotations,
        "duplicates": manifest.duplicates,
        "near_duplicates": manifest.near_duplicates,
        "changes": manifest.changes if published else still,
        "appended": manifest.appended if published else {},
        "split_changes": manifest.split_changes if published else {},
        "drift": manifest.drift if published else {},
        "bytes": _size(manifest),
        "seconds": round(seconds, 2),
        "warnings": manifest.warnings if published else [],
    }


def _published(version: Version, dataset: str, seconds: float, repeated: int) -> Iterator[str]:
    manifest = version.manifest
    yield plain(manifest.detected["description"])
    yield from _steps(manifest.recipe.get("steps", ()))
    yield f"Features: {_features(manifest.schema)}"
    yield ""
    yield {"detect": _objects, "segment": _pixels}.get(manifest.schema.task or "", _counts)(
        manifest
    )
    yield ""
    if borders := manifest.detected.get("borders"):
        starts = ", ".join(f"{name} from {value}" for name, value in borders.items())
        yield f"By {plain(manifest.recipe['order_by'])}: {starts}"
    if manifest.version > 1:
        moved = sum(manifest.split_changes.values())
        yield f"Changes: {changes_text(manifest.changes)}" + f"; {moved:,} changed split" * (
            moved > 0
        )
    yield from _drift(manifest.drift)
    yield from _appended(manifest)
    yield from _reasons("Filtered", manifest.filtered, ". See filtered.csv.")
    yield from _reasons("Rejected", manifest.rejects, ". See rejects.csv.")
    yield from _reasons("Ignored", manifest.ignored, ". See ignored.csv.")
    yield from _annotations(manifest.annotations, ". See annotations.csv.")
    found = manifest.duplicates
    if found["sets"]:
        yield (
            f"Duplicates: {found['examples']:,} examples "
            f"in {counted(found['sets'], 'identical set')} "
            f"({found['conflicts']:,} with conflicting labels, {found['leaks']:,} across splits). "
            "See duplicates.csv."
        )
    yield from _near_duplicates(version)
    if repeated:
        yield f"As in the previous version: {counted(repeated, 'warning')}. See manifest.json."
    shards = sum(len(split.shards) for split in manifest.splits.values())
    yield (
        f"Validated and published {plain(version.folder)}: "
        f"{counted(manifest.counts['written'], 'example')} in {counted(shards, 'shard')}, "
        f"{size_text(_size(manifest))}, {seconds:.1f} s."
    )
    split = "train" if "train" in manifest.splits else next(iter(manifest.splits))
    varying = any(f.image and None in f.shape for f in manifest.schema.inputs)
    yield ""
    more = ", size=224" * varying
    if split != "train" and (others := folds_among(manifest.splits)[1:]):
        split, more = "+".join(others), f"{more}, shuffle=True"
    yield f"  shardwright.load({dataset!r}, {split!r}, batch_size=64{more})"


def _drift(drift: Mapping[str, Any]) -> Iterator[str]:
    """New findings are warnings."""
    if reason := drift.get("not_compared"):
        yield f"Not compared with version {drift['since']}: {reason}."
    elif drift.get("examples") or drift.get("findings"):
        lasting = sum(finding["repeated"] for finding in drift["findings"])
        found = counted(len(drift["findings"]), "finding") if drift["findings"] else "no drift"
        yield (
            f"Compared {counted(drift['examples'], 'new or changed example')} with version "
            f"{drift['since']}: {found}{f', {lasting:,} as last time' if lasting else ''}."
        )


def _near_duplicates(version: Version) -> Iterator[str]:
    near = version.manifest.near_duplicates
    if near.get("sets"):
        yield (
            f"Near-duplicates: {near['examples']:,} examples in {counted(near['sets'], 'set')} "
            f"({near['conflicts']:,} with conflicting labels, {near['leaks']:,} across splits). "
            "See duplicates.csv."
        )
        yield from _first_sets(version)
    if crowded := near.get("crowded"):
        yield f"Alike: {crowded:,} pictures, among which only almost exact copies were sought."


def _first_sets(version: Version) -> Iterator[str]:
    """A line for each, with the members side by side. The list has conflicting labels first."""
    with storage.open_read(version.path("duplicates.csv")) as file:
        rows = csv.DictReader(io.TextIOWrapper(file, "utf-8", newline=""))
        sets = groupby((row for row in rows if row["kind"] == "near"), itemgetter("set"))
        for _, (first, *others) in islice(sets, _MOST_SETS):
            texts = [f"{row['id']} ({row['split']})" for row in [first, *others][:_MOST_MEMBERS]]
            if more := 1 + len(others) - len(texts):
                texts.append(f"{more:,} more")
            conflict = ": conflicting labels" * (first["conflict"] == "True")
            yield f"  {plain(' ~ '.join(texts))}{conflict}"


def _appended(manifest: Manifest) -> Iterator[str]:
    if reason := manifest.appended.get("why_none"):
        yield f"Every shard was written anew: {plain(reason)}."
    elif counts := manifest.appended.get("kept"):
        groups = (manifest.splits[name]._aligned()[:count] for name, count in counts.items())
        kept = [shard for group in groups for files in group for shard in files]
        written = size_text(_size(manifest) - sum(shard.bytes for shard in kept))
        share = sum(manifest.appended["examples"].values()) / manifest.counts["written"]
        yield (
            f"Kept {counted(len(kept), 'shard')} unread, and wrote {written}. "
            f"{share:.0%} of the examples came after the last shuffle."
        )


def _plan(plan: Plan) -> Iterator[str]:
    yield plain(plan.description)
    yield from _steps(plan.steps)
    yield f"Features: {_features(plan.schema)}"
    if plan.classes:
        more = ", ..." if len(plan.classes) > _MOST_CLASSES else ""
        names = plain(", ".join(plan.classes[:_MOST_CLASSES]))
        yield f"Classes ({len(plan.classes):,}): {names}{more}"
    rows = [[name, count, plan.shards[name]] for name, count in plan.splits.items()]
    yield f"\n{table([['split', 'examples', 'shards'], *rows], '  ')}\n"
    yield f"Changes: {changes_text(plan.changes)}"
    yield from _reasons("Filtered in a sample" if plan.steps else "Filtered", plan.filtered, "")
    yield from _reasons("Rejected so far", plan.rejects, "")
    yield from _reasons("Ignored", plan.ignored, "")
    yield from _annotations(plan.annotations, "")
    if plan.unchanged:
        yield "Nothing has changed, so a run would publish nothing."
    else:
        yield f"About {size_text(plan.estimated_bytes)}. This was a dry run: nothing was written."


def _steps(names: Sequence[str]) -> Iterator[str]:
    if names:
        yield f"Steps: {plain(', '.join(names))}"


def _features(schema: Schema) -> str:
    texts = []
    # The keys that only describe an annotated image or its objects would crowd out the rest.
    is_annotated = schema.task in ANNOTATED_TASKS
    for feature in (f for f in schema.features if not (is_annotated and f.name in _DESCRIBING)):
        shape = "x".join("?" if side is None else str(side) for side in feature.shape)
        encoding = "" if feature.encoding == "list" else feature.encoding
        dtype = "date" if feature.date else feature.dtype
        texts.append(f"{feature.key} ({' '.join(filter(None, [dtype, shape, encoding]))})")
    if len(texts) > _MOST_FEATURES:
        texts[_MOST_FEATURES - 3 : -2] = [f"{len(texts) - _MOST_FEATURES + 1:,} more"]
    return plain(", ".join(texts))


def _counts(manifest: Manifest) -> str:
    splits = manifest.splits.values()
    rows: list[list[object]] = [["", *manifest.splits]]
    for number, name in enumerate(manifest.classes[:_MOST_CLASSES]):
        rows.append([name, *(s.class_counts[number] if s.labelled else "-" for s in splits)])
    if more := len(manifest.classes[_MOST_CLASSES:]):
        rows.append([f"{more:,} more", *(sum(s.class_counts[_MOST_CLASSES:]) for s in splits)])
    return table([*rows, ["examples", *(split.examples for split in splits)]], "  ")


def _objects(manifest: Manifest) -> str:
    """Objects by class and split. Classes without any are left out."""
    found, names = manifest.annotations, list(manifest.splits)
    by_class = zip(manifest.classes, *(found["objects"][name] for name in names), strict=True)
    rows: list[list[Any]] = [list(row) for row in by_class if any(row[1:])]
    if more := rows[_MOST_CLASSES:]:
        rows[_MOST_CLASSES:] = [[f"{len(more):,} more", *map(sum, [*zip(*more, strict=True)][1:])]]
    rows.append(["objects", *(sum(found["objects"][name]) for name in names)])
    rows.append(["images", *(split.examples for split in manifest.splits.values())])
    if any(found["without_objects"].values()):
        rows.append(["without objects", *(found["without_objects"][name] for name in names)])
    return table([["", *names], *rows], "  ")


def _pixels(manifest: Manifest) -> str:
    """Each class's share of a split's pixels. Classes without any are left out."""
    found = manifest.annotations
    counts = {
        name: [*some, found["ignored_pixels"][name]] for name, some in found["pixels"].items()
    }
    labels = [*manifest.classes, "(ignored)"]
    used = [n for n in range(len(labels)) if any(some[n] for some in counts.values())]
    ignored = [used.pop()] if used[-1:] == [len(manifest.classes)] else []
    groups = [(labels[n], [n]) for n in used[:_MOST_CLASSES]]
    groups += [(f"{len(more):,} more", more)] if (more := used[_MOST_CLASSES:]) else []
    groups += [(labels[n], [n]) for n in ignored]
    rows: list[list[Any]] = [["pixels", *manifest.splits]]
    for label, ids in groups:
        shares = {name: sum(some[n] for n in ids) / sum(some) for name, some in counts.items()}
        rows.append([label, *(f"{shares[s]:.2%}" if s in shares else "-" for s in manifest.splits)])
    return table([*rows, ["images", *(s.examples for s in manifest.splits.values())]], "  ")


def _annotations(found: Mapping[str, Any], ending: str) -> Iterator[str]:
    if "read" in found:
        added = f", {n:,} added by steps" if (n := found.get("added_by_steps")) else ""
        yield f"Objects: {found['read']:,} read{added}, {found['written']:,} written"
    yield from _reasons("Dropped annotations", found.get("dropped", {}), ending)
    yield from _reasons("Mended annotations", found.get("mended", {}), ending)
    if count := found.get("without_file"):
        yield f"Without an annotation file, and kept as negatives: {counted(count, 'image')}"


def _reasons(heading: str, counts: Mapping[str, int], ending: str) -> Iterator[str]:
    if counts:
        reasons = ", ".join(f"{reason} {count:,}" for reason, count in counts.items())
        yield f"{heading}: {sum(counts.values()):,} ({plain(reasons)}){ending}"


def _size(manifest: Manifest) -> int:
    return sum(shard.bytes for split in manifest.splits.values() for shard in split.shards)
