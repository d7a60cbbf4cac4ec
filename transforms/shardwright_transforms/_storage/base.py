"""What a place that holds files has to offer."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import BinaryIO, NamedTuple, Protocol


class Stat(NamedTuple):
    size: int
    mtime: int  # nanoseconds since the epoch


class Entry(NamedTuple):
    """Something `walk` found. With a `problem`, it is not a file that can be read."""

    name: str  # relative to the folder that was walked, with forward slashes
    size: int = 0
    mtime: int = 0
    problem: str | None = None


class Child(NamedTuple):
    name: str
    is_dir: bool


class Folders(Protocol):
    """A missing file is `FileNotFoundError`, and any other failure an `OSError`, in every store."""

    def walk(self, folder: str, skip: Callable[[str], str | None]) -> Iterator[Entry]:
        """Stream the files under a folder, in any order.

        `skip` gets each subfolder's relative name. When it gives a reason, that subfolder is one
        entry, with a trailing slash and the reason as its problem.
        """

    def children(self, folder: str) -> Iterator[Child]:
        """Stream what is directly in a folder: nothing when there is no such folder."""

    def stat(self, path: str) -> Stat | None:
        """A file's size and time, or None when there is no such file."""

    def is_dir(self, path: str) -> bool: ...

    def open(self, path: str) -> BinaryIO:
        """A seekable stream."""

    def read(self, path: str, offset: int, length: int | None) -> bytes: ...


class Store(Folders, Protocol):
    """Folders that can also be written to."""

    def create(self, path: str, durable: bool) -> AbstractContextManager[BinaryIO]:
        """Write a file that appears whole, or not at all if the block raises."""

    def create_exclusive(self, path: str, data: bytes) -> bool:
        """Write a file unless it exists. Of two callers at once, exactly one gets True."""

    def copy(self, source: str, target: str) -> None: ...

    def link(self, source: str, target: str) -> None:
        """A hard link where there are such, and otherwise a copy."""

    def remove(self, path: str) -> None:
        """Delete a file. One that is already gone is no error."""

    def remove_tree(self, folder: str) -> None: ...
