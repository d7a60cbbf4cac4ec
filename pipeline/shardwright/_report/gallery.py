"""Stored images as thumbnails, within a fixed number of bytes."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shardwright_transforms._errors import BadInput, DataError
from shardwright_transforms._images import MAX_PIXELS
from shardwright_transforms._images.pillow_settings import own_pillow_settings
from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._versions import Version

from .._reading.viewing import as_image
from .census import MOST_CLASSES, Census, Place, per_class
from .fetching import Example, fetch
from .statistics import has_bands, label_text, picture_of

_BYTES = 6_000_000
_SIDES = {8: 200, 3: 96, 1: 80}  # by the number of pictures for each class
_WITHOUT_CLASSES = 32


class Thumbnail(NamedTuple):
    url: str
    coarse: bool  # so small that the browser should show its pixels and not blur them
    title: str
    label: str
    size: tuple[int, int]  # the stored image's width and height


class Thumbnails:
    def __init__(self, manifest: Manifest, side: int | None = None) -> None:
        self.feature = picture_of(manifest)
        self._manifest = manifest
        self._side = side or _SIDES[per_class(manifest)]
        self._left = _BYTES

    def of(self, version: Version, places: Sequence[Place]) -> dict[Place, Thumbnail]:
        if self.feature is None:
            return {}
        made: dict[Place, Thumbnail] = {}
        for place, example in fetch(version, places):
            # Noise compresses badly, so each picture gets its share of what is left.
            share = self._left // max(
                len(places) - len(made), len(self._manifest.classes[:MOST_CLASSES]) - len(made), 1
            )
            if thumbnail := self.make(example, place, min(share, 24_000)):
                made[place] = thumbnail
                self._left -= len(thumbnail.url)
        return made

    @own_pillow_settings("image", MAX_PIXELS)
    def make(self, example: Example, place: Place, most: int) -> Thumbnail | None:
        """In at most `most` bytes."""
        assert self.feature is not None
        stored = example[self.feature.name]
        try:
            image = self._image(stored)
            if image is None:
                return None
            size, coarse = image.size, max(image.size) <= 48
            image.draft(None, (self._side, self._side))
            url = _url(_on_white(image), self._side, most, coarse)
        except (BadInput, Image.DecompressionBombError):  # too large
            return None
        except (OSError, SyntaxError, ValueError) as error:
            raise DataError(
                f"{place.shard}, at byte {place.offset}: the image does not decode ({error})."
            ) from None
        schema = self._manifest.schema
        named = (f for f in schema if f.key == "image/filename" and f.shape == ())
        name = schema._with_role("id") or next(named, None)
        title = example[name.name].item() if name else ""
        title = title.decode(errors="backslashreplace") if isinstance(title, bytes) else str(title)
        return Thumbnail(url, coarse, title, label_text(self._manifest, example), size)

    def _image(self, stored: NDArray[Any]) -> Image.Image | None:
        feature = self.feature
        assert feature is not None
        are_bands = has_bands(self._manifest, feature)
        if stored.dtype == object and feature.dtype == "uint8" and not are_bands:
            return Image.open(io.BytesIO(stored.item()), formats=["JPEG", "PNG"])
        pixels = feature._kind.expand(feature, stored)
        if are_bands:
            pixels = pixels[..., : 3 if pixels.shape[2] > 3 else 1]
        elif pixels.dtype != np.uint8 and not feature.scale and pixels.shape[2:] == (4,):
            pixels = pixels[..., :3]  # the range of alpha would hide that of the colours
        return as_image(pixels, 1.0 if feature.scale else None)


def gallery(
    version: Version, census: Census, by_class: Mapping[int, list[Place]], thumbnails: Thumbnails
) -> dict[str, Any] | None:
    if thumbnails.feature is None:
        return None
    manifest = version.manifest
    # The index finds rare classes. Where an example has several labels, only its record says.
    rows = [
        (name, list(dict.fromkeys([*census.by_label.get(name, ()), *by_class.get(number, ())])))
        for number, name in enumerate(manifest.classes[:MOST_CLASSES])
    ]
    rows = [(name, places[: per_class(manifest)]) for name, places in rows if places]
    rows = rows or [("", census.first[:_WITHOUT_CLASSES])]
    made = thumbnails.of(version, [place for _, places in rows for place in places])
    shown = [(name, [made[p] for p in places if p in made]) for name, places in rows]
    return {
        "rows": [(name, pictures) for name, pictures in shown if pictures],
        "per_class": per_class(manifest),
    }


def _on_white(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image if image.mode in ("L", "RGB") else image.convert("RGB")
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def _url(image: Image.Image, side: int, most: int, lossless: bool) -> str:
    while True:
        image.thumbnail((side, side))
        kind, file = "png" if lossless else "jpeg", io.BytesIO()
        image.save(file, kind, quality=80, optimize=not lossless, icc_profile=None, comment=b"")
        url = f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
        if len(url) <= most or side <= 16:
            return url
        side, lossless = side if lossless else side * 3 // 4, False
