"""One example on its way to the model."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from shardwright_transforms._errors import DataError
from shardwright_transforms._images import Geometry
from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._steps.examples import Example
from shardwright_transforms._steps.serving import ServedSteps


@dataclass(frozen=True)
class Item:
    id: str
    values: dict[str, NDArray[Any]] = field(default_factory=dict)
    error: str | None = None
    filtered_by: str | None = None
    # For a mask: how the image was resized, and what to call the file if not by the id.
    geometry: Geometry | None = None
    name: str | None = None


def stepped(examples: list[Example], steps: ServedSteps, manifest: Manifest) -> Iterator[Item]:
    for each in steps.run(examples):
        if not each.is_alive:
            yield Item(each.name, {}, str(each.reject) if each.reject else None, each.filtered_by)
            continue
        try:
            values = {f.name: steps.value(f, each.row) for f in manifest.schema.inputs}
            yield Item(each.name, values, geometry=each.geometry)
        except DataError as error:
            yield Item(each.name, error=str(error))
