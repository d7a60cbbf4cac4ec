"""The result of `validate`."""

from dataclasses import asdict, dataclass
from typing import Any

from shardwright_transforms._model.problems import Problem


@dataclass(frozen=True)
class Validation:
    """What `validate` read, and what is wrong with it. It is true when nothing is."""

    path: str
    examples: int
    files: int
    problems: tuple[Problem, ...] = ()
    warnings: tuple[str, ...] = ()
    version: int | None = None  # None for files that are not a Shardwright dataset

    @property
    def ok(self) -> bool:
        """Whether there is no problem. Warnings do not count."""
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def to_json(self) -> dict[str, Any]:
        """What `validate --json` prints."""
        lists = {"problems": [asdict(p) for p in self.problems], "warnings": list(self.warnings)}
        return {"ok": self.ok} | asdict(self) | lists
