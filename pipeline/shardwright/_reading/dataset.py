"""One version of a dataset, as users hold it."""

import os
import reprlib
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import UsageError
from shardwright_transforms._model.manifest import Shard
from shardwright_transforms._model.schema import Schema
from shardwright_transforms._versions import Version, locate

from .options import Size
from .records import Records
from .splits import read_table

Steps = Sequence[str | Callable[..., Any]]

_REJECTED = "index/_rejected.parquet"
_INDEX_COLUMNS = (
    "id", "fingerprint", "size", "time", "label", "split", "group", "shard", "offset", "length",
    "source_format", "source_height", "source_width",
)  # fmt: skip


@dataclass(frozen=True)
class SplitInfo:
    """How many examples a split has, and whether they have labels."""

    examples: int
    labelled: bool


class Dataset:
    """One published version. It stays that version when a newer one appears."""

    def __init__(self, version: Version) -> None:
        self._version = version
        self._served: dict[Any, Any] = {}  # by `steps`, since finding and hashing code is slow

    def __fspath__(self) -> str:
        return self._version.folder

    def __repr__(self) -> str:
        splits = ", ".join(f"{name}={split.examples}" for name, split in self.splits.items())
        return f"<Dataset {self.path!r}: {splits}>"

    def _repr_html_(self) -> str:
        from .._report.notebook import notebook_html

        return notebook_html(self._version)

    @property
    def path(self) -> str:
        """The version's folder."""
        return self._version.folder

    @property
    def version(self) -> int:
        """Its number, from 1."""
        return self._version.manifest.version

    @property
    def classes(self) -> list[str]:
        """The class names, by id."""
        return list(self._version.manifest.classes)

    @property
    def splits(self) -> Mapping[str, SplitInfo]:
        """By name, each split's number of `examples`, and whether it is `labelled`."""
        splits = self._version.manifest.splits
        return {name: SplitInfo(split.examples, split.labelled) for name, split in splits.items()}

    @property
    def schema(self) -> Schema:
        """The features of its examples."""
        return self._version.manifest.schema

    @property
    def changes(self) -> Mapping[str, int]:
        """How many examples were added, changed, deleted and so on since the version before."""
        return dict(self._version.manifest.changes)

    @property
    def warnings(self) -> list[str]:
        """What the build warned of."""
        return list(self._version.manifest.warnings)

    @property
    def drift(self) -> list[dict[str, Any]]:
        """How its new examples differed from the version before: `column`, `kind`, `message`..."""
        return [dict(each) for each in self._version.manifest.drift.get("findings", ())]

    @property
    def index(self) -> Any:
        """A pandas DataFrame with a row for each example, split by split in stored order."""
        import pyarrow as pa

        splits = self._version.manifest.splits.values()
        firsts = [shards[0] for split in splits for shards in split._aligned()]
        tables = storage.overlapped(self._public_index, firsts, near=self.path)
        return pa.concat_tables(tables).to_pandas()

    @property
    def rejects(self) -> Any:
        """A pandas DataFrame of the inputs that were left out: `id`, `reason` and `detail`."""
        return read_table(self._version, _REJECTED, ["id", "reason", "detail"]).to_pandas()

    def records(
        self, split: str | None = None, *, transform: Callable[[dict[str, Any]], Any] | None = None
    ) -> Sequence[Any]:
        """A split's examples by position, each a dict of NumPy values. It needs no TensorFlow.

        The sequence can be pickled, so it serves as a dataset for PyTorch and a source for Grain.

        Args:
            split: Whatever `load` takes, such as "fold1+fold2" or "train[:10%]".
            transform: It is called with an example's dict each time that is read, and what it
                returns is given instead.
        """
        return Records(self._version, split, transform)

    def load(self, split: str | None = None, **options: Any) -> Any:
        """`shardwright.load` on this version, with the same keywords."""
        from .loading import load

        return load(self, split, **options)

    def preprocess(
        self,
        data: bytes,
        *,
        scale: bool = False,
        size: Size | None = None,
        steps: Steps | None = None,
    ) -> NDArray[Any]:
        """The pixels that `load` would yield, had the build met an image file with these bytes.

        The dataset's steps are imported by name and applied, or else `steps` in their place.
        """
        from .serving import preprocess, served_steps

        manifest, key = self._version.manifest, tuple(steps) if isinstance(steps, list) else steps
        if key not in self._served:
            self._served[key] = served = served_steps(manifest, steps, self.path)
            if served and served.warning:
                warnings.warn(served.warning, stacklevel=2)
        return preprocess(manifest, data, scale=scale, size=size, steps=self._served[key])

    def _public_index(self, shard: Shard) -> Any:
        import pyarrow as pa

        table = read_table(self._version, shard.index)
        if "shard" not in (names := table.column_names):  # as in an appended table's
            table = table.add_column(
                names.index("offset"), "shard", pa.repeat(shard.file, len(table))
            )
        has_steps = "steps" in self._version.manifest.detected
        shown = (*_INDEX_COLUMNS, *("piece", "pieces") * has_steps)
        return table.select([c for c in table.column_names if c.split(".")[0] in shown])


def open(path: str | os.PathLike[str], version: int | str | None = None) -> Dataset:
    """A dataset's newest version, the one with this number or tag, or the one in this folder."""
    return Dataset(locate(as_path(path), as_version(version)))


def as_path(path: Any) -> str:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise UsageError(f"{reprlib.repr(path)} is not a path. Give a dataset's folder or URL.")
    return storage.absolute(path)


def as_version(version: Any) -> int | str | None:
    if version is None or isinstance(version, str):
        return version
    if isinstance(version, bool) or not isinstance(version, int | np.integer):
        raise UsageError(
            f"version={version!r} is not valid. Give its number, such as 1, or its tag."
        )
    return int(version)
