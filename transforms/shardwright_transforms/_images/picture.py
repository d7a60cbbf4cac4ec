"""What a decoder hands on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]


class Picture(NamedTuple):
    """Decoded pixels, the way up they were stored.

    `pixels` has shape (rows, columns, 1 or 4). A fourth channel is alpha when four channels
    were asked for. Otherwise it is padding, which the SIMD kernels work faster with.
    """

    pixels: Pixels
    height: int
    width: int
    orientation: int = 1
    # The decoder shrank the image: `pixels` has `height * scale` rows, rounded up.
    scale: float = 1.0
    # TensorFlow would decode the file's own bytes to these pixels, without complaint.
    keepable: bool = False
