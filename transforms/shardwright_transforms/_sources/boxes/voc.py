"""Pascal VOC: an XML file for each image, and perhaps `ImageSets/Main` with the splits."""

import posixpath
from contextlib import suppress
from xml.etree import ElementTree

from ... import _storage as storage
from ..._errors import BadInput
from ..._model.recipe import Recipe
from . import sidecars, splits
from .catalogue import Catalogue
from .objects import Annotation, Box, as_side, class_name, enclosing, unread
from .reading import File

ENDINGS = (".xml",)

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def holds_boxes(file: File, _: Recipe) -> bool | None:
    """None for an annotation without objects."""
    with suppress(BadInput, OSError):
        root = _root(file.path)
        return root.find("object/bndbox") is not None or (
            None if root.find("object") is None else False
        )
    return False


def read(catalogue: Catalogue) -> None:
    for folder, files in sidecars.by_folder(catalogue, ".xml", _is_annotation):
        origin = catalogue.add_origin(folder)
        sidecars.mention(catalogue, origin, files, _is_annotation, _declared_name)
    splits.add_named_lists(catalogue)


def parse(path: str, name: str, _: object, __: Recipe) -> Annotation:
    root = _root(path)
    # An object's own children alone: a `<part>`, such as a person's hand, has a box too.
    objects = [
        _object(each, f"{name}: object {n}") for n, each in enumerate(root.findall("object"), 1)
    ]
    size = root.find("size")
    if size is None:
        return Annotation(objects)
    return Annotation(objects, as_side(size.findtext("height")), as_side(size.findtext("width")))


def _root(path: str) -> ElementTree.Element:
    try:
        root = ElementTree.fromstring(storage.read_patiently(path).lstrip(b" \t\r\n"))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        detail = (
            f"{storage.basename(path)} is not valid XML ({error}); mend it, or save it as UTF-8"
        )
        raise BadInput("bad-annotation", detail) from None
    if root.tag.lower() != "annotation":
        raise BadInput("bad-annotation", f"{storage.basename(path)} has no <annotation>; mend it")
    return root


def _is_annotation(file: File) -> bool:
    with suppress(BadInput, OSError):
        return _root(file.path) is not None
    return False


def _declared_name(file: File) -> str | None:
    return posixpath.basename(
        (_root(file.path).findtext("filename") or "").strip().replace("\\", "/")
    )


def _object(element: ElementTree.Element, place: str) -> Box:
    name = class_name(element.findtext("name", ""))
    if not name:
        return unread(place, "bad-annotation", "it has no <name>; give it a class")
    box = element.find("bndbox")
    try:
        if box is None:  # some tools write an outline alone
            points = (each for each in element.iterfind("polygon//") if each.tag[0] in "xy")
            corners = enclosing([float(each.text or "") for each in points])
        else:
            xmin, ymin, xmax, ymax = (
                float(box.findtext(c, "").replace(",", ".")) for c in _CORNERS
            )
            corners = xmin, ymin, xmax, ymax
    except ValueError:
        detail = "its <bndbox> needs a number in each of xmin, ymin, xmax and ymax; mend it"
        return unread(place, "bad-annotation", detail, name)
    difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
    return Box(name, *corners, place, difficult=difficult)
