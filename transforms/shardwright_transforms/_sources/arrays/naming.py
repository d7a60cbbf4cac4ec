"""Read splits, feature names and groupings from the names of files and arrays."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from ..._model.recipe.amounts import everyday_splits, standard_split
from ..._model.source import Setting
from ..._model.wording import some
from ..listing import glimpse

ENDINGS = (".npy", ".npz", ".npy.gz")
SHAPES = ".shapes"  # NAME.shapes gives the shape of each example in the flat array NAME
UNNAMED = "data"

_LABELS = frozenset({"y", "label", "labels", "target", "targets"})
_MASKS = frozenset({"mask", "masks"})
_INPUTS = frozenset({"x", "data", "input", "inputs", "features", "image", "images", "img", "imgs"})
# Names that always mean a label array. "target", "mask" and "y" could also be classes.
_NEVER_CLASSES = frozenset({"label", "labels", "targets", "masks"})
_MOST_NAMED_FILES = 16
_SPLITS = "train|test|valid|val"
_JOINED = re.compile(rf"([xy])({_SPLITS})|({_SPLITS})([xy]|data|images|labels?)", re.IGNORECASE)
_NUMBER = re.compile(r"[0-9]+")
_LETTERS = re.compile(r"[^\W\d_]+")


class Named(NamedTuple):
    """What an array's name says. Arrays with one split and key describe the same examples."""

    split: str | None
    key: str
    name: str
    folder: str | None = None  # the class, if folders are classes
    whole: str | None = None  # the name before its split was removed


def is_array_file(name: str) -> bool:
    return name.lower().endswith(ENDINGS)


def stem(name: str) -> str:
    file = name.rpartition("/")[2]
    return re.sub(r"\.np[yz](\.gz)?$", "", file, flags=re.IGNORECASE)


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name)


def without_split(name: str) -> tuple[str | None, str]:
    """`x_train`, `train-x` and `trainX` are the array x of the split train."""
    suffix = SHAPES if name.endswith(SHAPES) else ""
    parts = words(name.removesuffix(suffix))
    for number, word in enumerate(parts):
        joined = _JOINED.fullmatch(word)
        split = standard_split(joined[2] or joined[3] if joined else word)
        if split:
            rest = [joined[1] or joined[4]] if joined else []
            return split, "_".join([*parts[:number], *rest, *parts[number + 1 :]]) + suffix
    return None, name


def label_names(names: Iterable[str], masks: bool) -> list[str]:
    """The names that suggest a label. A match of the whole name wins over one of the last word."""
    names = list(names)
    for known in (_LABELS, _MASKS) if masks else (_LABELS,):
        if found := [name for name in names if name.lower() in known]:
            return found
    last_words = _LABELS - {"y"}
    return [name for name in names if last_words.intersection(words(name.lower())[-1:])]


def looks_per_file(names: Sequence[str]) -> bool:
    """Whether files of these names would hold one example each."""
    if len(names) < 2:
        return False
    top = _shared_folders(names)
    splits = _everyday(names, top)
    paths = [_path(name, top, splits) for name in names]
    stacked_label = any(not f and without_split(n)[1].lower() in _LABELS for _, f, n in paths)
    if (len(names) > _MOST_NAMED_FILES and not stacked_label) or _all_numbered(names, splits):
        return True
    if any(name.endswith(SHAPES) for _, _, name in paths):
        return False
    folders = {tuple(folders) for _, folders, _ in paths}
    return len(folders) > 1 and not all(without_split(name)[0] for _, _, name in paths)


class Namer:
    """Interprets file names. It needs all of a source's names, since they explain each other."""

    def __init__(self, names: Sequence[str], setting: Setting, per_file: bool) -> None:
        self._recipe = setting.recipe
        self._per_file = per_file
        self._top = _shared_folders(names)
        self._splits = _everyday(names, self._top) if takes_everyday_splits(setting) else {}
        self._numbered = per_file or _all_numbered(names, self._splits)
        paths = [
            _path(name, self._top, self._splits)
            for name in names
            if not name.lower().endswith(".npz")
        ]
        self._by_folder = self._are_parts({folders[0] for _, folders, _ in paths if folders})
        self._words = {_last_word(name).lower() for _, _, name in paths}
        self._by_word = self._are_parts(self._words)
        # For each folder, the words that all its file names share, such as `img` or `gt`. They are
        # removed before files are paired into examples.
        self._usual: dict[str, set[str]] = {}
        for _, folders, name in paths if self._by_folder else ():
            own = set(_LETTERS.findall(name.lower()))
            self._usual.setdefault(folders[0] if folders else "", own).intersection_update(own)

    def file(self, name: str) -> Named:
        """Interpret the name of an .npy file."""
        split, folders, own = _path(name, self._top, self._splits)
        if self._by_folder and folders:
            inner, rest = (None, own) if self._per_file else without_split(own)
            rest = _without_words(rest, self._usual.get(folders[0], ()))
            return Named(split or inner, "/".join([*folders[1:], rest]), folders[0])
        if self._recipe.label_pattern or (self._per_file and not self._by_word):
            split = split or (None if self._per_file else without_split(own)[0])
            return Named(split, name, UNNAMED, folders[0] if folders else None)
        whole, (inner, own) = own, without_split(own)
        key = ""
        if self._per_file:
            own, key = _last_word(own), _without_words(own, self._words)
        elif self._numbered:
            suffix = SHAPES if own.endswith(SHAPES) else ""
            key = "_".join(_NUMBER.findall(own))
            own = ("_".join(words(_NUMBER.sub("", own.removesuffix(suffix)))) or UNNAMED) + suffix
        return Named(split or inner, "/".join([*folders, key]), own or UNNAMED, whole=whole)

    def member(self, name: str, member: str, alone: bool) -> Named:
        """Interpret the name of an array in an .npz file. `alone` says that it is the only one."""
        if alone and stem(member) == "arr_0":  # saved without a name, so use the file's
            return self.file(name)
        split, _, own = _path(name, self._top, self._splits)
        inner, rest = without_split(stem(member))
        split = inner or split or without_split(own)[0]
        return Named(split, name, rest or UNNAMED, whole=stem(member))

    def archive(self, name: str) -> Named:
        """Interpret the name of an .npz file that holds one example."""
        split, folders, _ = _path(name, self._top, self._splits)
        return Named(split, name, "", folders[0] if folders else None)

    def _are_parts(self, names: Collection[str]) -> bool:
        """Whether these name the parts of an example, such as data and label, and not classes."""
        lower = {name.lower() for name in names}
        if len(lower) < 2 or len(lower) > _MOST_NAMED_FILES:
            return False
        asked = {self._recipe.label_column, *(self._recipe.columns or ())}
        if any(name and name.lower() in lower for name in asked) or lower & _NEVER_CLASSES:
            return True
        return bool(lower & (_LABELS | _MASKS) and lower & _INPUTS)


