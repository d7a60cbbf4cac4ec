"""How a folder of images is laid out: where its splits and labels are."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from heapq import nsmallest
from typing import Any, NamedTuple
from unicodedata import normalize

from .._errors import DataError
from .._model.observations import names_no_class
from .._model.recipe import Recipe
from .._model.recipe.amounts import everyday_splits, split_and_affix, standard_split

DEEPER = "/"  # ends the key of files below the depth that is kept

_MAX_DEPTH = 10
_MAX_FOLDERS = 300_000
_MAX_WORDS = 1000
_MAX_WORDY_FOLDERS = 256
_NUMBERED = re.compile(r"([^\W\d_][^\d]*?)[ _.-]*[ _.(-]\d[\d _.()-]*(?:\(?copy\)?[ \d]*)?\.\w+")
_CAMERA_WORDS = frozenset(
    {"img", "image", "dsc", "dscn", "dscf", "pxl", "photo", "pic", "picture", "frame", "scan"}
    | {"screenshot", "screen shot", "mvimg", "pano", "dji", "gopr", "whatsapp image", "file"}
)
_NO_CLASS = ("images", "test", "unknown", "unlabeled", "unlabelled")
_OTHER_SPLITS = ("pred", "predict", "prediction", "eval", "holdout")

Key = tuple[str, ...]


def word_of(name: str) -> str | None:
    """The label in a name such as `dis_001.jpg` or `cat.12.jpg`."""
    match = _NUMBERED.fullmatch(name)
    return match[1] if match else None


def pattern_label(pattern: str, path: str) -> str | None:
    """A pattern with a slash is about the relative path, and any other about the file's name."""
    match = re.search(pattern, path if "/" in pattern else path.rpartition("/")[2])
    return (match and match[1]) or None


def labels_are_given(recipe: Recipe) -> bool:
    return bool(recipe.unlabelled or recipe.label_pattern) or recipe.label_value is not None


class SplitsOrClasses(DataError):
    """Only some of the folders under `top` are named like splits."""

    def __init__(self, top: Key, splits: dict[str, str], others: list[str]) -> None:
        super().__init__(top, splits, others)
        self.top, self.splits, self.others = top, splits, others

    def __str__(self) -> str:
        return (
            f"The source has the split folders {_listed(self.splits)} beside "
            f"{_listed(self.others)}, so they could be splits or classes."
        )


@dataclass
class Tree:
    """The images under one root, by folder. Many folders are kept to a lesser depth."""

    depth: int = _MAX_DEPTH
    images: Counter[Key] = field(default_factory=Counter)
    named: Counter[Key] = field(default_factory=Counter)  # those with a label in their name
    words: dict[Key, set[str]] = field(default_factory=dict)  # those labels, for some folders

    def add(self, name: str, recipe: Recipe) -> None:
        *folders, file = name.split("/")
        key = _cut(tuple(folders), self.depth)
        self.images[key] += 1
        word = pattern_label(recipe.label_pattern, name) if recipe.label_pattern else word_of(file)
        if word:
            self.named[key] += 1
            words = self.words.setdefault(key, set())
            if len(words) <= _MAX_WORDS:
                words.add(word)

    def __add__(self, other: "Tree") -> "Tree":
        # Names give labels only where there are no class folders: near the top, or in a split.
        wordy = nsmallest(
            _MAX_WORDY_FOLDERS,
            {*self.words, *other.words},
            key=lambda key: (bool(key) and not split_and_affix(key[-1]), len(key), key),
        )
        words = {
            key: set([*self.words.get(key, set()) | other.words.get(key, set())][: _MAX_WORDS + 1])
            for key in wordy
        }
        tree = Tree(
            min(self.depth, other.depth),
            self.images + other.images,
            self.named + other.named,
            words,
        )
        if self.depth != other.depth:
            tree = tree._at(tree.depth)
        while len(tree.images) > _MAX_FOLDERS:
            tree = tree._at(tree.depth - 1)
        return tree

    def _at(self, depth: int) -> "Tree":
        tree = Tree(depth, words={k: v for k, v in self.words.items() if len(k) <= depth})
        for mine, theirs in ((self.images, tree.images), (self.named, tree.named)):
            for key, count in mine.items():
                theirs[_cut(key, depth)] += count
        return tree

    def under(self, top: Key) -> Counter[str | None]:
        """Images by the next folder down. None is for those directly in `top`."""
        found = Counter[str | None]()
        for key, count in self.images.items():
            if key[: len(top)] == top:
                found[key[len(top)] if len(key) > len(top) else None] += count
        return found

    def folders(self, top: Key) -> list[str]:
        return sorted(name for name in self.under(top) if name)

    def is_nested(self, top: Key, strays: bool = False) -> bool:
        """Whether the images are in subfolders. Beside several classes, a few may be `strays`."""
        inside = self.under(top)
        below = [key for key in self.images if key[: len(top)] == top != key]
        branches = len(below) > 1 or any(len(self.words.get(key, ())) > 1 for key in below)
        allowed = strays and branches and _are_strays(inside[None], inside.total())
        return DEEPER not in inside and (allowed or not inside[None])


