"""The decisions that need all the examples: classes, schema, shares, and whether to go on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .. import _storage as storage
from .._judging import judge_labels
from .._model.features import make_schema
from .._model.hashing import digest
from .._model.keys import Keys
from .._model.labels import Vocabulary, has_several
from .._model.manifest import Manifest
from .._model.schema import Schema, Task
from .._model.source import Scanned
from .._records.files import Compression
from .._runtime.flow import Totals
from .._runtime.scratch import Scratch
from .._splitting import class_edits, guards
from .._splitting.appending import Appending
from .._splitting.census import Census
from .._splitting.classes import class_warnings, measurement_doubts
from .._splitting.object_classes import object_class_warnings
from .._splitting.objects import check_objects, object_doubts
from .._splitting.periods import Candidates, with_periods
from .._splitting.plan import SplitPlan, plan_splits
from .._splitting.rereading import changed_reading, rereading_warnings
from .._statistics.measuring import Measures
from .._versions.draft import Draft
from .._versions.index import index_columns
from .._versions.parsed_files import INDEX_COLUMNS
from .appending import plan_appending, why_not_append, with_untouched_kept
from .earlier import EarlierRecords
from .records import Conversion, Framer
from .sampling import Sampling

# Folders of a run's scratch space.
INFLATED, RECORDS, SINK = "inflated", "records", "sink"

_SHARD_BYTES = 128 << 20
_MAX_SHARDS = 99_999


@dataclass(frozen=True)
class PackPlan:
    draft: Draft
    framer: Framer
    keys: Keys
    buckets: int
    splits: tuple[str, ...]
    shards: int | None
    shard_size: int | None
    compression: Compression | None
    lists_copies: bool
    sampling: Sampling
    appending: Appending | None = None
    remembers_files: bool = False
    has_lasting_indexes: bool = False

    @property
    def index_columns(self) -> list[str]:
        """A shard's name changes with their count, so an index that is to be kept leaves it out."""
        names = [*index_columns(self.framer.schema), *INDEX_COLUMNS * self.remembers_files]
        return [name for name in names if not (name == "shard" and self.has_lasting_indexes)]

    def shard_count(self, examples: int, size: float, kept: Sequence[int] = ()) -> int:
        """How many to write, beside the previous version's shards in the `kept` positions."""
        count = math.ceil(size / (self.shard_size or _SHARD_BYTES))
        if self.shards and examples:
            count = math.ceil(self.shards * examples / (examples + self.examples_in(kept)))
        return min(max(1, count), examples, max(1, _MAX_SHARDS - len(kept)))

    def examples_in(self, kept: Sequence[int]) -> int:
        return sum(self.appending.shards[n].examples for n in kept) if self.appending else 0


@dataclass(frozen=True)
class VersionPlan:
    """With `stop` the run fails for that reason. Without `splitting` it has nothing to do."""

    draft: Draft
    census: Census
    manifest: Manifest  # all but its splits, files and lists
    task: Task | None
    has_files: bool
    max_rejects: str
    dry_run: bool
    parts: str
    may_filter: bool
    stop: str | None = None
    splitting: SplitPlan | None = None
    packing: PackPlan | None = None
    on_drift: str = "warn"
    run_flags: tuple[str, ...] = ()


