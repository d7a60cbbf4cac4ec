"""What happens around the graph: the checks before it, and reading its outcome."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import ShardwrightError, UsageError
from shardwright_transforms._images import libraries
from shardwright_transforms._model.job import PREVIOUS, Job
from shardwright_transforms._model.manifest import MANIFEST, Manifest
from shardwright_transforms._model.recipe import (
    OutputOptions,
    PixelOptions,
    Recipe,
    SplitOptions,
    flag,
)
from shardwright_transforms._model.schema import Schema
from shardwright_transforms._release import RELEASE
from shardwright_transforms._sources import open_source
from shardwright_transforms._splitting.quotas import spelled
from shardwright_transforms._versions import STAGING, Version, locate
from shardwright_transforms._versions.leftovers import dead_folders, is_run
from shardwright_transforms._versions.recovery import Damage, previous_version
from shardwright_transforms._versions.target import check_target, holding

from .._running.options import BeamOptions
from .._running.progress import showing_progress
from .._running.runners import choose_runner
from .._running.stores import reach_stores_with
from .._running.workspace import workspace
from .build import build_graph
from .plan import Plan

# Options that leave the reading of the source as it was.
_LATER_OPTIONS = {
    *PixelOptions.model_fields,
    *OutputOptions.model_fields,
    *SplitOptions.model_fields,
    *("source", "add_split", "classes", "one_hot"),
} - {"features", "group_by"}


@dataclass(frozen=True)
class Outcome:
    """A plan after a dry run, else the current version. Neither, if the job was only submitted."""

    plan: Plan | None = None
    version: Version | None = None
    published: bool = False
    submitted: bool = False


def run_build(
    recipe: Recipe,
    beam_options: BeamOptions | None = None,
    progress: bool = False,
    verbose: bool = False,
    stage: Callable[[Recipe, str], Recipe] | None = None,
) -> Outcome:
    """`stage` saves data that is in memory into a folder, and gives the recipe that reads it."""
    if not recipe.dataset or not (recipe.source or stage):
        raise UsageError("Give both SOURCE and DATASET, here or in the recipe.")
    dataset, declared = recipe.dataset, recipe._declared()
    if recipe.source == dataset:
        raise UsageError(f"{dataset} is both SOURCE and DATASET. Choose another DATASET.")
    reach_stores_with(beam_options)
    runner = choose_runner(beam_options, recipe.workers)
    runner.check(
        dataset, *filter(None, [recipe.source, recipe.image_root]), *recipe.add_split.values()
    )
    if recipe.dry_run and not runner.waits:
        raise UsageError("--dry-run has to wait for its plan. Leave out the option not to.")
    check_target(dataset)
    with ExitStack() as stack:
        alone = not recipe.dry_run and stack.enter_context(holding(dataset))
        dead = dead_folders(dataset, alone) if alone else []
        for folder in filter(is_run, dead):
            storage.remove_tree(folder)
        near = None if recipe.dry_run else storage.join(dataset, STAGING)
        scratch = stack.enter_context(workspace(runner, near))
        scratch.tell("started", True)
        previous, damage = previous_version(dataset, recipe) or (None, Damage())
        trusted = None if MANIFEST in damage.files else previous
        if trusted:
            _check_same_splits(trusted.manifest, declared, recipe)
        if previous:
            storage.write(scratch.path(PREVIOUS), previous.manifest.to_bytes())
        if stage:
            recipe = stage(recipe, scratch.path("input"))
        source = open_source(
            recipe,
            dataset=dataset,
            previous=_still_holds(trusted, declared),
            working_folder=storage.absolute(".") if stage else None,
        )
        job = Job(
            recipe,
            declared,
            source,
            dataset,
            previous.folder if previous else None,
            scratch,
            datetime.now(UTC).isoformat(timespec="seconds"),
            {"shardwright": RELEASE, **libraries()},
            damage,
        )
        if progress:
            stack.enter_context(showing_progress(scratch))
        name = f"{'refresh' if previous else 'build'}-{storage.basename(dataset)}"
        if not runner.run(partial(build_graph, job=job), scratch, name, verbose):
            return Outcome(submitted=runner.left_running)
        outcome = _outcome(scratch.ask("outcome"))
        for folder in dead:  # parts that this run might have resumed from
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
    return Outcome(None, locate(told["folder"]), told["published"])


def _still_holds(previous: Version | None, declared: dict[str, Any]) -> dict[str, Any] | None:
    """What was detected last time, unless the recipe now reads the source in another way."""
    if previous is None:
        return None
    before = previous.manifest.recipe
    changed = {name for name in {*before, *declared} if before.get(name) != declared.get(name)}
    return previous.manifest.detected if changed <= _LATER_OPTIONS else None


def _check_same_splits(manifest: Manifest, declared: dict[str, Any], recipe: Recipe) -> None:
    for name in ("split", "seed", "shuffle"):
        usual = Recipe.model_fields[name].default
        before, now = manifest.recipe.get(name, usual), declared.get(name, usual)
        spelled_out = name == "split" and before is None and now == manifest.detected["split"]
        if before != now and not (recipe.resplit or spelled_out):
            raise UsageError(
                f"This dataset was built with {flag(name)} {_spelled(before)}, not "
                f"{_spelled(now)}, and its examples keep their splits. Give the same value again, "
                "or add --resplit to deal them anew: test examples may then move to `train`."
            )


def _spelled(value: Any) -> str:
    if isinstance(value, dict):
        return spelled(value)
    return "at its default" if value is None else str(value)
