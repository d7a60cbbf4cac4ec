"""Which picture an annotation was drawn on: turned by EXIF or not, and at which size."""

from functools import lru_cache
from typing import NamedTuple

from ..._images.following import Frame, Geometry, has_aspect


class Drawing(NamedTuple):
    size: tuple[int, int]  # of the picture, in the annotation's pixels
    upright: bool
    assumed: bool  # nothing told whether it is upright
    scaled: str | None  # what to say if it is larger or smaller than the image
    mismatch: str | None  # what to say if it cannot be this image at all


@lru_cache(maxsize=4096)
def drawing_of(geometry: Geometry, height: int, width: int, given: Frame | None) -> Drawing:
    """`height` and `width` are what the annotation declares, or 0. `given` is the user's word."""
    is_declared = min(height, width) > 0
    told = geometry.frame_of(height, width) if is_declared else None
    frame = given or told or "upright"
    real = (geometry.height, geometry.width) if frame == "upright" else geometry.file_size
    size = (height, width) if is_declared else real
    if told and told != frame and geometry.file_size != (geometry.height, geometry.width):
        size = size[::-1]
    sizes = f"its annotation is for {width}x{height} pixels, and the image has {real[1]}x{real[0]}"
    fits = has_aspect(size, real)
    return Drawing(
        size if fits else real,
        frame == "upright",
        geometry.orientation != 1 and not (given or told),
        f"{sizes}, so it was scaled" if fits and size != real else None,
        None if fits else f"{sizes}; correct the declared size, or set it to 0",
    )
