"""Instance masks: from polygons or run lengths to a PNG file for each object.

References hold a mask as run lengths in the source's own frame, which are small, and it is drawn
only when its record is written. A mask that a step gave is a PNG file already.
"""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._errors import BadInput, UsageError
from ..._images import MAX_PIXELS, Geometry, png_writer
from ..._images.following import has_aspect

Size = tuple[int, int]


def coco_masks() -> Any:
    try:
        from pycocotools import mask
    except ImportError:
        raise UsageError(
            "Instance masks need pycocotools. Install it with: pip install 'shardwright[masks]'"
        ) from None
    return mask


def from_outline(outline: bytes, size: Size, relative: bool, upright: bool) -> bytes | None:
    """From COCO's `segmentation`, drawn on an image of `size`. None if it outlines nothing."""
    try:
        value = json.loads(outline)
        if isinstance(value, dict):
            return _held(_checked_run_lengths(value, size), upright)
        polygons = [np.array(each, np.float64).reshape(-1, 2) for each in value or ()]
        if not all(np.isfinite(each).all() for each in polygons):
            raise ValueError("a corner is not a number")
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        raise BadInput("bad-outline", f"its outline cannot be read ({error})") from None
    scale = size[::-1] if relative else 1
    drawn = [each * scale for each in polygons if len(each) >= 3]
    return _from_polygons(drawn, size, upright) if drawn else None


def from_box(corners: NDArray[Any], size: Size, upright: bool) -> bytes:
    """`corners` are fractions of the image."""
    points = corners[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 2) * size[::-1]
    return _from_polygons([points], size, upright)


def as_outline(mask: NDArray[Any]) -> str:
    """A mask's pixels as COCO's `segmentation`."""
    encoded = coco_masks().encode(np.asfortranarray(mask != 0, np.uint8))
    return json.dumps({"size": encoded["size"], "counts": encoded["counts"].decode()})


def drawn(held: bytes, geometry: Geometry) -> NDArray[np.uint8]:
    """A mask as it lies on the stored image."""
    value = json.loads(held)
    return geometry.mask(coco_masks().decode(value), 0, value["upright"])


def as_png(held: bytes | NDArray[Any], geometry: Geometry | None = None) -> bytes:
    if isinstance(held, bytes):
        if not held.startswith(b"{"):
            return held
        assert geometry is not None
        held = drawn(held, geometry)
    return png_writer.encode_flat(held)


def _from_polygons(polygons: list[NDArray[Any]], size: Size, upright: bool) -> bytes:
    # Drawing takes memory by the length of an edge, so corners far outside are brought nearer.
    reach = 4 * max(size)
    flat = [np.clip(each, -reach, reach).reshape(-1).tolist() for each in polygons]
    coco = coco_masks()
    return _held(coco.merge(coco.frPyObjects(flat, *size)), upright)


def _checked_run_lengths(value: dict[str, Any], size: Size) -> dict[str, Any]:
    (height, width), counts, coco = map(int, value["size"]), value["counts"], coco_masks()
    if not (min(height, width) > 0 and has_aspect((height, width), size)):
        raise ValueError(f"it is for an image of {width}x{height}")
    if height * width > MAX_PIXELS:
        raise ValueError("it is too large")
    counts = _uncompressed(counts) if isinstance(counts, str) else counts
    if min(counts, default=0) < 0 or sum(counts) != height * width:
        raise ValueError("its run lengths do not add up to its size")
    return dict(coco.frPyObjects({"size": [height, width], "counts": counts}, height, width))


def _uncompressed(text: str) -> list[int]:
    """pycocotools does not show these, and fills a mask that they leave short with stray memory.

    Each character has five bits of a number, and a sixth that says whether more follow. From the
    fourth on, a number is the difference from the run before last.
    """
    counts: list[int] = []
    value = shift = 0
    for bits in (code - ord("0") for code in text.encode()):
        value, shift = value | (bits & 0x1F) << shift, shift + 5
        if not bits & 0x20:
            value -= (1 << shift) if bits & 0x10 else 0
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts


def _held(run_lengths: dict[str, Any], upright: bool) -> bytes:
    value = {"size": run_lengths["size"], "counts": run_lengths["counts"].decode()}
    return json.dumps(value | {"upright": upright}).encode()
