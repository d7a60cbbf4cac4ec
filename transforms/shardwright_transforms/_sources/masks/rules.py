"""Rules that say which file is the mask of which image, by their names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple
from unicodedata import normalize

from ..._model.recipe.amounts import split_and_affix, standard_split

_SPLIT_WORD = re.compile(
    r"(?<![a-z])(train|val|test)(?:ing|idation|id)?(?=[^a-z]|$|annot|mask|label|im|gt|set|data)"
)


class Side(NamedTuple):
    """What the names of all images, or of all masks, have that the others lack."""

    folders: tuple[str, ...] = ()  # consecutive ones, anywhere in the path
    prefix: str = ""
    suffix: str = ""  # before the ending
    ending: str = ""  # only where nothing else tells them apart

    def pattern(self) -> str:
        return "/".join([*self.folders, f"{self.prefix}*{self.suffix}{self.ending}"])


class Rule(NamedTuple):
    image: Side
    mask: Side

    def __str__(self) -> str:
        return f"{self.image.pattern()} with masks {self.mask.pattern()}"

    @classmethod
    def from_json(cls, sides: Sequence[Sequence[Any]]) -> "Rule":
        return cls(*(Side(tuple(folders), *rest) for folders, *rest in sides))


class File(NamedTuple):
    """An image file. `is_mask` is None unless --masks says which are."""

    name: str
    is_mask: bool | None = None


class Match(NamedTuple):
    """A file under the rules."""

    name: str
    is_mask: bool
    key: str  # what its name shares with its partner's
    place: tuple[str, ...]  # its folders, less those of the rule and of splits
    rules: frozenset[int]


def parts_of(name: str) -> tuple[tuple[str, ...], str, str]:
    """A path's folders, stem and ending."""
    *folders, file = normalize("NFC", name).split("/")
    stem, dot, ending = file.rpartition(".")
    return tuple(folders), stem if dot else file, dot + ending.lower() if dot else ""


def split_hint(name: str) -> str | None:
    """The split that a path's folders hint at, even in a name such as `trainannot`."""
    found = _SPLIT_WORD.findall(name.rpartition("/")[0].lower().replace("trainval", ""))
    return standard_split(found[-1]) if found else None


def is_split_folder(folder: str) -> bool:
    return (found := split_and_affix(folder)) is not None and not found[1]


def match(file: File, rules: Sequence[Rule]) -> Match | None:
    """By the side that fits it most closely, since `*.png` also fits `1_mask.png`."""
    folders, stem, ending = parts_of(file.name)
    fits: dict[tuple[int, int, bool], list[tuple[int, Side]]] = {}
    for number, rule in enumerate(rules):
        for is_mask, side in enumerate(rule):
            end = _end_of(side.folders, folders)
            if end is not None and file.is_mask in (None, is_mask) and _fits(side, stem, ending):
                length = sum(map(len, (*side.folders, *side[1:])))
                fits.setdefault((end, length, bool(is_mask)), []).append((number, side))
    if not fits:
        return None
    end, _, is_mask = best = max(fits)
    side = fits[best][0][1]
    rest = (*folders[: end - len(side.folders)], *folders[end:])
    place = tuple(folder.casefold() for folder in rest if not is_split_folder(folder))
    key = stem[len(side.prefix) : len(stem) - len(side.suffix)]
    return Match(file.name, is_mask, key, place, frozenset(number for number, _ in fits[best]))


def partners(group: Iterable[Match]) -> Iterator[tuple[Match, list[Match]]]:
    """Each image with its masks, of files whose keys differ at most in case."""
    images, masks = list[Match](), defaultdict[tuple[str, ...], list[Match]](list)
    for each in group:
        (masks[each.place] if each.is_mask else images).append(each)
    for image in images:
        found = [mask for mask in masks.get(image.place, ()) if _may_pair(image, mask)]
        if not found and len(images) == 1:  # one side has subfolders, and the other is flat
            nested = (m for place in masks if _is_within(place, image.place) for m in masks[place])
            found = [mask for mask in nested if _may_pair(image, mask)]
        same_split = [m for m in found if split_hint(m.name) == split_hint(image.name)] or found
        yield image, [mask for mask in same_split if mask.key == image.key] or same_split


def pairs_among(files: Iterable[File], rules: Sequence[Rule]) -> dict[str, str]:
    """The mask of each image that has one, for a sample of files."""
    groups = defaultdict(list)
    for found in filter(None, (match(file, rules) for file in files)):
        groups[found.key.casefold()].append(found)
    found_pairs = (pair for group in groups.values() for pair in partners(group))
    return {image.name: masks[0].name for image, masks in found_pairs if masks}


def splits_agree(first: str, second: str) -> bool:
    return len({split_hint(first), split_hint(second)} - {None}) < 2


def _may_pair(image: Match, mask: Match) -> bool:
    return bool(image.rules & mask.rules) and splits_agree(image.name, mask.name)


def _is_within(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    return set(first) <= set(second) or set(second) <= set(first)


def _fits(side: Side, stem: str, ending: str) -> bool:
    lower = stem.lower()
    has_affixes = lower.startswith(side.prefix) and lower[len(side.prefix) :].endswith(side.suffix)
    return has_affixes and side.ending in ("", ending)


@lru_cache(maxsize=1024)
def _for_any_split(folders: tuple[str, ...]) -> tuple[str, ...]:
    """A rule for `train_masks` holds for `val_masks` too."""
    return tuple(_SPLIT_WORD.sub("train", folder.lower()) for folder in folders)


def _end_of(wanted: tuple[str, ...], folders: tuple[str, ...]) -> int | None:
    """Where the last run of the `wanted` folders ends."""
    if not wanted:
        return 0
    wanted, folders = _for_any_split(wanted), _for_any_split(folders)
    ends = range(len(folders), len(wanted) - 1, -1)
    return next((end for end in ends if folders[end - len(wanted) : end] == wanted), None)
