"""What a kind of feature has to do."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import NDArray

if TYPE_CHECKING:
    from ..._records.columns import Column
    from ..._records.examples import Stored
    from ..schema import Feature, Shape

ListType = Literal["bytes_list", "float_list", "int64_list"]
Keys = Mapping[str, Any]  # the features of a parsed `tf.train.Example`


class Kind(ABC):
    def list_type(self, feature: "Feature") -> ListType:
        """Which list of a `tf.train.Feature` is under the feature's key."""
        return "bytes_list"

    def parts(self, feature: "Feature") -> "tuple[Feature, ...]":
        """The plain features that describe its keys, to the validator and to TFDS."""
        return (feature,)

    @abstractmethod
    def encode(self, feature: "Feature", column: "Column") -> "dict[str, Stored]":
        """What a block of examples stores under each of the feature's keys."""

    @abstractmethod
    def decode(self, feature: "Feature", keys: Keys) -> NDArray[Any]:
        """One example's value, in the form that `encode` takes. An image stays a file."""

    def expand(self, feature: "Feature", value: NDArray[Any]) -> NDArray[Any]:
        """What `decode` gave, as an array of the feature's dtype and shape."""
        return value

    def check(self, feature: "Feature", value: NDArray[Any], deep: bool) -> None:  # noqa: B027
        """Raise for a fault that `decode` does not notice."""

    def describe_for_tfds(self, feature: "Feature") -> dict[str, Any]:
        """Its entry in `features.json`, unless it has other `parts`."""
        return tfds_tensor(feature.dtype, feature.shape)


class ArrayKind(Kind):
    """A kind that stores an array's values under one key, and its shape under another if asked."""

    @abstractmethod
    def payloads(self, feature: "Feature", column: "Column") -> "Stored": ...

    def encode(self, feature: "Feature", column: "Column") -> "dict[str, Stored]":
        from ..._records import payloads
        from ..encoding import conform

        column = conform(feature, column)
        stored = {feature.key: self.payloads(feature, column)}
        if feature.shape_key:
            stored[feature.shape_key] = payloads.shapes(column)
        return stored

    def shaped(self, feature: "Feature", flat: NDArray[Any], keys: Keys) -> NDArray[Any]:
        shape = [-1 if size is None else size for size in feature.shape]
        if feature.shape_key:
            shape = list(values_at(feature, keys, feature.shape_key, "int64_list"))
            if min(shape, default=0) < 0:
                raise feature._error(f"{shape} is not a shape")
        try:
            return with_checked_shape(feature, flat.reshape(shape))
        except ValueError:
            raise feature._error(f"{len(flat)} values do not fill the shape {shape}") from None


def values_at(feature: "Feature", keys: Keys, key: str, wanted: ListType) -> Sequence[Any]:
    if key not in keys:
        raise feature._error(f"the record has no key {key!r}")
    found = keys[key].WhichOneof("kind")
    if found not in (wanted, None):
        raise feature._error(f"key {key!r} holds a {found}, but the schema says {wanted}")
    values: Sequence[Any] = getattr(keys[key], wanted).value
    return values


def only_bytes(feature: "Feature", keys: Keys) -> bytes:
    values = values_at(feature, keys, feature.key, "bytes_list")
    if len(values) != 1:
        raise feature._error(f"it holds {len(values)} byte strings instead of one")
    data: bytes = values[0]
    return data


def with_checked_shape(feature: "Feature", array: NDArray[Any]) -> NDArray[Any]:
    pairs = zip(feature.shape, array.shape, strict=False)
    if array.ndim != len(feature.shape) or any(want not in (None, got) for want, got in pairs):
        raise feature._error(f"its shape is {array.shape}, but the schema says {feature.shape}")
    return array


def tfds_feature(name: str, **content: Any) -> dict[str, Any]:
    return {"pythonClassName": f"tensorflow_datasets.core.features.{name}", **content}


def tfds_shape(shape: "Shape") -> dict[str, Any]:
    return {"dimensions": [str(-1 if side is None else side) for side in shape]}


def tfds_tensor(dtype: str, shape: "Shape", encoding: str = "none") -> dict[str, Any]:
    # With several open axes, TFDS would look for a shape of its own beside the values.
    shape = shape if shape.count(None) < 2 else (None,)
    tensor = {"shape": tfds_shape(shape), "dtype": dtype, "encoding": encoding}
    return tfds_feature("tensor_feature.Tensor", tensor=tensor)
