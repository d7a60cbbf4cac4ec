"""The scratch space of a build: its driver's, or one that the stages make and remove themselves."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from apache_beam.options.pipeline_options import DirectOptions

from .. import _storage as storage
from .._runtime.scratch import Scratch
from .._versions import STAGING
from .._versions.leftovers import remove_dead_runs
from .._versions.target import check_target, holding, tidy

_LOCAL_RUNNERS = ("FnApiRunner", "DirectRunner", "PrismRunner")
_USUAL_CLUSTER_WORKERS = 16


@dataclass(frozen=True)
class Workspace:
    """A dataset whose lock a driver holds, with that run's scratch space."""

    dataset: str
    scratch: Scratch

    def __fspath__(self) -> str:
        return self.dataset


def own_workspace(dataset: str, pipeline: Any, workers: int | None) -> tuple[Scratch, list[str]]:
    """Scratch space for stages in the user's own pipeline, and the folders to remove at its end.

    Nothing holds the dataset's lock while that runs. Of two runs, the first to finish publishes.
    """
    check_target(dataset)
    is_local = type(pipeline.runner).__name__.endswith(_LOCAL_RUNNERS)
    if is_local:
        workers = workers or pipeline.options.view_as(DirectOptions).direct_num_workers
    folder = storage.join(dataset, STAGING, f"run-{os.urandom(8).hex()}")
    spill = os.path.join(folder, "spill") if is_local and not storage.is_remote(folder) else None
    scratch = Scratch(folder, spill, workers or _USUAL_CLUSTER_WORKERS)
    with holding(dataset) as alone:
        parts = remove_dead_runs(dataset) if alone else []
        # As with a cluster's job, no lock tells other runs that this one is alive.
        scratch.tell("cluster", {"runner": type(pipeline.runner).__name__})
        if spill:
            os.makedirs(spill)
    return scratch, [*parts, folder]


@contextmanager
def removing_on_error(dataset: str, leftovers: list[str] | None) -> Iterator[None]:
    """For stages without a driver: a graph that cannot be completed leaves no scratch space."""
    try:
        yield
    except BaseException:
        if leftovers:
            storage.remove_tree(leftovers[-1])  # the others are parts that a run can resume from
            tidy(dataset)
        raise
