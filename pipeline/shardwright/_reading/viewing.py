"""An array as a picture to look at."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image


def as_image(pixels: NDArray[Any], white: float | None = None) -> Image.Image | None:
    """None if its shape is no picture's. Without `white`, the range follows the values."""
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    shaped = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (3, 4))
    if not shaped or not pixels.size or pixels.dtype.kind not in "biuf":
        return None
    if pixels.dtype != np.uint8:
        values = np.nan_to_num(pixels.astype(np.float64), posinf=0, neginf=0) / 2  # no overflow
        black = 0.0 if white else min(0.0, values.min())
        top = values.max() * 2
        white = white or (1 if top <= 1 else 255 if top <= 255 and not black else top)
        shares = (values - black) / (white / 2 - black)
        pixels = np.rint(shares.clip(0, 1) * 255).astype(np.uint8)
    return Image.fromarray(np.ascontiguousarray(pixels))
