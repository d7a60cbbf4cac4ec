"""What the user asks of every image."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

# TensorFlow decodes no image of 2**29 bytes or more, and this many RGB pixels stay just below.
MAX_PIXELS = 2**29 // 3

_DTYPES = {8: "uint8", 16: "uint16", "float": "float32"}
_WHITES = {8: 255, 16: 65535, "float": 1}
# Manifests hold these only where they are set, so that earlier datasets' options compare equal.
_STORED_IF_SET = ("depth", "pixel_range", "all_bands", "srgb", "channels_first")


@dataclass(frozen=True)
class ImageOptions:
    """How images are resized and stored. `size` is (height, width)."""

    size: tuple[int, int] | None = None
    fit: Literal["stretch", "crop", "pad", "inside"] = "stretch"
    filter: Literal["bilinear", "nearest", "bicubic", "lanczos", "tf-bilinear"] = "bilinear"
    channels: int = 3
    encoding: Literal["jpeg", "png", "raw", "original"] = "jpeg"
    quality: int = 95
    max_pixels: int = MAX_PIXELS
    depth: Literal[8, 16, "float"] = 8
    pixel_range: tuple[float, float] | None = None  # the values that become 0 and `white`
    all_bands: bool = False  # every image has `channels` bands, and none is taken for alpha
    srgb: bool = False
    channels_first: bool = False  # of the arrays that are given; what is stored has them last
    # With four channels, a TIFF's fourth band becomes 255 unless it is marked as alpha. It belongs
    # to the dataset, whose manifest holds it apart from these options.
    drops_fourth_band: bool = False
    png_by_zlib: bool = False  # likewise the dataset's: it began before there was a faster encoder
    thumbnail: bool = False  # also take one for a signature; no stored pixel depends on it

    @property
    def dtype(self) -> str:
        return _DTYPES[self.depth]

    @property
    def white(self) -> int:
        return _WHITES[self.depth]

    @property
    def uses_samples(self) -> bool:
        """Whether the work starts from the numbers in a file, and not from 8-bit colour."""
        return self.depth != 8 or self.pixel_range is not None or self.all_bands

    def to_json(self) -> dict[str, Any]:
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in asdict(self).items()
            if name not in ("drops_fourth_band", "png_by_zlib", "thumbnail")
            and (name not in _STORED_IF_SET or value != getattr(ImageOptions, name))
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "ImageOptions":
        values: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in stored.items()
        }
        return cls(**values)
