"""The options that decide splits."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from .._model.recipe import Recipe
from .._model.recipe.amounts import Shares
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

    @classmethod
    def of(cls, recipe: Recipe) -> Self:
        added, has_groups = tuple(recipe.add_split), bool(recipe.group_by)
        return cls(
            recipe.split, added, recipe.shuffle, recipe.duplicates, has_groups, recipe.resplit
        )

    def is_given(self, split: str | None) -> bool:
        """Whether the user chose this split. Other examples are the pool that `--split` divides."""
        if split is None or split in self.added:
            return split is not None
        return self.split is None or (self.split != "none" and split != "train")

    def given(self, references: References) -> Mask:
        names, codes = categories(references.split)
        return np.array([self.is_given(name) for name in names], np.bool_)[codes]