def plan_version(
    census: Census, scanned: Scanned, conversion: Conversion, draft: Draft, workers: int
) -> VersionPlan:
    recipe, layout, parent = scanned.recipe, scanned.layout, draft.parent
    previous = parent.manifest if parent else None

    def plan(
        manifest: Manifest,
        stop: str | None = None,
        splitting: SplitPlan | None = None,
        packing: PackPlan | None = None,
    ) -> VersionPlan:
        options = bool(layout.files), recipe.max_rejects, recipe.dry_run, conversion.parts
        return VersionPlan(
            draft,
            census,
            manifest,
            layout.task,
            *options,
            recipe._may_filter,
            stop,
            splitting,
            packing,
            "warn" if recipe.accept_drift and recipe.on_drift == "stop" else recipe.on_drift,
            recipe._run_flags(),
        )

    guards.check_inputs(census, recipe.source)
    # A subset is judged by the whole source and has its class ids, if the labels were final then.
    were_final = layout.task in ("classify", "multilabel") and not recipe.steps
    labels = census.eligible if recipe.limit and were_final else census.labels
    label_doubts = judge_labels(scanned, labels, census.rejects)
    earlier_classes = class_edits.earlier_classes(recipe, layout, previous)
    stop = guards.excess_rejects(recipe.max_rejects, census, bool(parent))
    if not stop:
        guards.check_subset(recipe, layout, census, earlier_classes)
        guards.check_some_are_left(census)
    if stop := stop or guards.lost_split(recipe.add_split, census):
        return plan(Manifest(draft.number, Schema(()), (), {}), stop + guards.main_reject(census))
    reread_by = changed_reading(scanned.declared, previous) if previous else ""
    if previous:
        guards.check_loss(recipe, census, previous, reread_by)

    class_edits.check_renames(scanned, census.renamed, labels.classes, previous)
    classes, dropped = class_edits.settle_classes(scanned, labels.classes, previous)
    still_there = set(classes)
    earlier_classes = tuple(name for name in earlier_classes if name in still_there)
    schema, pictures = make_schema(recipe, layout, len(classes), conversion.usual_encoding)
    if previous and _has_same_options(previous, scanned, conversion):
        guards.check_same_features(previous.schema, schema)
    vocabulary = Vocabulary(classes, has_several(layout.task))
    splitting = plan_splits(census, scanned, vocabulary, parent)

    image = next((pictures[name] for name in layout.files if name in pictures), None)
    doubts = (*layout.doubts, *label_doubts, *conversion.doubts)
    doubts += tuple(measurement_doubts(recipe, layout, labels.classes))
    annotations, about_classes = {}, class_warnings
    if layout.task == "detect":
        check_objects(census.objects, recipe.instance_masks)
        doubts += tuple(object_doubts(census.objects))
        annotations = census.objects.to_json(bool(conversion.steps))
        about_classes = object_class_warnings
    counted = census.considered, census.digest % 2**64
    compared = {"compared": census.compared, "crowded": census.crowded}
    manifest = Manifest(
        version=draft.number,
        schema=schema,
        classes=classes,
        splits={},
        created=draft.created,
        compression=recipe.compression,
        recipe=scanned.declared,
        detected={
            "source": scanned.source.kind,
            "description": layout.description,
            "layout": layout.detected,
            "split": splitting.shares,
            "image": image and image.to_json(),
            "pictures": {name: options.to_json() for name, options in pictures.items()},
            "usual_encoding": conversion.usual_encoding,
            "doubts": doubts,
            **({"drops_fourth_band": True} if recipe._drops_fourth_band else {}),
            **({"png_by_zlib": True} if recipe._png_by_zlib else {}),
            **({"pixel_losses": conversion.pixel_losses} if conversion.pixel_losses else {}),
            **({"parsed": {"reading": scanned.reading}} if scanned.reading else {}),
            **({class_edits.DROPPED: dropped} if dropped else {}),
            "twins_together": splitting.copies_together,
            **({"steps": conversion.steps} if conversion.steps else {}),
        },
        libraries=draft.libraries,
        rejects=dict(sorted(census.rejects.items())),
        near_duplicates=compared if conversion.compares_pictures else {},
        changes=guards.changes_of(census, previous),
        annotations=annotations,
        warnings=(
            *doubts,
            *layout.warnings,
            *class_edits.edit_warnings(scanned, classes, dropped, previous),
            *about_classes(recipe, classes, labels.classes, earlier_classes),
            *(parent.damage.warnings if parent else ()),
            *guards.repeat_warnings(recipe, census),
            *conversion.warnings,
            *splitting.warnings,
        ),
        digest=digest([scanned.declared, counted, schema.to_json(), classes]),
    )
    if previous and reread_by:
        said = rereading_warnings(reread_by, previous, manifest)
        manifest = replace(manifest, warnings=(*manifest.warnings, *said))
    gains_signatures = previous and conversion.compares_pictures and not previous.near_duplicates
    is_reshuffled = previous and recipe.reshuffle and "kept" in previous.appended
    is_redone = recipe.resplit or gains_signatures or is_reshuffled
    if previous and previous.digest == manifest.digest and not is_redone:
        return plan(manifest)
    if parent and recipe.append:
        if reason := why_not_append(parent, manifest, scanned, conversion, splitting):
            manifest = replace(manifest, appended={"why_none": reason})
        else:
            splitting = replace(
                splitting,
                appending=plan_appending(parent, manifest, scanned, conversion, splitting),
            )
            splitting = with_untouched_kept(splitting, census, parent.manifest, manifest, workers)
    earlier = EarlierRecords(parent, storage.join(draft.run_folder, INFLATED)) if parent else None
    measures = Measures.of(schema, layout, bool(pictures), bool(classes))
    packing = PackPlan(
        draft,
        Framer(schema, vocabulary, scanned.source, layout, conversion, earlier, image),
        scanned.keys,
        splitting.buckets,
        splitting.splits,
        recipe.shards,
        recipe.shard_size,
        recipe.compression,
        # In a table of few distinct rows nearly all have a copy, and that is no news.
        lists_copies=splitting.copies_together or bool(layout.files),
        sampling=Sampling.of(measures, census.changes, parent is not None),
        appending=splitting.appending,
        remembers_files=bool(scanned.reading),
        has_lasting_indexes=bool(scanned.reading and recipe.append),
    )
    return plan(manifest, None, splitting, packing)


def plan_periods(totals: Totals, _: Scratch, plan: VersionPlan) -> VersionPlan:
    """With `--order-by`, add the values at which the splits begin."""
    if plan.splitting is None or plan.splitting.scale is None:
        return plan
    splitting = with_periods(plan.splitting, totals[Candidates], plan.draft.parent is not None)
    later = list(splitting.periods.items())[1:]
    borders = {name: plan.splitting.scale.text(value) for name, value in later}
    manifest = replace(
        plan.manifest,
        detected=plan.manifest.detected | {"borders": borders},
        warnings=(*plan.manifest.warnings, *splitting.warnings),
    )
    return replace(plan, manifest=manifest, splitting=splitting)


def _has_same_options(previous: Manifest, scanned: Scanned, conversion: Conversion) -> bool:
    steps = [
        (each or {}).get("identity") for each in (previous.detected.get("steps"), conversion.steps)
    ]
    neutral = {"on_drift": None, "append": None}
    recipes = [each | neutral for each in (previous.recipe, scanned.declared)]
    return recipes[0] == recipes[1] and steps[0] == steps[1]
