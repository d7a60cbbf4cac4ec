"""What a decoder hands on."""

from enum import StrEnum, auto
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Range = tuple[float, float]


class Trait(StrEnum):
    """Something about an image that decides whether the options suit it."""

    DEEP = auto()  # its samples have more than 8 bits
    NEEDS_FLOAT = auto()  # uint16 cannot hold all values of their type
    CRUSHED = auto()  # scaling them to 8 bits left few levels
    CLIPPED = auto()  # some lie outside `pixel_range`
    BAND_AS_ALPHA = auto()  # what was taken for transparency looks like a measurement
    BANDS_DROPPED = auto()
    WIDE_GAMUT = auto()  # and its profile was not applied
    BAD_PROFILE = auto()  # it could not be applied


class Observed(NamedTuple):
    """What decoding showed of one image."""

    traits: frozenset[Trait] = frozenset()
    values: Range | None = None  # its least and greatest sample, if they were looked at
    guessed_range: Range | None = None  # black and white, if they were chosen from its own values
    bands: int = 0  # if they were counted

    def adding(self, trait: Trait, is_true: bool = True) -> "Observed":
        return self._replace(traits=self.traits | {trait}) if is_true else self


class Picture(NamedTuple):
    """Decoded pixels, the way up they were stored.

    `pixels` has shape (rows, columns, 1 or 4). A fourth channel is alpha when four channels
    were asked for. Otherwise it is padding, which the SIMD kernels work faster with.
    """

    pixels: NDArray[Any]
    height: int
    width: int
    orientation: int = 1
    # The decoder shrank the image: `pixels` has `height * scale` rows, rounded up.
    scale: float = 1.0
    # TensorFlow would decode the file's own bytes to these pixels, without complaint.
    keepable: bool = False
    bands: int = 3  # the file's own: grey, grey and alpha, RGB or RGBA
    profile: bytes = b""  # ICC
    observed: Observed = Observed()
    # `pixels` has just the channels and the dtype to store, and each is resized by itself.
    is_planar: bool = False


class Samples(NamedTuple):
    """The numbers in a file or an array: height x width x bands, in their own type."""

    values: NDArray[Any]
    has_alpha: bool = False  # as the last band
    full_range: Range | None = None  # black and white, where the type or the file says so
    orientation: int = 1
    no_data: float | None = None  # the value that marks a gap
    is_rgb: bool = False  # the file says that its first three bands are colours
