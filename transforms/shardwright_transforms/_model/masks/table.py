"""Which class each value of a dataset's masks stands for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._errors import BadInput
from ..._images.masks import COLOUR, MaskPixels, values_of
from .contents import LEAST_LEVEL, NEAR, Contents, distances, runs_of

IGNORE = 255  # the id of pixels that are in no class
# A blended pixel that is further than this from every colour of the table is ignored.
_FURTHEST = 2 * NEAR


def value_text(value: int) -> str:
    return f"#{value - COLOUR:06x}" if value >= COLOUR else str(value)


def value_of(text: str) -> int:
    if not text.startswith("#"):
        return int(text)
    return int(values_of(np.array(list(bytes.fromhex(text[1:])))))


@dataclass(frozen=True)
class ValueTable:
    names: Mapping[int, str | None]  # by value; None is "ignore"
    classes: tuple[str, ...]  # by id
    by_colour: bool = False  # whether a palette's colours count, and not its indices
    keeps_ids: bool = False  # whether each value is its class's id
    is_given: bool = False  # whether the user wrote it

    def to_json(self) -> dict[str, Any]:
        names = {value_text(value): name for value, name in self.names.items()}
        return vars(self) | {"names": names, "classes": list(self.classes)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "ValueTable":
        names = {value_of(text): name for text, name in stored["names"].items()}
        return cls(**{**stored, "names": names, "classes": tuple(stored["classes"])})

    def names_in(self, mask: Contents) -> list[str | None]:
        """The class of each of a mask's values. Raises `BadInput` if some have none."""
        names = self._names_in(mask)
        for name in sorted(set(filter(None, names)) - set(self.classes)):
            raise BadInput("unknown-class", f"its mask has {name!r}; add that to --classes")
        return names

    def _names_in(self, mask: Contents) -> list[str | None]:
        values = mask.colours if self.by_colour and mask.colours else mask.values
        # JPEG's noise is as large as the steps between small ids.
        has_lost_ids = mask.regions is not None and len(values) > 1 and max(values) < LEAST_LEVEL
        if not has_lost_ids and all(value in self.names for value in values):
            return [self.names[value] for value in values]
        if mask.regions is None:
            unknown = value_text(min(set(values) - self.names.keys()))
            raise BadInput(
                "unknown-class", f"its mask has the value {unknown}; add that to --mask-values"
            )
        if has_lost_ids or not self._can_unblend(mask.regions):
            raise BadInput(
                "blended-mask",
                "JPEG or anti-aliasing has blended the values of its mask; export the masks as PNG "
                "without smoothing, or if they are in distinct colours list those with "
                "--mask-values",
            )
        return self._nearest(np.array(values))

    def ids(self, mask: MaskPixels) -> tuple[NDArray[np.uint8], bool]:
        """Class ids for a mask that `names_in` accepted, and whether it was blended."""
        found, lengths = runs_of(mask.values)
        values, codes = np.unique(found, return_inverse=True)
        shown = values if mask.palette is None else mask.palette[values]
        exact = (shown if self.by_colour else values).tolist()
        is_blended = any(value not in self.names for value in exact)
        names = self._nearest(shown) if is_blended else [self.names[value] for value in exact]
        numbers: dict[str | None, int] = {name: number for number, name in enumerate(self.classes)}
        ids = np.array([numbers.get(name, IGNORE) for name in names], np.uint8)
        return np.repeat(ids[codes], lengths).reshape(mask.values.shape), is_blended

    def _can_unblend(self, regions: list[int]) -> bool:
        """A blend of two classes may have a third one's colour, so only the user may risk that."""
        known = list(self.names)
        if len(known) < 2 or not (self.is_given or len(known) == 2):
            return False
        apart = distances(np.array(known), known)[~np.eye(len(known), dtype=bool)].min() > NEAR
        return bool(apart) and (
            not regions or bool((distances(np.array(regions), known).min(axis=1) <= NEAR).all())
        )

    def _nearest(self, values: NDArray[Any]) -> list[str | None]:
        apart, names = distances(values, list(self.names)), [*self.names.values(), None]
        nearest = apart.argmin(axis=1)
        if len(self.names) > 2:
            nearest[apart.min(axis=1) > _FURTHEST] = -1
        return [names[position] for position in nearest.tolist()]
