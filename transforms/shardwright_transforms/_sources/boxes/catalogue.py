"""One root's files and annotations, in a temporary database so that memory stays small."""

import marshal
import posixpath
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import compress, islice
from operator import not_
from typing import Any, NamedTuple

from ..._model.source import Root, Setting
from ..._storage import Entry
from ..listing import entries, printable
from ..tables.files import is_image, split_in
from .objects import OBJECT_BYTES, Box, unread
from .reading import Classes, File, Findings, Reading, stem_of

_BATCH = 2000
_HELD_BYTES = 8 << 20
# A column that is compared with an id must be INTEGER, or SQLite does not use its index.
# An image's `mention` is the one that claimed it, or -1 if an annotation may mean it or another.
_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE images (id INTEGER PRIMARY KEY, name, folder, stem, size, time, mention INTEGER);
CREATE TABLE others (path PRIMARY KEY, name, offered, reason);
CREATE TABLE mentions (
    id INTEGER PRIMARY KEY, origin, stem, key, written, height, width, relative, "group",
    image_id, sidecar, reason, detail, image INTEGER
);
CREATE TABLE objects (origin, key, boxes);
CREATE TABLE splits (image INTEGER, split, PRIMARY KEY (image, split)) WITHOUT ROWID;
CREATE INDEX mentions_by_origin ON mentions (origin);
CREATE INDEX mentions_by_image ON mentions (image);
CREATE INDEX objects_by_image ON objects (origin, key);
"""
_UNKNOWN_CATEGORY = 'its category_id is not among the "categories"; add it there'
_UNUSED = "neither an image nor its annotation"


class Mention(NamedTuple):
    """An annotation's word of one image."""

    key: str  # what its objects are filed under
    written: str  # the image's name or path, as the annotation has it
    height: int | None = None
    width: int | None = None
    relative: bool = False
    group: str | None = None
    image_id: int | None = None
    sidecar: str | None = None  # the path of a file with its objects, which is read later
    reason: str | None = None  # with one, it is a reject
    detail: str | None = None


class Origin(NamedTuple):
    """An annotation file, a folder of them, a table's rows of one split, or a split's list."""

    number: int
    name: str
    path: str
    folder: str
    split: str | None
    classes: Classes | None = None  # for a folder of YOLO's labels


class Catalogue:
    def __init__(self, reading: Reading, setting: Setting, earlier: dict[str, Any]) -> None:
        self.earlier = earlier  # the `Findings.kept` of the previous version
        self.reading, self.setting, self.recipe = reading, setting, setting.recipe
        self.findings = Findings()
        self.origins: list[Origin] = []
        # For an origin whose objects have ids for names: the class of each id.
        self.categories: dict[int, dict[str, str]] = {}
        self.has_lists = False  # whether files beside the annotations give the splits
        # A database without a name is a temporary file. Any of a worker's threads may go on.
        self.database = sqlite3.connect("", check_same_thread=False)
        self.database.executescript(_SCHEMA)
        # SQLite lets no function be replaced while a query is open, so this one looks up another.
        self.home_folder: Callable[[str], str] = posixpath.dirname
        self.database.create_function("home_folder", 1, lambda name: self.home_folder(name))

    def close(self) -> None:
        self.database.close()

    def query(self, sql: str, *values: Any) -> sqlite3.Cursor:
        return self.database.execute(sql, values)

    def list_files(self) -> None:
        images, annotations = self.reading.images, self.reading.annotations
        found = entries(Root(images), self.setting)
        while batch := list(islice(found, _BATCH)):
            usable = list(map(_is_usable_image, batch))
            rows = map(_image_row, compress(batch, usable))
            self.database.executemany("INSERT INTO images VALUES (NULL, ?, ?, ?, ?, ?, NULL)", rows)
            for entry in compress(batch, map(not_, usable)):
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

    def add_origin(
        self, file: File, classes: Classes | None = None, split: str | None = None
    ) -> Origin:
        """A folder's name ends with a slash. Without `split`, its name may tell one."""
        folder, split = posixpath.dirname(file.name), split or split_in(file.name)
        origin = Origin(len(self.origins), *file, folder, split, classes)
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
        held, size = defaultdict[str, list[tuple[Any, ...]]](list), 0

        def store() -> None:  # a row for each image costs far less than one for each object
            rows = ((origin.number, key, marshal.dumps(boxes)) for key, boxes in held.items())
            self.database.executemany("INSERT INTO objects VALUES (?, ?, ?)", rows)
            held.clear()

        for key, box in objects:
            held[key].append(box[:])
            size += OBJECT_BYTES + len(box.outline or b"")
            if size > _HELD_BYTES:
                store()
                size = 0
        store()

    def objects_of(self, origin: int, key: str) -> list[Box]:
        sql = "SELECT boxes FROM objects WHERE origin = ? AND key = ? ORDER BY rowid"
        boxes = [box for (row,) in self.query(sql, origin, key) for box in marshal.loads(row)]
        if (names := self.categories.get(origin)) is None:
            return list(map(Box._make, boxes))
        return [
            Box._make((names[box[0]], *box[1:]))
            if box[0] in names
            else unread(Box._make(box).place, "unknown-category", _UNKNOWN_CATEGORY, box[0])
            for box in boxes
        ]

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
