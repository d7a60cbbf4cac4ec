"""Which image an annotation means.

An annotation has a bare name, or a path from a folder that it does not name, or a path on another
computer. So each origin is first given a home: the folder in which its names are found.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple
from unicodedata import normalize

from ..._errors import DataError
from ..._model.observations import MASK_WORD, names_no_class
from ..tables.files import split_in
from .catalogue import Catalogue, Origin
from .reading import quoted, stem_of

_SAMPLE = 32
_WORD = re.compile(r"[^\W\d_]+|\d+")
_LABEL_FOLDER = re.compile(r"(?<![^/])labels(?![^/])(?!.*/labels(?![^/]))")

Folders = tuple[str, ...]


class Home(NamedTuple):
    """A written path that starts with `prefix` lies under `base`."""

    base: Folders
    prefix: Folders = ()

    def folder_of(self, written: str) -> str:
        folders = _folders(written)
        inner = folders[len(self.prefix) :] if folders[: len(self.prefix)] == self.prefix else ()
        return "/".join((*self.base, *inner))

    def name_of(self, written: str) -> str:
        return "/".join(filter(None, [self.folder_of(written), _file(written)]))

    def contradicts(self, origin: Origin) -> bool:
        return len({origin.split, split_in("/".join(self.base))} - {None}) > 1


def find_home(catalogue: Catalogue, origin: Origin) -> Home:
    rows = catalogue.query(
        "SELECT DISTINCT written FROM mentions WHERE origin = ? AND EXISTS (SELECT 1 FROM images "
        "WHERE stem = mentions.stem) ORDER BY written LIMIT ?",
        *(origin.number, _SAMPLE),
    )
    sample = [written for (written,) in rows]
    # The usual places come first, since thousands of folders may each have a `1.jpg`.
    for folder in (_LABEL_FOLDER.sub("images", origin.folder), origin.folder):
        home = Home(_folders(folder + "/"))
        if sample and all(_in_folder(catalogue, home.folder_of(each), each) for each in sample):
            return home
    hits: dict[Home, set[str]] = defaultdict(set)
    exact = set[Home]()
    for written in sample:
        for (name,) in catalogue.query("SELECT name FROM images WHERE stem = ?", stem_of(written)):
            home = _home_for(written, name)
            # `val.json` may pick from `train/`, but `labels/val/` would not.
            if origin.name.endswith("/") and home.contradicts(origin):
                continue
            hits[home].add(written)
            exact |= {home} if _file(name) == _file(written) else set()
    most = max(map(len, hits.values()), default=0)
    ranks = {
        home: (*_closeness(home, origin, home in exact), len(found))
        for home, found in sorted(hits.items())
        if 2 * len(found) >= most
    }
    best, *tied = [home for home in ranks if ranks[home] == max(ranks.values())] or [Home(())]
    for other in (other for other in tied if hits[other] & hits[best]):
        first, second = (catalogue.reading.images.path("/".join(h.base)) for h in (best, other))
        raise DataError(
            f"{origin.path} names images such as {min(hits[other] & hits[best])!r}, which are in "
            f"two folders. Say which it means: {quoted('--image-root', first)} or "
            f"{quoted('--image-root', second)}."
        )
    return best


def match_at_home(catalogue: Catalogue, origin: Origin, home: Home) -> None:
    """Give each mention the image that it names in its origin's home."""
    catalogue.home_folder = home.folder_of
    catalogue.query(
        "UPDATE mentions SET image = (SELECT id FROM images WHERE stem = mentions.stem "
        "AND folder = home_folder(written) GROUP BY stem HAVING count(*) = 1) "
        "WHERE origin = ? AND reason IS NULL",
        origin.number,
    )
    for mention, written in _unmatched(catalogue, origin):  # several images have its stem, or none
        _settle(catalogue, mention, _in_folder(catalogue, home.folder_of(written), written))


