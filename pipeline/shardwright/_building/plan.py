"""The result of a dry run."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from shardwright_transforms._model.schema import Schema


@dataclass(frozen=True)
class Plan:
    """What a build would write. Images that fail only when decoded are not yet among `rejects`.

    Attributes:
        splits: Examples, by split.
        shards: Shards, by split.
        estimated_bytes: Before compression, from a small sample that was really encoded.
        rejects: Inputs, by reason.
        ignored: Files that are not inputs, by reason.
        changes: Examples added, changed, deleted and so on since the current version.
        unchanged: Whether a run would find nothing to publish.
        steps: The names of your own steps. They ran on a small sample only, so `classes` and
            `splits` are those before them.
        filtered: Examples of that sample, by the step that left them out, and all the inputs
            that an option such as `--keep-classes` leaves out.
        annotations: For boxes, the objects `read` and `written`, and by reason those `mended` and
            `dropped`.
    """

    description: str
    classes: list[str]
    schema: Schema
    splits: Mapping[str, int]
    shards: Mapping[str, int]
    estimated_bytes: int
    inputs: int
    rejects: Mapping[str, int]
    ignored: Mapping[str, int]
    changes: Mapping[str, int]
    unchanged: bool
    warnings: list[str]
    steps: list[str] = field(default_factory=list)
    filtered: Mapping[str, int] = field(default_factory=dict)
    annotations: Mapping[str, Any] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        """What `build --dry-run --json` prints."""
        return asdict(self) | {"schema": self.schema.to_json()}
