"""YOLO: a text file for each image, with a class's number and a relative box on each line."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress

from ..._errors import BadInput, DataError
from ..._model.recipe import Recipe
from . import sidecars, yolo_config
from .catalogue import Catalogue
from .objects import Annotation, Box, enclosing, unread
from .reading import Classes, File, read_lines

ENDINGS = (".txt",)

_MAX_FRACTION = 2  # a box may reach past the edge, but larger numbers are pixels


def holds_boxes(file: File, recipe: Recipe) -> bool | None:
    """None for an empty file."""
    with suppress(BadInput, OSError):
        objects = parse(file.path, file.name, None, recipe).objects
        return 2 * sum(not box.reason for box in objects) >= len(objects) if objects else None
    return False


def read(catalogue: Catalogue) -> None:
    configs = yolo_config.read_all(catalogue)

    def check(file: File) -> bool | None:
        return holds_boxes(file, catalogue.recipe)

    def check_folder(file: File) -> bool | None:
        """In `labels/`, a file that cannot be read must not pass for an image without objects."""
        is_label = "labels" in file.name.split("/") and catalogue.has_image(file.name[:-4])
        return is_label or check(file)

    for folder, files in sidecars.by_folder(catalogue, ".txt", check_folder):
        classes = yolo_config.classes_for(folder, configs, catalogue)
        sidecars.mention(catalogue, catalogue.add_origin(folder, classes), files, check)


def parse(path: str, name: str, classes: Classes | None, recipe: Recipe) -> Annotation:
    try:
        lines = read_lines(path, recipe)
    except DataError:
        raise BadInput("bad-annotation", f"{name} is not text; write it again") from None
    objects = [
        _object(line, f"{name}:{number}", classes, bool(recipe.instance_masks))
        for number, line in enumerate(lines, 1)
        if line and not line.startswith("#")
    ]
    return Annotation(objects, relative=True)


def _object(line: str, place: str, classes: Classes | None, outlined: bool) -> Box:
    try:
        number, *values = map(float, _cells(line))
    except ValueError:
        number, values = math.nan, []
    if classes and classes.has_keypoints:
        values = values[:4]
    is_polygon = len(values) >= 6 and not len(values) % 2
    # A fifth value is a detector's confidence, or a track's id.
    if not (number >= 0 and number.is_integer() and (is_polygon or len(values) in (4, 5))):
        detail = "it is not a class's number and then x, y, width and height, or a polygon; mend it"
        return unread(place, "bad-line", detail)
    name = classes.names.get(int(number)) if classes and classes.names else str(int(number))
    if name is None:
        assert classes is not None
        detail = f"{classes.file} has no class {int(number)}; add it there"
        return unread(place, "unknown-category", detail, str(int(number)))
    if max(values if is_polygon else values[:4]) > _MAX_FRACTION:
        detail = "its numbers are not fractions of the image; divide them by its width and height"
        return unread(place, "bad-line", detail, name)
    if is_polygon:
        outline = json.dumps([values]).encode() if outlined else None
        return Box(name, *enclosing(values), place, outline=outline)
    x, y, width, height = values[:4]
    return Box(name, x - width / 2, y - height / 2, x + width / 2, y + height / 2, place)


def _cells(line: str) -> Sequence[str]:
    """A comma is a decimal mark where spaces part the numbers, and else it parts them."""
    if "," not in line:
        return line.split()
    spaced = [cell.strip(",") for cell in line.split()]
    return [cell.replace(",", ".") for cell in spaced] if len(spaced) > 1 else line.split(",")