def match_elsewhere(catalogue: Catalogue, origin: Origin, home: Home) -> None:
    """Give the other mentions an image of their name that no annotation has claimed."""
    splits = {None, origin.split, split_in("/".join(home.base))}
    for mention, written in _unmatched(catalogue, origin):
        sql = "SELECT id, name, folder FROM images WHERE stem = ? AND mention IS NULL"
        found = [
            (image, name)
            for image, name, folder in catalogue.query(sql, stem_of(written))
            if not _home_for(written, name).prefix
            and (origin.split is None or split_in(folder) in splits)
            and not is_mask_folder(folder)
        ]
        _settle(catalogue, mention, _best_named(found, written))


def is_mask_folder(folder: str) -> bool:
    """Whether it is called like `masks/`, `labels/train` or `SegmentationClass`."""
    return any(MASK_WORD.fullmatch(name) for name in folder.lower().split("/"))


def _unmatched(catalogue: Catalogue, origin: Origin) -> Iterator[tuple[int, str]]:
    """In pages, since the caller changes these rows."""
    sql = (
        "SELECT id, written FROM mentions WHERE origin = ? AND id > ? AND +image IS NULL "
        "AND reason IS NULL ORDER BY id LIMIT 1000"
    )
    last = 0
    while page := catalogue.query(sql, origin.number, last).fetchall():
        yield from page
        last = page[-1][0]


def _settle(catalogue: Catalogue, mention: int, found: list[tuple[int, str]]) -> None:
    if len(found) == 1:
        catalogue.query("UPDATE mentions SET image = ? WHERE id = ?", found[0][0], mention)
    elif found:
        first, second = sorted(name for _, name in found)[:2]
        catalogue.query(
            "UPDATE mentions SET reason = 'ambiguous-image', detail = ? WHERE id = ?",
            f"its annotation fits both {first} and {second}; rename or remove one",
            mention,
        )
        # Neither is an image without objects.
        catalogue.database.executemany(
            "UPDATE images SET mention = -1 WHERE id = ? AND mention IS NULL",
            [(image,) for image, _ in found],
        )


def _in_folder(catalogue: Catalogue, folder: str, written: str) -> list[tuple[int, str]]:
    sql = "SELECT id, name FROM images WHERE stem = ? AND folder = ?"
    return _best_named(catalogue.query(sql, stem_of(written), folder).fetchall(), written)


def _best_named(found: list[tuple[int, str]], written: str) -> list[tuple[int, str]]:
    """Those with the very name, if any, before those with another ending or case."""
    if len(found) < 2:
        return found
    file = _file(written)
    named = [each for each in found if file in (_file(each[1]), _file(each[1]).rpartition(".")[0])]
    return named or found


def _home_for(written: str, name: str) -> Home:
    """The home in which `written` would mean the image `name`."""
    prefix, base = _folders(written), _folders(name)
    while prefix and base and prefix[-1] == base[-1]:
        prefix, base = prefix[:-1], base[:-1]
    return Home(base, prefix)


def _closeness(home: Home, origin: Origin, has_exact_names: bool) -> tuple[int, ...]:
    """Greater for a likelier home. `instances_val2017.json` goes with `val2017/`."""
    folder = "/".join(home.base)
    own, theirs = (set(_WORD.findall(text.lower())) for text in (origin.name, folder))
    return (
        not is_mask_folder(folder),
        has_exact_names,
        not home.contradicts(origin),
        -len(home.prefix),
        split_in(folder) is not None and split_in(folder) == origin.split,
        len(own & theirs),
        any(map(names_no_class, home.base[-1:])),
        -len(theirs - own),
    )


def _folders(path: str) -> Folders:
    if "/" not in path and "\\" not in path:
        return ()
    return tuple(name for name in path.replace("\\", "/").split("/")[:-1] if name not in ("", "."))


def _file(path: str) -> str:
    return normalize("NFC", path.replace("\\", "/").rpartition("/")[2])
