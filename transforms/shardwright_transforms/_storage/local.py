"""Plain files."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from .base import Child, Entry, Stat

_ABSENT = (FileNotFoundError, NotADirectoryError)


class LocalStore:
    def walk(self, folder: str, skip: Callable[[str], str | None]) -> Iterator[Entry]:
        pending: list[tuple[str, tuple[str, ...]]] = [("", (os.path.realpath(folder),))]
        while pending:
            prefix, ancestors = pending.pop()
            # A folder that cannot be listed raises: nobody can count the inputs it hides.
            with os.scandir(os.path.join(folder, prefix)) as found:
                for item in found:
                    name = prefix + item.name
                    if not (os.path.isdir(item.path) if item.is_symlink() else item.is_dir()):
                        yield _entry(item, name)
                    elif reason := skip(name):
                        yield Entry(name + "/", problem=reason)
                    elif (real := os.path.realpath(item.path)) in ancestors:
                        yield Entry(name + "/", problem="a link back to a folder above it")
                    else:
                        pending.append((name + "/", (*ancestors, real)))

    def children(self, folder: str) -> Iterator[Child]:
        with suppress(*_ABSENT), os.scandir(folder) as found:
            for item in found:
                yield Child(item.name, os.path.isdir(item.path))

    def stat(self, path: str) -> Stat | None:
        try:
            found = os.stat(path)
        except _ABSENT:
            return None
        return None if stat.S_ISDIR(found.st_mode) else Stat(found.st_size, found.st_mtime_ns)

    def is_dir(self, path: str) -> bool:
        return os.path.isdir(path)

    def open(self, path: str) -> BinaryIO:
        return open(path, "rb")

    def read(self, path: str, offset: int, length: int | None) -> bytes:
        if length is None and not offset:
            # Half the system calls of `open`, and another thread may take the GIL at each one.
            descriptor = os.open(path, os.O_RDONLY)
            try:
                found = os.fstat(descriptor)
                if stat.S_ISREG(found.st_mode):
                    data = os.read(descriptor, found.st_size + 1)
                    if len(data) == found.st_size:
                        return data
            finally:
                os.close(descriptor)
        if length is None:
            with open(path, "rb", buffering=0) as raw:
                if offset:
                    raw.seek(offset)
                return raw.readall()
        with open(path, "rb") as file:
            file.seek(offset)
            return file.read(length)

    @contextmanager
    def create(self, path: str, durable: bool) -> Iterator[BinaryIO]:
        with _draft(path) as draft:
            with open(draft, "wb") as file:
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(draft, path)

    def create_exclusive(self, path: str, data: bytes) -> bool:
        with _draft(path) as draft:
            with open(draft, "wb") as file:
                file.write(data)
            try:
                os.link(draft, path)
            except FileExistsError:
                return False
        return True

    def copy(self, source: str, target: str) -> None:
        with _draft(target) as draft:
            shutil.copyfile(source, draft)
            os.replace(draft, target)

    def link(self, source: str, target: str) -> None:
        with _draft(target) as draft:
            try:
                os.link(os.path.realpath(source), draft)
            except OSError:  # another disk, one without links, or another user's file
                shutil.copyfile(source, draft)
            os.replace(draft, target)

    def remove(self, path: str) -> None:
        with suppress(*_ABSENT):
            os.remove(path)

    def remove_tree(self, folder: str) -> None:
        with suppress(*_ABSENT):
            shutil.rmtree(folder)


def start_flushing(path: str) -> None:
    """Have the system start writing a new file to its disk, so that `fsync` will wait less."""
    if hasattr(os, "posix_fadvise"):
        with suppress(OSError), open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def is_draft(name: str) -> bool:
    """Whether a file is a write in progress, or what a killed one left."""
    return name.startswith(".draft-")


@contextmanager
def _draft(path: str) -> Iterator[str]:
    folder = os.path.dirname(path) or "."
    os.makedirs(folder, exist_ok=True)
    draft = os.path.join(folder, f".draft-{os.urandom(8).hex()}")
    try:
        yield draft
    finally:
        with suppress(*_ABSENT):
            os.remove(draft)


def _entry(item: os.DirEntry[str], name: str) -> Entry:
    try:
        found = item.stat()
    except OSError:
        if item.is_symlink():
            return Entry(name, problem="a link to nothing")
        if not os.path.lexists(item.path):
            return Entry(name, problem="removed while it was being listed")
        raise
    if not stat.S_ISREG(found.st_mode):
        return Entry(name, problem="not a regular file")
    return Entry(name, found.st_size, found.st_mtime_ns)