def _are_strays(count: int, total: int) -> bool:
    """Whether so many images could be logos or previews."""
    return count <= total / 10 or (count == 1 and total > 6)


def _cut(key: Key, depth: int) -> Key:
    return key if len(key) <= depth else (*key[:depth], DEEPER)


class Zone(NamedTuple):
    """A split's folder, or the whole of a source that has none."""

    split: str | None
    labels: str  # folders, letters (folders in `a/`, `b/`), names, pattern, value or none
    wrappers: Key = ()  # the folders between it and its classes

    @property
    def class_level(self) -> int | None:
        """How far below the wrappers the class folders are, if there are any."""
        return {"folders": 0, "letters": 1}.get(self.labels)


@dataclass(frozen=True)
class FolderLayout:
    top: Key  # the folders that wrap it all
    zones: dict[str, Zone]  # by the name of the split's folder, or one under ""
    # False for a dataset from before everyday split names, inner wrappers and NFC were known.
    is_current: bool = True

    @property
    def is_split(self) -> bool:
        return "" not in self.zones

    def start_of(self, zone: str) -> Key:
        return (*self.top, *filter(None, [zone]), *self.zones[zone].wrappers)

    def reads_like(self, other: "FolderLayout") -> bool:
        """Whether both give every file the same split and label."""
        return self.zones.keys() == other.zones.keys() and all(
            (zone.split, zone.labels) == (other.zones[name].split, other.zones[name].labels)
            and (zone.class_level is None or self.start_of(name) == other.start_of(name))
            for name, zone in self.zones.items()
        )

    def to_json(self) -> dict[str, Any]:
        labels = {name: zone.labels for name, zone in self.zones.items()}
        stored = {"top": list(self.top), "split": self.is_split, "labels": labels}
        zones = {name: [zone.split, list(zone.wrappers)] for name, zone in self.zones.items()}
        return stored | ({"zones": zones} if self.is_current else {})

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "FolderLayout":
        zones = {}
        for name, labels in stored["labels"].items():
            split, wrappers = stored.get("zones", {}).get(name, (standard_split(name), ()))
            zones[name] = Zone(split, labels, tuple(wrappers))
        return cls(tuple(stored["top"]), zones, "zones" in stored)


def lay_out(
    tree: Tree, recipe: Recipe, added: bool, known: set[str], previous: FolderLayout | None
) -> FolderLayout:
    """`known` collects the classes seen so far. A refresh keeps what was decided before."""
    current = previous is None or previous.is_current
    top = previous.top if previous else _top(tree, recipe, added, known)
    if added or (previous and not previous.is_split):
        splits = {}
    elif previous:
        splits = _named_splits(tree, top, recipe, current)
    else:
        splits = _splits(tree, top, recipe)
    zones = dict(previous.zones) if previous else {}
    keys = {name: (*top, name) for name in sorted(splits, key=lambda n: splits[n] != "train")}
    # A folder that has siblings in one split is a class in all, also where it is alone.
    siblings = {n for key in keys.values() if len(found := tree.folders(key)) > 1 for n in found}
    if not keys and not (previous and previous.is_split):
        keys = {"": top}
    for name, key in keys.items():
        held_out = added or splits.get(name, "train") != "train"
        if name in zones:
            wrappers = zones[name].wrappers
        elif current and not labels_are_given(recipe) and (name or added):
            wrappers = _wrappers(tree, key, known if held_out else set(), siblings)
        else:
            wrappers = ()
        labels = _labels(tree, (*key, *wrappers), recipe, held_out, known)
        zones.setdefault(name, Zone(splits.get(name), labels, wrappers))
    return FolderLayout(top, zones, current)


