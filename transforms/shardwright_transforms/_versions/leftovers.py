"""What runs leave in `.staging`, and whether a run may still need it."""

import re
import time

from .. import _storage as storage
from . import STAGING, is_version, number_of

_WORK = re.compile(r"(run|parts)-[0-9a-f]{16,32}")
# Where no lock tells, a run is taken for dead when it has written nothing for this long.
_DEAD_AFTER_SECONDS = 7 * 24 * 3600


def dead_folders(dataset: str, alone: bool) -> list[str]:
    """`alone` says that the caller holds the dataset's lock."""
    staging = storage.join(dataset, STAGING)
    names = sorted(name for name, is_dir in storage.children(staging) if is_dir)
    folders = [storage.join(staging, name) for name in names if _WORK.fullmatch(name)]
    runs = [folder for folder in folders if is_run(folder)]
    # A cluster job may outlive the driver that held the lock.
    living = [run for run in runs if (not alone or _told(run, "cluster")) and not _has_ended(run)]
    return [f for f in folders if f not in living and (is_run(f) or not living or _is_old(f))]


def remove_dead_runs(dataset: str) -> list[str]:
    """For the holder of the lock. Gives the dead runs' parts, which a new run may resume from."""
    dead = dead_folders(dataset, alone=True)
    for folder in filter(is_run, dead):
        storage.remove_tree(folder)
    return [folder for folder in dead if not is_run(folder)]


def unfinished_copies(dataset: str) -> list[str]:
    """On an object store, folders that a dead run claimed and never gave a manifest."""
    claims, found = storage.join(dataset, STAGING, "claims"), []
    for name, _ in sorted(storage.children(claims)):
        run = storage.read(storage.join(claims, name)).decode(errors="replace")
        folder = storage.join(dataset, name)
        ours = number_of(name) is not None and _WORK.fullmatch(run) and not is_version(folder)
        if ours and _has_ended(storage.join(dataset, STAGING, run)):
            found.append(folder)
    return found


def is_run(folder: str) -> bool:
    return storage.basename(folder).startswith("run-")


def _told(run: str, subject: str) -> bool:
    return storage.stat(storage.join(run, f"{subject}.json")) is not None


def _has_ended(run: str) -> bool:
    if storage.is_dir(storage.join(run, "spill.stopped")):  # see `Scratch.stop`
        return True
    # Its driver may be about to read the outcome, so even that has to have lain there a while.
    return _is_old(run, 600 if _told(run, "outcome") else _DEAD_AFTER_SECONDS)


def _is_old(folder: str, seconds: float = _DEAD_AFTER_SECONDS) -> bool:
    files = storage.walk(folder) if storage.is_dir(folder) else ()
    return time.time() - max((entry.mtime for entry in files), default=0) / 1e9 > seconds
