"""What a source saw in its listing, for the judge of readings."""

import re
import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from heapq import nsmallest
from typing import NamedTuple

from .._storage.patterns import Selection
from .recipe.amounts import split_and_affix

_MAX_GROUPS = 400
_SAMPLE = 8
_MASK = (
    r"masks?|labels?|gt|gtfine|ground.?truths?|segs?|segmentations?(?:class|object)?|annot"
    r"|annotations?|trimaps?|mattes?"
)
MASK_WORD = re.compile(rf"(?<![a-z])(?:{_MASK})(?![a-z])")
_ANY_MASK_WORD = re.compile(rf"(?<![a-z])(?:{_MASK}|anno?|semantic)(?![a-z])")
_NOT_IN_KEY = re.compile(rf"(?<![a-z])(?:{_MASK}|images?|img|jpe?g|png)(?![a-z])|[\W_]")
_LABEL_WORD = re.compile(r"label|annot|split|truth|classes|manifest|(?<![a-z])gt(?![a-z])")
# Names for a folder that say what kind of file it holds, and so name no class.
_CONTAINER = re.compile(
    r"(?:all|jpe?g|png|raw|rgb)?[ _-]?(?:images?|imgs?|photos|pics|pictures|data|dataset|files)"
    r"[\d _-]*|jpe?g|png"
)


def mentions_masks(name: str) -> bool:
    """Also in `trainannot`, `labelIds` or `SegmentationClassAug`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=train)|(?<=val)|(?<=test)", " ", name)
    return bool(_ANY_MASK_WORD.search(f"{name} {spaced}".lower()))


def names_no_class(folder: str) -> bool:
    """Whether a folder is called like `images` or `train2017`. A `train` may be a vehicle."""
    split = split_and_affix(folder)
    plain_split = split is not None and not split[1] and folder.lower() != "train"
    return plain_split or _CONTAINER.fullmatch(folder.lower()) is not None


def suggests_labels(file: str) -> bool:
    """Whether a file is called like `labels.csv`, `train_test_split.txt` or `val.txt`."""
    stem = file.rpartition("/")[2].partition(".")[0]
    split = split_and_affix(stem)
    return bool(_LABEL_WORD.search(stem.lower())) or (
        split is not None and split[1] in ("", "list")
    )


class FileGroup(NamedTuple):
    """The files of one folder and kind."""

    size: int
    # Those with the least hashes of their stems. Groups whose stems match have matching samples.
    sample: tuple[tuple[int, str], ...]

    def joined(self, other: "FileGroup") -> "FileGroup":
        return FileGroup(
            self.size + other.size, tuple(nsmallest(_SAMPLE, self.sample + other.sample))
        )

    @property
    def names(self) -> list[str]:
        return [name for _, name in self.sample]

    def pairs(self, other: "FileGroup") -> list[tuple[str, str]]:
        """Files with matching stems, such as `7.jpg` and `7_mask.png`, if at least half match."""
        theirs = dict(other.sample)
        found = [(name, theirs[key]) for key, name in self.sample if key in theirs]
        return found if 2 * len(found) >= min(len(self.sample), len(other.sample)) else []


@dataclass(frozen=True)
class FileSample:
    """Files by folder and kind. It is bounded, and the same however the listing was divided."""

    groups: dict[tuple[str, str], FileGroup] = field(default_factory=dict)

    @classmethod
    def of(cls, names: Iterable[str], *, images: bool) -> "FileSample":
        members: dict[tuple[str, str], list[tuple[int, str]]] = {}
        for name in names:
            folder, _, file = name.rpartition("/")
            stem, dot, ending = file.lower().rpartition(".")
            stem, kind = (stem, dot + ending) if dot else (ending, "")
            if images and (word := MASK_WORD.search(stem)):
                kind = word[0] + kind
            elif not images and suggests_labels(file):
                kind = re.sub(r"\d", "", stem) + kind
            key = zlib.crc32(_NOT_IN_KEY.sub("", stem).encode())
            members.setdefault((folder, kind), []).append((key, name))
        groups = {k: FileGroup(len(v), tuple(nsmallest(_SAMPLE, v))) for k, v in members.items()}
        return cls() + cls(groups)

    def __add__(self, other: "FileSample") -> "FileSample":
        groups = dict(self.groups)
        for key, group in other.groups.items():
            groups[key] = groups[key].joined(group) if key in groups else group
        kept = nsmallest(_MAX_GROUPS, groups, key=lambda key: (key[0].count("/"), key))
        return FileSample({key: groups[key] for key in kept})


@dataclass(frozen=True)
class Observed:
    """How one root's files were read, where no option said how."""

    files: Selection
    images: FileSample
    unused: FileSample  # the files that the reading ignores
    image_count: int
    classes: frozenset[str]
    # For each folder taken for a class, by its path: its images by the folder path below it.
    class_folders: dict[tuple[str, ...], Counter[tuple[str, ...]]] = field(default_factory=dict)
