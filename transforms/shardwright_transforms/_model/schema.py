"""What the records of a dataset hold. Writer, validator and readers all work from this."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from .._errors import DataError
from .._records.tensors import parse_tensor

if TYPE_CHECKING:
    from .._records.columns import Column
    from .._records.examples import Stored

Role = Literal["input", "label", "one_hot", "id", "meta"]
Encoding = Literal["list", "raw", "tensor", "jpeg", "png", "original"]
Task = Literal["classify", "multilabel", "regress"]
ListKind = Literal["bytes_list", "float_list", "int64_list"]
Shape = tuple[int | None, ...]

IMAGE_ENCODINGS = ("jpeg", "png", "original")


@dataclass(frozen=True)
class Feature:
    """One named value of every example.

    Attributes:
        name: What readers call it.
        dtype: A NumPy dtype's name, or "string".
        shape: Of one decoded example. None is an axis that varies.
        encoding: A typed `list`, little-endian `raw` bytes, the bytes of a serialized `tensor`,
            or an image file: `jpeg`, `png`, or `original` for a mix of the two.
        role: Only an `input` goes to a model. `meta` is a split or group column.
        key: Its key in the `Example`. It defaults to the name.
        shape_key: The key of an int64 list with each example's shape, if one is stored.
        image: Whether the shape is height, width and channels of a picture.
        scale: Whether pixels are stored as floats in [0, 1].
    """

    name: str
    dtype: str
    shape: Shape = ()
    encoding: Encoding = "list"
    role: Role = "input"
    key: str = ""
    shape_key: str | None = None
    image: bool = False
    scale: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", self.key or self.name)
        object.__setattr__(self, "shape", tuple(self.shape))

    @property
    def _list_kind(self) -> ListKind:
        if self.encoding != "list" or self.dtype == "string":
            return "bytes_list"
        return "float_list" if self.dtype.startswith("float") else "int64_list"

    @property
    def _size(self) -> int | None:
        """Values per example, when that is fixed."""
        return None if None in self.shape else math.prod(n or 0 for n in self.shape)

    def _encode(self, column: "Column") -> "dict[str, Stored]":
        """What a block of examples stores under this feature's keys."""
        from .encoding import encode

        return encode(self, column)

    def _decode(self, features: Mapping[str, Any]) -> NDArray[Any]:
        """This feature's value in a parsed `Example`. Images stay encoded, as one `bytes`."""
        values = self._list(features, self.key, self._list_kind)
        if self.encoding == "list":
            flat = self._from_list(values)
        elif len(values) != 1:
            raise self._error(f"it holds {len(values)} byte strings instead of one")
        elif self.encoding == "raw":
            if len(values[0]) % np.dtype(self.dtype).itemsize:
                raise self._error(f"{len(values[0])} bytes are not whole {self.dtype} values")
            flat = np.frombuffer(values[0], self.dtype)
        elif self.encoding == "tensor":
            return self._decode_tensor(values[0])
        else:
            return np.array(values[0], object)
        shape = [-1 if size is None else size for size in self.shape]
        if self.shape_key:
            shape = list(self._list(features, self.shape_key, "int64_list"))
            if min(shape, default=0) < 0:
                raise self._error(f"{shape} is not a shape")
        try:
            return self._checked(flat.reshape(shape))
        except ValueError:
            raise self._error(f"{len(flat)} values do not fill the shape {shape}") from None

    def _decode_tensor(self, data: bytes) -> NDArray[Any]:
        try:
            array = parse_tensor(data)
        except DataError as error:
            raise self._error(str(error)) from None
        found = "string" if array.dtype == object else array.dtype.name
        if found != self.dtype:
            raise self._error(f"it holds {found}, but the schema says {self.dtype}")
        return self._checked(array)

    def _pixels(self, data: bytes) -> NDArray[Any]:
        from .._images import decode_stored

        try:
            pixels = decode_stored(data, self.shape[-1] or 3)
        except DataError as error:
            raise self._error(f"the image does not decode ({error})") from None
        return self._checked(pixels)

    def _from_list(self, values: Sequence[Any]) -> NDArray[Any]:
        if self.dtype == "string":
            return np.array(list(values), object)
        if self._list_kind == "float_list":
            return np.array(values, np.float32).astype(self.dtype)
        wide = np.array(values, np.int64)
        narrow = wide.astype(self.dtype)
        if not np.array_equal(narrow.astype(np.int64), wide):
            raise self._error(f"it holds a value that {self.dtype} cannot")
        return narrow

    def _list(self, features: Mapping[str, Any], key: str, kind: ListKind) -> Sequence[Any]:
        if key not in features:
            raise self._error(f"the record has no key {key!r}")
        found = features[key].WhichOneof("kind")
        if found not in (kind, None):
            raise self._error(f"key {key!r} holds a {found}, but the schema says {kind}")
        values: Sequence[Any] = getattr(features[key], kind).value
        return values

    def _checked(self, array: NDArray[Any]) -> NDArray[Any]:
        pairs = zip(self.shape, array.shape, strict=False)
        if array.ndim != len(self.shape) or any(want not in (None, got) for want, got in pairs):
            raise self._error(f"its shape is {array.shape}, but the schema says {self.shape}")
        return array

    def _error(self, problem: str) -> DataError:
        return DataError(f"feature {self.name!r}: {problem}")