def place_of(
    name: str, where: FolderLayout, recipe: Recipe
) -> tuple[str | None, str | None, str | None, str | None]:
    """A file's label and split, or the reason and detail of its rejection."""
    *folders, file = name.split("/")
    top = where.top
    if tuple(folders[: len(top)]) != top:
        return None, None, "no-label", f"it is outside {'/'.join(top)}/; move it there"
    key = "".join(folders[len(top) :][:1]) if where.is_split else ""
    if key not in where.zones:
        return None, None, "no-split", "it is in no split folder; move it into one"
    zone, start = where.zones[key], where.start_of(key)
    split, how = zone.split, zone.labels
    if how == "none":
        return None, split, None, None
    if (level := zone.class_level) is not None:
        inside = tuple(folders[: len(start)]) == start
        label = next(iter(folders[len(start) + level :]), None) if inside else None
        lack = "it is in no class folder; move it into one"
    elif how == "names":
        label, lack = word_of(file), "its name is not LABEL_NUMBER; see --label-pattern"
    elif how == "pattern":
        label = pattern_label(recipe.label_pattern or "", name)
        lack = "--label-pattern does not match it"
    else:
        label, lack = recipe.label_value, "--label-value is empty"
    if not label:
        return None, split, "no-label", lack
    if where.is_current and not label.isascii() and label not in (recipe.classes or ()):
        label = _composed(label)
        label = next((each for each in recipe.classes or () if _composed(each) == label), label)
    return label, split, None, None


def _top(tree: Tree, recipe: Recipe, added: bool, known: set[str]) -> Key:
    """An archive often unpacks into one more folder, which is neither a class nor a split."""
    top: Key = ()
    strays = not labels_are_given(recipe)
    while len(folders := tree.folders(top)) == 1 and tree.is_nested(top, strays):
        deeper = (*top, folders[0])
        holds_splits = len(set(everyday_splits(tree.folders(deeper)).values())) > 1
        if standard_split(folders[0]) and not holds_splits:
            break
        if not tree.is_nested(deeper, strays) or (added and _composed(folders[0]) in known):
            break
        top = deeper
    return top


def _wrappers(tree: Tree, key: Key, known: set[str], siblings: set[str]) -> Key:
    """The folders in a split that only wrap another, as in `train/train/cat`."""
    chain: Key = ()
    while len(folders := tree.folders((*key, *chain))) == 1:
        [only] = folders
        if _composed(only) in known or only in siblings:
            return chain
        if not tree.is_nested((*key, *chain), strays=True):
            break
        if not tree.is_nested((*key, *chain, only), strays=True):
            if only in key[-1:] and tree.is_nested((*key, *chain)):  # as in `test/test/1.jpg`
                return (*chain, only)
            break
        chain += (only,)
    if len(folders) > 1 and (not known or not known.isdisjoint(map(_composed, folders))):
        return chain
    return chain if all(names_no_class(n) or n in key[-1:] for n in chain) else ()


def _named_splits(tree: Tree, top: Key, recipe: Recipe, everyday: bool) -> dict[str, str]:
    folders = tree.folders(top)
    standard = {name: split for name in folders if (split := standard_split(name))}
    found = everyday_splits(folders) if everyday else standard
    # Options that give the labels and the splits, or take these folders for labels, are obeyed.
    dealt = recipe.split == "none" or set(recipe.split or ()) & set(found.values()) - {"train"}
    pattern = recipe.label_pattern or ""
    as_labels = "/" in pattern and any(
        pattern_label(pattern, "/".join([*key, "1.jpg"])) in found for key in tree.images
    )
    if found == standard or as_labels or (dealt and labels_are_given(recipe)):
        return standard
    # `seg_pred` beside `seg_train` and `seg_test` is one more split.
    affix = max((split_and_affix(name) or ("", ""))[1] for name in found).split()
    for name in folders if affix else ():
        own = [word for word in re.split(r"[\W_]+", name.lower()) if word not in affix]
        if len(own) == 1 and own[0] in _OTHER_SPLITS:
            found[name] = own[0]
    return found


