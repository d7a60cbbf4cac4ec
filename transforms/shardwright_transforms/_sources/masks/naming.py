"""One set of names for the files of SOURCE, of `--add-split` and of `--masks`."""

from dataclasses import dataclass

from ... import _storage as storage
from ..._model.source import Root, Setting
from ..._storage.patterns import Selection
from .rules import File


@dataclass(frozen=True)
class Naming:
    """An image's name is its id: its path in SOURCE, or in an added split after that split."""

    roots: tuple[Root, ...]  # with --masks last, if that lies outside the others
    prefixes: tuple[str, ...]
    masks: Selection | None

    @classmethod
    def of(cls, setting: Setting) -> "Naming":
        roots, masks = setting.roots, setting.masks
        prefixes = [f"{root.split}/" if root.split else "" for root in roots]
        folders = [root.files.folder + "/" for root in roots if root.files.kind == "folder"]
        if masks and not (masks.folder + "/").startswith(tuple(folders)):
            roots += (Root(masks),)
            prefixes.append(f"../{storage.basename(masks.folder).rstrip(':')}/")
        return cls(roots, tuple(prefixes), masks)

    def file(self, root: Root, name: str) -> File:
        whole = self.prefixes[self.roots.index(root)] + name
        if self.masks is None:
            return File(whole)
        path, start = root.files.path(name), self.masks.folder + "/"
        return File(whole, path.startswith(start) and self.masks.names(path[len(start) :]))

    def is_listed_twice(self, root: Root, file: File) -> bool:
        """Whether a mask that a pattern as SOURCE takes in has a root of its own too."""
        return bool(file.is_mask) and self.roots[-1].files == self.masks != root.files

    def root_of(self, name: str) -> Root:
        fitting = (n for n, prefix in enumerate(self.prefixes) if name.startswith(prefix))
        return self.roots[max(fitting)]

    def path(self, name: str) -> str:
        root = self.root_of(name)
        return root.files.path(name.removeprefix(self.prefixes[self.roots.index(root)]))
