"""Records in the layout of the Object Detection API, read as images with their objects."""

from dataclasses import replace
from typing import Any

from ..._errors import BadInput, DataError, UsageError
from ..._images import ImageOptions, decode_stored, glance
from ..._model.manifest import Manifest
from ..._model.objects.columns import CORNERS
from ..._model.objects.masks import as_outline
from ..._model.recipe import Recipe
from ..._model.source import NO_LABEL, Layout
from ..._model.wording import some
from ..._splitting.object_classes import is_placeholder
from .contents import Contents
from .evidence import Evidence, values_of

CLASS_IDS = "image/object/class/label"

_OBJECT = "image/object/"
_CORNER_KEYS = {corner: f"{_OBJECT}bbox/{corner}" for corner in CORNERS}
_NAMES, _MASKS = _OBJECT + "class/text", _OBJECT + "mask"
_OPTIONAL = {name: _OBJECT + name for name in ("area", "difficult")} | {
    "crowd": _OBJECT + "is_crowd"
}
# The build writes these anew.
_DESCRIPTION = {f"image/{name}" for name in ("format", "height", "width", "source_id")}


def without_objects(
    contents: Contents, evidence: Evidence, manifests: list[Manifest], recipe: Recipe
) -> Contents:
    """What is left to store as it is, once the objects are read as annotations."""
    types = {name: key.type for (_, name), key in evidence.survey.keys.items()}
    has_boxes = all(types.get(key) == "float" for key in _CORNER_KEYS.values())
    has_image = any(each.name == "image" and each.image for each in contents.features)
    if not (manifests or (has_boxes and has_image and {CLASS_IDS, _NAMES} & types.keys())):
        raise UsageError(
            f"--task detect needs one image in each record, floats under {_OBJECT}bbox/xmin and "
            f"the other corners, and {CLASS_IDS} or its text. Leave it out, or give other records "
            "as rows, with a --source-function."
        )
    kept = [f for f in contents.features if not f.key.startswith(_OBJECT)]
    read = {*_CORNER_KEYS.values(), *_OPTIONAL.values(), CLASS_IDS, _NAMES}
    read |= {_MASKS} if recipe.instance_masks else set()
    warnings = [each for each in contents.warnings if not each.startswith(NO_LABEL)]
    if left := [f.key for f in contents.features if f not in kept and f.key not in read]:
        fix = " --instance-masks keeps the masks." * (_MASKS in left)
        warnings.append(f"These keys of the objects are left out: {some(left)}.{fix}")
    kept = [each for each in kept if each.key not in _DESCRIPTION]
    return Contents(kept, implied=contents.implied, warnings=warnings)


def as_detection(
    layout: Layout, evidence: Evidence, manifests: list[Manifest], recipe: Recipe
) -> Layout:
    pairs = sorted(evidence.ids.get(CLASS_IDS, ()), key=lambda pair: (pair[0], pair[1] or b""))
    named = [(number, _text(text) if text else str(number)) for number, text in pairs]
    named += [pair for each in manifests for pair in enumerate(each.classes)]
    ids: dict[str, int] = {}
    for number, name in named:
        if not is_placeholder(name):
            ids.setdefault(name, number)
    implied = dict(layout.implied)
    if manifests and all("masks" in each.schema for each in manifests):
        implied["instance_masks"] = True
    if manifests and all(each.recipe.get("label_as_id") for each in manifests):
        implied["label_as_id"] = not recipe.classes
    return replace(
        layout,
        description=f"{layout.description}, with boxes",
        task="detect",
        classes=tuple(ids),
        class_ids=ids,
        detected=layout.detected | {"task": "detect"},
        implied=implied,
        keeps_files=layout.keeps_files and bool(manifests),  # ours are upright already
    )


def annotation_of(keys: Any, with_masks: bool) -> dict[str, Any]:
    columns = {name: list(values_of(keys, key)) for name, key in _CORNER_KEYS.items()}
    columns["name"] = [*map(_text, values_of(keys, _NAMES) or values_of(keys, CLASS_IDS))]
    try:
        for name, key in _OPTIONAL.items():
            if values := values_of(keys, key):
                columns[name] = [*map(float if name == "area" else bool, values)]
        if with_masks and (files := values_of(keys, _MASKS)):
            columns["outline"] = [as_outline(decode_stored(each, 1)[..., 0]) for each in files]
        rows = zip(*columns.values(), strict=True)
        objects = [dict(zip(columns, row, strict=True)) for row in rows]
    except (ValueError, TypeError):
        detail = "its lists of corners, classes and masks differ in length or type; mend them"
        raise BadInput("bad-objects", detail) from None
    sides = {side: _number(keys, f"image/{side}", 2**31) for side in ("height", "width")}
    return {"relative": True, "objects": objects, **sides}


def image_id_of(keys: Any) -> int | None:
    return _number(keys, "image/source_id", 2**63)


def check_not_rotated(image: bytes, place: str, coordinates: tuple[str, ...]) -> None:
    """Converting turns a photo upright, and keys that are only copied would not turn with it."""
    try:
        orientation = glance(image, ImageOptions()).orientation
    except BadInput:
        return  # converting will make a reject of it
    if orientation != 1:
        raise DataError(
            f"The image in {place} has an EXIF rotation. It would be turned upright, and "
            f"{some(coordinates)} would not. Give --task detect, with which boxes follow their "
            "image, or leave out the steps and the image options."
        )


def _number(keys: Any, key: str, limit: int) -> int | None:
    text = ",".join(map(_text, values_of(keys, key)))
    is_number = text.isascii() and text.isdigit() and len(text) < 20
    return int(text) if is_number and int(text) < limit else None


def _text(value: Any) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
