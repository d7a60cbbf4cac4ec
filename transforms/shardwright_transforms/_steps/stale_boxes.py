"""Noticing a step that moved the picture and left the boxes where they were."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import BadInput
from .._images import decode_stored
from .._images.following import turned_boxes
from .._images.orientation import upright

_GRID = 12  # half of the rows and columns that are compared


@dataclass(frozen=True)
class Before:
    """A row's image and boxes before a step, which may change both in place."""

    image: NDArray[Any]
    sample: NDArray[Any]
    boxes: NDArray[np.float64]

    @classmethod
    def of(cls, row: dict[str, Any]) -> "Before | None":
        image, boxes = _arrays(row)
        return None if image is None else cls(image, grid_of(image), boxes)

    def fault(self, row: dict[str, Any]) -> str | None:
        """What the step did to the image, if the boxes should have followed and did not."""
        image, boxes = _arrays(row)
        if image is None or not {*map(tuple, boxes)} <= {*map(tuple, self.boxes)}:
            return None
        (height, width), (rows, columns) = self.image.shape[:2], image.shape[:2]
        if (height, width) != (rows, columns):
            # Cutting or padding at the right and the bottom moves nothing.
            corner = slice(min(height, rows)), slice(min(width, columns))
            if np.array_equal(image[corner], self.image[corner]):
                return None
            return f"changed the image's size from {height}x{width} to {rows}x{columns}"
        sample, fractions = grid_of(image), boxes / (width, height, width, height)
        if np.array_equal(sample, self.sample):
            return None
        for orientation in range(2, 9):
            is_turned = np.array_equal(sample, upright(self.sample, orientation))
            if is_turned and not np.allclose(turned_boxes(fractions, orientation), fractions):
                return "flipped or turned the image"
        return None


def _arrays(row: dict[str, Any]) -> tuple[NDArray[Any] | None, NDArray[np.float64]]:
    """No image, if the row has no pixels or no boxes to check."""
    try:
        value, boxes = row["image"], np.array(row["boxes"], np.float64)
        image = decode_stored(value, 3) if isinstance(value, bytes) else np.asarray(value)
    except (KeyError, ValueError, TypeError, BadInput):
        return None, np.empty(0)
    is_usable = image.ndim in (2, 3) and image.size and boxes.shape[1:] == (4,) and len(boxes)
    return np.atleast_3d(image) if is_usable else None, boxes


def grid_of(image: NDArray[Any]) -> NDArray[Any]:
    """A grid of pixels that is the same from either end, so that it flips with the image."""
    halves = (np.linspace(0, (side - 1) // 2, _GRID, dtype=int) for side in image.shape[:2])
    rows, columns = (
        np.concatenate([half, side - 1 - half[::-1]])
        for half, side in zip(halves, image.shape, strict=False)
    )
    return np.asarray(image[rows[:, None], columns])
