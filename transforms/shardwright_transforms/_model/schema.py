"""What the records of a dataset hold. Writer, validator and readers all work from this."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Literal

from numpy.typing import NDArray

from .._errors import DataError
from .kinds import KINDS
from .kinds.base import Keys, Kind, ListType
from .kinds.tensors import decode_tensor

Role = Literal["input", "label", "one_hot", "id", "meta"]
Encoding = Literal["list", "raw", "tensor", "jpeg", "png", "original", "boxes", "masks"]
Task = Literal["classify", "multilabel", "regress", "detect", "segment"]
Shape = tuple[int | None, ...]

IMAGE_ENCODINGS = ("jpeg", "png", "original")
ANNOTATED_TASKS = ("detect", "segment")


@dataclass(frozen=True)
class Feature:
    """One named value of every example.

    Attributes:
        name: What readers call it.
        dtype: A NumPy dtype's name, or "string".
        shape: Of one decoded example. None is an axis that varies.
        encoding: A typed `list`, little-endian `raw` bytes, the bytes of a serialized `tensor`,
            or an image file: `jpeg`, `png`, or `original` for a mix of the two. `boxes` is
            a float list for each corner, under the key, and `masks` a PNG file for each object.
        role: Only an `input` goes to a model. `meta` is a split or group column.
        key: Its key in the `Example`. It defaults to the name.
        shape_key: The key of an int64 list with each example's shape, if one is stored.
        image: Whether the shape is height, width and channels of a picture.
        scale: Whether pixels are stored as floats in [0, 1].
        date: Whether it is a date or time, as int64 microseconds since 1970 in UTC.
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
    date: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", self.key or self.name)
        object.__setattr__(self, "shape", tuple(self.shape))

    @property
    def _kind(self) -> Kind:
        return KINDS[self.encoding]

    @property
    def _list_kind(self) -> ListType:
        return self._kind.list_type(self)

    @property
    def _size(self) -> int | None:
        """Values per example, when that is fixed."""
        return None if None in self.shape else math.prod(n or 0 for n in self.shape)

    def _decode(self, keys: Keys) -> NDArray[Any]:
        """This feature's value in a parsed `Example`. Images stay encoded, as one `bytes`."""
        return self._kind.decode(self, keys)

    def _to_json(self) -> dict[str, Any]:
        """`date` is left out unless it is set, so that other datasets keep their manifests."""
        value = asdict(self) | {"shape": list(self.shape)}
        return {key: each for key, each in value.items() if key != "date" or each}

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

    @cached_property
    def _as_stored(self) -> "Schema":
        """With a plain feature for each key of one that has several, such as boxes."""
        parts = tuple(part for each in self.features for part in each._kind.parts(each))
        return self if parts == self.features else Schema(parts, self.task, self.record)

    @property
    def _streams(self) -> tuple[str | None, ...]:
        """The sets of files that each split has: one, or one per feature."""
        return (None,) if self.record == "example" else tuple(f.name for f in self.features)

    def _decode(self, payloads: Sequence[bytes], *, pixels: bool = True) -> dict[str, NDArray[Any]]:
        """One example by feature name, from its record in each stream."""
        if self.record == "tensor":
            pairs = zip(self.features, payloads, strict=True)
            return {feature.name: decode_tensor(feature, data) for feature, data in pairs}
        from .._records.protos import DecodeError, Example

        try:
            stored = Example.FromString(payloads[0]).features.feature
        except DecodeError:
            raise DataError("it is not a tf.train.Example") from None
        values = {feature.name: feature._decode(stored) for feature in self.features}
        if pixels:
            values = {f.name: f._kind.expand(f, values[f.name]) for f in self.features}
        return values

    def to_json(self) -> dict[str, Any]:
        """The schema as a manifest stores it."""
        # Earlier releases refuse a feature with a key that they do not know. Listed apart, dates
        # are plain integers to them.
        features = [replace(feature, date=False)._to_json() for feature in self.features]
        dates = [feature.name for feature in self.features if feature.date]
        value = {"task": self.task, "record": self.record, "features": features}
        return value | ({"dates": dates} if dates else {})

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> "Schema":
        """The schema of which `to_json` gave this."""
        dates = set(value.get("dates", ()))
        features = tuple(Feature(**each, date=each["name"] in dates) for each in value["features"])
        return cls(features, value["task"], value["record"])


def default_encoding(dtype: str, shape: Shape) -> Encoding:
    """A typed list for strings, scalars and sequences that a list holds exactly. Else raw."""
    if dtype == "string":
        return "list"
    if dtype.startswith("complex") or dtype in ("float64", "float16"):
        return "raw"
    return "list" if shape == () or (len(shape) == 1 and dtype in ("float32", "int64")) else "raw"
