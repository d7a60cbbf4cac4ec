"""Placed objects as the columns of records."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ..._images import ImageOptions
from ..._records.columns import Column, offsets_of, spans
from ..._runtime.arrays import ArrowArray, Numbers, flags, is_set, numbers, positions_in
from ..annotated import geometries
from ..labels import NO_CLASS
from ..references import References
from . import masks
from .nesting import field, lengths, unnested

# A mask's PNG file takes about this many bytes, and one more for so many pixels.
_MASK_BYTES, _MASK_PIXELS_PER_BYTE = 150, 400


def class_ids(objects: ArrowArray, classes: Sequence[str]) -> Numbers:
    return positions_in(field(objects, "name"), pa.array(classes, pa.string()))


def count_objects(placed: ArrowArray, classes: Sequence[str]) -> dict[int, int]:
    """By class id. Under `NO_CLASS` are the labelled images without any."""
    counts = np.bincount(class_ids(unnested(placed)[1], classes)).tolist()
    empty = int((is_set(placed) & (lengths(placed) == 0)).sum())
    return {number: count for number, count in enumerate(counts) if count} | {NO_CLASS: empty}


def object_columns(placed: ArrowArray, classes: Sequence[str]) -> dict[str, Column]:
    """All features but the masks. An image of an unlabelled split has no objects."""
    objects, counts = unnested(placed)[1], lengths(placed)[:, None]
    corners = [numbers(field(objects, name)) for name in ("ymin", "xmin", "ymax", "xmax")]
    shapes = np.concatenate([counts, np.full_like(counts, 4)], axis=1)
    return {
        "boxes": Column(np.stack(corners, axis=1).reshape(-1), shapes),
        "labels": Column(class_ids(objects, classes), counts),
        "class_names": Column(field(objects, "name").cast(pa.large_binary()), counts),
        "area": Column(numbers(field(objects, "area")), counts),
        "is_crowd": Column(flags(field(objects, "crowd")).astype(np.int64), counts),
        "difficult": Column(flags(field(objects, "difficult")).astype(np.int64), counts),
    }


def masks_column(references: References, options: ImageOptions, blank: bool) -> Column:
    """The PNG files. With `blank` nothing is drawn, and their lengths are a guess."""
    placed = references.placed
    counts = lengths(placed)
    if blank:
        pixels = numbers(field(placed, "height")).astype(np.int64) * numbers(field(placed, "width"))
        bounds = offsets_of(np.repeat(_MASK_BYTES + pixels // _MASK_PIXELS_PER_BYTE, counts))
        return Column(spans(np.empty(bounds[-1], np.uint8), bounds), counts[:, None])
    each_image = zip(references.outlines.to_pylist(), geometries(references, options), strict=True)
    files = [masks.as_png(held, geometry) for some, geometry in each_image for held in some or ()]
    return Column(pa.array(files, pa.large_binary()), counts[:, None])
