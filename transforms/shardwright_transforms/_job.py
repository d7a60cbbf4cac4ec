"""Everything that the driver decides before a build starts. It is small, whatever the input."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ._manifest import Manifest
from ._recipe import Recipe
from ._scratch import Scratch
from ._sources.base import Source
from ._versions import Version


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    declared: dict[str, Any]  # the recipe as the manifest stores it
    source: Source
    dataset: str
    parent: str | None  # the folder of the version being refreshed
    scratch: Scratch
    created: str
    libraries: dict[str, str]

    @property
    def previous(self) -> Version | None:
        return _version(self.parent, self.scratch.folder) if self.parent else None

    @property
    def draft(self) -> str:
        """Where the version is put together and validated."""
        return self.scratch.path("version")


@lru_cache(maxsize=2)
def _version(folder: str, run: str) -> Version:
    # A manifest follows the number of shards, so workers read it rather than find it in the graph.
    return Version(folder, Manifest.read(folder))
