"""A segmentation model's output as a mask of its source image, and as a file."""

import re
import unicodedata
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import UsageError
from shardwright_transforms._images import EXTENSIONS, Geometry, png_writer
from shardwright_transforms._model.masks.table import IGNORE

from .._reading.outputs import output_path

_BAND_VALUES = 1 << 20  # so many scores are held at once, however large the source is
_IMAGE_ENDING = re.compile(f"(?i)({'|'.join(map(re.escape, EXTENSIONS))})(?=(#[0-9.]+)?$)")
_UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"|?*\\]|^[.\s]|[.\s]$')
_LONGEST_PART_BYTES = 120
_MOST_PARTS = 6


def on_source(scores: NDArray[Any], geometry: Geometry) -> NDArray[np.uint8]:
    """Class ids for the upright source, from height x width x classes that cover the canvas.

    Scores are interpolated before the best is taken, so that edges are not staircases.
    """
    top, left, height, width = map(round, geometry.window)
    (above, below, down), (before, after, across) = (
        _neighbours(count, geometry.offset[axis], geometry.size[axis], geometry.canvas[axis], side)
        for axis, (count, side) in enumerate(zip((height, width), scores.shape, strict=False))
    )
    # A class that the model chose nowhere shall not arise between two pixels.
    chosen = np.unique(scores.argmax(-1)[above[0] : below[-1] + 1, before[0] : after[-1] + 1])
    scores, down = scores[..., chosen], down[:, None, None]
    ids = np.full((geometry.height, geometry.width), IGNORE, np.uint8)
    window = ids[top : top + height, left : left + width]
    step = max(1, _BAND_VALUES // (max(width, scores.shape[1]) * len(chosen)))
    for band in (slice(start, start + step) for start in range(0, height, step)):
        rows = scores[above[band]] * (1 - down[band]) + scores[below[band]] * down[band]
        mixed = rows[:, before] * (1 - across[:, None]) + rows[:, after] * across[:, None]
        window[band] = chosen[mixed.argmax(-1)]
    return ids


def _neighbours(
    count: int, offset: int, size: int, canvas: int, side: int
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float32]]:
    """Along one axis: the two scores around each of `count` pixels, and the weight of the second.

    The pixels were resized to `size`, put at `offset` on `canvas`, and that was resized to `side`.
    """
    scale = side / canvas
    centres = (offset + (np.arange(count) + 0.5) * size / count) * scale - 0.5
    # The model never learnt what to answer on the padding.
    first = min(round(offset * scale), side - 1)
    last = max(first, round((offset + size) * scale) - 1)
    centres = centres.clip(first, last)
    lower = centres.astype(np.intp)
    return lower, np.minimum(lower + 1, last), (centres - lower).astype(np.float32)


def shares(ids: NDArray[np.uint8], classes: tuple[str, ...]) -> dict[str, float]:
    """Of the pixels that are not ignored."""
    bands = np.array_split(ids, -(-ids.size // _BAND_VALUES))
    counts = np.sum([np.bincount(band.reshape(-1), minlength=IGNORE + 1) for band in bands], 0)
    return dict(zip(classes, (counts / counts[:IGNORE].sum()).round(6).tolist(), strict=False))


class MaskFolder:
    """It was empty, and each mask gets a name of its own in it. So nothing is overwritten."""

    def __init__(self, out: Any) -> None:
        self._folder = output_path(out, "--out", folder=True)
        if next(storage.children(self._folder), None):
            raise UsageError(
                f"{self._folder} holds files already, and masks replace none. Give --out a new or "
                "empty folder."
            )
        self._uses = Counter[str]()

    def write(self, name: str, ids: NDArray[np.uint8]) -> str:
        """`name` is any text. Its slashes make folders."""
        parts = [part for part in _IMAGE_ENDING.sub("", name).split("/") if part.strip(".")]
        *folders, stem = map(_safe, parts[-_MOST_PARTS:] or ["_"])
        # No folder may take the name of a mask.
        wanted = "/".join([*(each + "_" * each.lower().endswith(".png") for each in folders), stem])
        free = wanted
        while self._uses[_folded(free)]:
            self._uses[_folded(wanted)] += 1
            free = f"{wanted}-{self._uses[_folded(wanted)]}"
        self._uses[_folded(free)] += 1
        path = storage.join(self._folder, f"{free}.png")
        storage.write(path, png_writer.encode_flat(ids))
        return path


def _safe(part: str) -> str:
    short = part.encode(errors="replace")[:_LONGEST_PART_BYTES].decode(errors="ignore")
    return _UNSAFE.sub("_", short)


def _folded(name: str) -> str:
    """Some disks tell apart neither cases nor the forms of an accent."""
    return unicodedata.normalize("NFC", name).casefold()
