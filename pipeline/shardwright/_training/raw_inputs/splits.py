"""A split of a dataset, whose examples have been converted already."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright_transforms._errors import DataError
from shardwright_transforms._images import Geometry, ImageOptions
from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._model.schema import Feature
from shardwright_transforms._steps.images import image_options
from shardwright_transforms._versions import Version

from ..._console.terminal import note
from ..._reading.records import Records
from ..._reading.splits import check_shards, find_split, read_table, streams_of
from .items import Item


def split_items(version: Version, name: str | None, trained: Manifest) -> Iterator[Item]:
    manifest = version.manifest
    name = find_split(version, name or ("test" if "test" in manifest.splits else None))
    for wanted in trained.schema.inputs:
        if _form(wanted) not in map(_form, manifest.schema.inputs):
            raise DataError(
                f"The model takes {wanted.name!r} as {wanted.dtype} of shape {wanted.shape}, which "
                f"{version.folder} does not hold. Build it like the training set."
            )
    if _treatment(manifest) != _treatment(trained):
        note(f"warning: the images of {version.folder} were resized unlike the training set's.")
    if _step_code(manifest) != _step_code(trained):
        note(f"warning: {version.folder} was built with other steps than the training set.")
    check_shards(version, manifest.splits[name])
    groups = streams_of(version, manifest.splits[name])
    options = image_options(manifest)
    is_segment = trained.schema.task == "segment"
    # What steps did to an image is not on record, so its mask cannot be laid on the source.
    has_sources = is_segment and options and "steps" not in manifest.detected
    columns = ["id", *("source_height", "source_width") * bool(has_sources)]
    tables = (read_table(version, shards[0].index, columns) for shards in groups)
    rows = chain.from_iterable(table.to_pylist() for table in tables)

    def item(row: dict[str, Any], example: dict[str, Any]) -> Item:
        values = {each.name: _array(example[each.name]) for each in trained.schema.inputs}
        height, width = row.get("source_height"), row.get("source_width")
        geometry = Geometry.of(height, width, 1, options) if options and height else None
        if is_segment and not geometry:
            geometry = Geometry.of(*values["image"].shape[:2], 1, ImageOptions())
        return Item(row["id"], values, geometry=geometry)

    return (item(*pair) for pair in zip(rows, Records(version, name), strict=True))


def _form(feature: Feature) -> tuple[object, ...]:
    return feature.name, feature.dtype, feature.shape, feature.scale


def _treatment(manifest: Manifest) -> list[object]:
    options = manifest.detected.get("image") or {}
    return [options.get(name) for name in ("size", "fit", "filter")]


def _step_code(manifest: Manifest) -> list[str]:
    return [identity for _, identity in manifest.detected.get("steps", {}).get("functions", ())]


def _array(value: Any) -> NDArray[Any]:
    return np.asarray(value, object if isinstance(value, bytes) else None)
