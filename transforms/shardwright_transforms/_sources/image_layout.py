"""How a folder of images is laid out: where its splits and labels are."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from .._errors import DataError
from .._model.recipe import Recipe
from .._model.recipe.amounts import standard_split

DEEPER = "/"  # ends the key of files below the depth that is kept

_MAX_DEPTH = 4
_MAX_FOLDERS = 300_000
_MAX_WORDS = 1000
_NUMBERED = re.compile(r"([^\W\d_][^\d]*?)[ _.-]*[ _.(-]\d[\d _.()-]*(?:\(?copy\)?[ \d]*)?\.\w+")
_CAMERA_WORDS = frozenset(
    {"img", "image", "dsc", "dscn", "dscf", "pxl", "photo", "pic", "picture", "frame", "scan"}
    | {"screenshot", "screen shot", "mvimg", "pano", "dji", "gopr", "whatsapp image", "file"}
)

Key = tuple[str, ...]


def word_of(name: str) -> str | None:
    """The label in a name such as `dis_001.jpg` or `cat.12.jpg`."""
    match = _NUMBERED.fullmatch(name)
    return match[1] if match else None


def pattern_label(pattern: str, path: str) -> str | None:
    """A pattern with a slash is about the relative path, and any other about the file's name."""
    match = re.search(pattern, path if "/" in pattern else path.rpartition("/")[2])
    return (match and match[1]) or None


@dataclass
class Tree:
    """The images under one root, by folder. Many folders are kept to a lesser depth."""

    depth: int = _MAX_DEPTH
    images: Counter[Key] = field(default_factory=Counter)
    named: Counter[Key] = field(default_factory=Counter)  # those with a label in their name
    words: dict[Key, set[str]] = field(default_factory=dict)  # near the top only

    def add(self, name: str, recipe: Recipe) -> None:
        *folders, file = name.split("/")
        key = _cut(tuple(folders), self.depth)
        self.images[key] += 1
        word = pattern_label(recipe.label_pattern, name) if recipe.label_pattern else word_of(file)
        if word:
            self.named[key] += 1
            if not folders or standard_split(folders[-1]) or len(folders) == 1:
                words = self.words.setdefault(key, set())
                if len(words) <= _MAX_WORDS:
                    words.add(word)

    def __add__(self, other: "Tree") -> "Tree":
        words = dict(self.words)
        for key, more in other.words.items():
            words[key] = set([*words.get(key, set()) | more][: _MAX_WORDS + 1])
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


def _cut(key: Key, depth: int) -> Key:
    return key if len(key) <= depth else (*key[:depth], DEEPER)


def lay_out(
    tree: Tree, recipe: Recipe, added: bool, known: set[str], previous: dict[str, Any] | None
) -> dict[str, Any]:
    """`top`, the folder that matters; whether it is `split`; and by split, its `labels`.

    `known` collects the classes seen so far. A refresh keeps what was decided before.
    """
    top = tuple(previous["top"]) if previous else _top(tree)
    folders = sorted(name for name in tree.under(top) if name)
    # A pattern about the whole path says what the folders mean, if that is in doubt.
    settled = "/" in (recipe.label_pattern or "")
    split = previous["split"] if previous else not added and _is_split(tree, top, folders, settled)
    zones = {"": top}
    if split:
        standard = [name for name in folders if standard_split(name)]
        standard.sort(key=lambda name: standard_split(name) != "train")
        zones = {name: (*top, name) for name in standard}
    labels = dict(previous["labels"]) if previous else {}
    for name, key in zones.items():
        held_out = added or (split and standard_split(name) != "train")
        found = _labels(tree, key, recipe, held_out, known)
        labels.setdefault(name, found)
    return {"top": list(top), "split": split, "labels": labels}


def place_of(
    name: str, where: dict[str, Any], recipe: Recipe
) -> tuple[str | None, str | None, str | None, str | None]:
    """A file's label and split, or the reason and detail of its rejection. See `lay_out`."""
    *folders, file = name.split("/")
    top, zone = where["top"], ""
    if folders[: len(top)] != top:
        return None, None, "no-label", f"it is outside {'/'.join(top)}/; move it there"
    folders = folders[len(top) :]
    if where["split"]:
        if not folders or folders[0] not in where["labels"]:
            return None, None, "no-split", "it is in no split folder; move it into one"
        zone, *folders = folders
    split, how = standard_split(zone), where["labels"][zone]
    if how == "none":
        return None, split, None, None
    if how == "folders":
        label, lack = (
            folders[0] if folders else None,
            "it is in no class folder; move it into one",
        )
    elif how == "names":
        label, lack = word_of(file), "its name is not LABEL_NUMBER; see --label-pattern"
    elif how == "pattern":
        label = pattern_label(recipe.label_pattern or "", name)
        lack = "--label-pattern does not match it"
    else:
        label, lack = recipe.label_value, "--label-value is empty"
    if not label:
        return None, split, "no-label", lack
    return label, split, None, None


def _top(tree: Tree) -> Key:
    """An archive often unpacks into one more folder, which is neither a class nor a split."""
    top: Key = ()
    while len(inside := list(tree.under(top))) == 1 and inside[0] not in (None, DEEPER):
        assert inside[0] is not None
        deeper = (*top, inside[0])
        if standard_split(inside[0]) or set(tree.under(deeper)) & {None, DEEPER}:
            break
        top = deeper
    return top


def _is_split(tree: Tree, top: Key, folders: list[str], settled: bool) -> bool:
    standard = [name for name in folders if standard_split(name)]
    others = [name for name in folders if not standard_split(name)]
    if not standard or not others:
        return bool(standard)
    # `train` is also a vehicle. Among many folders of images it is a class like the rest.
    nested = all(None not in tree.under((*top, name)) for name in standard)
    if settled or len(others) > 3 or (len(standard) == 1 and not nested):
        return False
    raise DataError(
        f"The source has the split folders {_listed(standard)} beside {_listed(others)}, so they "
        "could be splits or classes. Give the `train` folder as SOURCE and each other split with "
        "--add-split NAME=PATH, or take classes from folders with --label-pattern '^([^/]+)/'."
    )


def _labels(tree: Tree, key: Key, recipe: Recipe, held_out: bool, known: set[str]) -> str:
    inside = tree.under(key)
    named = sum(count for each, count in tree.named.items() if each[: len(key)] == key)
    if recipe.unlabelled:
        return "none"
    if recipe.label_value is not None:
        return "value"
    if recipe.label_pattern:
        return "pattern" if named or not held_out else "none"
    folders = {name for name in inside if name}
    if len(folders) == 1 and None not in inside:
        [only] = folders
        if held_out and known and only not in known and only.lower() in _NO_CLASS:
            return "none"
        if only not in known and _are_labels(tree, (*key, only), inside[only], held_out, known):
            return "names"
    if folders:
        known.update(folders)
        return "folders"
    return "names" if _are_labels(tree, key, inside[None], held_out, known) else "none"


_NO_CLASS = ("images", "test", "unknown", "unlabeled", "unlabelled")


def _are_labels(tree: Tree, key: Key, images: int, held_out: bool, known: set[str]) -> bool:
    words = tree.words.get(key, set())
    if tree.named[key] < 0.9 * images or not words or len(words) > _MAX_WORDS:
        return False
    if held_out and words & known:
        return True
    if not 2 <= len(words) <= max(2, images / 2) or {w.lower() for w in words} & _CAMERA_WORDS:
        return False
    known.update(words)
    return True


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"{name}/" for name in names)
