"""Signs that making 8-bit colour of an image lost what it showed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .picture import Pixels, Samples

_SIDE = 64  # of the grid of pixels that are looked at
_FEW_LEVELS = 65  # what 14 bits of data in 16 leave


def has_few_levels(pixels: Pixels) -> bool:
    return _levels(pixels) <= _FEW_LEVELS


def is_crushed(samples: Samples, pixels: Pixels) -> bool:
    """Whether an image with few levels had many more, or was left nearly black."""
    values = samples.values[..., :-1] if samples.has_alpha else samples.values
    is_black = samples.full_range is not None and 0 < values.max() < samples.full_range[1] / 16
    return bool(is_black) or _levels(values) >= 2 * _levels(pixels)


def has_band_as_alpha(image: Image.Image, kind: str) -> bool:
    """A picture with real transparency is opaque somewhere, and a measured band need not be."""
    if image.mode not in ("RGBA", "LA"):
        return False
    grid = np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.NEAREST))[..., -1]
    # Aerial TIFFs have a few pixels where the infrared band is saturated.
    if kind == "tiff" and np.mean((grid > 0) & (grid < 255)) > 0.9:
        return True
    return bool(grid.max() < 255 and np.asarray(image.getchannel("A")).max() < 255)


def _levels(values: NDArray[Any]) -> int:
    down, across = (1 + side // _SIDE for side in values.shape[:2])
    return len(np.unique(values[::down, ::across, :3]))
