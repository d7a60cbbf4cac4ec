"""A run's scratch folders, from their making to their removal."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from shardwright_transforms import _storage as storage
from shardwright_transforms._runtime.scratch import Scratch
from shardwright_transforms._runtime.temporary import remove_abandoned, temporary_folder

from .runners import LocalRunner, Runner


@contextmanager
def workspace(runner: Runner, near: str | None) -> Iterator[Scratch]:
    """Scratch in the folder `near`, or with None where the runner keeps temporary files."""
    remove_abandoned()
    with ExitStack() as stack:
        home = near or runner.temporary_folder() or stack.enter_context(temporary_folder())
        folder = storage.join(home, f"run-{os.urandom(8).hex()}")
        spill = None
        if runner.is_local:
            # Beside the dataset if it can be: the temporary folder is often small, or is memory.
            local = stack.enter_context(temporary_folder()) if storage.is_remote(folder) else folder
            spill = os.path.join(local, "spill")
            os.makedirs(spill)
        runs_once = isinstance(runner, LocalRunner) and runner.runs_once
        scratch = Scratch(folder, spill, runner.workers, runs_once=runs_once)
        try:
            yield scratch
        finally:
            if not runner.left_running:
                _remove(folder)


def _remove(folder: str) -> None:
    # What cannot be removed now is left to the next run, or to `prune`.
    with suppress(OSError):
        if storage.is_remote(folder):
            storage.remove_tree(folder)
        else:
            shutil.rmtree(folder, ignore_errors=True)
