"""Files of labels, splits or boxes that a reading leaves unused."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from enum import IntEnum
from itertools import islice

from .. import _storage as storage
from .._model.observations import Observed, names_no_class, suggests_labels
from .._model.recipe.amounts import split_and_affix
from .._model.wording import some
from .findings import KEEP, Finding

_LISTS = (".csv", ".tsv", ".txt", ".lst", ".list")
_TEXT = (*_LISTS, ".json", ".jsonl", ".xml", "")
_BINARY = (".mat", ".parquet", ".xlsx", ".xls", ".npy", ".pkl")
_DOCUMENT = re.compile(r"readme|licen[cs]e|copying|notice|credit|attribution|sums|checksum")
_SHAPES = re.compile(
    rb'"(?:bbox|segmentation|shapes|shape_attributes|box2d|polygon|keypoints)"\s*:\s*[\[{]'
    rb"|<(?:bndbox|polygon|box )|\b(?i:x_?min)\b.*\b(?i:y_?max)\b"
)
# Shapes in a form that `--task detect` reads: COCO, Pascal VOC, or a table's header.
_BOXES = re.compile(
    rb'"image_id"\s*:[^{}]*"bbox"|"bbox"\s*:[^{}]*"image_id"|<bndbox>\s*<[xy]m'
    rb"|\A[^\n{<]*\b(?i:x_?min)\b.*\b(?i:y_?max)\b"
)
_YOLO_LINE = re.compile(rb"\d+(?: +(?:[01]|[01]?\.\d+|\d\.?\d*e-\d+)){4,}\s*?(?:\n|$)")
_IMAGE_NAME = re.compile(rb"\w\.(?i:jpe?g|png|bmp|tiff?|webp|gif|ppm)\b")
_LABELLED_PATH = re.compile(_IMAGE_NAME.pattern + rb"[ \t,;]+\w")
_PEEK_BYTES = 1 << 16
_MAX_FILES = 32
_FILES_PER_GROUP = 3


class _Content(IntEnum):
    """What a file holds. A higher value is a surer sign that it was meant as labels."""

    NOTHING = 0
    ABOUT_IMAGES = 1  # it names images, or there is one such file for each
    LABELS = 2
    LABELLED_PATHS = 3  # lines such as `cat/1.jpg 7`
    SHAPES = 4  # boxes, polygons or points
    BOXES = 5  # those that can be read


def unused(seen: Observed, classes: frozenset[str]) -> Iterator[Finding]:
    """`classes` are those of all the roots."""
    files = islice(_candidates(seen), _MAX_FILES)
    found = {name: _content(seen, name, len(classes), each) for name, each in files}
    most = max(found.values(), default=_Content.NOTHING)
    unfit = sorted(filter(names_no_class, classes))
    if most >= _Content.SHAPES:
        stops = len(classes) < 2 or bool(unfit)
    elif most == _Content.LABELLED_PATHS and len(classes) < 2:
        stops = True
    else:
        stops = bool(most and unfit) and len(unfit) == len(classes)
    if most < _Content.LABELS and not stops:
        return
    names = some((name for name in found if found[name] == most), 3, shown=str)
    if not classes:
        given = "The images have no other labels"
    elif stops:
        given = f"The classes would be {some(sorted(classes))}"
    else:
        given = "Only the names of the images and their folders count"
    if most == _Content.BOXES:
        text = f"Boxes, as in {names}, were not read. {given}. To read them, give `--task detect`."
    elif most == _Content.SHAPES:
        text = (
            f"Boxes or outlines, as in {names}, are not read: they are not in the form of COCO, "
            f"Pascal VOC, YOLO or a table of boxes. {given}."
        )
    else:
        text = (
            f"The labels or splits in {names} were not used. {given}. To use them, give as SOURCE "
            "a CSV file with the columns path, label and split."
        )
    if stops or not classes:
        text += " To store the images without labels, give `--unlabelled`."
    yield Finding(f"{text} {KEEP}", stops)


def _candidates(seen: Observed) -> Iterator[tuple[str, bool]]:
    """Unused files, and whether each image has one like it. The likeliest come first."""
    groups = seen.unused.groups.values()
    for group in sorted(groups, key=lambda group: not suggests_labels(group.names[0])):
        each = group.size > 1 and any(map(group.pairs, seen.images.groups.values()))
        for name in group.names[:_FILES_PER_GROUP]:
            file = name.rpartition("/")[2].lower()
            if os.path.splitext(file)[1] in (*_TEXT, *_BINARY) and not _DOCUMENT.search(file):
                yield name, each


def _content(seen: Observed, name: str, classes: int, one_each: bool) -> _Content:
    ending, suggestive = os.path.splitext(name)[1].lower(), suggests_labels(name)
    if ending in _BINARY:
        return _Content.LABELS if suggestive else _Content(one_each)
    text = _peek(seen.files.path(name))
    is_yolo = one_each and ending == ".txt" and _YOLO_LINE.match(text)
    if is_yolo or (ending in (".json", ".xml", ".csv", ".tsv") and _BOXES.search(text)):
        return _Content.BOXES
    if _SHAPES.search(text) or (one_each and _YOLO_LINE.match(text)):
        return _Content.SHAPES
    names_images = len(_IMAGE_NAME.findall(text)) >= min(3, seen.image_count)
    of_split = split_and_affix(os.path.splitext(name.rpartition("/")[2])[0])
    if (suggestive or of_split) and ending in _LISTS and len(_LABELLED_PATH.findall(text)) >= 3:
        return _Content.LABELLED_PATHS
    # A list of the class names is no label file: that has about a line for each image.
    enough = max(2 * classes + 2, min(seen.image_count // 10, 500))
    if suggestive and (names_images or (ending in _LISTS and text.count(b"\n") > enough)):
        return _Content.LABELS
    return _Content(names_images or one_each)


def _peek(path: str) -> bytes:
    """The start and the end, since a COCO file lists all its images before any box."""
    with suppress(FileNotFoundError, PermissionError):
        head = storage.read(path, 0, _PEEK_BYTES)
        if len(head) < _PEEK_BYTES or not (found := storage.stat(path)):
            return head
        return head + storage.read(path, found.size - _PEEK_BYTES, _PEEK_BYTES)
    return b""
