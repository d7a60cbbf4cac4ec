"""The last step: make a validated draft the current version, or say why not."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from .. import _storage as storage
from .._errors import DataError
from .._model.job import Job
from .._sharding.drafting import Draft
from .._sharding.encoding import Records, encode
from .._sharding.lists import REJECTS_SHEET
from .._sharding.packing import shard_count
from .._splitting import guards
from .._splitting.blueprint import Blueprint
from .._splitting.ordering import Filling
from .._validation.findings import Findings
from .._versions.commits import commit, published_like


def publish(
    job: Job, plan: Blueprint, filling: Filling | None, draft: Draft, findings: Iterable[Findings]
) -> Iterator[None]:
    """It can be repeated, and it leaves `outcome.json` for the driver if there still is one."""
    if draft.stop:
        raise DataError(f"{draft.stop} {_keep_rejects(job)}")
    outcome: dict[str, Any]
    if job.recipe.dry_run:
        outcome = {"plan": _plan(job, plan, filling, draft)}
    elif draft.version is None:
        outcome = {"folder": job.parent, "published": False}
    else:
        [found] = findings
        manifest = draft.version.manifest
        folder = published_like(job, manifest)
        if folder is None:
            if found.count:
                storage.remove_tree(plan.parts)  # so that the next run does not meet them again
                problems = "".join(f"\n  {problem}" for problem in found.problems[:10])
                raise DataError(
                    f"What was written is not valid, so it was not published:{problems}"
                )
            with ThreadPoolExecutor(1) as pool:  # the commit mostly waits for the disk
                if not storage.is_remote(plan.parts):
                    pool.submit(storage.remove_tree, plan.parts)
                folder = commit(job, manifest)
        outcome = {"folder": folder, "published": True}
        storage.remove_tree(plan.parts)
    if not job.recipe.dry_run:
        storage.remove(storage.join(job.dataset, REJECTS_SHEET))
    job.scratch.tell("outcome", outcome)
    storage.remove_tree(job.draft)
    for name in ("inflated", "sink"):
        storage.remove_tree(job.scratch.path(name))
    yield from ()


def _keep_rejects(job: Job) -> str:
    if job.recipe.dry_run:
        return "A run without --dry-run lists them."
    path = storage.join(job.dataset, REJECTS_SHEET)
    storage.copy(storage.join(job.draft, REJECTS_SHEET), path)
    return f"Nothing was published. {path} lists them."


def _plan(job: Job, plan: Blueprint, filling: Filling | None, draft: Draft) -> dict[str, Any]:
    census = plan.census
    if filling is None:
        assert job.previous is not None
        splits = job.previous.manifest.splits
        sizes = {name: split.examples for name, split in splits.items()}
        each = sum(s.bytes for split in splits.values() for s in split.shards) / sum(sizes.values())
    else:
        sizes, each = filling.sizes, _bytes_per_example(job, plan)
    return {
        "description": plan.layout.description,
        "classes": list(plan.vocabulary.classes),
        "schema": plan.schema.to_json(),
        "splits": sizes,
        "shards": {name: shard_count(job, count, count * each) for name, count in sizes.items()},
        "estimated_bytes": round(each * sum(sizes.values())),
        "inputs": census.counts["inputs"],
        "rejects": dict(sorted(census.rejects.items())),
        "ignored": draft.ignored,
        "changes": guards.changes_of(job, census, census.changes),
        "unchanged": plan.unchanged,
        "warnings": list(plan.warnings),
    }


def _bytes_per_example(job: Job, plan: Blueprint) -> float:
    sample = plan.census.examples.rows
    assert sample is not None
    examples = size = 0
    for row in range(len(sample)):
        for result in encode(sample, np.array([row]), {}, job, plan):
            if isinstance(result, Records):
                examples += 1
                size += sum(len(stream.data) for stream in result.streams)
    return size / max(1, examples)
