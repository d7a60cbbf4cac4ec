"""Bringing each image of a listing together with its mask, and with its split in a list."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import groupby
from typing import NamedTuple
from unicodedata import normalize

from ..._model.observations import mentions_masks
from ..._model.recipe.amounts import standard_split
from ..._model.source import Setting
from ..listing import entries, printable
from ..tables.files import is_image
from .naming import Naming
from .notes import is_name_file, lines_of
from .rules import File, Rule, is_split_folder, match, partners, split_hint

NO_IMAGE = "a mask with no image"
NO_PAIR = "neither an image nor a mask of the pairs"
UNLISTED = "in no list of a split"
NAMES = "perhaps the names of the classes"

_MAX_LISTS = 64


class Joined(NamedTuple):
    """An image, or a file that is no input."""

    name: str
    path: str | None = None
    size: int | None = None
    time: int | None = None
    split: str | None = None  # by --add-split or a list
    mask: str | None = None  # a path
    mask_name: str | None = None
    reason: str | None = None
    detail: str | None = None  # without one, a file that has a reason is ignored


def join(setting: Setting, naming: Naming, rules: Sequence[Rule], lists: bool) -> Iterator[Joined]:
    """With `lists`, files such as `train.txt` may give the splits."""
    # A database without a name is a temporary file, so memory does not follow the listing.
    with closing(sqlite3.connect("", check_same_thread=False)) as db:
        db.execute("CREATE TABLE files (key, stem, name, is_mask, path, size, time, split)")
        db.execute("CREATE TABLE listed (stem, split, list)")
        found_lists, in_split_folders = dict[str, str](), False
        for root in naming.roots:
            for name, size, time, problem in entries(root, setting):
                file, path = naming.file(root, name), root.files.path(name)
                shown = printable(file.name)
                if problem or not is_image(name):
                    if _list_split(name) and not root.split and len(found_lists) < _MAX_LISTS:
                        found_lists[shown] = path
                    yield Joined(shown, reason=problem or _what_else(name))
                elif shown != file.name:
                    detail = "the name is not valid UTF-8; rename the file"
                    yield Joined(shown, reason="bad-name", detail=detail)
                elif naming.is_listed_twice(root, file):
                    continue
                elif (found := match(file, rules)) is None:
                    folders = shown.split("/")[:-1]
                    is_held_out = root.split or (
                        _in_held_out(name) and all(map(is_split_folder, folders))
                    )
                    if is_held_out and not (file.is_mask or mentions_masks(name)):
                        yield Joined(shown, path, size, time, root.split)
                    else:
                        yield Joined(shown, reason=NO_PAIR)
                else:
                    stem = "" if found.is_mask else _stem(name)
                    row = found.key.casefold(), stem, *file, path, size, time, root.split
                    db.execute("INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
                    in_split_folders |= not (found.is_mask or root.split) and _in_held_out(name)
        has_lists = lists and not in_split_folders and _load_lists(db, found_lists)
        yield from _paired(db, rules, has_lists)
        if has_lists:
            absent = "SELECT stem, min(list) FROM listed WHERE stem NOT IN (SELECT stem FROM files)"
            for stem, name in db.execute(absent + " GROUP BY stem"):
                detail = (
                    f"{name} lists it, but there is no such image; restore it or remove the line"
                )
                yield Joined(stem, reason="missing", detail=detail)


def _paired(db: sqlite3.Connection, rules: Sequence[Rule], has_lists: bool) -> Iterator[Joined]:
    ordered = db.execute("SELECT * FROM files ORDER BY key, name")
    for _, rows in groupby(ordered, key=lambda row: row[0]):
        by_name = {row[2]: row for row in rows}
        found = [each for row in by_name.values() if (each := match(File(*row[2:4]), rules))]
        unused = {each.name for each in found if each.is_mask}
        for image, masks in partners(found):
            unused -= {mask.name for mask in masks}
            _, stem, name, _, path, size, time, split = by_name[image.name]
            joined = Joined(name, path, size, time, split)
            if masks:
                joined = joined._replace(mask=by_name[masks[0].name][4], mask_name=masks[0].name)
            if len(masks) > 1:
                detail = f"both {masks[0].name} and {masks[1].name} may be its mask; remove one"
                joined = joined._replace(reason="several-masks", detail=detail)
            yield _with_listed_split(db, joined, stem) if has_lists and not split else joined
        yield from (Joined(name, reason=NO_IMAGE) for name in sorted(unused))


def _with_listed_split(db: sqlite3.Connection, image: Joined, stem: str) -> Joined:
    splits = sorted({s for (s,) in db.execute("SELECT split FROM listed WHERE stem = ?", [stem])})
    if len(splits) > 1:
        detail = f"it is in the lists of {splits[0]} and of {splits[1]}; keep it in one"
        return image._replace(reason="no-split", detail=detail)
    if splits:
        return image._replace(split=splits[0])
    return Joined(image.name, mask=image.mask, reason=UNLISTED)


def _load_lists(db: sqlite3.Connection, paths: dict[str, str]) -> bool:
    """Whether one folder has lists of splits that name the images. VOC has one for each task."""
    folders = {os.path.dirname(name) for name in paths}
    if folders:
        db.execute("CREATE INDEX stems ON files (stem)")
    for folder in sorted(folders, key=lambda name: ("segment" not in name.lower(), name)):
        splits = {name: _list_split(name) for name in paths if os.path.dirname(name) == folder}
        has_train = "train" in splits.values()
        for name, split in splits.items():
            if split != "trainval" or not has_train:
                own = "train" if split == "trainval" else split
                rows = [(_listed_stem(db, line), own, name) for line in lines_of(paths[name])]
                db.executemany("INSERT INTO listed VALUES (?, ?, ?)", rows)
        query = "SELECT 1 FROM listed WHERE split = 'train' AND stem IN (SELECT stem FROM files)"
        if db.execute(query).fetchone():
            db.execute("CREATE INDEX by_stem ON listed (stem)")
            return True
        db.execute("DELETE FROM listed")
    return False


def _listed_stem(db: sqlite3.Connection, line: str) -> str:
    """A name may hold spaces, and other columns may follow it."""
    is_whole = db.execute("SELECT 1 FROM files WHERE stem = ?", [_stem(line)]).fetchone()
    return _stem(line if is_whole else line.split()[0])


def _stem(path: str) -> str:
    name = normalize("NFC", path).replace("\\", "/").rpartition("/")[2]
    return os.path.splitext(name)[0] if is_image(name) else name


def _list_split(name: str) -> str | None:
    stem, ending = os.path.splitext(name.rpartition("/")[2].lower())
    return None if ending != ".txt" else stem if stem == "trainval" else standard_split(stem)


def _in_held_out(name: str) -> bool:
    return split_hint(name) not in (None, "train")


def _what_else(name: str) -> str:
    return NAMES if is_name_file(name) else "not an image"
