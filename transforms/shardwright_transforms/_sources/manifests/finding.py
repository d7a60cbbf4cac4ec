"""Find the image file that a manifest's cell names."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from unicodedata import normalize

from ... import _storage as storage
from ..listing import clutter
from ..tables.files import is_image, split_in

_DRIVE = re.compile(r"[a-zA-Z]:/")
_USUAL_ENDINGS = (".jpg", ".png", ".jpeg", ".JPG", ".JPEG", ".PNG")
_IMAGE_FOLDER = re.compile(r"image|img|photo|pic|jpe?g|png", re.IGNORECASE)
_MAX_FOLDERS = 48
_PEEK = 200

# Relative folders, each with a final slash, and the file extensions of the images in them.
ImageFolders = dict[str, list[str]]


@dataclass(frozen=True)
class ImageLocator:
    """Finds one table's images, by trying each of `folders` under `base` in turn."""

    base: str
    folders: tuple[str, ...] = ("",)
    endings: tuple[str, ...] = _USUAL_ENDINGS
    by_split: tuple[str, ...] = ()  # all the folders that are named for a split
    cut: int = 0  # how many leading folders to drop from paths that were written on another machine

    def find(self, cell: str, split: str | None) -> tuple[str, str, storage.Stat | None]:
        """Return the image's id, path and `Stat`.

        For a missing image the `Stat` is None, and the id and path are the first that were tried.
        """
        first = None
        for name in self._names(cell, split):
            path = name if _is_absolute(name) else _joined(self.base, name)
            name = path.removeprefix(self.base + "/") if _is_absolute(name) else name
            first = first or (name, path)
            if found := _stat(path):
                return name, path, found
        assert first is not None
        return *first, None

    def _names(self, cell: str, split: str | None) -> Iterator[str]:
        name = cell.replace("\\", "/").removeprefix("file://")
        if self.cut:
            name = "/".join(name.split("/")[self.cut :]) or name
        if not storage.is_remote(name):
            name = posixpath.normpath(name)
        folders = list(self.folders)
        # train/1.jpg and test/1.jpg are different images, so skip the folders of other splits.
        if own := [folder for folder in self.by_split if split and split_in(folder) == split]:
            neutral = [folder for folder in folders if not split_in(folder)]
            folders = [f for f in folders if f in own or f in neutral] + own
        for folder in [""] if _is_absolute(name) else dict.fromkeys(folders):
            for ending in [""] if is_image(name) else [*self.endings, ""]:
                yield folder + name + ending
                if not name.isascii():  # macOS may store accented names in another Unicode form
                    yield from (folder + normalize(form, name) + ending for form in ("NFC", "NFD"))


def can_reach(cell: str, base: str, declared: bool) -> bool:
    """A URL in a cell is followed only into the manifest's own store, or when the user asks."""
    if not storage.is_remote(cell) or cell.startswith("file://"):
        return True
    scheme = cell.partition("://")[0]
    return base.startswith(scheme + "://") or (declared and scheme in ("gs", "s3"))


def image_folders_under(base: str, anywhere: bool) -> ImageFolders:
    """Folders near `base` with images. Unless `anywhere`, only those whose names suggest it."""
    image_folders: ImageFolders = {}
    pending = [""]
    for _ in range(_MAX_FOLDERS):
        if not pending:
            break
        folder, found = pending.pop(0), []
        with suppress(PermissionError):
            some = storage.children(storage.join(base, folder))
            found = sorted(islice(some, _PEEK if folder else 50 * _PEEK))
        names = [name for name, is_dir in found if not is_dir and is_image(name)]
        if endings := Counter(os.path.splitext(name)[1] for name in names):
            image_folders[folder] = [ending for ending, _ in endings.most_common()]
        inside = [name for name, is_dir in found if is_dir and not clutter(name, folder=True)]
        likely = [name for name in inside if split_in(name) or _IMAGE_FOLDER.search(name)]
        others = [name for name in inside if name not in likely] if anywhere and not folder else []
        if folder.count("/") < 2:
            pending += [f"{folder}{name}/" for name in (*likely, *others)]
    return image_folders


def outer_folders(base: str, split: str) -> ImageFolders:
    """The folders in `base` that are named for a split's images, whatever they hold."""
    found = []
    with suppress(PermissionError):
        found = sorted(islice(storage.children(base), 50 * _PEEK))
    names = (name for name, is_dir in found if is_dir)
    likely = (name for name in names if split_in(name) == split or _IMAGE_FOLDER.search(name))
    own = (name for name in likely if split_in(name) in (split, None))
    return {f"{name}/": list(_USUAL_ENDINGS) for name in islice(own, _MAX_FOLDERS)}


def locate(
    cells: Sequence[str], base: str, image_folders: ImageFolders, split: str | None, rooted: bool
) -> tuple[ImageLocator, int]:
    """Make the locator that finds these cells' images, and count how many it finds."""
    home = split or "train"
    order = sorted(
        {"", *image_folders}, key=lambda f: (split_in(f) != home, bool(split_in(f)), len(f), f)
    )
    by_split = tuple(folder for folder in order if split_in(folder))
    if any(split_in(folder) == home for folder in order):
        order = [folder for folder in order if split_in(folder) in (home, None)]
    endings = tuple(
        dict.fromkeys([*(e for f in order for e in image_folders.get(f, ())), *_USUAL_ENDINGS])
    )
    depth = min((cell.replace("\\", "/").count("/") for cell in cells), default=0)
    for cut in range(depth + 1 if rooted else 1):
        hits = Counter[str]()
        for cell in cells:
            for folder in order:
                locator = ImageLocator(
                    base, (folder,), tuple(image_folders.get(folder, endings)), (), cut
                )
                if locator.find(cell, None)[2]:
                    hits[folder] += 1
                    break
        if hits:
            likeliest = tuple(folder for folder, _ in hits.most_common())
            return ImageLocator(base, likeliest, endings, by_split, cut), hits.total()
    return ImageLocator(base, ("",), endings, by_split), 0


def _is_absolute(name: str) -> bool:
    return name.startswith("/") or storage.is_remote(name) or _DRIVE.match(name) is not None


def _joined(base: str, name: str) -> str:
    while name.startswith("../") and storage.is_remote(base):
        base, name = storage.parent(base), name[3:]
    return storage.join(base, name)


def _stat(path: str) -> storage.Stat | None:
    try:
        return None if _DRIVE.match(path) else storage.stat(path)
    except (OSError, ValueError):
        if storage.is_remote(path):
            raise
        return None  # such as a name that is too long
