"""The first stage."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from .. import _storage as storage
from .._errors import UsageError
from .._model import source as model
from .._model.functions import resolve
from .._model.manifest import MANIFEST
from .._model.recipe import Recipe
from .._model.recipe.making import as_options, checked_paths, make_recipe
from .._model.recipe.stages import NOT_READING
from .._runtime.flow import Totals
from .._runtime.scratch import Scratch
from .._sources import open_source, scanning
from .._sources.masks import with_mask_column
from .._sources.memory import save_source
from .._sources.rows.given import are_rows, call
from .._splitting.class_edits import with_class_edits
from .._versions.draft import Draft, Parent
from .._versions.numbering import next_number
from .._versions.parsed_files import known_stamps
from .._versions.recovery import previous_version
from .stage import Build, Scanned, Stage, ask_recipe
from .steps import PCollection, Side, Steps, spread
from .worker_checks import WorkerCheck, installed_libraries
from .workspace import Workspace, own_workspace, removing_on_error


class Scan(Stage):
    """Start a version of a dataset: list the source, and settle its layout.

    If the dataset has a version, the build is a refresh of it.

    Args:
        source: Whatever `shardwright.build` takes, or a `PTransform` that reads rows. With None,
            apply this stage to a `PCollection` of rows.
        dataset: A new or empty folder, or an existing dataset.
        options: The options of a build that say how the source is read and labelled, such as
            `label_column`, `group_by`, `order_by` and `limit`, and `append`, `reshuffle`,
            `rehash`, `resplit` and `repair`.
    """

    def __init__(self, source: Any, dataset: str | os.PathLike[str], **options: Any) -> None:
        self._workspace = dataset if isinstance(dataset, Workspace) else None
        named, self._data = as_options(source)
        super().__init__(options | named | {"dataset": dataset})

    def expand(self, given: Any) -> Scanned:
        pipeline, recipe, data = given.pipeline, make_recipe(None, self._options), self._data
        if isinstance(given, beam.PCollection):
            if recipe.source or recipe.source_function or data is not None:
                raise UsageError("Scan was given both a source and a PCollection. Keep one.")
            data = given
        dataset = checked_paths(recipe, data is not None)
        if recipe.source_function:
            function = resolve(recipe.source_function, "source", never_from=[dataset])
            data = call(function)
            # Workers get the recipe, and have no use for the function itself.
            recipe = recipe.model_copy(update={"source_function": function.name})
        if isinstance(data, beam.PTransform):
            data = pipeline | "Read rows" >> data
        batches = _in_batches(data, recipe) if isinstance(data, beam.PCollection) else None
        build = self._begin(pipeline, recipe, dataset, data)

        steps = build.steps
        source = Side(pipeline | "Source" >> beam.Create([build.source], reshuffle=False))
        starts = pipeline | "Starts" >> beam.Create(build.source.starts(), reshuffle=False)
        starts = spread("Spread starts", starts)
        cuts = [steps.step(starts, cut_source, source, parent=build.draft.parent)]
        if batches is not None:
            from .._sources.rows.source import chunk_batch

            cuts.append(steps.step(batches, chunk_batch))
        chunks = [cut.main for cut in cuts]
        surveyed = steps.step(spread("Spread chunks", *chunks), scanning.survey, source)
        totals = [cuts[0].totals, surveyed.totals]
        plan = steps.plan(totals, settle_layout, parent=build.draft.parent)
        build.inputs += [*chunks, surveyed.main]
        return build.attach(Scanned(plan.main, surveyed.main))

    def _begin(self, pipeline: Any, recipe: Recipe, dataset: str, data: Any) -> Build:
        leftovers = None
        if self._workspace:
            scratch = self._workspace.scratch
        elif recipe.dry_run:
            raise UsageError(
                "A pipeline has no way to return a plan. Use shardwright.build for it."
            )
        else:
            scratch, leftovers = own_workspace(dataset, pipeline, recipe.workers)
        with removing_on_error(dataset, leftovers):
            parent = _parent(dataset, recipe, scratch)
            previous = _still_detected(parent, recipe)
            source, overrides = _open(data, recipe, dataset, previous, scratch.path("input"))
        created = datetime.now(UTC).isoformat(timespec="seconds")
        newest = parent.manifest.version if parent else 0
        numbers = next_number(dataset, newest), newest
        draft = Draft(dataset, scratch.folder, parent, created, installed_libraries(), *numbers)
        steps = Steps(scratch, WorkerCheck(draft.libraries, source.may_have_files))
        return Build(recipe, source, draft, steps, overrides, leftovers)


def _open(
    data: Any, recipe: Recipe, dataset: str, previous: dict[str, Any] | None, folder: str
) -> tuple[model.Source, dict[str, Any]]:
    """The source, and `Build.overrides`. Data in memory is first saved in `folder`."""
    if data is None:
        return open_source(recipe, dataset=dataset, previous=previous, scratch=folder), {}
    here, is_collection = storage.absolute("."), isinstance(data, beam.PCollection)
    if is_collection or are_rows(data):
        from .._sources.rows.source import RowSource

        if previous and previous["source"] not in ("rows", "table"):
            raise UsageError(
                f"{dataset} was built from a source of type {previous['source']!r}, and rows "
                "cannot refresh it. Write them to a new dataset."
            )
        setting = model.Setting(
            (), recipe, dataset, previous and previous["layout"], False, here, folder
        )
        source = RowSource(setting, None if is_collection else data, folder)
        return with_mask_column(source) or source, {"source": "the source"}  # as messages call it
    overrides = save_source(data, recipe, folder)
    saved = recipe.model_copy(update=overrides)
    return open_source(
        saved, dataset=dataset, previous=previous, working_folder=here, scratch=folder
    ), overrides


def _in_batches(rows: PCollection, recipe: Recipe) -> PCollection:
    from .._sources.rows.batches import BATCH_BYTES
    from .._sources.rows.cells import size_of
    from .._sources.rows.objects import RowReader

    if not rows.is_bounded:
        raise UsageError("A version of a dataset is finite, and these rows are an endless stream.")
    return (
        rows
        | "One window" >> beam.WindowInto(GlobalWindows())
        | "To cells" >> beam.Map(RowReader(recipe)).with_output_types(Any)
        | "Batch" >> beam.BatchElements(BATCH_BYTES, BATCH_BYTES, element_size_fn=size_of)
    )


def cut_source(
    start: Any, scratch: Scratch, source: model.Source, *, parent: Parent | None
) -> Iterator[model.StoredChunk]:
    if source.evidence_types and scanning.can_remember(source, *(told := ask_recipe(scratch))):
        known = known_stamps(parent, *told)
        return scanning.cut_changed_files(start, scratch, source, parent, known)
    return scanning.cut_source(start, scratch, source)


def settle_layout(totals: Totals, scratch: Scratch, *, parent: Parent | None) -> model.Scanned:
    earlier_rows = parent.manifest.counts["written"] if parent else 0
    found = totals.get(scanning.Surveyed)
    scanned = scanning.resolve(found, *ask_recipe(scratch), earlier_rows, scratch.workers)
    return with_class_edits(scanned, parent.manifest if parent else None)


def _parent(dataset: str, recipe: Recipe, scratch: Scratch) -> Parent | None:
    previous = previous_version(dataset, recipe)
    if previous is None:
        return None
    storage.write(path := scratch.path("previous.json"), previous.version.manifest.to_bytes())
    return Parent(previous.version.folder, path, previous.damage)


def _still_detected(parent: Parent | None, recipe: Recipe) -> dict[str, Any] | None:
    """What was detected last time, unless the recipe now reads the source in another way."""
    if parent is None or MANIFEST in parent.damage.files:
        return None
    before, now = parent.manifest.recipe, recipe._declared()
    changed = {name for name in {*before, *now} if before.get(name) != now.get(name)}
    return parent.manifest.detected if changed <= NOT_READING else None
