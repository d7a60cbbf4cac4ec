"""A dataset's steps, applied to new inputs as the build applied them to its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import DataError, ShardwrightError
from .._model.encoding import conform
from .._model.functions import resolve
from .._model.kinds.images import decode_pixels
from .._model.manifest import Manifest
from .._model.recipe.making import checked
from .._model.schema import IMAGE_ENCODINGS, Feature
from .._sharding.parts import column_of
from .examples import Example, Row
from .pixel_choices import PixelChoices
from .rows import blank_row, layout_from_json
from .stepping import Stepper
from .value_types import ValueTypes


@dataclass(frozen=True)
class ServedSteps:
    stepper: Stepper
    with_gaps: frozenset[str]  # the features that were missing in some of the dataset's examples
    warning: str | None

    @classmethod
    def of(cls, manifest: Manifest, given: Any, never_from: Sequence[str]) -> "ServedSteps":
        """`given` takes the place of the functions that the manifest names, unless it is None."""
        stored = manifest.detected["steps"]
        options = {name: value for name, value in manifest.recipe.items() if name != "classes"}
        recipe = checked(options if given is None else options | {"steps": given})
        steps = tuple(resolve(each, "step", never_from=never_from) for each in recipe.steps)
        built = {identity for _, identity in stored["functions"]}
        warning = None
        if changed := [step.name for step in steps if step.identity not in built]:
            warning = (
                f"The code of {', '.join(changed)} is not what the dataset was built with, so a "
                "model may get other inputs than it was trained on."
            )
        layout, encoding = layout_from_json(stored["given"]), manifest.detected["usual_encoding"]
        recipe, layout = PixelChoices.kept(recipe, manifest).applied(recipe, layout)
        types = ValueTypes.from_json(stored["types"]).features or {}
        with_gaps = frozenset(name for name, each in types.items() if each.has_gaps)
        return cls(Stepper.of(steps, recipe, layout, encoding), with_gaps, warning)

    def run(self, examples: Sequence[Example]) -> Iterator[Example]:
        """What the steps make of each input, in order. What a row lacks is None."""
        blank = blank_row(self.stepper.layout)
        absent = [name for name in blank if any(e.is_alive and name not in e.row for e in examples)]
        for example in examples:
            example.row = blank | example.row
        try:
            yield from (example for example, _ in self.stepper.run(iter(examples)))
        except ShardwrightError as error:
            if not absent:
                raise
            raise type(error)(
                f"{error}\nOutside a build, a step is given None for "
                f"{' and '.join(map(repr, absent))}. If it failed for that, make it return such "
                "a row, or pass only the steps that a model's input needs with steps=[...]."
            ) from None

    def value(self, feature: Feature, row: Row) -> NDArray[Any]:
        """What a reader would get for a feature, had the build stored this row."""
        name, value = feature.name, row.get(feature.name)
        if name not in row and (flagged := name.removesuffix("_missing")) != name:
            value = int(row.get(flagged) is None)
        is_blank = name in row and feature.dtype.startswith(("float", "string"))
        if value is None and not (name in self.with_gaps or is_blank):
            raise DataError(f"The steps gave no {name!r}, which every example of the dataset has.")
        if feature.encoding in IMAGE_ENCODINGS and isinstance(value, bytes):
            return decode_pixels(feature, value)
        if value is not None:
            value = np.asarray(value, object if isinstance(value, bytes) else None)
        return conform(feature, column_of(feature, [value])).arrays()[0]
