"""A dataset as a `PCollection` of rows."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
from numpy.typing import NDArray

from .._errors import UsageError
from .._model.annotated import DESCRIPTION
from .._model.manifest import Shard
from .._model.objects.given import FLAGS, NAMES
from .._steps.rows import text_or_bytes
from .._versions import Version, locate
from .._versions.reading import find_split, read_examples, streams_of
from .steps import PCollection, spread

_DESCRIBING = {"image/filename", "mask_format", *(each.name for each in DESCRIPTION)}


class ReadDataset(beam.PTransform):
    """Start a pipeline with a dataset's examples, as dicts that `WriteDataset` takes again.

    Images are pixels, text is `str`, a missing value is None, and `label` is a class's name.
    `boxes` are xmin, ymin, xmax and ymax in pixels, and their `labels` are names. A `mask`
    has class ids.
    Shards are read in parallel, and without TensorFlow.

    Args:
        path: A dataset, or one of its versions.
        split: Its name. With None all are read, and each row has its own as `split`.
        version: Its number or tag. The default is the one that is current now.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        split: str | None = None,
        *,
        version: int | str | None = None,
    ) -> None:
        self._version = found = locate(path, version)
        self._split = None if split is None else find_split(found, split)
        schema = found.manifest.schema
        if split is None and "split" in schema and schema["split"].role != "meta":
            raise UsageError(
                f"{found.folder} has a feature called 'split', so its rows cannot name their "
                f"split. Read each by its name: {', '.join(found.manifest.splits)}."
            )
        super().__init__(f"ReadDataset({found.folder.replace('/', ' ').strip()}, {split})")

    def expand(self, begin: Any) -> PCollection:
        version, splits = self._version, self._version.manifest.splits
        names = list(splits) if self._split is None else [self._split]
        shards = [(name, each) for name in names for each in streams_of(version, splits[name])]
        listed = begin | "Shards" >> beam.Create(shards, reshuffle=False)
        with_split = self._split is None
        read = beam.FlatMap(lambda item: _rows(version, *item, with_split=with_split))
        return spread("Spread shards", listed) | "Read" >> read.with_output_types(dict[str, Any])


def _rows(
    version: Version, split: str, shards: Sequence[Shard], *, with_split: bool
) -> Iterator[dict[str, Any]]:
    manifest = version.manifest
    schema, classes = manifest.schema, manifest.classes
    # Steps may give any feature gaps. Otherwise only a table's columns have them.
    flagged = manifest.detected["layout"].get("flags", ())
    flags = {
        feature.name: flag
        for feature in schema
        if feature.name in flagged or "steps" in manifest.detected
        if (flag := f"{feature.name}_missing") in schema and not schema[flag].shape
    }
    names = [f.name for f in schema if f.role != "one_hot" and f.name not in flags.values()]
    for example in read_examples(version, shards):
        row = {name: _plain(example[name]) for name in names}
        row |= {name: None for name, flag in flags.items() if example[flag]}
        if schema.task == "detect":
            row = _with_objects(row, manifest.splits[split].labelled)
        elif schema.task == "segment":  # a build makes the image's description anew
            row = {name: value for name, value in row.items() if name not in _DESCRIBING}
            row |= {} if manifest.splits[split].labelled else {"mask": None}
        elif schema.task and not manifest.splits[split].labelled:
            row["label"] = None
        elif schema.task in ("classify", "multilabel"):
            if "label" in example:
                ids = example["label"].reshape(-1)
            else:
                ids = np.flatnonzero(example.get("label_one_hot", ()))
            found = [classes[int(number)] for number in ids]
            row["label"] = found if schema.task == "multilabel" else next(iter(found), None)
        yield row | {"split": split} if with_split else row


def _with_objects(row: dict[str, Any], labelled: bool) -> dict[str, Any]:
    """As steps see them: boxes in pixels, and classes by name. A build makes the rest anew."""
    height, width, names = row["height"], row["width"], row["class_names"]
    derived = ("format", "height", "width", "filename", "image/filename", "class_names", "area")
    row = {name: value for name, value in row.items() if name not in derived}
    row["image_id"] = int(row["image_id"])
    if not labelled:
        return {n: v for n, v in row.items() if n not in NAMES} | {"boxes": None, "labels": None}
    boxes = row["boxes"][:, [1, 0, 3, 2]] * (width, height, width, height)
    flags = {name: row[name].astype(bool) for name in FLAGS}
    return row | {"boxes": boxes.round(3), "labels": names} | flags


def _plain(array: NDArray[Any]) -> Any:
    """Python's own value where that would be stored as the same dtype again, and else NumPy's."""
    if array.dtype == object:
        return np.frompyfunc(text_or_bytes, 1, 1)(array)
    if array.ndim:
        return array.copy()
    return array.item() if array.dtype.name in ("bool", "int64", "float32") else array[()]
