"""COCO's JSON: one document with the lists `images`, `annotations` and `categories`."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import ijson

from ... import _storage as storage
from ..._errors import BadInput, DataError
from ..._model.objects.masks import coco_masks, from_outline
from ..._model.recipe import Recipe
from ..tables.files import split_in
from ..tables.text import Text
from .catalogue import Catalogue, Mention, Origin
from .objects import Box, as_side, class_name, enclosing, unread
from .reading import File

ENDINGS = (".json", ".json.gz")

_BLOCK_BYTES = 1 << 17
_SMALL_BYTES = 32 << 20
_SECTIONS = ("images", "annotations", "categories")
_START = re.compile(rb'"(?:images|annotations|categories|licenses)"\s*:\s*\[|"info"\s*:')
_FIELD = re.compile(rb'"(?:file_name|category_id|supercategory)"\s*:')
_MAX_SKIPPED = 100  # annotations without a shape, before the file is taken for something else
_MAX_MISSES = 12
_MAX_ID = 2**53


def holds_boxes(file: File, recipe: Recipe) -> bool:
    return _content(file, recipe) in ("boxes", "keypoints", "damaged")


def read(catalogue: Catalogue) -> None:
    contents = {file: _content(file, catalogue.recipe) for file in _documents(catalogue)}
    with_boxes = defaultdict(list)
    for file in (file for file, content in contents.items() if content == "boxes"):
        with_boxes[split_in(file.name)].append(file)
    for file, content in contents.items():
        siblings = with_boxes[split_in(file.name)]
        is_stuff = "stuff" in _base(file) and any("instances" in _base(each) for each in siblings)
        if content == "other" or is_stuff or (content == "keypoints" and siblings):
            catalogue.account_for(file.path, "COCO annotations of another kind than instances")
        elif content:
            _read_file(catalogue, catalogue.add_origin(file))
        if content == "empty":
            catalogue.findings.warnings.add(
                f"{file.name} has no annotations, so its images are taken to show no objects."
            )


def _documents(catalogue: Catalogue) -> Iterator[File]:
    """Files that are named for an image, as LabelMe's are, are judged by the first few."""
    misses: int | None = 0
    for file in catalogue.files(*ENDINGS):
        if misses is None or not catalogue.has_image(file.name.rpartition(".")[0]):
            yield file
        elif misses < _MAX_MISSES:
            misses = None if _content(file, catalogue.recipe) else misses + 1
            yield file


def _content(file: File, recipe: Recipe) -> str | None:
    """What a COCO file annotates, by its first annotation. None for any other file."""
    head = b""
    with suppress(DataError):
        head = next(_blocks(file.path, recipe), b"")
    if not (head.lstrip().startswith(b"{") and _START.search(head)):
        return None
    try:
        first = list(islice(_items(file.path, "annotations", recipe), _MAX_SKIPPED))
        if not first:
            sections = {name for name, _ in _loaded(file.path) or _sections(file.path, recipe)}
            return "empty" if len(sections) == 3 else "other" if "images" in sections else None
    except DataError:
        return "damaged" if _FIELD.search(head) else None
    for item in (item for item in first if isinstance(item, dict) and "image_id" in item):
        if item.keys() & {"bbox", "segmentation"}:
            return "keypoints" if item.get("keypoints") else "boxes"
    return "other"


def _blocks(path: str, recipe: Recipe) -> Iterator[bytes]:
    return filter(None, Text(path, recipe.text_encoding or "utf-8", _BLOCK_BYTES))


def _items(path: str, section: str, recipe: Recipe) -> Iterator[Any]:
    file = ijson.from_iter(_blocks(path, recipe))
    return _checked(ijson.items(file, f"{section}.item", use_float=True), path)


def _checked(values: Iterable[Any], path: str) -> Iterator[Any]:
    try:
        yield from values
    except (ijson.JSONError, UnicodeError) as error:
        problem = re.split(r"\n|\\n", str(error).removeprefix("b'"))[0].rstrip(".")
        raise DataError(
            f"{path} is not valid JSON in UTF-8 ({problem}). If it is cut off, copy it again. "
            "NaN is no JSON value, and another encoding needs --text-encoding."
        ) from None


def _loaded(path: str) -> list[tuple[str, Iterator[Any]]] | None:
    """As `_sections`, for a small file in plain UTF-8. Parsing it whole is three times as fast."""
    found = storage.stat(path)
    with suppress(ValueError):
        if found and found.size <= _SMALL_BYTES:
            document = json.loads(storage.read(path).decode())
            return [(n, iter(document[n])) for n in _SECTIONS if isinstance(document.get(n), list)]
    return None


def _sections(path: str, recipe: Recipe) -> Iterator[tuple[str, Iterator[Any]]]:
    """Each of the three lists with its items, in one pass, in whatever order they come."""
    events = ijson.parse(ijson.from_iter(_blocks(path, recipe)), use_float=True)
    for prefix, event, _ in _checked(events, path):
        if event == "start_array" and prefix in _SECTIONS:
            inside = iter(events.__next__, (prefix, "end_array", None))
            yield prefix, _checked(ijson.items(inside, f"{prefix}.item"), path)


