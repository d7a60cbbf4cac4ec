"""Stored images with their stored boxes and masks, as layers that the page puts over them."""

import base64
import colorsys
import io
import zlib
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shardwright_transforms._errors import DataError
from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._model.masks.table import IGNORE
from shardwright_transforms._model.objects.features import BACKGROUND
from shardwright_transforms._versions import Version

from .census import Census, Place, images_by_class
from .fetching import Example, fetch
from .gallery import Thumbnail, Thumbnails
from .objects import Objects, has_boxes, objects_in

_PICTURES = 12
_SIDE = 480
_EMPTY_SIDE = 200
_IMAGE_BYTES = 60_000
_MASK_BYTES = 40_000
_BOXES = 200  # of one image
_ALL_NAMED = 6  # with more boxes than this, only the largest of each class has its name on it
_FILL = 110  # how opaque a mask is, of 255


class Box(NamedTuple):
    top: float  # these four are fractions of the image
    left: float
    height: float
    width: float
    name: str
    colour: str
    is_named: bool
    is_crowd: bool


class Drawing(NamedTuple):
    picture: Thumbnail
    boxes: list[Box]
    objects: int
    mask: str | None = None  # a PNG file with transparency, as a URL


class Palette:
    """A colour for each class. The commonest ones are far apart in hue."""

    def __init__(self, manifest: Manifest) -> None:
        counts = manifest.annotations.get("objects") or manifest.annotations.get("pixels", {})
        totals = Counter[str]()
        for by_id in counts.values():
            totals.update(dict(zip(manifest.classes, by_id, strict=False)))
        totals.pop(BACKGROUND, None)  # it is not painted
        self._ranks = {name: rank for rank, (name, _) in enumerate(totals.most_common())}

    def rgb(self, name: str) -> tuple[int, ...]:
        number = self._ranks.get(name, zlib.crc32(name.encode()))
        hue, lightness = (0.13 + number * 0.382) % 1, (0.62, 0.55, 0.7)[number // 5 % 3]
        return tuple(round(255 * share) for share in colorsys.hls_to_rgb(hue, lightness, 0.95))

    def css(self, name: str) -> str:
        return "#" + bytes(self.rgb(name)).hex()


def is_annotated(manifest: Manifest) -> bool:
    return manifest.schema.task == "segment" or has_boxes(manifest)


def drawings(version: Version, census: Census) -> dict[str, Any]:
    manifest = version.manifest
    thumbnails, palette = Thumbnails(manifest, _SIDE), Palette(manifest)
    chosen = _chosen(manifest, census)
    made = {}
    for place, example in fetch(version, chosen):
        if picture := thumbnails.make(example, place, _IMAGE_BYTES):
            try:
                made[place] = drawing(manifest, example, picture, palette)
            except DataError as error:
                raise DataError(f"{place.shard}, at byte {place.offset}: {error}.") from None
    return {
        "pictures": [made[place] for place in chosen if place in made],
        "aspect": frame_aspect(list(made.values())),
        "empty": list(
            Thumbnails(manifest, _EMPTY_SIDE).of(version, census.without_objects).values()
        ),
    }


def frame_aspect(pictures: Sequence[Drawing]) -> float:
    """The width over the height of a frame that suits most of them."""
    aspects = [each.picture.size[0] / each.picture.size[1] for each in pictures]
    return round(float(np.clip(np.median(aspects or [1]), 1, 2)), 3)


def _chosen(manifest: Manifest, census: Census) -> list[Place]:
    """Photos in doubt, an image of each class from the rarest on, and then the first images."""
    rarest = sorted(census.by_label, key=images_by_class(manifest).__getitem__)
    of_classes = [census.by_label[name][0] for name in rarest]
    places = dict.fromkeys([*census.assumed_upright, *of_classes, *census.first])
    return [place for place in places if place not in census.without_objects][:_PICTURES]


def drawing(manifest: Manifest, example: Example, picture: Thumbnail, palette: Palette) -> Drawing:
    scale = min(1.0, _SIDE / max(picture.size))
    size = (max(1, round(picture.size[0] * scale)), max(1, round(picture.size[1] * scale)))
    if manifest.schema.task == "segment":
        feature = manifest.schema["mask"]
        ids = _resized(feature._kind.expand(feature, example["mask"]), size)
        return Drawing(picture, [], 0, mask_url(ids, manifest.classes, palette))
    objects = objects_in(manifest, example)
    # The largest first, so that the small ones lie on top.
    corners = np.nan_to_num(objects.boxes).clip(0, 1)
    order = np.argsort(-(corners[:, 2:] - corners[:, :2]).prod(axis=1), kind="stable")[:_BOXES]
    boxes = _boxes(objects._replace(boxes=corners), order.tolist(), palette)
    if manifest.schema.task != "detect" or "masks" not in example:
        return Drawing(picture, boxes, len(corners))
    feature, layer = manifest.schema["masks"], np.zeros((size[1], size[0], 4), np.uint8)
    for number, box in zip(order, boxes, strict=True):
        # One at a time, as all of a large image's masks may not fit in memory.
        for mask in feature._kind.expand(feature, example["masks"][number : number + 1]):
            _paint_object(layer, _resized(mask, size) > 0, palette.rgb(box.name))
    return Drawing(picture, boxes, len(corners), _url(layer))


def _boxes(objects: Objects, order: list[int], palette: Palette) -> list[Box]:
    boxes, named = [], set()
    for number in order:
        (top, left, bottom, right), name = objects.boxes[number].tolist(), objects.names[number]
        is_named = len(order) <= _ALL_NAMED or name not in named
        named.add(name)
        place = min(top, bottom), min(left, right), abs(bottom - top), abs(right - left)
        boxes.append(Box(*place, name, palette.css(name), is_named, bool(objects.is_crowd[number])))
    return boxes


def _resized(mask: NDArray[Any], size: tuple[int, int]) -> NDArray[np.uint8]:
    image = Image.fromarray(mask.reshape(mask.shape[:2]))
    return np.asarray(image.resize(size, Image.Resampling.NEAREST))


def mask_url(ids: NDArray[np.uint8], classes: Sequence[str], palette: Palette) -> str:
    """The background stays clear, and pixels to ignore are striped."""
    colours = np.zeros((256, 4), np.uint8)
    for number, name in enumerate(classes[:IGNORE]):
        colours[number] = (*palette.rgb(name), 0 if name == BACKGROUND else _FILL)
    layer = colours[ids]
    layer[_edges(ids) & (layer[..., 3] > 0), 3] = 255
    is_light = np.add(*np.indices(ids.shape)) // 4 % 2 == 0
    layer[ids == IGNORE] = (60, 60, 60, 200)
    layer[(ids == IGNORE) & is_light] = (200, 200, 200, 200)
    return _url(layer)


def _paint_object(layer: NDArray[np.uint8], mask: NDArray[np.bool_], rgb: tuple[int, ...]) -> None:
    """With an opaque outline, which tells touching objects of one class apart."""
    layer[mask] = (*rgb, _FILL)
    layer[mask & _edges(mask), 3] = 255


def _edges(values: NDArray[Any]) -> NDArray[np.bool_]:
    """The pixels that differ from one of their four neighbours."""
    around = np.pad(values, 1, "edge")
    neighbours = [around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]]
    return np.asarray((np.stack(neighbours) != values).any(axis=0))


def _url(layer: NDArray[np.uint8]) -> str:
    while True:
        file = io.BytesIO()
        Image.fromarray(layer).save(file, "png")
        if file.tell() <= _MASK_BYTES:
            return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
        layer = layer[::2, ::2]
