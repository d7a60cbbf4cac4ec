"""A picture's signature: 144 bytes that change little if it is saved again, resized or tinted.

They are the lowest 12 x 12 frequencies of a grey thumbnail. Finer detail gets more weight, since
unrelated photos often agree in their coarse layout, and square roots keep a few strong frequencies
from deciding alone.

Indexes store signatures, so a change here needs a new column. The arithmetic is on whole numbers,
or is exactly rounded, so every processor gives the same bytes.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .orientation import FLIPS_COLUMNS, FLIPS_ROWS, SWAPS_AXES
from .picture import Picture

# Rows x columns x channels. Each value is the sum of one cell's samples.
Thumbnail = NDArray[np.uint16]

SIGNATURE_BYTES = 144
LARGEST_VALUE = 127

_CELLS, _SAMPLES, _FREQUENCIES = 24, 4, 12  # along each side; samples are those of one cell
_SMALLEST_SIDE = 16
_LEAST_CONTRAST = 4 * _SAMPLES**2 * 256  # four grey levels
_LEAST_DETAIL = 12
_LUMA = np.array([77, 150, 29, 0], np.float32)

_DOWN, _ACROSS = np.mgrid[:_FREQUENCIES, :_FREQUENCIES].reshape(2, -1)
_ANGLES = np.pi * np.outer(np.arange(_FREQUENCIES), np.arange(_CELLS) + 0.5) / _CELLS
_COSINES = np.rint(256 * np.cos(_ANGLES))
_COSINES[0] = 181
# Horizons, frames and bars show only in the first row and column, which therefore count less.
_WEIGHTS = np.rint(np.sqrt(_DOWN**2 + _ACROSS**2) * np.where(_DOWN * _ACROSS, 40, 16))
# Mirroring a picture negates the second half of its signature. Each half begins with the coarsest.
_ORDER = np.lexsort((_DOWN, _DOWN**2 + _ACROSS**2, _ACROSS % 2))


def thumbnail_of(picture: Picture, has_alpha: bool) -> Thumbnail | None:
    """Of the whole upright picture, before any resizing. It reads only 96 x 96 of the pixels."""
    if min(picture.height, picture.width) < _SMALLEST_SIDE:
        return None
    pixels, orientation = picture.pixels, picture.orientation
    positions = _sample_positions(picture.height, picture.width, round(1 / picture.scale))
    channels = pixels.shape[2]
    if picture.is_planar:
        samples = _as_bytes(pixels[np.divmod(positions, picture.width)])
    else:  # moving whole pixels is faster than moving their bytes
        whole = np.ascontiguousarray(pixels).view(np.uint32 if channels == 4 else np.uint8)
        samples = whole.take(positions[..., None], mode="wrap").view(np.uint8)
    if has_alpha and channels == 4 and not picture.is_planar:
        ink = (255 - samples).astype(np.uint16) * samples[..., 3:] // 255
        samples = (255 - ink).astype(np.uint8)  # as it looks on white
    sums: Thumbnail = np.add.reduce(samples, axis=0, dtype=np.uint16)
    if orientation in FLIPS_ROWS:
        sums = sums[::-1]
    if orientation in FLIPS_COLUMNS:
        sums = sums[:, ::-1]
    return sums.swapaxes(0, 1) if orientation in SWAPS_AXES else sums


def signatures(thumbnails: Sequence[Thumbnail | None]) -> list[bytes | None]:
    """None for a picture that is too plain to be told from others, such as a blank frame."""
    found: list[bytes | None] = [None] * len(thumbnails)
    greys = {n: _grey(each) for n, each in enumerate(thumbnails) if each is not None}
    if not greys:
        return found
    # These floats hold whole numbers below 2**53, so their products and sums are exact.
    cells = np.array(list(greys.values()), np.float64)
    weighted = ((_COSINES @ cells @ _COSINES.T).reshape(len(cells), -1) * _WEIGHTS)[:, _ORDER]
    shares = np.abs(weighted) / np.maximum(np.abs(weighted).max(axis=1, keepdims=True), 1)
    values = np.copysign(np.rint(LARGEST_VALUE * np.sqrt(shares)), weighted).astype(np.int8)
    usable = (np.ptp(cells, axis=(1, 2)) >= _LEAST_CONTRAST) & (detail(values) >= _LEAST_DETAIL)
    for position, row, is_usable in zip(greys, values, usable.tolist(), strict=True):
        found[position] = row.tobytes() if is_usable else None
    return found


def detail(values: NDArray[np.int8]) -> NDArray[np.int64]:
    """About how many frequencies matter in each signature: 85 in a photo, 25 in a few blots."""
    squares = values.astype(np.int32) ** 2
    spread = np.maximum((squares**2).sum(axis=1, dtype=np.int64), 1)
    result: NDArray[np.int64] = squares.sum(axis=1, dtype=np.int64) ** 2 // spread
    return result


@lru_cache(maxsize=48)
def _sample_positions(height: int, width: int, shrink: int) -> NDArray[np.intp]:
    """By sample, and then by the row and the column of its cell. The decoder may have shrunk it."""
    count = _CELLS * _SAMPLES
    centres = 2 * np.arange(count).reshape(_CELLS, _SAMPLES).T + 1
    down, across = (centres * side // (2 * count * shrink) for side in (height, width))
    positions = down[:, None, :, None] * -(-width // shrink) + across[None, :, None, :]
    return positions.reshape(_SAMPLES**2, _CELLS, _CELLS)


def _as_bytes(samples: NDArray[Any]) -> NDArray[np.uint8]:
    """Measurements of any depth, from their least to their greatest: three bands, or the first."""
    values = samples[..., : 3 if samples.shape[-1] >= 3 else 1].astype(np.float64)
    known = np.isfinite(values)
    low, high = (values[known].min(), values[known].max()) if known.any() else (0, 0)
    shares = (np.where(known, values, low) - low) / (high - low or 1)
    return np.asarray(np.rint(shares * 255), np.uint8)


def _grey(thumbnail: Thumbnail) -> NDArray[np.float32]:
    channels = thumbnail.shape[2]
    weights = _LUMA[:channels] if channels > 1 else np.array([256], np.float32)
    return (thumbnail.reshape(-1, channels).astype(np.float32) @ weights).reshape(_CELLS, _CELLS)