def settled(found: Sequence[Named]) -> Sequence[Named]:
    """Correct each array's split in the light of the other arrays.

    Beside `x_test`, a plain `x` is in `train`. Beside `age`, `test_score` is in no split: the word
    is part of its name.
    """
    plain = {each.name.casefold() for each in found if not each.split}
    held = {each.name.casefold() for each in found if each.split}
    splits = {each.split for each in found if each.split}
    if not plain or not held:
        return found
    if held & {*plain, UNNAMED} and "train" not in splits:
        return [each._replace(split=each.split or "train") for each in found]
    if len(splits) == 1 and not held & plain and all(e.whole != e.name for e in found if e.split):
        return [each._replace(split=None, name=each.whole or each.name) for each in found]
    return found


def natural_order(text: str) -> str:
    """A sort key that puts `9` before `10`."""
    return _NUMBER.sub(lambda number: number[0].zfill(20), text)


def takes_everyday_splits(setting: Setting) -> bool:
    """Whether names such as `training_set` count as splits.

    They do not for a dataset built before such names were recognised, nor when --label-pattern
    matches folders, since it then says what they mean.
    """
    known = not setting.previous or setting.previous.get("everyday_splits", False)
    return known and "/" not in (setting.recipe.label_pattern or "")


def passed_over_splits(setting: Setting) -> Iterator[str]:
    """Warn when a refresh ignores split names that a new build would recognise."""
    if setting.predicting or takes_everyday_splits(setting):
        return
    seen = glimpse(setting.roots[0], setting)
    names = list(filter(is_array_file, (*seen.top_files, *seen.deeper_files)))
    found = _everyday(names, _shared_folders(names)) if names else {}
    if takes_everyday_splits(replace(setting, previous=None)) and not all(
        map(standard_split, found)
    ):
        yield (
            f"This dataset keeps its reading, but a new build would take {some(found)} for splits. "
            "To get that, build a new dataset."
        )


def _everyday(names: Sequence[str], top: int) -> dict[str, str]:
    """Map folders such as `training_set`, or else files such as `trainset.npz`, to their splits."""
    folders = {folder for name in names for folder in name.split("/")[top:-1][:2]}
    stems = everyday_splits(map(stem, names)) if len(names) <= _MOST_NAMED_FILES else {}
    return everyday_splits(folders) or {n: s for n, s in stems.items() if not without_split(n)[0]}


def _path(name: str, top: int, splits: dict[str, str]) -> tuple[str | None, list[str], str]:
    """Divide a path into its split, its other folders and its stem.

    The first `top` folders, which all files share, are left out.
    """
    folders, own = name.split("/")[top:-1], stem(name)
    for number, folder in enumerate(folders[:2]):
        if split := standard_split(folder) or splits.get(folder):
            return split, folders[:number] + folders[number + 1 :], own
    return None, folders, splits.get(own, own)


def _shared_folders(names: Sequence[str]) -> int:
    pairs = zip(*(name.split("/")[:-1] for name in (min(names), max(names))), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _all_numbered(names: Sequence[str], splits: dict[str, str]) -> bool:
    by_split: dict[str | None, set[tuple[str, ...]]] = {}
    for name in names:
        split, _, own = _path(name, 0, splits)
        if not (numbers := tuple(_NUMBER.findall(own))):
            return False
        by_split.setdefault(split or without_split(own)[0], set()).add(numbers)
    return any(len(found) > 1 for found in by_split.values())


def _last_word(name: str) -> str:
    found = _LETTERS.findall(without_split(name)[1])
    known = [word for word in found if word.lower() in _LABELS | _MASKS]
    return str((known or found or [UNNAMED])[-1])


def _without_words(name: str, unwanted: Collection[str]) -> str:
    parts = re.findall(r"[^\W\d_]+|\d+", name)
    return "_".join(part for part in parts if part.lower() not in unwanted)
