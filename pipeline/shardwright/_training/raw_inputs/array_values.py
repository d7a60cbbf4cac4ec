"""Values in memory, for a model that was trained on arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from shardwright_transforms._errors import DataError, UsageError
from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._model.recipe import Recipe
from shardwright_transforms._model.schema import Schema, Shape
from shardwright_transforms._sources.arrays.layout import suits
from shardwright_transforms._sources.arrays.roles import ONLY_INPUT, listed, matching
from shardwright_transforms._sources.memory import save_source
from shardwright_transforms._steps.serving import ServedSteps

from .given import Given
from .items import Item
from .sources import saved_items


class Examples(NamedTuple):
    ids: list[str]
    arrays: dict[str, Any]  # by name, with a value for each id


class ArrayValues:
    def __init__(
        self, layout: dict[str, Any], manifest: Manifest, steps: ServedSteps | None
    ) -> None:
        self._steps, self._manifest = steps, manifest
        if "inputs" not in layout:
            self._manifest = _as_if_from_arrays(manifest, steps)
            layout = self._manifest.detected["layout"]
        self._inputs: list[dict[str, Any]] = list(layout["inputs"].values())

    def of_array(self, given: Given) -> Examples:
        if len(self._inputs) > 1:
            names = listed([known["array"] for known in self._inputs])
            raise UsageError(f"The model takes the arrays {names}. Give them in a dict, by name.")
        return self.of_dict(given._replace(value={self._inputs[0]["array"]: given.value}))

    def of_dict(self, given: Given, ids: list[str] | None = None) -> Examples:
        """With `ids`, the values are known to be columns."""
        arrays, batched = {}, {}
        for known in self._inputs:
            name, wanted = known["array"], tuple(known["shape"])
            value = given.value[self._key(known, given)]
            is_list = isinstance(value, list | tuple) and not _is_regular(value)
            arrays[name] = value if is_list else given._replace(value=value).as_array()
            batched[name] = bool(ids) or is_list or is_batch(arrays[name].shape, wanted, given)
        for name in matching(
            given.value, [*filter(None, [self._manifest.recipe.get("id_column")])]
        ):
            arrays[name] = given.value[name]
        if not any(batched.values()):
            return Examples([given.id], {name: [value] for name, value in arrays.items()})
        counts = {name: len(arrays[name]) if batched[name] else None for name in batched}
        if len(set(counts.values())) > 1:
            facts = ", ".join(f"{name} has {n or 'one'}" for name, n in counts.items())
            raise DataError(
                f"The arrays of {given.what} differ in their number of examples: {facts}. Make "
                "them equal, and give each a first axis for them."
            )
        return Examples(ids or given.names(range(len(arrays[next(iter(batched))]))), arrays)

    def items(self, parts: list[Examples]) -> Iterator[Item]:
        if not (parts := [part for part in parts if part.ids]):
            return
        arrays = parts[0].arrays
        if len(parts) > 1:
            names = [name for name in arrays if all(name in part.arrays for part in parts)]
            arrays = {name: [*chain(*(part.arrays[name] for part in parts))] for name in names}
        ids = [*chain(*(part.ids for part in parts))]

        def save(folder: str) -> str:
            return str(save_source(arrays, Recipe(), folder)["source"])

        yield from saved_items(save, ids, self._manifest, self._steps)

    def _key(self, known: dict[str, Any], given: Given) -> str:
        keys = list(given.value)
        if len(keys) == len(self._inputs) == 1:
            return str(keys[0])
        if not (found := matching(keys, [known["array"], known["name"]])):
            raise DataError(
                f"The model needs the array {known['array']!r}, but {given.what} has "
                f"{listed(keys) or 'none'}. Add it, or give a DataFrame's values with .to_numpy()."
            )
        return found[0]


def is_batch(shape: Shape, wanted: Shape, given: Given) -> bool:
    """Whether an array is several examples of the `wanted` shape, or one."""
    is_one, are_several = suits(shape, wanted), bool(shape) and suits(shape[1:], wanted)
    if not (is_one or are_several):
        raise DataError(
            f"The shape of {given.what} is {shape}, but the model was trained on {wanted}. "
            "Reshape it to that, with or without a first axis for the examples."
        )
    # Both suit height x width x 1, and nobody means a batch of images that are one pixel wide.
    return not is_one


def _is_regular(values: Sequence[Any]) -> bool:
    """Whether they are plain values or lists that make one array. An array is an example."""
    if any(getattr(each, "ndim", 0) for each in values):
        return False
    return len({len(each) if isinstance(each, list | tuple) else None for each in values}) < 2


def _as_if_from_arrays(manifest: Manifest, steps: ServedSteps | None) -> Manifest:
    """Other people's records have no raw form but their features, which arrays can stand for."""
    features = (Schema(steps.stepper.layout.features) if steps else manifest.schema).inputs
    inputs = {
        ONLY_INPUT + each.name.casefold() * (len(features) > 1): {
            "name": each.name,
            "array": each.name.replace("/", "."),
            "dtype": each.dtype,
            "shape": list(each.shape),
            "image": each.image,
        }
        for each in features
    }
    layout = {"per_file": False, "inputs": inputs}
    return replace(
        manifest, recipe={}, detected=manifest.detected | {"source": "arrays", "layout": layout}
    )
