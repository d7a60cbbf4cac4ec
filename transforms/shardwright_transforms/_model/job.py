"""Everything that the driver decides before a build starts. It is small, whatever the input."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from .. import _storage as storage
from .._runtime.scratch import Scratch
from .._versions import Version
from .._versions.recovery import Damage
from .manifest import Manifest
from .recipe import Recipe
from .source import Source

PREVIOUS = "previous.json"  # in the scratch folder: the parent's manifest, as the driver checked it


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
    damage: Damage = field(default_factory=Damage)  # of the parent

    @property
    def previous(self) -> Version | None:
        """The parent, without the parts of it that are damaged."""
        return _version(self.parent, self.scratch.path(PREVIOUS)) if self.parent else None

    @property
    def draft(self) -> str:
        """Where the version is put together and validated."""
        return self.scratch.path("version")


@lru_cache(maxsize=2)
def _version(folder: str, manifest: str) -> Version:
    # A manifest follows the number of shards, so workers read it rather than find it in the graph.
    return Version(folder, Manifest.from_bytes(storage.read(manifest), manifest))
