"""Folders and lock files in the system's temporary folder, which a later run can clear away.

Each is locked while in use. The system drops a lock when its process dies, so one that can be
locked was left by a run that was killed.
"""

import fcntl
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_FOLDER = re.compile(r"shardwright-[0-9a-f]{32}")
_LOCK_FILE = re.compile(r"shardwright-[a-z]+-\d+-\w+\.lock")
_FOLDER_LOCK = ".lock"


class FileLock:
    """Excludes other threads and other processes alike. The file exists only while it is held."""

    def __init__(self, path: str, *, wait: bool) -> None:
        """Take the lock. Without `wait`, raises `BlockingIOError` if someone else has it."""
        self._path = path
        while True:
            self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            try:
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                # The previous holder may have removed the file since we opened it.
                with suppress(FileNotFoundError):
                    if os.path.samestat(os.fstat(self._descriptor), os.stat(path)):
                        return
            except BaseException:
                os.close(self._descriptor)
                raise
            os.close(self._descriptor)

    def release(self) -> None:
        with suppress(OSError):
            os.remove(self._path)
        fcntl.flock(self._descriptor, fcntl.LOCK_UN)  # a forked child may have the descriptor too
        os.close(self._descriptor)


def machine_lock(purpose: str, name: str, *, wait: bool) -> FileLock:
    """A lock that all of this user's processes on this machine share."""
    file = f"shardwright-{purpose}-{os.getuid()}-{name}.lock"
    return FileLock(os.path.join(tempfile.gettempdir(), file), wait=wait)


@contextmanager
def temporary_folder() -> Iterator[str]:
    """A private folder that is removed afterwards, or by `remove_abandoned` after a kill."""
    while True:
        folder = os.path.join(tempfile.gettempdir(), f"shardwright-{os.urandom(16).hex()}")
        os.mkdir(folder, 0o700)
        try:
            lock = FileLock(os.path.join(folder, _FOLDER_LOCK), wait=False)
        except (BlockingIOError, FileNotFoundError):
            continue  # another run took it for abandoned before we had locked it
        except OSError:
            lock = None  # this file system has no locks, so no other run will remove it either
        break
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        if lock:
            lock.release()


def remove_abandoned() -> None:
    """Remove what this user's killed runs left. What is in use, or cannot be removed, stays."""
    with suppress(OSError), os.scandir(tempfile.gettempdir()) as entries:
        for entry in entries:
            with suppress(OSError):
                _remove_if_abandoned(entry)


def _remove_if_abandoned(entry: os.DirEntry[str]) -> None:
    is_folder = _FOLDER.fullmatch(entry.name) and entry.is_dir(follow_symlinks=False)
    if not (is_folder or _LOCK_FILE.fullmatch(entry.name)):
        return
    if entry.stat(follow_symlinks=False).st_uid != os.getuid():
        return
    lock = FileLock(os.path.join(entry, _FOLDER_LOCK) if is_folder else entry.path, wait=False)
    try:
        if is_folder:
            shutil.rmtree(entry, ignore_errors=True)
    finally:
        lock.release()
