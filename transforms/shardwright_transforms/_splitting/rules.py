"""The options that decide splits."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np

from .._model.recipe import Recipe
from .._model.recipe.amounts import Shares, folds_among
from .._model.references import References
from .._runtime.arrays import Mask, categories


@dataclass(frozen=True)
class SplitRules:
    split: Shares | Literal["none"] | None
    added: tuple[str, ...]  # the splits of --add-split
    shuffle: bool
    duplicates: Literal["together", "drop", "ignore"]
    has_groups: bool
    resplit: bool
    folds: int | None = None
    by_time: bool = False  # whether --order-by decides the splits
    split_at: dict[str, str] = field(default_factory=dict)
    near_duplicates: Literal["together", "report", "drop", "ignore"] = "ignore"

    @classmethod
    def of(cls, recipe: Recipe) -> Self:
        added, has_groups = tuple(recipe.add_split), bool(recipe.group_by)
        split_at = recipe.split_at or {}
        # The borders will say how large these splits are.
        split: Any = dict.fromkeys(["train", *split_at], "rest") if split_at else recipe.split
        return cls(
            split,
            added,
            recipe.shuffle,
            recipe.duplicates,
            has_groups,
            recipe.resplit,
            folds=recipe.folds,
            by_time=bool(recipe.order_by),
            split_at=split_at,
            near_duplicates=recipe._near_duplicates,
        )

    @property
    def links_near_duplicates(self) -> bool:
        return self.near_duplicates in ("together", "drop")

    @property
    def deals(self) -> bool:
        """Whether splits are dealt at random. Otherwise they are runs of some order."""
        return self.shuffle and not self.by_time

    def is_folded(self, split: str) -> bool:
        """Whether `--folds` takes the place of this split."""
        return bool(self.folds and (split in ("train", "validation") or folds_among([split])))

    def is_given(self, split: str | None) -> bool:
        """Whether the user chose this split. Other examples are the pool that `--split` divides."""
        if split is None or split in self.added:
            return split is not None
        if self.is_folded(split):
            return False
        return self.split is None or (self.split != "none" and split != "train")

    def given(self, references: References) -> Mask:
        names, codes = categories(references.split)
        return np.array([self.is_given(name) for name in names], np.bool_)[codes]
