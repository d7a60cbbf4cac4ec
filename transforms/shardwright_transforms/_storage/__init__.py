"""Files by path or URL. Local paths never import Beam or a cloud client."""

import errno
import os
import re
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import BinaryIO, TypeVar

from .base import Child, Entry, Folders, Stat, Store
from .local import LocalStore

__all__ = ["Child", "Entry", "Stat"]

_T = TypeVar("_T")
_R = TypeVar("_R")
_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")
_LOCAL = LocalStore()
_REQUESTS_IN_FLIGHT = 16
_PAUSES = (0.1, 0.4, 1.5)
_PASSING = (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EAGAIN, errno.ECONNRESET)


def is_remote(path: str) -> bool:
    return _URL.match(path) is not None


def _store(path: str) -> Store:
    if not is_remote(path):
        return _LOCAL
    from .remote import store_for

    return store_for(path)


def _folders(path: str) -> Folders:
    """What a path is read from: its store, or the archive that it leads into."""
    if "::" not in path:
        return _store(path)
    from .mounts import mount_of

    return mount_of(path) or _store(path)


def absolute(path: str | os.PathLike[str]) -> str:
    """A path that means the same from any working directory."""
    text = os.fspath(path).removeprefix("file://")
    if not is_remote(text):
        return os.path.abspath(os.path.expanduser(text))
    scheme, _, rest = text.partition("://")
    return f"{scheme}://{rest.rstrip('/')}"


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def parent(path: str) -> str:
    return path.rstrip("/").rpartition("/")[0] or "/"


def basename(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]


def walk(folder: str, skip: Callable[[str], str | None] = lambda _: None) -> Iterator[Entry]:
    return _folders(folder).walk(folder, skip)


def children(folder: str) -> Iterator[Child]:
    return _folders(folder).children(folder)


def stat(path: str) -> Stat | None:
    return _folders(path).stat(path)


def is_dir(path: str) -> bool:
    return _folders(path).is_dir(path)


def open_read(path: str) -> BinaryIO:
    return _folders(path).open(path)


def read(path: str, offset: int = 0, length: int | None = None) -> bytes:
    if "::@" in path:
        from .members import Location

        if location := Location.parse(path):
            return location.read(offset, length)
    return _folders(path).read(path, offset, length)


def read_patiently(path: str) -> bytes:
    """`read`, tried again after an error that a network disk gets over. Stores retry themselves."""
    for pause in () if is_remote(path) else _PAUSES:
        try:
            return read(path)
        except OSError as error:
            if error.errno not in _PASSING:
                raise
        time.sleep(pause)
    return read(path)


def create(path: str, *, durable: bool = False) -> AbstractContextManager[BinaryIO]:
    return _store(path).create(path, durable)


def write(path: str, data: bytes, *, durable: bool = False) -> None:
    with create(path, durable=durable) as file:
        file.write(data)


def create_exclusive(path: str, data: bytes) -> bool:
    return _store(path).create_exclusive(path, data)


def copy(source: str, target: str) -> None:
    """Copy within one store."""
    _store(source).copy(source, target)


def link(source: str, target: str) -> None:
    """Give a file that never changes a second name in its store, without reading it."""
    _store(source).link(source, target)


def remove(path: str) -> None:
    _store(path).remove(path)


def remove_tree(folder: str) -> None:
    _store(folder).remove_tree(folder)


def overlapped(request: Callable[[_T], _R], items: Iterable[_T], *, near: str) -> Iterator[_R]:
    """`map`, with several requests in flight when `near` is on an object store."""
    if not is_remote(near):
        yield from map(request, items)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    with ThreadPoolExecutor(_REQUESTS_IN_FLIGHT) as pool:
        waiting: deque[Future[_R]] = deque()
        for item in items:
            waiting.append(pool.submit(request, item))
            if len(waiting) > _REQUESTS_IN_FLIGHT:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
