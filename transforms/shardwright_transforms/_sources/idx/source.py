"""Sets of idx files, as stacks of arrays."""

from dataclasses import replace

from ..._errors import DataError
from ..._model.source import Root
from ..arrays.naming import UNNAMED, without_split, words
from ..arrays.roles import assign
from ..arrays.source import relative
from ..arrays.stacked import StackedArrays, in_splits
from ..arrays.stacks import Stack, StackedArray
from . import idx_stem
from .header import header


class IdxFiles(StackedArrays):
    kind = "idx"
    title = "idx arrays"

    def _stacks(self, root: Root) -> tuple[list[Stack], dict[str, str]]:
        names, ignored = self._listing(root, lambda name: idx_stem(name) is not None)
        sets: dict[str | None, dict[str, str]] = {}
        for name in sorted(names, key=lambda name: (name.count("/"), len(name), name)):
            split, kind = _meaning(name)
            first = sets.setdefault(split, {}).setdefault(kind, name)
            if first != name and _unpacked(first) != _unpacked(name):
                raise DataError(
                    f"{root.files.path(first)} and {name} are of different sets. Choose one with a "
                    f"pattern as SOURCE, as in '{root.files.folder}/emnist-digits-*'."
                )
            if first != name:
                ignored[name] = f"another form of {first}"
        stacks = [self._set(found, root, split) for split, found in sets.items()]
        return in_splits([stack for stack in stacks if stack.parts], root), ignored

    def _set(self, found: dict[str, str], root: Root, split: str | None) -> Stack:
        arrays = {kind: header(root.files.path(name)) for kind, name in found.items()}
        file = found[min(found)]
        if UNNAMED in arrays and len(arrays[UNNAMED].shape) == 3:
            grey = arrays.pop(UNNAMED)
            arrays["image"] = replace(grey, shape=(*grey.shape, 1))
        roles = assign(arrays, self.setting, root.files.path(file), per_file=False)
        parts = {role: StackedArray(name, arrays[name]) for role, name in roles.items()}
        return Stack(relative(root, file), parts, frozenset(arrays), split, self._label_in(file))


def _meaning(name: str) -> tuple[str | None, str]:
    """The split, and whether the file has the data or the labels."""
    own = words((idx_stem(name) or name).lower().replace("t10k", "test"))
    split = without_split("_".join([*own, *name.split("/")[:-1]]))[0]
    return split, "label" if {"label", "labels"} & set(own) else UNNAMED


def _unpacked(name: str) -> tuple[str | None, ...]:
    """The same for a download, and for the file or the folder that it unpacks to."""
    return *(each for each in name.split("/")[:-1] if idx_stem(each) is None), idx_stem(name)
