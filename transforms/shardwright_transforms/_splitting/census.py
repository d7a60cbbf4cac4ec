"""What the inputs add up to. Its size follows the classes and splits, not the examples."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._model.hashing import Hashes, halves, hash_categories, hash_text, mix
from .._model.labels import MAX_CLASSES
from .._model.recipe import Recipe
from .._runtime.blocks import Block, column, concat, numbers, present, with_columns

MAX_LINKS = 100_000


@dataclass(frozen=True)
class Sample:
    """The rows with the least `draw`, so the same ones however the input was divided."""

    size: int = 0
    rows: Block | None = None

    @classmethod
    def of(cls, block: Block, draws: Hashes, size: int) -> "Sample":
        chosen = np.argpartition(draws, size)[:size] if len(draws) > size else np.arange(len(draws))
        return cls(size, with_columns(block.take(chosen), draw=pa.array(draws[chosen])))

    def __add__(self, other: "Sample") -> "Sample":
        if self.rows is None or other.rows is None:
            return other if self.rows is None else self
        rows = concat([self.rows, other.rows])
        return Sample.of(rows, numbers(rows, "draw"), self.size)


@dataclass(frozen=True)
class Census:
    # "inputs"; of those "usable", and the "pool" that is ours to split; earlier examples that are
    # gone but "named_again"; and "digest", a sum over the inputs.
    counts: Counter[str] = field(default_factory=Counter)
    rejects: Counter[str] = field(default_factory=Counter)
    classes: Counter[str] = field(default_factory=Counter)
    given: Counter[tuple[str | None, bool]] = field(default_factory=Counter)  # split, labelled
    formats: Counter[str] = field(default_factory=Counter)
    set_sizes: Counter[int] = field(default_factory=Counter)  # of identical inputs
    changes: Counter[int] = field(default_factory=Counter)
    links: frozenset[tuple[int, int]] = frozenset()  # groups that share an input
    places: Sample = field(default_factory=Sample)  # for cutting an unshuffled order into buckets
    examples: Sample = field(default_factory=Sample)  # for a size estimate

    def __add__(self, other: "Census") -> "Census":
        merged: dict[str, Any] = {
            name: value | getattr(other, name) if name == "links" else value + getattr(other, name)
            for name, value in vars(self).items()
        }
        # Past its limit, only the fact that the limit was passed is used.
        if len(merged["classes"]) > MAX_CLASSES + 1:
            merged["classes"] = Counter(dict.fromkeys([*merged["classes"]][: MAX_CLASSES + 1], 1))
        if len(merged["links"]) > MAX_LINKS + 1:
            merged["links"] = frozenset([*merged["links"]][: MAX_LINKS + 1])
        return Census(**merged)


def digest_of(block: Block, recipe: Recipe) -> int:
    """A sum that changes with anything that a version stores about these inputs.

    A bad image adds the same whether it is known to be bad or has yet to be decoded.
    """
    high, low = halves(column(block, "fingerprint"))
    hashes = mix(mix(high, low), numbers(block, "extra"))
    hashes = mix(hashes, hash_text(column(block, "id")))
    for name in ("label", "split", "group"):
        hashes = mix(hashes, hash_categories(column(block, name)))
    details = pc.if_else(present(block, "fingerprint"), None, column(block, "detail"))
    hashes = mix(hashes, hash_text(details))
    if not recipe.shuffle:
        hashes = mix(hashes, hash_categories(column(block, "file")))
        hashes = mix(hashes, numbers(block, "row").view(np.uint64))
    return int(hashes.sum(dtype=np.uint64))
