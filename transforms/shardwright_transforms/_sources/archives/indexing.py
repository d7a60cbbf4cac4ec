"""Listing a source's archives into the index of one folder."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from ... import _storage as storage
from ..._model.source import Setting
from ..._storage import Entry
from ..._storage.members import Location
from ..._storage.mounts import Member, Mount
from ..._storage.patterns import Selection
from . import scratch_of
from .arranging import Archive, arrange, is_clutter, is_note, keep_apart, keep_earlier
from .containers import container_of, members


class Mounted(NamedTuple):
    mount: Mount
    archives: dict[str, dict[str, str]]  # each one's `Archive.to_json`, by its name
    doubts: list[str]


def mount(
    folder: str, files: Selection, found: Sequence[Entry], setting: Setting, split: str | None
) -> Mounted:
    """Show the archives among `found`, and the files beside them, as `folder`."""
    earlier = {} if setting.predicting else (setting.previous or {}).get("archives", {})
    index = storage.join(scratch_of(setting), os.urandom(8).hex())
    archives = [Archive(each.name) for each in sorted(found) if _is_archive(each)]
    loose = [_as_member(files, each) for each in found if not _is_archive(each)]
    # A database without a name is a temporary file, so memory does not follow the members' number.
    with closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE listed (archive, name, value, PRIMARY KEY (archive, name))")
        for number, archive in enumerate(archives):
            rows = _rows(archive, members(files.path(archive.name), f"{index}-{number}"))
            # Of two members with one name the later counts, as in unpacking.
            database.executemany(f"REPLACE INTO listed VALUES ({number}, ?, ?)", rows)
        doubts = arrange(archives, added=bool(split))
        if _merge(database, archives, loose) and any(each.may_list_images for each in archives):
            doubts = keep_apart(archives, setting.recipe)
            _merge(database, archives, loose)
        named = {f"{split}/{each.name}" if split else each.name: each for each in archives}
        if sum(keep_earlier(named[name], earlier[name]) for name in named if name in earlier):
            _merge(database, archives, loose)
        ordered = database.execute("SELECT name, value FROM merged ORDER BY name")
        made = Mount.create(folder, index, ((_text(name), value) for name, value in ordered))
    return Mounted(made, {name: each.to_json() for name, each in named.items()}, doubts)


def _is_archive(entry: Entry) -> bool:
    return not entry.problem and container_of(entry.name) is not None


def _as_member(files: Selection, entry: Entry) -> Member:
    if entry.problem:
        return Member(entry.name, problem=entry.problem)
    location = Location(files.path(entry.name), 0, entry.size, entry.size)
    return Member(entry.name, location, entry.mtime)


def _rows(archive: Archive, found: Iterator[Member]) -> Iterator[tuple[bytes, str]]:
    for member in found:
        archive.add(member)
        yield _key(member.name), member.to_json()


def _merge(database: sqlite3.Connection, archives: Sequence[Archive], loose: list[Member]) -> bool:
    """Fill the table `merged`, and say whether two archives had data of one name.

    A name that is taken gets a number, as in `cats/1 (2).jpg`.
    """
    database.execute("DROP TABLE IF EXISTS merged")
    database.execute("CREATE TABLE merged (name PRIMARY KEY, value)")
    insert, clashed = "INSERT OR IGNORE INTO merged VALUES (?, ?)", False
    database.executemany(insert, [(_key(each.name), each.to_json()) for each in loose])
    for number, key, value in database.execute("SELECT * FROM listed ORDER BY archive, name"):
        name = wanted = archives[number].renamed(_text(key))
        suffix = max(2, number + 1)
        while not database.execute(insert, (_key(name), value)).rowcount:
            clashed |= len(archives) > 1 and not (is_note(wanted) or is_clutter(wanted))
            base, ending = os.path.splitext(wanted)
            name, suffix = f"{base} ({suffix}){ending}", suffix + 1
    return clashed


def _key(name: str) -> bytes:
    """Bytes that sort as Python sorts the names, even those that are not valid Unicode."""
    return name.encode(errors="surrogatepass")


def _text(key: bytes) -> str:
    return key.decode(errors="surrogatepass")
