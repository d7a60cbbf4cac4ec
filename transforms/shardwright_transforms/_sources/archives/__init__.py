"""Archives, shown to every kind of source as the folder that they would unpack to."""

import atexit
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING

from ... import _storage as storage
from ..._errors import DataError
from ..._model.source import Layout, Root, Setting
from ..._runtime.temporary import temporary_folder
from ..._storage import Entry
from ..._storage.mounts import MARK, mount_of
from ..._storage.patterns import Selection, select
from ..listing import entries
from ..tables.files import format_of, is_image
from .arranging import is_note
from .containers import container_of, first_members

if TYPE_CHECKING:
    from .indexing import Mounted

# Files with these endings are no source without other files, so a folder of archives may have them.
_COMPANIONS = (".txt", ".json", ".yaml", ".yml", ".names", ".py", ".sh")
_MAX_COMPANIONS = 10_000
_MAX_NESTING = 2
_FEW_FILES = 32


def archives_in(files: Selection, setting: Setting) -> list[Entry]:
    """All that a path names, if that is archives. One beside other data is a stray file."""
    found, archives = [], 0
    for entry in entries(Root(files), setting):
        found.append(entry)
        if not entry.problem and container_of(entry.name):
            archives += 1
        elif len(found) > archives + _MAX_COMPANIONS or not (
            entry.problem or is_note(entry.name) or entry.name.lower().endswith(_COMPANIONS)
        ):
            return []
    return found if archives else []


def with_archives(layout: Layout, setting: Setting) -> Layout:
    """With what was decided about the source's archives."""
    detected = layout.detected | ({"archives": setting.archives} if setting.archives else {})
    return replace(layout, detected=detected, doubts=(*setting.doubts, *layout.doubts))


def scratch_of(setting: Setting) -> str:
    return setting.scratch or _process_scratch()


class Mounter:
    """Finds what paths name, and mounts the archives that they name or lead into."""

    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._mounted: dict[str, Mounted] = {}
        self._added = set(setting.recipe.add_split.values())

    def select(self, path: str) -> Selection | None:
        """As `patterns.select`, but also for `photos.zip/train` and `photos.zip::/train`."""
        path = storage.absolute(path)
        if self._setting.predicting and mount_of(path):  # `predict` has just mounted it
            return select(path)
        outer, mark, inner = (path + "/").rpartition(MARK + "/")
        files = self.select(outer) if mark else None
        if files and (mounted := self._mount(files)):
            return select(storage.join(mounted.mount.folder, inner).rstrip("/"))
        if files := select(path):
            return files
        outer = storage.parent(path)
        while "/" in outer[1:] and not container_of(outer):
            outer = storage.parent(outer)
        files = self.select(outer) if container_of(outer) else None
        if not (files and (mounted := self._mount(files))):
            return None
        inner = path[len(outer) + 1 :] + "/"
        for wrapper in {each["wrapper"] for each in mounted.archives.values()} - {""}:
            inner = "" if f"{wrapper}/".startswith(inner) else inner.removeprefix(wrapper + "/")
        return select(storage.join(mounted.mount.folder, inner).rstrip("/"))

    def unpacked(self, files: Selection, split: str | None = None) -> Selection:
        """The folder that stands for `files`, if they are archives."""
        for _ in range(_MAX_NESTING):
            if not (mounted := self._mount(files, split)):
                break
            files = Selection("folder", mounted.mount.folder)
            # As when it is named, a lone file such as iris.data needs no known ending.
            first, *others = islice((e for e in self._entries(files) if not e.problem), 2)
            if not (others or "/" in first.name or is_image(first.name)):
                files = Selection("file", files.folder, first.name)
        return files

    def applied(self, roots: tuple[Root, ...]) -> Setting:
        """The setting with these roots, in which archives, also as --image-root, are folders."""
        roots = tuple(Root(self.unpacked(files, split), split) for files, split in roots)
        recipe = self._setting.recipe
        if recipe.image_root and not storage.is_dir(recipe.image_root):
            files = self.select(recipe.image_root)
            if files and (files := self.unpacked(files)).kind == "folder":
                recipe = recipe.model_copy(update={"image_root": files.folder})
        if recipe.annotations and (files := self.select(recipe.annotations)):
            files = self.unpacked(files)
            path = files.path(files.pattern).rstrip("/")
            recipe = recipe.model_copy(update={"annotations": path})
        setting = replace(self.with_roots(roots), recipe=recipe)
        return replace(setting, doubts=(*setting.doubts, *self._unread_images(roots[0].files)))

    def with_roots(self, roots: tuple[Root, ...]) -> Setting:
        """The setting with these roots, and with what has been mounted so far."""
        mounted = self._mounted.values()
        return replace(
            self._setting,
            roots=roots,
            mounts=tuple(each.mount for each in mounted),
            archives={name: place for each in mounted for name, place in each.archives.items()},
            doubts=tuple(doubt for each in mounted for doubt in each.doubts),
        )

    def _mount(self, files: Selection, split: str | None = None) -> "Mounted | None":
        folder = files.path(files.pattern).rstrip("/") + MARK
        if folder not in self._mounted:
            found = archives_in(files, self._setting)
            if not found or self._is_npz(files):
                return None
            from .indexing import mount

            for number, entry in enumerate(found if files.kind != "file" and not split else ()):
                if files.path(entry.name) in self._added:
                    found[number] = Entry(entry.name, problem="read through --add-split")
            made = mount(folder, files, found, self._setting, split)
            if all(entry.problem for entry in self._entries(Selection("folder", folder))):
                raise DataError(f"{folder.removesuffix(MARK)} holds no files. Check the download.")
            self._mounted[folder] = made
        return self._mounted[folder]

    def _entries(self, files: Selection) -> Iterator[Entry]:
        return entries(Root(files), self._setting)

    def _unread_images(self, files: Selection) -> Iterator[str]:
        """A doubt if a few tables have no images beside them but those in an archive."""
        recipe = self._setting.recipe
        if files.kind != "folder" or recipe.image_root or recipe.source_type:
            return
        names = [e.name for e in islice(self._entries(files), _FEW_FILES) if not e.problem]
        if len(names) == _FEW_FILES or any(map(is_image, names)) or not any(map(format_of, names)):
            return
        for path in sorted({files.path(n) for n in names if container_of(n)} - self._added):
            with suppress(DataError):  # a damaged stray file is of no concern
                inside = [is_image(each.name) for each in first_members(path)]
                if 2 * sum(inside) > len(inside) > 1:
                    yield (
                        f"{path} holds images, and was not read because other files lie beside "
                        f"it. If a table lists them, give that table as SOURCE, with --image-root "
                        f"{shlex.quote(path)}. To keep the tables alone, give --source-type table."
                    )

    def _is_npz(self, files: Selection) -> bool:
        """An .npz file is a zip of .npy files, and may have any name."""
        from ..arrays.files import is_numpy, members

        path, previous = files.path(files.pattern), self._setting.previous
        if files.kind != "file" or self._setting.recipe.per_file or not is_numpy(path):
            return False
        if previous and "archives" not in previous and not previous.get("per_file", True):
            return True
        return all("/" not in name and name.endswith(".npy") for name in members(path) or ["/"])


@cache
def _process_scratch() -> str:
    """For a source that is read outside a build, as in a prediction."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(temporary_folder())
