"""A picture's brightness, from a grid of its pixels as they were decoded."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .picture import Picture

_SIDE = 12


def grid_of(picture: Picture) -> NDArray[Any]:
    """A row for each point of the grid, without an alpha channel."""
    height, width, channels = picture.pixels.shape
    points = picture.pixels.reshape(-1, channels).take(_positions(height, width), axis=0)
    return points if picture.is_planar else points[:, :3]


def brightness_of(grids: Sequence[NDArray[Any] | None]) -> NDArray[np.float32]:
    """The mean of each grid, in the pixels' own unit. NaN where there is none."""
    found = np.full(len(grids), np.nan, np.float32)
    by_shape: dict[tuple[int, ...], dict[int, NDArray[Any]]] = {}
    for position, grid in enumerate(grids):
        if grid is not None:
            by_shape.setdefault(grid.shape, {})[position] = grid
    with np.errstate(all="ignore"):
        for alike in by_shape.values():
            found[list(alike)] = np.array(list(alike.values())).mean(axis=(1, 2), dtype=np.float64)
    found[~np.isfinite(found)] = np.nan
    return found


@lru_cache(maxsize=64)
def _positions(height: int, width: int) -> NDArray[np.intp]:
    down, across = ((2 * np.arange(_SIDE) + 1) * side // (2 * _SIDE) for side in (height, width))
    return (down[:, None] * width + across).ravel()
