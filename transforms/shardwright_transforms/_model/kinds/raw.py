"""An array as its little-endian bytes."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .base import ArrayKind, Keys, only_bytes, tfds_tensor

if TYPE_CHECKING:
    from ..._records.columns import Column
    from ..._records.examples import Stored
    from ..schema import Feature


class RawKind(ArrayKind):
    def payloads(self, feature: "Feature", column: "Column") -> "Stored":
        from ..._records import payloads

        return payloads.raw(column)

    def decode(self, feature: "Feature", keys: Keys) -> NDArray[Any]:
        data = only_bytes(feature, keys)
        if len(data) % np.dtype(feature.dtype).itemsize:
            raise feature._error(f"{len(data)} bytes are not whole {feature.dtype} values")
        return self.shaped(feature, np.frombuffer(data, feature.dtype), keys)

    def describe_for_tfds(self, feature: "Feature") -> dict[str, Any]:
        return tfds_tensor(feature.dtype, feature.shape, "bytes")
