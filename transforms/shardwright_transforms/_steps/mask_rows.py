"""The mask in the rows that the user's steps get and give."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import DataError
from .._images import Converted, Geometry, ImageOptions
from .._images.orientation import upright
from .._model.masks.summary import Summary
from .._model.masks.table import IGNORE
from .examples import Example, Row
from .masks import Drawn, MaskStep
from .stale_boxes import grid_of

Grids = tuple[NDArray[Any], NDArray[Any]]  # of a row's image and of its mask


@dataclass(frozen=True)
class MaskRows:
    """`row["mask"]` is height x width x 1 class ids, or None for an image without a mask.

    Each method takes what became of the row's image, and the options that it went through.
    """

    step: MaskStep

    def show(self, example: Example, image: Converted, options: ImageOptions) -> None:
        source = image.source_height, image.source_width, image.orientation
        example.geometry = Geometry.of(*source, options)
        ids, example.mask_notes = self.step.draw(example.mask, example.geometry)
        example.row["mask"] = None if ids is None else ids[..., None]

    def resize(self, example: Example, image: Converted, options: ImageOptions) -> None:
        ids = self._following(example, example.row.get("mask"), image, options)
        example.row["mask"] = None if ids is None else ids[..., None]

    def store(self, example: Example, mask: Any, image: Converted, options: ImageOptions) -> None:
        drawn = Drawn(
            self._following(example, mask, image, options), example.mask_notes or Summary()
        )
        stored = self.step.store(drawn, (image.height, image.width))
        example.row["mask"], example.label, example.mask_summary = stored

    def _following(
        self, example: Example, mask: Any, image: Converted, options: ImageOptions
    ) -> NDArray[np.uint8] | None:
        size, array = (image.source_height, image.source_width), np.asarray(mask)
        geometry = Geometry.of(*size, 1, options)
        if options.size == self.step.options.size:  # otherwise it has been resized already
            example.geometry = geometry
        if example.mask is None:
            return None
        if array.shape not in (size, (*size, 1)) or array.dtype.kind not in "biuf":
            found = "no mask" if mask is None else f"a mask of {array.dtype} {array.shape}"
            raise DataError(
                f"The steps gave {example.name} an image of {size[0]}x{size[1]} and {found}. "
                'Return row["mask"] too, and cut or resize it like the image.'
            )
        with np.errstate(invalid="ignore"):
            ids, count = array.astype(np.uint8), len(self.step.table.classes)
        if (wrong := (ids != array) | ((ids >= count) & (ids != IGNORE))).any():
            raise DataError(
                f"The steps gave the mask of {example.name} the value {array[wrong][0]}. Class ids "
                f"run from 0 to {count - 1}, and {IGNORE} is ignored. Resize masks by the nearest "
                "pixel, and list any new class in --classes."
            )
        return geometry.mask(ids.reshape(size), IGNORE)


def grids_of(row: Row) -> Grids | None:
    """Some pixels of both, to notice a step that turns only the image."""
    image, mask = row.get("image"), row.get("mask")
    if not all(
        isinstance(each, np.ndarray) and each.ndim > 1 and each.size for each in (image, mask)
    ):
        return None
    return grid_of(np.atleast_3d(image)), grid_of(np.atleast_3d(mask))  # type: ignore[arg-type]


def check_mask_followed(before: Grids, example: Example, step: str) -> None:
    after = grids_of(example.row)
    if not after or np.array_equal(after[0], before[0]) or not np.array_equal(after[1], before[1]):
        return
    turned = [n for n in range(2, 9) if np.array_equal(after[0], upright(before[0], n))]
    if turned and not any(np.array_equal(after[1], upright(before[1], n)) for n in turned):
        raise DataError(
            f"In {example.name}, the step {step} flipped or turned the image, and left the mask as "
            'it was. Do the same to row["mask"].'
        )
