"""What validation has seen so far."""

from collections import Counter
from dataclasses import dataclass, field

from .._model.problems import Problem

MAX_PROBLEMS = 100


@dataclass(frozen=True)
class Findings:
    problems: tuple[Problem, ...] = ()  # the first few
    count: int = 0  # of all problems
    seen: Counter[tuple[str | int, ...]] = field(default_factory=Counter)
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, *problems: Problem) -> "Findings":
        return cls(problems[:MAX_PROBLEMS], len(problems))

    def __add__(self, other: "Findings") -> "Findings":
        problems = sorted(
            self.problems + other.problems,
            key=lambda p: (p.file is None, p.file or "", p.record is None, p.record, p.message),
        )
        self.seen.update(other.seen)  # a copy each time would be quadratic in the streams
        return Findings(
            tuple(problems[:MAX_PROBLEMS]),
            self.count + other.count,
            self.seen,
            self.warnings + other.warnings,
        )
