"""Rows with a mask. It passes through the table as one cell of bytes, and so does the image."""

from typing import Any

import numpy as np
from PIL import Image

from ..._model.masks.handover import as_bytes
from ..._model.recipe import Recipe
from ..masks import asks_for_masks, may_guess
from ..tables.names import LABEL_NAMES


def mask_field(fields: dict[str, Any], recipe: Recipe, guesses: bool) -> str | None:
    """The name of a row's mask. With `guesses`, a row of an image and a mask needs no option."""
    name = recipe.label_column or "mask"
    if asks_for_masks(recipe):
        return name
    if not (guesses and name in fields and may_guess(recipe)) or fields.keys() & set(LABEL_NAMES):
        return None
    image, mask = fields.get(recipe.image_column or "image"), fields[name]
    if image is None or isinstance(mask, str | bytes):  # the table looks at files itself
        return None
    is_8_bit = not isinstance(image, np.ndarray) or (image.dtype == np.uint8 and image.ndim > 1)
    holds_ids = isinstance(mask, np.ndarray) and mask.ndim > 1 and mask.dtype.kind in "biu"
    return (
        name if is_8_bit and (mask is None or holds_ids or isinstance(mask, Image.Image)) else None
    )


def as_mask_cell(mask: Any) -> Any:
    """Paths and files stay as they are."""
    if isinstance(mask, Image.Image) and mask.mode not in ("I", "F"):
        return mask
    if not (hasattr(mask, "__array__") or isinstance(mask, list | Image.Image)):
        return mask
    try:
        array = np.asarray(mask)
    except ValueError:  # lists of different lengths
        return b"lists of different lengths"
    return as_bytes(array) if array.dtype.kind in "biuf" else mask
