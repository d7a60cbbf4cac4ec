"""The manifest of what was written, before it is validated."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

from .._model.labels import NO_CLASS
from .._model.manifest import DRIFT, Manifest, Split
from .._model.masks.summary import mask_doubts, mask_totals
from .._model.schema import ANNOTATED_TASKS
from .._model.wording import some
from .._runtime.flow import Totals
from .._runtime.scratch import Scratch
from .._splitting import guards
from .._splitting.census import LIMIT
from .._splitting.object_classes import is_placeholder
from .._splitting.ordering import Ranking
from .._splitting.plan import SplitPlan
from .._splitting.split_changes import split_change_warnings
from .._versions import Version, output
from .._versions.index import REJECTED
from .batches import Sizes
from .duplicates import DuplicateCounts, NearCounts
from .label_map import label_map_files
from .lists import newly_ignored
from .packing import ShardPlan, Written
from .plan import VersionPlan
from .sampling import Gathered
from .tfds import tfds_files
from .watching import stop_message, watch

_SMALLEST_CROWD = 30  # that is worth a warning


@dataclass(frozen=True)
class Drafted:
    """A version to validate and publish, or the reason why there is none."""

    version: Version | None
    stop: str | None
    ignored: dict[str, int]
    has_drifted: bool = False  # else `stop` is about rejects


def draft_manifest(
    totals: Totals, scratch: Scratch, plan: VersionPlan, ranking: Ranking, shard_plan: ShardPlan
) -> Drafted:
    written, census = totals[Written], plan.census
    ignored = _by_reason(written, "ignored")
    if not (plan.splitting and plan.packing) or plan.dry_run:
        return Drafted(None, plan.stop, ignored)
    if stop := _too_many_new_rejects(plan, Counter(_by_reason(written, "new"))):
        return Drafted(None, stop, ignored)
    scratch.tell("validating", True)
    with_kept = totals[Sizes]
    shard_plan = replace(shard_plan, classes=with_kept.classes, objects=with_kept.objects)
    splits = {name: _split(name, plan.splitting, shard_plan, written) for name in shard_plan.shards}
    counts = {
        "inputs": census.inputs,
        "written": sum(split.examples for split in splits.values()),
        "rejected": census.rejects.total(),
        "ignored": sum(ignored.values()),
    }
    if plan.may_filter:
        counts |= {"filtered": census.filtered, "added_by_steps": census.added_by_steps}
    duplicates = asdict(totals[DuplicateCounts])
    manifest = replace(
        plan.manifest, splits=splits, counts=counts, ignored=ignored, duplicates=duplicates
    )
    manifest = replace(
        manifest, filtered=_by_reason(written, "filtered"), split_changes=shard_plan.split_changes
    )
    if plan.packing.remembers_files:
        parsed = manifest.detected["parsed"] | {"partly_stored": _partly_stored(written)}
        manifest = replace(manifest, detected=manifest.detected | {"parsed": parsed})
    if appending := plan.packing.appending:
        appended = appending.to_json(ranking.kept, shard_plan.shards, manifest.version)
        manifest = replace(manifest, appended=appended)
    if plan.task in ANNOTATED_TASKS:
        listed = {action: _by_reason(written, action) for action in ("mended", "dropped")}
        manifest = replace(manifest, annotations=manifest.annotations | listed)
    if plan.task == "detect":
        ids, found = range(len(manifest.classes)), shard_plan.objects
        by_split = {
            "objects": {name: [found[name, number] for number in ids] for name in splits},
            "without_objects": {name: found[name, NO_CLASS] for name in splits},
        }
        manifest = replace(manifest, annotations=manifest.annotations | by_split)
    if manifest.near_duplicates:
        near = {name: n for name, n in asdict(totals[NearCounts]).items() if name != "group_leaks"}
        manifest = replace(manifest, near_duplicates=manifest.near_duplicates | near)
    if plan.task == "segment":
        manifest = _with_pixel_counts(manifest, shard_plan)
    watched, unused = watch(totals[Gathered], plan, manifest), newly_ignored(plan)
    if watched.news and plan.on_drift == "stop":
        return Drafted(None, stop_message(watched, plan, unused), ignored, has_drifted=True)
    manifest, files = replace(manifest, drift=watched.drift), dict(written.files)
    for name, content in (tfds_files(manifest) | label_map_files(manifest) | watched.files).items():
        with output.create(plan.draft.path(name)) as file:
            file.write(content)
        files[name] = file.checksum
    warnings = (
        *(DRIFT + text for text in watched.news),
        *manifest.warnings,
        *unused,
        *ranking.warnings,
        *split_change_warnings(manifest.split_changes, plan.splitting.rules),
        *_duplicate_warnings(totals[DuplicateCounts], totals[NearCounts]),
        *_crowd_warnings(manifest, plan.splitting),
        *_split_warnings(manifest, plan.splitting, plan.packing.shards),
        *_class_warnings(manifest, plan.splitting),
    )
    manifest = replace(manifest, files=dict(sorted(files.items())), warnings=warnings)
    return Drafted(Version(plan.draft.folder, manifest), None, ignored)


def _with_pixel_counts(manifest: Manifest, shard_plan: ShardPlan) -> Manifest:
    labelled = [name for name, split in manifest.splits.items() if split.labelled]
    totals = mask_totals(shard_plan.objects, labelled, len(manifest.classes))
    doubts = tuple(mask_doubts(totals, manifest.classes))
    return replace(
        manifest,
        annotations=manifest.annotations | totals,
        detected=manifest.detected | {"doubts": (*manifest.detected["doubts"], *doubts)},
        warnings=(*doubts, *manifest.warnings),
    )


def _too_many_new_rejects(plan: VersionPlan, rejects: Counter[str]) -> str | None:
    """A wholly bad upload stops a refresh, however small it is beside the dataset."""
    if not (plan.draft.parent and plan.draft.parent.has(REJECTED)):
        return None
    changes = plan.manifest.changes
    arrived = changes["added"] + changes["changed"] + rejects.total()
    arrived += plan.census.skipped[LIMIT]  # a table's rejects come from all its rows
    stop = guards.too_many_rejects(plan.max_rejects, rejects, arrived, "new ", is_refresh=True)
    return stop and stop + guards.main_reject(replace(plan.census, rejects=rejects))


def _by_reason(written: Written, name: str) -> dict[str, int]:
    return {reason: n for (kind, reason), n in sorted(written.counts.items()) if kind == name}


def _partly_stored(written: Written) -> list[str]:
    """The files of which some rows are neither in the index nor in the list of parsed chunks."""
    usable = _by_reason(written, "usable").items()
    short = {file for file, count in usable if count != written.counts["indexed", file]}
    return sorted({*short, *_by_reason(written, "incomplete")})


def _split(name: str, plan: SplitPlan, shard_plan: ShardPlan, written: Written) -> Split:
    shards = sorted((s for split, s in written.shards if split == name), key=lambda s: s.index)
    counts = tuple(shard_plan.classes[name, n] for n in range(len(plan.vocabulary.classes)))
    examples = sum({shard.index: shard.examples for shard in shards}.values())
    return Split(examples, tuple(shards), name not in plan.unlabelled, counts)


def _duplicate_warnings(found: DuplicateCounts, near: NearCounts) -> Iterator[str]:
    for count, things, problem in (
        (found.conflicts, "set{} of identical inputs", "conflicting labels"),
        (found.leaks, "set{} of identical inputs", "members in several splits"),
        (near.conflicts, "set{} of near-duplicates", "conflicting labels"),
        (near.leaks, "set{} of near-duplicates", "members in several splits"),
        (found.group_leaks, "group{}", "members in several splits"),
    ):
        if count:
            ending, verb = ("", "has") if count == 1 else ("s", "have")
            yield f"{count:,} {things.format(ending)} {verb} {problem}. See duplicates.csv."


def _crowd_warnings(manifest: Manifest, plan: SplitPlan) -> Iterator[str]:
    """It matters where we chose the splits, and the user has not said what belongs together."""
    crowded = manifest.near_duplicates.get("crowded", 0)
    compared = manifest.near_duplicates.get("compared", 0)
    is_dealt = plan.rules.deals and sum(map(bool, plan.totals)) > 1
    is_large = crowded >= max(_SMALLEST_CROWD, compared / 20)
    if is_large and is_dealt and not plan.rules.has_groups:
        yield (
            f"{crowded:,} of the {compared:,} pictures look alike, as those of a fixed camera "
            "or scans do. Among them only almost exact copies count as near-duplicates, so similar "
            "ones may be in several splits. If some belong together, such as the frames of one "
            "video, name them with --group-by."
        )


def _split_warnings(manifest: Manifest, plan: SplitPlan, shards: int | None) -> Iterator[str]:
    for name, share in plan.shares.items():
        if name not in manifest.splits and share and any(plan.totals):
            yield f"There are too few examples or groups to fill {name!r}, so it is left out."
    for name, split in manifest.splits.items():
        if split.examples < (shards or 0):
            yield f"{name!r} has fewer examples than --shards, so it has one shard for each."


def _class_warnings(manifest: Manifest, plan: SplitPlan) -> Iterator[str]:
    splits = manifest.splits
    everywhere = [sum(n) for n in zip(*(s.class_counts for s in splits.values()), strict=True)]
    if empty := [name for name, n in zip(manifest.classes, everywhere, strict=True) if not n]:
        # Background never has an object, and nor has an id that the source leaves unused.
        unused = is_placeholder if manifest.schema.task == "detect" else lambda _: False
        if named := [name for name in empty if not unused(name)]:
            yield f"Classes without any example: {some(named)}."
    if "train" in splits:
        counts = zip(manifest.classes, everywhere, splits["train"].class_counts, strict=True)
        if absent := [name for name, anywhere, here in counts if anywhere and not here]:
            yield f"Classes without an example in `train`: {some(absent)}."
    if plan.rules.shuffle or plan.rules.by_time:
        return
    classes = len(everywhere) - len(empty)
    for name, split in splits.items():
        held = sum(map(bool, split.class_counts))
        if name != "train" and name in plan.shares and 0 < 2 * held <= min(classes, split.examples):
            yield (
                f"{name!r} has only {held:,} of the {classes:,} classes, because --no-shuffle "
                "keeps the source's order. If that is by class, leave the option out."
            )
