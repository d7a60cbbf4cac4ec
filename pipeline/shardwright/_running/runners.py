"""Where a job runs."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, Protocol

import apache_beam as beam
from apache_beam.options import pipeline_options as views
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from shardwright_transforms._errors import ShardwrightError, UsageError
from shardwright_transforms._runtime.pool import worker_pool
from shardwright_transforms._runtime.scratch import Scratch

from .host_program import running_beam
from .options import BeamOptions, as_pipeline_options

_LOCAL_NAMES = ("direct", "fnapi", "switchingdirect", "bundlebaseddirect")


class Runner(Protocol):
    is_local: bool
    workers: int
    waits: bool  # for the job's end
    left_running: bool  # the job may go on without the driver

    def check(self, *paths: str) -> None:
        """Refuse paths that the workers cannot reach."""

    def temporary_folder(self) -> str | None:
        """One that all workers see. None if this machine's own will do."""

    def run(self, graph: Callable[[Any], Any], scratch: Scratch, name: str, verbose: bool) -> bool:
        """Whether the job was seen to its end."""


class LocalRunner:
    """Beam's `FnApiRunner`, pinned, because `DirectRunner` first tries to download Prism."""

    is_local = waits = True
    left_running = False

    def __init__(self, options: Any, workers: int | None) -> None:
        self.options = options
        # Views share their values. Beam makes hundreds, and builds an argument parser for each.
        options.__dict__["view_as"] = cache(options.view_as)
        direct, given = options.view_as(views.DirectOptions), options.get_all_options(True)
        asked = workers or given.get("direct_num_workers")
        self.workers: int = asked or _cores()
        self._may_add_thread = not asked
        mode = given.get("direct_running_mode")
        self._processes = None if mode is None else mode == "multi_processing"
        self.runs_once = not direct.direct_runner_bundle_repeat
        # Our own pool does the work. In this mode the runner opens no port.
        direct.direct_num_workers, direct.direct_running_mode = 1, "in_memory"
        options.view_as(views.TypeOptions).pipeline_type_check = False

    def check(self, *paths: str) -> None:
        pass

    def temporary_folder(self) -> None:
        return None

    def run(self, graph: Callable[[Any], Any], scratch: Scratch, name: str, verbose: bool) -> bool:
        pool = worker_pool(scratch, self._processes, self._may_add_thread)
        with running_beam(verbose), _stopping_on_interrupt(scratch), pool:
            pipeline = new_pipeline(FnApiRunner(), self.options)
            graph(pipeline)
            try:
                pipeline.run(test_runner_api=False).wait_until_finish()
            except Exception as error:
                scratch.stop()
                raise cause_of(error, scratch) from (error if verbose else None)
        return True


def choose_runner(beam_options: BeamOptions | None, workers: int | None) -> Runner:
    options = as_pipeline_options(beam_options)
    name = options.view_as(views.StandardOptions).runner or "direct"
    kind = name.rpartition(".")[2].lower().removesuffix("runner")
    if kind == "dask":
        raise UsageError(
            "DaskRunner gives wrong results without an error: every tagged output receives all "
            "elements, and only the last of two branches runs. Use the local runner, Flink or "
            "Dataflow."
        )
    if kind in _LOCAL_NAMES:
        return LocalRunner(options, workers)
    from .clusters import ClusterRunner

    return ClusterRunner(options, kind, workers)


def cause_of(error: Exception, scratch: Scratch) -> ShardwrightError:
    """What a worker left, or else the last line of the runner's trace."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    last = lines[-1][:500] if lines else type(error).__name__
    return scratch.failure() or ShardwrightError(f"The job failed: {last} --verbose shows more.")


def new_pipeline(runner: Any, options: Any) -> Any:
    pipeline = beam.Pipeline(runner, options)
    # Only cross-language transforms use this empty folder, and a killed run would leave it behind.
    with suppress(AttributeError, OSError):
        os.rmdir(pipeline.local_tempdir)
    return pipeline


@contextmanager
def _stopping_on_interrupt(scratch: Scratch) -> Iterator[None]:
    """Ctrl-C lets the workers stop first, so that none writes while the driver tidies up."""
    if threading.current_thread() is not threading.main_thread() or (
        signal.getsignal(signal.SIGINT) is not signal.default_int_handler
    ):
        yield
        return
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        signal.signal(signal.SIGINT, signal.default_int_handler)
        scratch.stop()

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if interrupted:
            raise KeyboardInterrupt from None


def _cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    try:
        with open("/sys/fs/cgroup/cpu.max") as limit:  # a container's share
            quota, period = limit.read().split()
        return max(1, min(allowed, -(-int(quota) // int(period))))
    except (OSError, ValueError):
        return allowed
