"""What happens around the graph: the checks before it, and reading its outcome."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from shardwright_transforms import _storage as storage
from shardwright_transforms._beam.workspace import Workspace
from shardwright_transforms._errors import ShardwrightError, UsageError
from shardwright_transforms._model.recipe import Recipe
from shardwright_transforms._model.recipe.making import checked_paths, options_of
from shardwright_transforms._model.recipe.stages import by_stage
from shardwright_transforms._model.schema import Schema
from shardwright_transforms._versions import STAGING, Version, locate, published
from shardwright_transforms._versions.leftovers import remove_dead_runs
from shardwright_transforms._versions.target import check_target, holding

from .._console.progress import showing_progress
from .._running.options import BeamOptions
from .._running.runners import choose_runner
from .._running.stores import reach_stores_with
from .._running.workspace import workspace
from .build import build_graph
from .plan import Plan


@dataclass(frozen=True)
class Outcome:
    """A plan after a dry run, else the current version. Neither, if the job was only submitted."""

    plan: Plan | None = None
    version: Version | None = None
    published: bool = False
    submitted: bool = False
    warnings: tuple[str, ...] = ()  # of a run that published nothing, so that no manifest has them
    repeated: tuple[str, ...] = ()  # the manifest's warnings that the previous version had too


def run_build(
    recipe: Recipe,
    beam_options: BeamOptions | None = None,
    progress: bool = False,
    verbose: bool = False,
    data: Any = None,
) -> Outcome:
    """`data` is a source that is no path."""
    dataset = checked_paths(recipe, data is not None)
    reach_stores_with(beam_options)
    runner = choose_runner(beam_options, recipe.workers)
    runner.check(
        dataset,
        *filter(None, [recipe.source, recipe.image_root, recipe.annotations, recipe.masks]),
        *recipe.add_split.values(),
    )
    if recipe.dry_run and not runner.waits:
        raise UsageError("--dry-run has to wait for its plan. Leave out the option not to.")
    check_target(dataset)
    with ExitStack() as stack:
        alone = not recipe.dry_run and stack.enter_context(holding(dataset))
        parts = remove_dead_runs(dataset) if alone else []
        near = None if recipe.dry_run else storage.join(dataset, STAGING)
        scratch = stack.enter_context(workspace(runner, near))
        scratch.tell("started", True)
        if progress:
            stack.enter_context(showing_progress(scratch))
        name = f"{'refresh' if published(dataset) else 'build'}-{storage.basename(dataset)}"
        options = {n: v for n, v in options_of(recipe).items() if n not in ("source", "dataset")}
        graph = partial(
            build_graph,
            source=recipe.source if data is None else data,
            dataset=Workspace(dataset, scratch),
            options=by_stage(options),
        )
        if not runner.run(graph, scratch, name, verbose):
            return Outcome(submitted=runner.left_running)
        outcome = _outcome(scratch.ask("outcome"))
        for folder in parts:  # which this run might have resumed from
            storage.remove_tree(folder)
        return outcome


def _outcome(told: Mapping[str, Any] | None) -> Outcome:
    if told is None:
        raise ShardwrightError(
            "The job ended, but left no outcome beside the dataset. Check that the workers see "
            "the same files as this machine."
        )
    if "plan" in told:
        return Outcome(Plan(**told["plan"] | {"schema": Schema.from_json(told["plan"]["schema"])}))
    warnings = tuple(told.get("warnings", ()))
    version, repeated = locate(told["folder"]), tuple(told.get("repeated", ()))
    return Outcome(None, version, told["published"], warnings=warnings, repeated=repeated)
