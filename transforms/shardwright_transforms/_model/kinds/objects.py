"""The boxes and the masks of an image's objects."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .base import Keys, Kind, values_at
from .images import decode_pixels

if TYPE_CHECKING:
    from ..._records.columns import Column
    from ..._records.examples import Stored
    from ..schema import Feature

_CORNERS = ("ymin", "xmin", "ymax", "xmax")


class BoxesKind(Kind):
    """Rows of ymin, xmin, ymax and xmax from 0 to 1. Each corner is a float list under its key."""

    def parts(self, feature: "Feature") -> "tuple[Feature, ...]":
        plain = replace(feature, shape=(None,), encoding="list")
        return tuple(replace(plain, name=key, key=key) for key in _corner_keys(feature))

    def encode(self, feature: "Feature", column: "Column") -> "dict[str, Stored]":
        from ..._records import payloads

        corners = zip(_corner_keys(feature), column.values.reshape(-1, 4).T, strict=True)
        return {
            key: payloads.floats(replace(column, values=values, shapes=column.shapes[:, :1]))
            for key, values in corners
        }

    def decode(self, feature: "Feature", keys: Keys) -> NDArray[Any]:
        corners = [values_at(feature, keys, key, "float_list") for key in _corner_keys(feature)]
        if len(set(map(len, corners))) > 1:
            raise feature._error("its four lists of corners differ in length")
        return np.ascontiguousarray(np.array(corners, np.float32).T)


class MasksKind(Kind):
    """A grey PNG file of 0 and 1 for each object."""

    def parts(self, feature: "Feature") -> "tuple[Feature, ...]":
        return (replace(feature, dtype="string", shape=(None,), encoding="list"),)

    def encode(self, feature: "Feature", column: "Column") -> "dict[str, Stored]":
        from ..._records import payloads

        return {feature.key: payloads.strings(column)}

    def decode(self, feature: "Feature", keys: Keys) -> NDArray[Any]:
        """The files. Without any, an empty array that has the image's size."""
        if files := list(values_at(feature, keys, feature.key, "bytes_list")):
            return np.array(files, object)
        sides = (values_at(feature, keys, f"image/{n}", "int64_list") for n in ("height", "width"))
        return np.empty((0, *(max([0, *side]) for side in sides)), object)

    def expand(self, feature: "Feature", value: NDArray[Any]) -> NDArray[Any]:
        one = replace(feature, shape=(*feature.shape[1:], 1))
        masks = [decode_pixels(one, file)[..., 0] for file in value]
        if len({mask.shape for mask in masks}) > 1:
            raise feature._error("its masks differ in size")
        return np.stack(masks) if masks else value.astype(np.uint8)


def _corner_keys(feature: "Feature") -> list[str]:
    return [f"{feature.key}/{corner}" for corner in _CORNERS]
