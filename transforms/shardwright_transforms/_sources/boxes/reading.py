"""Where one root's images and annotations are, and what reading them brings to light."""

import re
import shlex
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from unicodedata import normalize

from ... import _storage as storage
from ..._images import EXTENSIONS
from ..._model.recipe import Recipe
from ..._storage.patterns import Selection

# Each format has a module of this name, whose `read` fills a catalogue.
TITLES: dict[str | None, str] = {
    "coco": "COCO's JSON",
    "voc": "Pascal VOC's XML",
    "yolo": "YOLO's text files",
    "table": "a table",
}

_TEXT_BYTES = 1 << 20


class File(NamedTuple):
    name: str  # from the images' folder if it lies there, or else from the annotations'
    path: str


class Classes(NamedTuple):
    """What the numbers in YOLO's labels mean."""

    file: str
    names: dict[int, str]
    has_keypoints: bool = False  # they follow each box


@dataclass(frozen=True)
class Reading:
    format: str | None  # None for images without labels
    images: Selection
    annotations: Selection
    split: str | None = None  # by --add-split
    config: str | None = None  # the path of a YOLO YAML file that the user named
    # Whether the images' folder was only inferred. Then its other files are none of our business.
    is_nearby: bool = False


@dataclass
class Findings:
    """The evidence of a source of boxes."""

    counts: Counter[str] = field(default_factory=Counter)
    names: set[str] = field(default_factory=set)  # of the classes that objects have
    declared: set[tuple[int, str]] = field(default_factory=set)  # each class's number and name
    origins: set[str] = field(default_factory=set)  # a few annotation files or folders
    warnings: set[str] = field(default_factory=set)
    doubts: set[str] = field(default_factory=set)
    kept: dict[str, Any] = field(default_factory=dict)  # decisions that a refresh keeps, as JSON

    def __add__(self, other: "Findings") -> "Findings":
        merged = {name: value | getattr(other, name) for name, value in vars(self).items()}
        merged["counts"] = self.counts + other.counts
        return Findings(**merged)


def stem_of(written: str) -> str:
    """What an image's name and its annotation's have in common."""
    name = normalize("NFC", written.replace("\\", "/").rpartition("/")[2]).casefold()
    stem, dot, ending = name.rpartition(".")
    return stem if stem and dot + ending in EXTENSIONS else name


def read_lines(path: str, recipe: Recipe) -> list[str]:
    """The lines of a small text file, without the spaces around them."""
    data = storage.read(path)
    if not data.isascii() or b"\0" in data:
        from ..tables.text import Text

        data = b"".join(Text(path, recipe.text_encoding, _TEXT_BYTES))
    return [line.strip() for line in re.split(r"\r\n|\r|\n", data.decode(errors="replace"))]


def quoted(option: str, value: str) -> str:
    """An option as messages advise it."""
    return f"`{option} {shlex.quote(value)}`"
