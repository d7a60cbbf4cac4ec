"""What happened to an image's geometry, so that boxes and masks can follow it."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import orientation as exif
from .geometry import Box, lay_out, upright_size
from .options import ImageOptions

# Coordinates are either of the image as a viewer shows it, or of its file's unturned pixels.
Frame = Literal["upright", "stored"]

_ASPECT_TOLERANCE = 0.01


@dataclass(frozen=True)
class Geometry:
    """The source is turned upright, `window` of it is resized to `size`, and centred on `canvas`.

    Sizes are (height, width).
    """

    height: int  # of the upright source
    width: int
    orientation: int
    window: Box
    size: tuple[int, int]
    canvas: tuple[int, int]

    @staticmethod
    @lru_cache(maxsize=4096)
    def of(height: int, width: int, orientation: int, options: ImageOptions) -> "Geometry":
        return Geometry(height, width, orientation, *lay_out(height, width, options))

    @property
    def file_size(self) -> tuple[int, int]:
        """The source's size before it is turned."""
        return upright_size(self.height, self.width, self.orientation)

    @property
    def offset(self) -> tuple[int, int]:
        """The padding above the image, and to its left."""
        return (self.canvas[0] - self.size[0]) // 2, (self.canvas[1] - self.size[1]) // 2

    def frame_of(self, height: int, width: int) -> Frame | None:
        """The frame that an annotation of this size was drawn in, if only one has its aspect."""
        upright = has_aspect((height, width), (self.height, self.width))
        stored = has_aspect((height, width), self.file_size)
        if upright and self.orientation == 1:
            return "upright"
        return None if upright == stored else "upright" if upright else "stored"

    def boxes(self, corners: NDArray[Any], upright: bool = True) -> NDArray[np.float64]:
        """From rows of xmin, ymin, xmax, ymax in fractions of the source, to those of the result.

        What was cropped away is cut off.
        """
        corners = corners if upright else turned_boxes(corners, self.orientation)
        return fitted_boxes(corners, np.array(self.fractions))

    @property
    def fractions(self) -> tuple[tuple[float, ...], ...]:
        """The corners of the window in the source, and of the resized image on the canvas."""
        return (
            _corners(self.window, (self.height, self.width)),
            _corners(Box(*self.offset, *self.size), self.canvas),
        )

    def mask(self, ids: NDArray[Any], fill: int = 255, upright: bool = True) -> NDArray[Any]:
        """A mask of any size that covers the source, as it lies on the result.

        Each pixel takes the value under its centre, and the padding takes `fill`.
        """
        if not upright:
            ids = exif.upright(ids[..., None], self.orientation)[..., 0]
        top, left, height, width = self.window
        rows = _under_centres(top, height, self.size[0], ids.shape[0] / self.height)
        columns = _under_centres(left, width, self.size[1], ids.shape[1] / self.width)
        picked = ids.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")
        if self.canvas == self.size:
            return picked
        padded, (top, left) = np.full(self.canvas, fill, ids.dtype), self.offset
        padded[top : top + self.size[0], left : left + self.size[1]] = picked
        return padded


def has_aspect(size: tuple[int, int], other: tuple[int, int]) -> bool:
    """Whether one size is the other scaled, but for rounding."""
    (height, width), (rows, columns) = sorted([size, other])
    rounding = max(rows, columns) if (height, width) != (columns, rows) else 0
    slack = max(rounding, _ASPECT_TOLERANCE * height * columns * bool(rounding))
    return abs(height * columns - width * rows) <= slack


def turned_boxes(corners: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Relative corners in a file's unturned pixels, as they lie on the upright image."""
    xmin, ymin, xmax, ymax = corners.T
    if orientation in exif.FLIPS_ROWS:
        ymin, ymax = 1 - ymax, 1 - ymin
    if orientation in exif.FLIPS_COLUMNS:
        xmin, xmax = 1 - xmax, 1 - xmin
    if orientation in exif.SWAPS_AXES:
        xmin, ymin, xmax, ymax = ymin, xmin, ymax, xmax
    return np.stack([xmin, ymin, xmax, ymax], axis=-1)


def fitted_boxes(corners: NDArray[Any], fractions: NDArray[Any]) -> NDArray[np.float64]:
    """`Geometry.boxes` of upright corners, with one `Geometry.fractions` or one for each box."""
    starts, stops = fractions[..., [0, 1, 0, 1]], fractions[..., [2, 3, 2, 3]]
    sides = stops - starts
    within = np.clip((corners - starts[..., 0, :]) / sides[..., 0, :], 0, 1)
    return np.asarray(starts[..., 1, :] + within * sides[..., 1, :], np.float64)


def _corners(box: Box, size: tuple[int, int]) -> tuple[float, ...]:
    top, left, height, width = box
    return left / size[1], top / size[0], (left + width) / size[1], (top + height) / size[0]


def _under_centres(start: float, length: float, count: int, scale: float) -> NDArray[np.intp]:
    return ((start + (np.arange(count) + 0.5) * length / count) * scale).astype(np.intp)