@dataclass(frozen=True)
class Schema:
    """The features of a dataset. Iterate over it, or index it by a feature's name.

    Attributes:
        task: What the label means, or None without one.
        record: `example` keeps all features in one `tf.train.Example`. `tensor` keeps each in
            aligned files of its own, as bare serialized tensors.
    """

    features: tuple[Feature, ...]
    task: Task | None = None
    record: Literal["example", "tensor"] = "example"

    def __iter__(self) -> Iterator[Feature]:
        return iter(self.features)

    def __len__(self) -> int:
        return len(self.features)

    def __contains__(self, name: object) -> bool:
        return name in (self._by_name if isinstance(name, str) else self.features)

    def __getitem__(self, name: str) -> Feature:
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, Feature]:
        return {feature.name: feature for feature in self.features}

    @property
    def inputs(self) -> tuple[Feature, ...]:
        """The features that go to a model."""
        return tuple(feature for feature in self.features if feature.role == "input")

    def _with_role(self, role: Role) -> Feature | None:
        return next((feature for feature in self.features if feature.role == role), None)

    @property
    def _streams(self) -> tuple[str | None, ...]:
        """The sets of files that each split has: one, or one per feature."""
        return (None,) if self.record == "example" else tuple(f.name for f in self.features)

    def _decode(self, payloads: Sequence[bytes], *, pixels: bool = True) -> dict[str, NDArray[Any]]:
        """One example by feature name, from its record in each stream."""
        if self.record == "tensor":
            pairs = zip(self.features, payloads, strict=True)
            return {feature.name: feature._decode_tensor(data) for feature, data in pairs}
        from .._records.protos import DecodeError, Example

        try:
            stored = Example.FromString(payloads[0]).features.feature
        except DecodeError:
            raise DataError("it is not a tf.train.Example") from None
        values = {feature.name: feature._decode(stored) for feature in self.features}
        for feature in self.features:
            if pixels and feature.encoding in IMAGE_ENCODINGS:
                values[feature.name] = feature._pixels(values[feature.name].item())
        return values

    def to_json(self) -> dict[str, Any]:
        features = [asdict(feature) | {"shape": list(feature.shape)} for feature in self.features]
        return {"task": self.task, "record": self.record, "features": features}

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> "Schema":
        features = tuple(Feature(**feature) for feature in value["features"])
        return cls(features, value["task"], value["record"])


def default_encoding(dtype: str, shape: Shape) -> Encoding:
    """A typed list for strings, scalars and sequences that a list holds exactly. Else raw."""
    if dtype == "string":
        return "list"
    if dtype.startswith("complex") or dtype in ("float64", "float16"):
        return "raw"
    return "list" if shape == () or (len(shape) == 1 and dtype in ("float32", "int64")) else "raw"
