"""Files and folders on an object store, which has only keys."""

import errno
import io
import os
import random
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO, TypeVar, cast

from .. import _storage as storage
from .base import Child, Entry, Stat
from .service import Fault, Object, Page, Place, Service, StoreError
from .streams import Reader, Writer

_T = TypeVar("_T")
_PAUSES = (0.1, 0.3, 1, 2, 4, 8, 15)
_PAGE_KEYS = 1000
_LAST_CHARACTER = "\U0010ffff"


class _Unmet(StoreError):
    """A request's condition did not hold."""


class _Denied(StoreError):
    pass


class _PastTheEnd(StoreError):
    pass


class ObjectStore:
    """`service` is asked for at each request, so that a file may stay open across a fork."""

    def __init__(self, service: Callable[[], Service]) -> None:
        self._service = service

    def walk(self, folder: str, skip: Callable[[str], str | None]) -> Iterator[Entry]:
        prefix = _prefix(folder).key
        # Keys come in order, so each folder's are together and only the last needs remembering.
        entered, skipped = "", None
        after = token = None
        while True:
            page = self._page(folder, after=after, token=token)
            for found in page.objects:
                name = found.key[len(prefix) :]
                if skipped and name.startswith(skipped):
                    continue
                skipped = None
                for subfolder in _folders_of(name):
                    if not entered.startswith(subfolder) and (reason := skip(subfolder[:-1])):
                        skipped = subfolder
                        yield Entry(subfolder, problem=reason)
                        break
                entered = skipped or name
                if skipped:
                    continue
                if name and not name.endswith("/"):
                    yield Entry(name, *_stat(found))
                elif found.size:  # an empty one is how consoles show a folder
                    yield Entry(name or "/", problem="its name ends in a slash")
            if page.token is None:
                return
            token = page.token
            if skipped and after != (past := prefix + skipped + _LAST_CHARACTER):
                after, token = past, None

    def children(self, folder: str) -> Iterator[Child]:
        start = len(_prefix(folder).key)
        for page in self._pages(folder, shallow=True):
            yield from (Child(key[start:-1], True) for key in page.folders if key[start:-1])
            yield from (Child(o.key[start:], False) for o in page.objects if o.key[start:])

    def stat(self, path: str) -> Stat | None:
        try:
            return _stat(self._head(path))
        except FileNotFoundError:
            return None

    def is_dir(self, path: str) -> bool:
        filled = any(page.objects for page in self._pages(path, limit=1))
        return filled or not _prefix(path).key

    def open(self, path: str) -> BinaryIO:
        found = self._head(path)

        def fetch(start: int, stop: int) -> bytes:
            with suppress(_Unmet, _PastTheEnd):
                data = self._get(path, start, stop, found.version)
                if len(data) == stop - start:
                    return data
            raise StoreError(f"{path} changed while it was being read. Run the command again.")

        return io.BufferedReader(Reader(path, found.size, fetch))

    def read(self, path: str, offset: int, length: int | None) -> bytes:
        if length == 0 or not _place(path).key:
            self._head(path)
            return b""
        try:
            return self._get(path, offset, None if length is None else offset + length, None)
        except _PastTheEnd:
            return b""

    @contextmanager
    def create(self, path: str, durable: bool) -> Iterator[BinaryIO]:
        service, place, attempt = self._service(), _place(path), partial(self._attempt, path)
        writer = Writer(
            lambda data: attempt(service.put, place, data, None),
            lambda: attempt(service.upload, place),
            attempt,
        )
        try:
            yield cast(BinaryIO, writer)
            writer.finish()
        except BaseException:
            writer.abort()
            raise

    def create_exclusive(self, path: str, data: bytes) -> bool:
        writer = os.urandom(16).hex()
        try:
            self._attempt(path, self._service().put, _place(path), data, writer)
        except _Unmet:
            # What is in the way may be our own first try, whose answer was lost.
            try:
                return self._head(path).writer == writer
            except FileNotFoundError:
                return False
        return True

    def copy(self, source: str, target: str) -> None:
        self._attempt(source, self._service().copy, _place(source), _place(target))

    def link(self, source: str, target: str) -> None:
        self.copy(source, target)

    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._attempt(path, self._service().delete, _place(path))

    def remove_tree(self, folder: str) -> None:
        root = _root(folder)
        paths = (f"{root}/{each.key}" for page in self._pages(folder) for each in page.objects)
        for _ in storage.overlapped(self.remove, paths, near=folder):
            pass

    def _head(self, path: str) -> Object:
        if not _place(path).key:
            raise _missing(path)
        return self._fetch(path, self._service().head)

    def _get(self, path: str, start: int, stop: int | None, version: str | None) -> bytes:
        return self._fetch(path, self._service().get, start, stop, version)

    def _fetch(self, path: str, request: Callable[..., _T], *arguments: Any) -> _T:
        """Credentials that are limited to a prefix may be denied a key that does not exist."""
        try:
            return self._attempt(path, request, _place(path), *arguments)
        except _Denied:
            if self._is_unlisted(path):
                raise _missing(path) from None
            raise

    def _is_unlisted(self, path: str) -> bool:
        """Whether a listing shows that `path` is no file."""
        service, place = self._service(), _place(path)
        # Rights to `out/*` allow no request about `out` itself, but show that it is a folder.
        for prefix in (place, _prefix(path)):
            request = partial(service.page, prefix, shallow=False, after=None, token=None, limit=1)
            with suppress(_Denied):
                page = _patiently(service, path, request)
                return all(found.key != place.key for found in page.objects)
        return False

    def _pages(self, folder: str, shallow: bool = False, limit: int = 0) -> Iterator[Page]:
        page = self._page(folder, shallow, limit)
        yield page
        while page.token is not None:
            page = self._page(folder, shallow, limit, token=page.token)
            yield page

    def _page(
        self,
        folder: str,
        shallow: bool = False,
        limit: int = 0,
        after: str | None = None,
        token: str | None = None,
    ) -> Page:
        request = partial(
            self._service().page,
            _prefix(folder),
            shallow=shallow,
            after=after,
            token=token,
            limit=limit or _PAGE_KEYS,
        )
        try:
            return _patiently(self._service(), folder, request)
        except FileNotFoundError:
            raise StoreError(
                f"There is no bucket {_root(folder)}. Check its name, or create it."
            ) from None

    def _attempt(self, path: str, request: Callable[..., _T], *arguments: Any) -> _T:
        service = self._service()
        try:
            return _patiently(service, path, partial(request, *arguments))
        except FileNotFoundError:
            # Stores give the same answer for a missing bucket, which is no fault of one file.
            if (bucket := _place(path).bucket) not in service.buckets:
                with suppress(_Denied):
                    self._page(_root(path), limit=1)
                service.buckets.add(bucket)
            raise


