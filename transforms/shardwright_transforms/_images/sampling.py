"""The filters without antialiasing, in the float32 arithmetic of `tf.image.resize`."""

import numpy as np
from numpy.typing import NDArray

from .picture import Pixels

FILTERS = ("nearest", "tf-bilinear")


def nearest(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    rows, columns = (
        np.minimum(_centres(have, want).astype(np.intp), have - 1)
        for have, want in zip(pixels.shape[:2], size, strict=True)
    )
    picked: Pixels = pixels.take(rows, axis=0).take(columns, axis=1)
    return picked


def bilinear(pixels: Pixels, size: tuple[int, int]) -> NDArray[np.float32]:
    above, below, down = _neighbours(pixels.shape[0], size[0])
    before, after, across = _neighbours(pixels.shape[1], size[1])
    # Whole rows of weights: broadcasting over a few channels is slow.
    across = across.repeat(pixels.shape[2]).reshape(size[1], -1)

    def blend_columns(rows: Pixels) -> NDArray[np.float32]:
        left = rows.take(before, axis=1).astype(np.float32)
        blended: NDArray[np.float32] = left + (rows.take(after, axis=1) - left) * across
        return blended

    top, bottom = blend_columns(pixels[above]), blend_columns(pixels[below])
    return top + (bottom - top) * down[:, None, None]


def _centres(have: int, want: int) -> NDArray[np.float32]:
    return (np.arange(want, dtype=np.float32) + 0.5) * (np.float32(have) / np.float32(want))


def _neighbours(
    have: int, want: int
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float32]]:
    position = _centres(have, want) - 0.5
    low = np.floor(position)
    return (
        np.clip(low, 0, have - 1).astype(np.intp),
        np.clip(np.ceil(position), 0, have - 1).astype(np.intp),
        position - low,
    )
