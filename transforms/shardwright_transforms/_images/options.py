"""What the user asks of every image."""

from dataclasses import dataclass
from typing import Literal

# TensorFlow decodes no image of 2**29 bytes or more, and this many RGB pixels stay just below.
MAX_PIXELS = 2**29 // 3


@dataclass(frozen=True)
class ImageOptions:
    """How images are resized and stored. `size` is (height, width)."""

    size: tuple[int, int] | None = None
    fit: Literal["stretch", "crop", "pad", "inside"] = "stretch"
    filter: Literal["bilinear", "nearest", "bicubic", "lanczos", "tf-bilinear"] = "bilinear"
    channels: Literal[1, 3, 4] = 3
    encoding: Literal["jpeg", "png", "raw", "original"] = "jpeg"
    quality: int = 95
    max_pixels: int = MAX_PIXELS
