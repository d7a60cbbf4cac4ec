"""An image as a JPEG or PNG file."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..._errors import DataError
from .base import Keys, Kind, only_bytes, tfds_feature, tfds_shape, with_checked_shape

if TYPE_CHECKING:
    from ..._records.columns import Column
    from ..._records.examples import Stored
    from ..schema import Feature


class ImageKind(Kind):
    def __init__(self, *signatures: bytes) -> None:
        self.signatures = signatures  # how its files may begin

    def encode(self, feature: "Feature", column: "Column") -> "dict[str, Stored]":
        from ..._records import payloads

        return {feature.key: payloads.one_string(column)}

    def decode(self, feature: "Feature", keys: Keys) -> NDArray[Any]:
        return np.array(only_bytes(feature, keys), object)

    def expand(self, feature: "Feature", value: NDArray[Any]) -> NDArray[Any]:
        return decode_pixels(feature, value.item())

    def check(self, feature: "Feature", value: NDArray[Any], deep: bool) -> None:
        if not value.item().startswith(self.signatures):
            raise feature._error(f"it is not the {feature.encoding} image of the schema")
        if deep:
            self.expand(feature, value)

    def describe_for_tfds(self, feature: "Feature") -> dict[str, Any]:
        image = {"shape": tfds_shape(feature.shape), "dtype": feature.dtype}
        return tfds_feature("image_feature.Image", image=image)


def decode_pixels(feature: "Feature", data: bytes) -> NDArray[Any]:
    from ..._images import decode_stored

    try:
        pixels = decode_stored(data, feature.shape[-1] or 3, feature.dtype)
    except DataError as error:
        raise feature._error(f"the image does not decode ({error})") from None
    return with_checked_shape(feature, pixels)
