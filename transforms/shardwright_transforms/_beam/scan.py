"""The first stage."""

import os
from datetime import UTC, datetime
from typing import Any

import apache_beam as beam

from .. import _storage as storage
from .._errors import UsageError
from .._model import source as model
from .._model.manifest import MANIFEST
from .._model.recipe import Recipe
from .._model.recipe.making import checked_paths, make_recipe
from .._model.recipe.stages import NOT_READING
from .._runtime.flow import Totals
from .._runtime.scratch import Scratch
from .._sources import open_source, scanning
from .._sources.memory import save_source
from .._versions.draft import Draft, Parent
from .._versions.recovery import previous_version
from .stage import Build, Scanned, Stage, ask_recipe
from .steps import Side, Steps, spread
from .worker_checks import WorkerCheck, installed_libraries
from .workspace import Workspace, own_workspace


class Scan(Stage):
    """Start a version of a dataset: list the source, and settle its layout.

    If the dataset has a version, the build is a refresh of it.

    Args:
        source: Whatever `shardwright.build` takes.
        dataset: A new or empty folder, or an existing dataset.
        options: The options of a build that say how the source is read and labelled, such as
            `label_column` and `group_by`, and `rehash`, `resplit` and `repair`.
    """

    def __init__(self, source: Any, dataset: str | os.PathLike[str], **options: Any) -> None:
        self._workspace = dataset if isinstance(dataset, Workspace) else None
        self._data = None if isinstance(source, str | os.PathLike) else source
        source = source if self._data is None else None
        super().__init__(options | {"source": source, "dataset": dataset})

    def expand(self, begin: Any) -> Scanned:
        build = self._begin(begin.pipeline)
        steps = build.steps
        source = Side(begin | "Source" >> beam.Create([build.source], reshuffle=False))
        starts = begin | "Starts" >> beam.Create(build.source.starts(), reshuffle=False)
        cut = steps.step(spread("Spread starts", starts), scanning.cut_source, source)
        surveyed = steps.step(spread("Spread chunks", cut.main), scanning.survey, source)
        plan = steps.plan([cut.totals, surveyed.totals], settle_layout, parent=build.draft.parent)
        build.inputs += [cut.main, surveyed.main]
        return build.attach(Scanned(plan.main, surveyed.main))

    def _begin(self, pipeline: Any) -> Build:
        recipe = make_recipe(None, self._options)
        dataset = checked_paths(recipe, self._data is not None)
        leftovers = None
        if self._workspace:
            scratch = self._workspace.scratch
        elif recipe.dry_run:
            raise UsageError(
                "A pipeline has no way to return a plan. Use shardwright.build for it."
            )
        else:
            scratch, leftovers = own_workspace(dataset, pipeline, recipe.workers)
        parent = _parent(dataset, recipe, scratch)
        overrides = {}
        if self._data is not None:
            overrides = save_source(self._data, recipe, scratch.path("input"))
        source = open_source(
            recipe.model_copy(update=overrides),
            dataset=dataset,
            previous=_still_detected(parent, recipe),
            working_folder=storage.absolute(".") if overrides else None,
        )
        created = datetime.now(UTC).isoformat(timespec="seconds")
        draft = Draft(dataset, scratch.folder, parent, created, installed_libraries())
        steps = Steps(scratch, WorkerCheck(draft.libraries, source.may_have_files))
        return Build(recipe, source, draft, steps, overrides, leftovers)


def settle_layout(totals: Totals, scratch: Scratch, *, parent: Parent | None) -> model.Scanned:
    earlier_rows = parent.manifest.counts["written"] if parent else 0
    found = totals.get(scanning.Surveyed)
    return scanning.resolve(found, *ask_recipe(scratch), earlier_rows, scratch.workers)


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
