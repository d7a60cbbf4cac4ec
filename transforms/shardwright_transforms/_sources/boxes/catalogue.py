"""One root's files and annotations, in a temporary database so that memory stays small."""

import posixpath
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from ..._model.source import Root, Setting
from ..._storage import Entry
from ..listing import entries, printable
from ..tables.files import is_image
from .objects import Box
from .reading import Classes, File, Findings, Reading, stem_of

_BATCH = 2000
_SCHEMA = f"""
PRAGMA journal_mode = OFF;
CREATE TABLE images (id INTEGER PRIMARY KEY, name, folder, stem, size, time, mention);
CREATE TABLE others (path PRIMARY KEY, name, offered, reason);
CREATE TABLE mentions (
    id INTEGER PRIMARY KEY, origin, stem, key, written, height, width, relative, split, "group",
    image_id, sidecar, reason, detail, image
);
CREATE TABLE objects (origin, key, {", ".join(Box._fields)});
CREATE TABLE splits (image, split, PRIMARY KEY (image, split)) WITHOUT ROWID;
CREATE INDEX mentions_by_origin ON mentions (origin);
"""
_UNUSED = "neither an image nor its annotation"


class Mention(NamedTuple):
    """An annotation's word of one image."""

    key: str  # what its objects are filed under
    written: str  # the image's name or path, as the annotation has it
    height: int | None = None
    width: int | None = None
    relative: bool = False
    split: str | None = None
    group: str | None = None
    image_id: int | None = None
    sidecar: str | None = None  # the path of a file with its objects, which is read later
    reason: str | None = None  # with one, it is a reject
    detail: str | None = None


class Origin(NamedTuple):
    """An annotation file, a folder of them, or a list of a split's images."""

    number: int
    name: str
    path: str
    folder: str
    classes: Classes | None = None  # for a folder of YOLO's labels


class Catalogue:
    def __init__(self, reading: Reading, setting: Setting, earlier: dict[str, Any]) -> None:
        self.earlier = earlier  # the `Findings.kept` of the previous version
        self.reading, self.setting, self.recipe = reading, setting, setting.recipe
        self.findings = Findings()
        self.origins: list[Origin] = []
        self.has_lists = False  # whether files beside the annotations give the splits
        # A database without a name is a temporary file. Any of a worker's threads may go on.
        self.database = sqlite3.connect("", check_same_thread=False)
        self.database.executescript(_SCHEMA)

    def close(self) -> None:
        self.database.close()

    def query(self, sql: str, *values: Any) -> sqlite3.Cursor:
        return self.database.execute(sql, values)

    def list_files(self) -> None:
        images, annotations = self.reading.images, self.reading.annotations
        found = entries(Root(images), self.setting)
        while batch := list(islice(found, _BATCH)):
            rows = [_image_row(entry) for entry in batch if _is_usable_image(entry)]
            self.database.executemany("INSERT INTO images VALUES (NULL, ?, ?, ?, ?, ?, NULL)", rows)
            for entry in (entry for entry in batch if not _is_usable_image(entry)):
                self._add_other(images.path(entry.name), entry, annotations == images)
        for entry in entries(Root(annotations), self.setting) if annotations != images else ():
            if not is_image(entry.name):
                self._add_other(annotations.path(entry.name), entry, True)
        self.query("CREATE INDEX images_by_stem ON images (stem, folder)")

    def files(self, *endings: str, offered: bool = True) -> Iterator[File]:
        """By name. `offered` ones may be annotations; names and splits may come from any file."""
        rows = self.query(
            "SELECT name, path FROM others WHERE offered >= ? AND reason = ? ORDER BY name",
            *(offered, _UNUSED),
        )
        return (File(*row) for row in rows if row[0].lower().endswith(endings))

    def account_for(self, path: str, reason: str | None = None) -> None:
        """Say why a file is ignored, or that it is used."""
        self.query("UPDATE others SET reason = ? WHERE path = ?", reason, path)

    def has_image(self, written: str) -> bool:
        return bool(self.query("SELECT 1 FROM images WHERE stem = ?", stem_of(written)).fetchone())

    def add_origin(self, file: File, classes: Classes | None = None) -> Origin:
        """A folder's name ends with a slash."""
        origin = Origin(len(self.origins), *file, posixpath.dirname(file.name), classes)
        self.origins.append(origin)
        self.account_for(file.path)
        return origin

    def add_mentions(self, origin: Origin, mentions: Iterable[Mention]) -> None:
        self.database.executemany(
            f"INSERT INTO mentions VALUES (NULL, {origin.number}, ?{', ?' * len(Mention._fields)}, "
            "NULL)",
            ((stem_of(each.written), *each) for each in mentions),
        )

    def add_objects(self, origin: Origin, objects: Iterable[tuple[str, Box]]) -> None:
        """Each with the key of its mention, which may be added later."""
        self.database.executemany(
            f"INSERT INTO objects VALUES ({origin.number}, ?{', ?' * len(Box._fields)})",
            ((key, *box) for key, box in objects),
        )

    def objects_of(self, origin: int, key: str) -> list[Box]:
        self.query("CREATE INDEX IF NOT EXISTS objects_by_image ON objects (origin, key)")
        sql = f"SELECT {', '.join(Box._fields)} FROM objects WHERE origin = ? AND key = ?"
        return list(map(Box._make, self.query(sql + " ORDER BY rowid", origin, key)))

    def name_objects(self, origin: Origin, names: Mapping[str, str], unknown: str) -> None:
        """Replace the objects' numbers by names. `unknown` is the detail for any other number."""
        self.query("CREATE TABLE names (number PRIMARY KEY, name)")
        self.database.executemany("INSERT INTO names VALUES (?, ?)", names.items())
        self.query(
            "UPDATE objects SET reason = 'unknown-category', detail = ? WHERE origin = ? "
            "AND reason IS NULL AND name NOT IN (SELECT number FROM names)",
            *(unknown, origin.number),
        )
        self.query(
            "UPDATE objects SET name = coalesce((SELECT name FROM names WHERE number = "
            "objects.name), name) WHERE origin = ?",
            origin.number,
        )
        self.query("DROP TABLE names")

    def _add_other(self, path: str, entry: Entry, offered: bool) -> None:
        inside = self.reading.images.path("")
        name = path.removeprefix(inside) if path.startswith(inside) else entry.name
        misnamed = printable(path) != path and "its name is not valid UTF-8"
        row = printable(path), printable(name), offered, entry.problem or misnamed or _UNUSED
        self.query("REPLACE INTO others VALUES (?, ?, ?, ?)", *row)


def _is_usable_image(entry: Entry) -> bool:
    return not entry.problem and is_image(entry.name) and printable(entry.name) == entry.name


def _image_row(entry: Entry) -> tuple[str, str, str, int, str]:
    # An archive's member has a checksum for its time, which may not fit SQLite's integers.
    folder = entry.name.rpartition("/")[0]
    return entry.name, folder, stem_of(entry.name), entry.size, str(entry.mtime)