def _read_file(catalogue: Catalogue, origin: Origin) -> None:
    recipe, categories, used = catalogue.recipe, list[Any](), set[str]()

    def objects(items: Iterable[Any]) -> Iterator[tuple[str, Box]]:
        for number, item in enumerate(items, 1):
            key, box = _object(origin, number, item, recipe)
            used.add(box.name or "")
            yield key, box

    for section, items in _loaded(origin.path) or _sections(origin.path, recipe):
        if section == "images":
            catalogue.add_mentions(origin, (_image(origin, *each) for each in enumerate(items, 1)))
        elif section == "annotations":
            catalogue.add_objects(origin, objects(items))
        else:
            categories += (each for each in items if isinstance(each, dict) and "id" in each)
    _name_objects(catalogue, origin, categories, used)
    catalogue.query(
        "UPDATE mentions SET reason = 'repeated-id', detail = ? WHERE origin = ?2 AND key IN "
        "(SELECT key FROM mentions WHERE origin = ?2 GROUP BY key "
        "HAVING count(DISTINCT written) > 1)",
        *(f"another image in {origin.name} has its id; give each its own", origin.number),
    )
    orphans = catalogue.query(
        "SELECT key FROM objects WHERE origin = ?1 EXCEPT SELECT key FROM mentions "
        "WHERE origin = ?1",
        origin.number,
    )
    detail = f'{origin.name} has annotations for it, but no entry in "images"; add one'
    catalogue.add_mentions(
        origin,
        (
            Mention(key, f"{origin.name}: image {key}", reason="unknown-image", detail=detail)
            for (key,) in orphans
        ),
    )


def _name_objects(
    catalogue: Catalogue, origin: Origin, categories: list[dict[str, Any]], used: set[str]
) -> None:
    """`used` are the ids that its annotations have."""
    names: dict[str, str] = {}
    for each in categories:
        key, name = _key(each["id"]), class_name(_key(each.get("name") or each["id"]))
        if names.setdefault(key, name) != name:
            raise DataError(
                f"{origin.path} gives the category id {key} to both {names[key]!r} and {name!r}. "
                "Give each its own."
            )
    if used and not names:
        names = {key: key for key in used}
        catalogue.findings.warnings.add(
            f"{origin.name} has no categories, so ids name the classes."
        )
    # Roboflow adds a category that is only the others' `supercategory`, and may have one's name.
    pairs = [(_key(c["id"]), class_name(str(c.get("supercategory")))) for c in categories]
    parents = {parent for _, parent in pairs}
    owned = {key for key, parent in pairs if parent == names[key]}
    for position, (key, name) in enumerate(names.items()):
        if key not in used and key not in owned and name in parents:
            continue
        catalogue.findings.declared.add((int(key) if key.isdecimal() else position + 1, name))
    catalogue.categories[origin.number] = names


def _image(origin: Origin, number: int, item: Any) -> Mention:
    fields = item if isinstance(item, dict) else {}
    name, key = fields.get("file_name") or fields.get("coco_url"), fields.get("id")
    if not isinstance(name, str) or key is None:
        detail = f'image {number} of {origin.name} needs an "id" and a "file_name"; add them'
        written = name if isinstance(name, str) else f"{origin.name}: image {number}"
        return Mention(
            f"#{number}" if key is None else _key(key),
            written,
            reason="bad-annotation",
            detail=detail,
        )
    text = _key(key)
    own_id = int(text) if text.isdecimal() and len(text) < 17 and int(text) < _MAX_ID else None
    size = as_side(fields.get("height")), as_side(fields.get("width"))
    return Mention(text, name.strip(), *size, image_id=own_id)


def _object(origin: Origin, number: int, item: Any, recipe: Recipe) -> tuple[str, Box]:
    """With its category's id for a name."""
    fields = item if isinstance(item, dict) else {}
    key, name = _key(fields.get("image_id")), _key(fields.get("category_id"))
    place, outline = f"{origin.name}: annotation {fields.get('id', number)}", None
    if segmentation := fields.get("segmentation"):
        outline = json.dumps(segmentation).encode() if recipe.instance_masks else None
    try:
        if box := fields.get("bbox"):
            x, y, width, height = map(float, box if isinstance(box, list) else ())
            corners = x, y, x + width, y + height
        else:
            corners = _around(segmentation)
    except (TypeError, ValueError, LookupError, OverflowError, BadInput):
        detail = 'its "bbox" is not the four numbers x, y, width and height; mend it'
        return key, unread(place, "bad-annotation", detail, name)
    area = fields.get("area")
    area = float(area) if isinstance(area, int | float) else None
    crowd = fields.get("iscrowd") in (1, "1")
    return key, Box(name, *corners, place, crowd, False, area, outline)


def _around(segmentation: Any) -> tuple[float, float, float, float]:
    """The box of an annotation that has only its outline."""
    if not isinstance(segmentation, dict):
        return enclosing([float(value) for polygon in segmentation for value in polygon])
    size = int(segmentation["size"][0]), int(segmentation["size"][1])
    checked = from_outline(json.dumps(segmentation).encode(), size, False, True)
    x, y, width, height = coco_masks().toBbox(json.loads(checked or "")).tolist()
    return x, y, x + width, y + height


def _key(value: Any) -> str:
    """An id as text, so that 7, 7.0 and "7" are one."""
    if type(value) is int:
        return str(value)
    return str(int(value) if type(value) is float and value.is_integer() else value).strip()


def _base(file: File) -> str:
    return file.name.rpartition("/")[2].lower()