def _patiently(service: Service, path: str, request: Callable[[], _T]) -> _T:
    pauses = iter(_PAUSES)
    while True:
        try:
            return request()
        except StoreError:
            raise
        except Exception as error:
            fault = service.fault(error)
            pause = next(pauses, None) if fault is Fault.PASSING else None
            if pause is None:
                raise _explained(service, path, fault, error) from error
        time.sleep(pause * random.SystemRandom().uniform(0.5, 1))


def _explained(service: Service, path: str, fault: Fault, error: Exception) -> OSError:
    said = " ".join(str(error).split())[:300] or type(error).__name__
    if fault is Fault.MISSING:
        return _missing(path)
    if fault is Fault.EXPIRED:
        return StoreError(
            f"The credentials for {path} have expired ({said}). Renew them, and run the same "
            "command again."
        )
    if fault is Fault.DENIED and service.anonymous:
        return _Denied(f"{path} needs credentials, and none were found. {service.login}.")
    if fault is Fault.DENIED:
        return _Denied(f"Access to {path} was denied ({said}). Check the credentials and rights.")
    if fault is Fault.PASSING:
        return StoreError(
            f"The store failed {len(_PAUSES) + 1} times on {path} ({said}). Check the connection, "
            "and run the same command again."
        )
    kind = {Fault.CONDITION: _Unmet, Fault.RANGE: _PastTheEnd}.get(fault, StoreError)
    return kind(f"The request for {path} was refused ({said}).")


def _missing(path: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)


def _stat(found: Object) -> Stat:
    # S3 tells whole seconds. With the version in the fraction, a refresh sees every rewrite.
    return Stat(found.size, found.seconds * 10**9 + zlib.crc32(found.version.encode()) % 10**9)


def _place(path: str) -> Place:
    bucket, _, key = path.partition("://")[2].partition("/")
    return Place(bucket, key)


def _prefix(folder: str) -> Place:
    bucket, key = _place(folder.rstrip("/"))
    return Place(bucket, key and key + "/")


def _root(path: str) -> str:
    return f"{path.partition('://')[0]}://{_place(path).bucket}"


def _folders_of(name: str) -> Iterator[str]:
    """Those above a file, outermost first, each with its slash."""
    end = name.find("/", 1)
    while end > 0:
        yield name[: end + 1]
        end = name.find("/", end + 1)
