"""An array as the bytes of `tf.io.serialize_tensor`, which hold its dtype and shape too."""

from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from ..._errors import DataError
from ..._records.tensors import parse_tensor
from .base import ArrayKind, Keys, only_bytes, tfds_tensor, with_checked_shape

if TYPE_CHECKING:
    from ..._records.columns import Column
    from ..._records.examples import Stored
    from ..schema import Feature


class TensorKind(ArrayKind):
    def payloads(self, feature: "Feature", column: "Column") -> "Stored":
        from ..._records import payloads

        return payloads.tensors(column, feature.dtype)

    def decode(self, feature: "Feature", keys: Keys) -> NDArray[Any]:
        return decode_tensor(feature, only_bytes(feature, keys))

    def describe_for_tfds(self, feature: "Feature") -> dict[str, Any]:
        return tfds_tensor("string", ())


def decode_tensor(feature: "Feature", data: bytes) -> NDArray[Any]:
    """Also for records that are bare tensors."""
    try:
        array = parse_tensor(data)
    except DataError as error:
        raise feature._error(str(error)) from None
    found = "string" if array.dtype == object else array.dtype.name
    if found != feature.dtype:
        raise feature._error(f"it holds {found}, but the schema says {feature.dtype}")
    return with_checked_shape(feature, array)
