"""Statistics of the arrays. They are summed over chunks, and stay small for any source."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..._model.schema import Shape


class Origin(NamedTuple):
    """Where an array was found.

    Messages and feature names use the lowest origin, which prefers SOURCE and training data.
    """

    added: bool  # through --add-split
    held_out: bool
    place: str
    name: str


@dataclass(frozen=True)
class ArrayStats:
    """Statistics of all the arrays that have one role."""

    dtypes: dict[str, Origin]
    shapes: dict[Shape, Origin]  # the examples' shapes; if ragged, one for each rank
    origin: Origin
    ragged: bool = True  # whether examples may differ in shape
    addressable: bool = False
    nbytes: int = 0

    def __add__(self, other: "ArrayStats") -> "ArrayStats":
        shapes, ragged = _least(self.shapes, other.shapes), self.ragged or other.ragged
        return ArrayStats(
            _least(self.dtypes, other.dtypes),
            by_rank(shapes) if ragged else shapes,
            min(self.origin, other.origin),
            ragged,
            self.addressable and other.addressable,
            self.nbytes + other.nbytes,
        )


@dataclass(frozen=True)
class SourceStats:
    rows: int = 0
    roles: dict[str, ArrayStats] = field(default_factory=dict)
    # The sets of roles that examples have.
    sets: dict[tuple[str, ...], Origin] = field(default_factory=dict)
    names: frozenset[str] = frozenset()  # of all arrays
    traits: frozenset[str] = frozenset()  # see `labels.traits_of`
    labelled: frozenset[str | None] = frozenset()  # the splits that have labels
    problem: str | None = None  # why a file could not be read, if any could not

    def __add__(self, other: "SourceStats") -> "SourceStats":
        both = {s: self.roles[s] + other.roles[s] for s in self.roles.keys() & other.roles.keys()}
        return SourceStats(
            self.rows + other.rows,
            self.roles | other.roles | both,
            _least(self.sets, other.sets),
            self.names | other.names,
            self.traits | other.traits,
            self.labelled | other.labelled,
            min(filter(None, [self.problem, other.problem]), default=None),
        )


def dtype_name(dtype: np.dtype[Any]) -> str:
    return "string" if dtype.kind in "SU" else dtype.name


def covering(first: Shape, second: Shape) -> Shape:
    """The shape that both fit, with None for the sides that differ."""
    return tuple(a if a == b else None for a, b in zip(first, second, strict=True))


def fits(shape: Shape, wanted: Shape) -> bool:
    return len(shape) == len(wanted) and covering(shape, wanted) == wanted


def by_rank(shapes: dict[Shape, Origin]) -> dict[Shape, Origin]:
    """Merge the shapes of equal rank, with `covering`."""
    ranks: dict[int, tuple[Shape, Origin]] = {}
    for shape, origin in shapes.items():
        before, first = ranks.get(len(shape), (shape, origin))
        ranks[len(shape)] = covering(before, shape), min(first, origin)
    return dict(ranks.values())


def _least(first: dict[Any, Origin], second: dict[Any, Origin]) -> dict[Any, Origin]:
    return first | {key: min(origin, first.get(key, origin)) for key, origin in second.items()}
