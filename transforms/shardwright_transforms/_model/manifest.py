"""`manifest.json`: everything a reader needs to know about one version."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal, TypeVar

import xxhash

from .. import _storage as storage
from .._errors import DataError
from .schema import Schema

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
DRIFT = "Drift: "  # begins the warning of each new finding

_T = TypeVar("_T", "Shard", "Split", "Manifest")
REBUILD = (
    "Restore it from a copy. Or, if it is the dataset's newest, run `shardwright build SOURCE "
    "DATASET --repair` with the options that built it: examples keep their splits."
)


class DamagedManifest(DataError):
    """A manifest that cannot be parsed."""


@dataclass(frozen=True)
class Shard:
    """One TFRecord file. `stream` is the feature it holds when records are bare tensors."""

    file: str
    examples: int
    bytes: int
    checksum: str
    index: str  # the Parquet file with a row for each of its records, in order
    stream: str | None = None


@dataclass(frozen=True)
class Split:
    """One split. An unlabelled one stores placeholders where labels would be: -1, zeros or NaN."""

    examples: int
    shards: tuple[Shard, ...]
    labelled: bool = True
    class_counts: tuple[int, ...] = ()

    def _aligned(self) -> list[tuple[Shard, ...]]:
        """The shards in order. Those that hold the same examples are together, by stream."""
        groups: dict[str, list[Shard]] = {}
        for shard in self.shards:
            groups.setdefault(shard.index, []).append(shard)
        return [tuple(group) for group in groups.values()]


@dataclass(frozen=True)
class Manifest:
    version: int
    schema: Schema
    classes: tuple[str, ...]
    splits: dict[str, Split]
    created: str = ""
    compression: Literal["gzip", "zlib"] | None = None
    # The options that were declared, as `Recipe` keywords.
    recipe: dict[str, Any] = field(default_factory=dict)
    # "source": its kind; "description"; "layout": what that source detected; "split": the shares;
    # "image": the `ImageOptions` that image files went through, or None; and with --order-by,
    # "borders": the value at which each later split begins.
    detected: dict[str, Any] = field(default_factory=dict)
    libraries: dict[str, str] = field(default_factory=dict)
    # "inputs", "written", "rejected" and "ignored". With steps or a subset also "filtered", and
    # "added_by_steps": the rows past the first that steps made of an input.
    counts: dict[str, int] = field(default_factory=dict)
    rejects: dict[str, int] = field(default_factory=dict)  # by reason
    ignored: dict[str, int] = field(default_factory=dict)  # by reason
    filtered: dict[str, int] = field(default_factory=dict)  # by step or option
    # "sets" of identical inputs, the "examples" in them, the sets with label "conflicts", the
    # sets in several splits ("leaks"), and the groups in several splits ("group_leaks").
    duplicates: dict[str, int] = field(default_factory=dict)
    # Empty unless pictures were compared. The examples that were "compared", the "crowded" ones
    # among them that all look alike, and "sets", "examples", "conflicts" and "leaks" as above.
    near_duplicates: dict[str, int] = field(default_factory=dict)
    # "added", "changed", "relabelled", "moved", "deleted" and "unchanged", since the parent.
    changes: dict[str, int] = field(default_factory=dict)
    # For boxes and masks: those "mended" and "dropped", by reason. For `detect` also the objects
    # "read", "written" and "added_by_steps", the "objects" of each split by class, the images
    # "without_objects" by split, and those "without_file" and "assumed_upright". For `segment`
    # the "pixels" of each split by class, its "ignored_pixels", and "assumed_upright".
    annotations: dict[str, Any] = field(default_factory=dict)
    # With --append, by split: how many of its first shards were "kept", its "examples" that came
    # since the last whole shuffle, and the version that each shard was "written_in". Or else
    # "why_none" was kept.
    appended: dict[str, Any] = field(default_factory=dict)
    # Examples that are in another split than before, such as {"test to train": 10}.
    split_changes: dict[str, int] = field(default_factory=dict)
    # Of a refresh: the version it was compared with ("since"), its new and changed "examples", and
    # the "findings". "not_compared" says why only their labels' changes were counted.
    drift: dict[str, Any] = field(default_factory=dict)
    rolled_back_to: int | None = None  # the version whose content a rollback gave this one
    warnings: tuple[str, ...] = ()
    files: dict[str, str] = field(default_factory=dict)  # checksums of all but shards and this
    digest: str | None = None  # of the inputs and the recipe; a refresh that finds it again stops
    format_version: int = FORMAT_VERSION

    def to_json(self) -> dict[str, Any]:
        value = asdict(self) | {"schema": self.schema.to_json()}
        result: dict[str, Any] = json.loads(json.dumps({"format_version": None} | value))
        return result

    def to_bytes(self) -> bytes:
        value = self.to_json()
        value["checksum"] = _checksum(value)
        return json.dumps(value, indent=1, ensure_ascii=False).encode() + b"\n"

    @classmethod
    def from_bytes(
        cls, data: bytes, place: str, fix: str = "Restore it from a copy."
    ) -> "Manifest":
        try:
            value = json.loads(data)
            if value["format_version"] > FORMAT_VERSION:
                raise DataError(
                    f"{place} has format version {value['format_version']}, and this release "
                    f"reads up to {FORMAT_VERSION}. Upgrade shardwright."
                )
            splits = {name: _split(split) for name, split in value["splits"].items()}
            schema = Schema.from_json(value["schema"])
            lists = {key: tuple(value[key]) for key in ("classes", "warnings")}
            for key in ("recipe", "detected", "libraries", "counts", "files", "drift", "appended"):
                if not isinstance(value.get(key, {}), dict):
                    raise TypeError(f"{key!r} is not an object")
            return _known(cls, value | lists | {"schema": schema, "splits": splits})
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise DamagedManifest(
                f"{place} is damaged, or is not a Shardwright manifest "
                f"({type(error).__name__}: {error}). {fix}"
            ) from None

    @classmethod
    def read(cls, folder: str) -> "Manifest":
        path = storage.join(folder, MANIFEST)
        return cls.from_bytes(storage.read(path), path, REBUILD)


def has_valid_checksum(data: bytes) -> bool:
    """Whether a manifest is as it was written. One from before there were checksums passes."""
    value = json.loads(data)
    return "checksum" not in value or value.pop("checksum") == _checksum(value)


def _checksum(value: Mapping[str, Any]) -> str:
    # Keys stay in their order, because that of the splits and their shares has a meaning.
    return f"xxh3-128:{xxhash.xxh3_128_hexdigest(json.dumps(value).encode())}"


def _split(value: Mapping[str, Any]) -> Split:
    shards = tuple(_known(Shard, shard) for shard in value["shards"])
    for name in (name for shard in shards for name in (shard.file, shard.index)):
        if name.startswith("/") or ".." in name.split("/"):
            raise ValueError(f"{name!r} is outside the version's folder")
    return _known(Split, {**value, "shards": shards, "class_counts": tuple(value["class_counts"])})


def _known(kind: type[_T], value: Mapping[str, Any]) -> _T:
    # A later release may add keys without changing the format version.
    return kind(**{item.name: value[item.name] for item in fields(kind) if item.name in value})
