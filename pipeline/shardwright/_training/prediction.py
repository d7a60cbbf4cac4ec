"""A finished run's model, applied to raw inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any
from zipfile import BadZipFile

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from shardwright_transforms import _storage as storage
from shardwright_transforms._model.manifest import Manifest

from .._reading.dataset import Steps
from .evaluation import THRESHOLD
from .kinds import label_of
from .model_choice import is_own
from .own_models import import_own
from .raw_inputs import Item, items_of
from .run_folder import MODEL, Record, RunFolder
from .saving import model_from
from .used_inputs import blanks, unused_inputs, without_inputs

_LEAST_BATCH = 32


def predictions(
    run: RunFolder,
    record: Record,
    paths: Sequence[str],
    split: str | None,
    all_scores: bool,
    steps: Steps | None,
) -> Iterator[dict[str, Any]]:
    model = load_model(run, record)
    unused = unused_inputs(model)
    manifest = without_inputs(record.manifest, unused)
    items = items_of(paths, replace(record, manifest=manifest), split, steps, run.folder)
    forward = tf.function(partial(model, training=False), reduce_retracing=True)
    while batch := list(islice(items, max(_LEAST_BATCH, record.settings["batch_size"]))):
        good = [item for item in batch if item.values]
        outputs = iter(forward(features_of(good, manifest, unused)).numpy() if good else ())
        for item in batch:
            output = next(outputs) if item.values else None
            yield _row(item, output, manifest, all_scores)


def load_model(run: RunFolder, record: Record) -> Any:
    data, choice = storage.read(run.path(MODEL)), record.settings["model"]
    with run.reading(MODEL, BadZipFile, OSError):
        try:
            return model_from(data)
        except TypeError:  # it has layers that only its own module knows
            if not is_own(choice):
                raise
            return model_from(data, import_own(choice.rpartition(":")[0]))


def features_of(
    items: Sequence[Item], manifest: Manifest, unused: dict[str, Any] | None = None
) -> Any:
    """A batch as `shardwright.load` would make it, with blanks for the `unused` inputs."""
    names = [feature.name for feature in manifest.schema.inputs]
    features = {name: _stacked([item.values[name] for item in items]) for name in names}
    features |= blanks(unused or {}, len(items))
    return features if len(features) > 1 else features[names[0]]


def _stacked(arrays: Sequence[NDArray[Any]]) -> Any:
    shape = np.max([array.shape for array in arrays], axis=0).astype(int).tolist()
    text = arrays[0].dtype == object
    batch = np.full((len(arrays), *shape), b"" if text else 0, arrays[0].dtype)
    for row, array in enumerate(arrays):
        place: Any = (row, *map(slice, array.shape), ...)
        batch[place] = array
    return tf.constant(batch, tf.string if text else None)


def _row(
    item: Item, output: NDArray[Any] | None, manifest: Manifest, all_scores: bool
) -> dict[str, Any]:
    row: dict[str, Any] = {"id": item.id, "prediction": None}
    task, classes = manifest.schema.task, manifest.classes
    if task != "regress":
        row |= {"score": None} | ({"scores": dict.fromkeys(classes)} if all_scores else {})
    if item.filtered_by:
        return row | {"filtered_by": item.filtered_by}
    if output is None or not np.isfinite(output).all():
        return row | {"error": item.error or "the model's output is NaN or infinite"}
    if task == "regress":
        label = label_of(manifest.schema)
        if label and label.shape[:1] == (None,):
            lengths = [len(v) for v in item.values.values() if v.ndim]
            output = output[: max(lengths, default=None)]
        return row | {"prediction": _plain(output)}
    scores = _plain(output)
    order = np.argsort(-output, kind="stable").tolist()
    if task == "classify":
        row |= {"prediction": classes[order[0]], "score": scores[order[0]]}
    else:
        present = [number for number in order if output[number] >= THRESHOLD]
        row |= {"prediction": [classes[n] for n in present], "score": [scores[n] for n in present]}
    return row | {"scores": dict(zip(classes, scores, strict=True))} if all_scores else row


def _plain(values: NDArray[Any]) -> Any:
    """Python floats with the digits that float32 has, and no more."""
    return np.asarray(values).astype(str).astype(np.float64).tolist()
