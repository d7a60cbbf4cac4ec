"""Archives, shown to every kind of source as the folder that they would unpack to."""

import atexit
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from ... import _storage as storage
from ..._errors import DataError
from ..._model.source import Layout, Root, Setting
from ..._runtime.temporary import temporary_folder
from ..._storage import Entry
from ..._storage.mounts import MARK, mount_of
from ..._storage.patterns import Selection, select
from ..listing import entries
from .arranging import is_note
from .containers import container_of

if TYPE_CHECKING:
    from .indexing import Mounted

# Files with these endings are no source without other files, so a folder of archives may have them.
_COMPANIONS = (".txt", ".json", ".yaml", ".yml", ".names", ".py", ".sh")
_MAX_COMPANIONS = 10_000
_MAX_NESTING = 2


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
    if not setting.mounts:
        return layout
    detected = layout.detected | {"wrappers": list(setting.wrappers)}
    return replace(layout, detected=detected, doubts=(*setting.doubts, *layout.doubts))


def scratch_of(setting: Setting) -> str:
    return setting.scratch or _process_scratch()


class Mounter:
    """Finds what paths name, and mounts the archives that they name or lead into."""

    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._mounted: dict[str, Mounted] = {}

    def select(self, path: str) -> Selection | None:
        """As `patterns.select`, but also for `photos.zip/train` and `photos.zip::/train`."""
        path = storage.absolute(path)
        if self._setting.predicting and mount_of(path):  # `predict` has just mounted it
            return select(path)
        outer, mark, inner = (path + "/").rpartition(MARK + "/")
        files = self.select(outer) if mark else None
        if files and (mounted := self._mount(files, False)):
            return select(storage.join(mounted.mount.folder, inner).rstrip("/"))
        if files := select(path):
            return files
        outer = storage.parent(path)
        while "/" in outer[1:] and not container_of(outer):
            outer = storage.parent(outer)
        files = self.select(outer) if container_of(outer) else None
        if not (files and (mounted := self._mount(files, False))):
            return None
        inner = path[len(outer) + 1 :] + "/"
        for wrapper in mounted.wrappers:
            inner = "" if f"{wrapper}/".startswith(inner) else inner.removeprefix(wrapper + "/")
        return select(storage.join(mounted.mount.folder, inner).rstrip("/"))

    def unpacked(self, files: Selection, added: bool = False) -> Selection:
        """The folder that stands for `files`, if they are archives."""
        for _ in range(_MAX_NESTING):
            if not (mounted := self._mount(files, added)):
                break
            files = Selection("folder", mounted.mount.folder)
        return files

    def applied(self, roots: tuple[Root, ...]) -> Setting:
        """The setting with these roots, in which archives, also as --image-root, are folders."""
        roots = tuple(Root(self.unpacked(files, bool(split)), split) for files, split in roots)
        recipe = self._setting.recipe
        if recipe.image_root and not storage.is_dir(recipe.image_root):
            files = self.select(recipe.image_root)
            if files and (files := self.unpacked(files)).kind == "folder":
                recipe = recipe.model_copy(update={"image_root": files.folder})
        return replace(self.with_roots(roots), recipe=recipe)

    def with_roots(self, roots: tuple[Root, ...]) -> Setting:
        """The setting with these roots, and with what has been mounted so far."""
        mounted = self._mounted.values()
        return replace(
            self._setting,
            roots=roots,
            mounts=tuple(each.mount for each in mounted),
            wrappers=tuple(sorted({name for each in mounted for name in each.wrappers})),
            doubts=tuple(doubt for each in mounted for doubt in each.doubts),
        )

    def _mount(self, files: Selection, added: bool) -> "Mounted | None":
        folder = files.path(files.pattern).rstrip("/") + MARK
        if folder not in self._mounted:
            found = archives_in(files, self._setting)
            if not found or self._is_npz(files):
                return None
            from .indexing import mount

            made = mount(folder, files, found, self._setting, added)
            if not any(storage.children(folder)):
                raise DataError(f"{folder.removesuffix(MARK)} holds no files. Check the download.")
            self._mounted[folder] = made
        return self._mounted[folder]

    def _is_npz(self, files: Selection) -> bool:
        """An .npz file is a zip of .npy files, and may have any name."""
        from ..arrays.files import is_numpy, members

        path, previous = files.path(files.pattern), self._setting.previous
        if files.kind != "file" or self._setting.recipe.per_file or not is_numpy(path):
            return False
        if previous and "wrappers" not in previous and not previous.get("per_file", True):
            return True
        return all("/" not in name and name.endswith(".npy") for name in members(path) or ["/"])


@cache
def _process_scratch() -> str:
    """For a source that is read outside a build, as in a prediction."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(temporary_folder())
