"""The version that a run is making, and the one that it builds on."""

from dataclasses import dataclass
from functools import lru_cache

from .. import _storage as storage
from .._model.manifest import Manifest, Shard
from . import Version
from .recovery import Damage


@dataclass(frozen=True)
class Parent:
    """The version being refreshed, without the parts of it that are damaged."""

    folder: str
    # A manifest grows with the number of shards, so workers read it rather than find it in the
    # graph. This is the copy that the driver checked.
    manifest_path: str
    damage: Damage

    @property
    def manifest(self) -> Manifest:
        return _read(self.manifest_path)

    @property
    def version(self) -> Version:
        return Version(self.folder, self.manifest)

    def has(self, name: str) -> bool:
        """Whether one of its lists can be read."""
        listed = name in self.manifest.files or storage.stat(self.version.path(name)) is not None
        return listed and name not in self.damage.files

    def shards(self) -> list[tuple[Shard, ...]]:
        """By the position that `References.previous_shard` gives. Each has a file for a stream."""
        return [files for split in self.manifest.splits.values() for files in split._aligned()]


@dataclass(frozen=True)
class Draft:
    dataset: str
    run_folder: str
    parent: Parent | None
    created: str
    libraries: dict[str, str]
    number: int = 1
    follows: int = 0  # the number of the version that was current when the run began

    @property
    def folder(self) -> str:
        """Where the version is put together and validated."""
        return storage.join(self.run_folder, "version")

    def path(self, name: str) -> str:
        return storage.join(self.folder, name)


@lru_cache(maxsize=2)
def _read(path: str) -> Manifest:
    return Manifest.from_bytes(storage.read(path), path)
