"""How a source hands each image's mask to `Convert`: in columns that its references carry."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ... import _storage as storage
from ..._errors import BadInput
from ..._images import png_writer
from ..._records.tensors import parse_tensor, serialize_tensor
from ..references import References
from ..schema import Feature

MASK = Feature("mask", "uint8", (None, None, 1), "png", "label", "image/segmentation/class/encoded")
MASK_FORMAT = Feature("mask_format", "string", role="meta", key="image/segmentation/class/format")

MASK_PATH = "mask path"
MASK_DATA = "mask data"  # for a mask that is in no file of its own; see `as_bytes`
CARRIED = (MASK_PATH, MASK_DATA)
# From `Convert` to `Pack`: the mask to store with an image that an earlier record holds.
REDONE = "redone mask"

_ARRAY = b"array"


class GivenMask(NamedTuple):
    path: str | None
    data: bytes | None

    def read(self) -> bytes | NDArray[Any]:
        if self.data is not None:
            return from_bytes(self.data)
        try:
            return storage.read_patiently(self.path or "")
        except FileNotFoundError:
            raise BadInput("missing", "its mask was removed during the build; restore it") from None


def given_masks(references: References) -> list[GivenMask | None]:
    """None for an image of an unlabelled split."""
    if MASK_PATH not in references.carried_names():
        return [None] * len(references)
    rows = zip(*(references.carried(name).to_pylist() for name in CARRIED), strict=True)
    return [GivenMask(*row) if any(row) else None for row in rows]


def as_bytes(mask: NDArray[Any]) -> bytes:
    """A PNG file where that holds the array, since it is far smaller."""
    with np.errstate(invalid="ignore"):
        small = mask.astype(np.uint8)
    if mask.size and mask.ndim > 1 and mask.shape[2:] in [(), (1,)] and np.array_equal(small, mask):
        return png_writer.encode_flat(small.reshape(mask.shape[:2]))
    return _ARRAY + serialize_tensor(mask)


def holds_array(data: bytes) -> bool:
    return data.startswith(_ARRAY)


def from_bytes(data: bytes) -> bytes | NDArray[Any]:
    return parse_tensor(data.removeprefix(_ARRAY)) if holds_array(data) else data
