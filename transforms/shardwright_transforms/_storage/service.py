"""The few requests that every object store answers, and the ways in which they fail."""

import errno
from enum import Enum, auto
from typing import NamedTuple, Protocol

from .._errors import ShardwrightError


class StoreError(ShardwrightError, OSError):
    """A store did not do what was asked. It says nothing about the data, so the job fails."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.errno = errno.EIO  # Arrow reports a damaged file as an `OSError` without a number
        self.strerror = message

    def __str__(self) -> str:
        return str(self.strerror)


class Fault(Enum):
    MISSING = auto()  # the object, or its bucket
    DENIED = auto()
    EXPIRED = auto()  # the credentials
    CONDITION = auto()
    RANGE = auto()  # a read that starts past the end
    PASSING = auto()
    OTHER = auto()


def fault_of_status(status: int) -> Fault:
    if status in (408, 429) or (status >= 500 and status != 501):
        return Fault.PASSING
    denied = dict.fromkeys((401, 403), Fault.DENIED)
    return {404: Fault.MISSING, 412: Fault.CONDITION, 416: Fault.RANGE, **denied}.get(
        status, Fault.OTHER
    )


class Place(NamedTuple):
    bucket: str
    key: str


class Object(NamedTuple):
    key: str
    size: int
    seconds: int  # when it was written
    version: str  # another whenever the content is another
    writer: str | None = None  # as given to `put`; listings leave it out


class Page(NamedTuple):
    objects: list[Object]
    folders: list[str]
    token: str | None  # for the next page


class Upload(Protocol):
    """A large object on its way. Nothing shows until `finish`."""

    def add(self, data: bytes) -> None: ...

    def finish(self) -> None: ...

    def abort(self) -> None: ...


class Service(Protocol):
    """Each request is tried once, and raises its library's own errors."""

    anonymous: bool
    login: str  # how a user provides credentials
    buckets: set[str]  # those known to exist

    def fault(self, error: Exception) -> Fault: ...

    def page(
        self, prefix: Place, *, shallow: bool, after: str | None, token: str | None, limit: int
    ) -> Page:
        """Keys in order. `after` is a key that need not exist."""

    def head(self, place: Place) -> Object: ...

    def get(self, place: Place, start: int, stop: int | None, version: str | None) -> bytes: ...

    def put(self, place: Place, data: bytes, writer: str | None) -> None:
        """With a `writer`, only if there is no such object."""

    def upload(self, place: Place) -> Upload: ...

    def copy(self, source: Place, target: Place) -> None: ...

    def delete(self, place: Place) -> None: ...
