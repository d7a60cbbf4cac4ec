"""Archives as read-only folders: `photos.zip::/cats/1.jpg` is a file in the folder `photos.zip::`.

A mount's index is a file of pages, sorted by name. A process holds only the few that it last used.
"""

import errno
import json
import os
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

from .. import _storage as storage
from .._errors import ShardwrightError
from .base import Child, Entry, Stat
from .members import Location

MARK = "::"

_PAGE_MEMBERS = 256
_AFTER_SLASH = chr(ord("/") + 1)
_MOUNTS: dict[str, "Mount"] = {}


class Member(NamedTuple):
    name: str
    location: Location | None = None
    version: int = 0  # another whenever the content may be another; it stands in for a file's time
    problem: str | None = None  # why it has no location

    def to_json(self) -> str:
        return json.dumps(self[1:])


class Mount:
    """A process can read under `folder` once it has made or unpickled this."""

    def __init__(self, folder: str, index: str) -> None:
        self.folder, self._index = folder, index
        _MOUNTS[folder] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return Mount, (self.folder, self._index)

    @classmethod
    def create(cls, folder: str, index: str, members: Iterable[tuple[str, str]]) -> "Mount":
        """`members` are names in order, each with its `Member.to_json`."""
        firsts, offsets, rest = [], [0], iter(members)
        with storage.create(index) as file:
            while page := list(islice(rest, _PAGE_MEMBERS)):
                names, values = zip(*page, strict=True)
                text = f"[{json.dumps(names)},[{','.join(values)}]]"
                firsts.append(names[0])
                offsets.append(offsets[-1] + file.write(text.encode()))
            file.write(b"\n")  # a store takes no empty file
        storage.write(f"{index}.pages", json.dumps([firsts, offsets]).encode())
        return cls(folder, index)

    def walk(self, folder: str, skip: Callable[[str], str | None]) -> Iterator[Entry]:
        prefix = self._name(folder + "/")
        start: str | None = prefix
        entered = ""
        while start is not None:
            members, start = self._from(start, prefix), None
            for member in members:
                name = member.name[len(prefix) :]
                if member.location is None:
                    yield Entry(name, problem=member.problem)
                    continue
                above = [name[:end] for end, letter in enumerate(name) if letter == "/"]
                new = (each for each in above if not entered.startswith(each + "/"))
                if unwanted := next(((each, why) for each in new if (why := skip(each))), None):
                    yield Entry(unwanted[0] + "/", problem=unwanted[1])
                    start = prefix + unwanted[0] + _AFTER_SLASH
                    break
                entered = name
                yield Entry(name, member.location.size, member.version)

    def children(self, folder: str) -> Iterator[Child]:
        start = prefix = self._name(folder + "/")
        while member := next((each for each in self._from(start, prefix) if each.location), None):
            name, slash, _ = member.name[len(prefix) :].partition("/")
            yield Child(name, bool(slash))
            start = prefix + name + (_AFTER_SLASH if slash else "\0")

    def stat(self, path: str) -> Stat | None:
        member = self.find(path)
        return Stat(member.location.size, member.version) if member and member.location else None

    def is_dir(self, path: str) -> bool:
        return path == self.folder or any(self.children(path))

    def open(self, path: str) -> BinaryIO:
        return self._location(path).open()

    def read(self, path: str, offset: int, length: int | None) -> bytes:
        return self._location(path).read(offset, length)

    def find(self, path: str) -> Member | None:
        name = self._name(path)
        member = next(self._from(name, name), None)
        return member if member and member.name == name else None

    def _location(self, path: str) -> Location:
        member = self.find(path)
        if not (member and member.location):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        return member.location

    def _name(self, path: str) -> str:
        """A manifest in one folder may point to `../images`."""
        *folders, last = path[len(self.folder) + 1 :].split("/")
        kept: list[str] = []
        for name in filter(None, folders):
            kept = kept[:-1] if name == ".." and kept else [*kept, name]
        return "/".join([*kept, last])

    def _from(self, start: str, prefix: str) -> Iterator[Member]:
        """The members from the name `start` on, as long as they have the prefix."""
        firsts, offsets = _pages(self._index)
        for number in range(max(0, bisect_right(firsts, start) - 1), len(firsts)):
            names, values = _page(self._index, offsets[number], offsets[number + 1])
            for row in range(bisect_left(names, start), len(names)):
                if not names[row].startswith(prefix):
                    return
                place, version, problem = values[row]
                yield Member(names[row], place and Location(*place), version, problem)


def mount_of(path: str) -> Mount | None:
    folder, mark, _ = (path + "/").rpartition(MARK + "/")
    return _MOUNTS.get(folder + MARK) if mark else None


def direct_path(path: str) -> str:
    """For a member, a path that is read without the index. Any other path stays as it is."""
    mount = mount_of(path)
    member = mount and mount.find(path)
    if not (member and member.location):
        return path
    # Its archive may be a member of another.
    return member.location._replace(file=direct_path(member.location.file)).as_path()


@lru_cache(maxsize=16)
def _pages(index: str) -> Any:
    return _json(f"{index}.pages", 0, None)


@lru_cache(maxsize=64)
def _page(index: str, start: int, stop: int) -> Any:
    return _json(index, start, stop - start)


def _json(path: str, offset: int, length: int | None) -> Any:
    try:
        return json.loads(storage.read(path, offset, length))
    except FileNotFoundError:  # which callers would take for a missing member
        raise ShardwrightError(
            f"{path}, the index of an archive, is gone. Check that the workers see the same files "
            "as this machine, and run the command again."
        ) from None
