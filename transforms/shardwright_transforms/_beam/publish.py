"""The last stage: make a validated draft the current version, or say why not."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import apache_beam as beam

from .. import _storage as storage
from .._errors import DataError, UsageError
from .._model.manifest import DRIFT, Manifest
from .._runtime.scratch import Scratch
from .._sharding.drafting import Drafted
from .._sharding.estimates import estimate
from .._sharding.lists import REJECTS_SHEET, newly_ignored
from .._sharding.plan import INFLATED, RECORDS, SINK, VersionPlan
from .._splitting.ordering import Ranking
from .._validation.findings import Findings
from .._versions import Version
from .._versions.commits import commit, published_like
from .._versions.target import tidy
from .stage import Stage, Validated
from .steps import PCollection, Side, spread


class Publish(Stage):
    """Make the draft the dataset's current version, whole or not at all.

    It gives one element, the folder of the current version. When nothing has changed, that is the
    one from before. Too many rejects, or a draft that is not valid, fail the pipeline.

    Args:
        options: `max_rejects`, `max_loss`, `on_drift`, `accept_drift`.
    """

    _follows = Validated, "Validate"

    def __init__(self, **options: Any) -> None:
        super().__init__(options)

    def expand(self, validated: Validated) -> PCollection:
        build = self._join(validated)
        if not (build.recipe.shuffle or build.source.is_ordered):
            raise UsageError("A PCollection has no order to keep. Leave out shuffle=False.")
        build.tell_recipe()
        sides = map(Side, (validated.plan, validated.ranking, validated.drafted))
        folder = build.steps.derive(validated.findings, publish, *sides).main
        if build.leftovers is None:
            return folder
        # A runner may repeat a step. After the shuffle, no repeat finds its scratch space gone.
        done = spread("Published", folder)
        return done | "Clean up" >> beam.Map(_clean_up, build.draft.dataset, build.leftovers)


def publish(
    findings: Findings,
    scratch: Scratch,
    plan: VersionPlan,
    ranking: Ranking | None,
    drafted: Drafted,
) -> str | None:
    """It can be repeated, and it leaves `outcome.json` for the driver if there still is one."""
    draft = plan.draft
    if drafted.has_drifted:  # the parts stay, for the run that accepts the change
        raise DataError(drafted.stop)
    if drafted.stop:
        raise DataError(f"{drafted.stop} {_keep_rejects(plan)}")
    folder = draft.parent.folder if draft.parent else None
    outcome: dict[str, Any]
    if plan.dry_run:
        outcome = {"plan": estimate(plan, ranking, drafted.ignored)}
    else:
        bulky = [*filter(None, [plan.parts]), *map(scratch.path, (RECORDS, INFLATED, SINK))]
        if drafted.version:
            folder = _commit(plan, drafted.version, findings, bulky)
        outcome = {"folder": folder, "published": drafted.version is not None}
        if not drafted.version and draft.parent:
            told = set(draft.parent.manifest.warnings)
            news = [warning for warning in plan.manifest.warnings if warning not in told]
            outcome["warnings"] = [*newly_ignored(plan), *news]
        elif drafted.version and draft.parent:
            outcome["repeated"] = _repeated(draft.parent.manifest, drafted.version.manifest)
        _remove(bulky)
        storage.remove(storage.join(draft.dataset, REJECTS_SHEET))
    scratch.tell("outcome", outcome)
    storage.remove_tree(draft.folder)
    return folder


def _repeated(previous: Manifest, manifest: Manifest) -> list[str]:
    """The warnings that were printed for the previous version. A new finding is never one."""
    return [w for w in manifest.warnings if w in previous.warnings and not w.startswith(DRIFT)]


def _commit(plan: VersionPlan, version: Version, findings: Findings, bulky: list[str]) -> str:
    if folder := published_like(plan.draft, version.manifest):
        return folder
    if findings.count:
        _remove(bulky)  # so that the next run does not meet the same parts again
        problems = "".join(f"\n  {problem}" for problem in findings.problems[:10])
        raise DataError(f"What was written is not valid, so it was not published:{problems}")
    with ThreadPoolExecutor(1) as pool:  # the commit mostly waits for the disk
        if not storage.is_remote(plan.draft.dataset):
            pool.submit(_remove, bulky)
        return commit(plan.draft, version.manifest)


def _keep_rejects(plan: VersionPlan) -> str:
    if plan.dry_run:
        return "A run without --dry-run lists them."
    path = storage.join(plan.draft.dataset, REJECTS_SHEET)
    storage.copy(plan.draft.path(REJECTS_SHEET), path)
    return f"Nothing was published. {path} lists them."


def _remove(folders: list[str]) -> None:
    for folder in folders:
        storage.remove_tree(folder)


def _clean_up(folder: str, dataset: str, leftovers: list[str]) -> str:
    _remove(leftovers)
    tidy(dataset)
    return folder