def _splits(tree: Tree, top: Key, recipe: Recipe) -> dict[str, str]:
    splits = _named_splits(tree, top, recipe, True)
    others = [name for name in tree.folders(top) if name not in splits]
    if not splits or not others:
        return splits
    # `train` is also a vehicle. Among many folders of images it is a class like the rest.
    nested = all(None not in tree.under((*top, name)) for name in splits)
    standard = sum(map(bool, map(standard_split, splits)))
    # A pattern about the whole path says what the folders mean.
    settled = "/" in (recipe.label_pattern or "") or (not standard and labels_are_given(recipe))
    if settled or len(others) > 3 or (standard < 2 and not nested):
        return {}
    raise SplitsOrClasses(top, splits, others)


def _labels(tree: Tree, key: Key, recipe: Recipe, held_out: bool, known: set[str]) -> str:
    inside = tree.under(key)
    named = sum(count for each, count in tree.named.items() if each[: len(key)] == key)
    if recipe.unlabelled:
        return "none"
    if recipe.label_value is not None:
        return "value"
    if recipe.label_pattern:
        return "pattern" if named or not held_out else "none"
    folders = {_composed(name) for name in inside if name}
    if len(folders) == 1 and tree.is_nested(key, strays=True) and not folders <= known:
        [only] = tree.folders(key)[:1]
        no_class = held_out and known and (only.lower() in _NO_CLASS or names_no_class(only))
        if no_class and known.isdisjoint(map(_composed, tree.words.get((*key, only), ()))):
            return "none"
        if _are_labels(tree, (*key, only), inside[only], held_out, known):
            return "names"
        if no_class:
            return "none"
    if not folders & known and (classes := _in_letter_folders(tree, key)):
        known.update(classes)
        return "letters"
    if folders:
        known.update(folders)
        return "folders"
    return "names" if _are_labels(tree, key, inside[None], held_out, known) else "none"


def _in_letter_folders(tree: Tree, key: Key) -> set[str]:
    """The classes, if they are filed under their first letters: `a/attic`, `a/arch`, `b/barn`."""
    below = {each[len(key) :][:2] for each in tree.images if each[: len(key)] == key} - {()}
    filed = all(
        len(path) == 2 and path[0].lower() == path[1][0].lower() and path[1][:2].isalpha()
        for path in below
    )
    return {_composed(path[1]) for path in below} if filed and len(below) > 1 else set()


def _are_labels(tree: Tree, key: Key, images: int, held_out: bool, known: set[str]) -> bool:
    words = set(map(_composed, tree.words.get(key, ())))
    if not _are_strays(images - tree.named[key], images) or not words or len(words) > _MAX_WORDS:
        return False
    if held_out and words & known:
        return True
    if not 2 <= len(words) <= max(2, images / 2) or {w.lower() for w in words} & _CAMERA_WORDS:
        return False
    known.update(words)
    return True


def class_folders(tree: Tree, layout: FolderLayout) -> dict[Key, Counter[Key]]:
    """For each folder that is a class, its images by the path of folders below it."""
    found: dict[Key, Counter[Key]] = {}
    for name, zone in layout.zones.items():
        start = layout.start_of(name)
        for key, count in tree.images.items() if zone.class_level is not None else ():
            depth = len(start) + (zone.class_level or 0) + 1
            if key[: len(start)] == start and len(key) >= depth:
                found.setdefault(key[:depth], Counter())[key[depth:]] = count
    return found


def _composed(name: str) -> str:
    """macOS writes an accent as a character of its own, which must not make another class."""
    return normalize("NFC", name)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"{name}/" for name in names)
