"""Which part of the source goes where in the output."""

from typing import NamedTuple

from .options import ImageOptions
from .orientation import FLIPS_COLUMNS, FLIPS_ROWS, SWAPS_AXES
from .picture import Picture


class Box(NamedTuple):
    top: float
    left: float
    height: float
    width: float


class Layout(NamedTuple):
    """`box`, in pixels of the upright source, is resized to `size` and centred on `canvas`."""

    box: Box
    size: tuple[int, int]
    canvas: tuple[int, int]


def upright_size(height: int, width: int, orientation: int) -> tuple[int, int]:
    return (width, height) if orientation in SWAPS_AXES else (height, width)


def lay_out(height: int, width: int, options: ImageOptions) -> Layout:
    whole = Box(0, 0, height, width)
    target = options.size or (height, width)
    if options.fit == "stretch":
        return Layout(whole, target, target)
    if options.fit == "crop":
        rows, columns = _largest_inside(target, (height, width))
        box = Box((height - rows) // 2, (width - columns) // 2, rows, columns)
        return Layout(box, target, target)
    size = _largest_inside((height, width), target)
    return Layout(whole, size, target if options.fit == "pad" else size)


def decoded_box(box: Box, picture: Picture) -> Box:
    """Where a box of the upright image lies in the pixels that the decoder gave.

    A decoder that shrinks rounds its size up, so the result may end within a pixel.
    """
    top, left, height, width = box
    if picture.orientation in SWAPS_AXES:
        top, left, height, width = left, top, width, height
    if picture.orientation in FLIPS_ROWS:
        top = picture.height - top - height
    if picture.orientation in FLIPS_COLUMNS:
        left = picture.width - left - width
    scale = picture.scale
    return Box(top * scale, left * scale, height * scale, width * scale)


def _largest_inside(shape: tuple[int, int], bounds: tuple[int, int]) -> tuple[int, int]:
    if shape[0] * bounds[1] >= shape[1] * bounds[0]:
        return bounds[0], max(1, round(shape[1] * bounds[0] / shape[0]))
    return max(1, round(shape[0] * bounds[1] / shape[1])), bounds[1]
