"""A finished run's model, applied to raw inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice
from typing import Any
from zipfile import BadZipFile

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from shardwright_transforms import _storage as storage
from shardwright_transforms._images import Geometry, ImageOptions
from shardwright_transforms._model.manifest import Manifest

from .._reading.dataset import Steps
from .evaluation import THRESHOLD
from .kinds import label_of
from .mask_outputs import MaskFolder, on_source, shares
from .model_choice import is_own
from .own_models import import_own
from .raw_inputs import Given, Item, items_of
from .raw_inputs.gap_words import gap_words
from .run_folder import MODEL, Record, RunFolder
from .saving import model_from
from .used_inputs import blanks, unused_inputs, without_inputs

_LEAST_BATCH = 32
_KEPT_MODELS = 4


def predictions(
    run: RunFolder,
    record: Record,
    inputs: Sequence[Given],
    split: str | None,
    all_scores: bool,
    steps: Steps | None,
    masks: MaskFolder | None,
) -> Iterator[dict[str, Any]]:
    model = _loaded(run, storage.stat(run.path(MODEL)))
    manifest = without_inputs(record.manifest, model.unused)
    record = replace(record, manifest=manifest)
    items = items_of(inputs, record, split, steps, run.folder, gap_words=model.gap_words)
    is_segment = manifest.schema.task == "segment"
    batch_size = max(1 if is_segment else _LEAST_BATCH, record.settings["batch_size"])
    while batch := list(islice(items, batch_size)):
        good = [item for item in batch if item.values]
        outputs = iter(model(features_of(good, manifest, model.unused)) if good else ())
        for item in batch:
            output = next(outputs) if item.values else None
            if output is not None and not np.isfinite(output).all():
                item, output = replace(item, error="the model's output is NaN or infinite"), None
            if is_segment:
                row = _mask_row(item, output, manifest, masks)
            else:
                row = _row(item, output, manifest, all_scores)
            why_not = {"filtered_by": item.filtered_by, "error": item.error}
            yield row | {name: text for name, text in why_not.items() if text}


class _Model:
    """A Keras model that is traced once, for batches of any size."""

    def __init__(self, model: Any, manifest: Manifest) -> None:
        self.gap_words = gap_words(model, manifest.schema)
        self.unused = unused_inputs(model)
        self._inputs = model.input
        self._function = tf.function(partial(model, training=False))

    def __call__(self, features: Any) -> Any:
        specs = tf.nest.map_structure(
            lambda taken, given: tf.TensorSpec(taken.shape, given.dtype), self._inputs, features
        )
        return self._function.get_concrete_function(specs)(features).numpy()


@lru_cache(_KEPT_MODELS)
def _loaded(run: RunFolder, file: storage.Stat | None) -> _Model:
    """With `file` in the key, a run that was trained anew in the same folder is loaded anew."""
    record = run.record()
    assert record is not None
    return _Model(load_model(run, record), record.manifest)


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
    if output is None:
        return row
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


def _mask_row(
    item: Item, output: NDArray[Any] | None, manifest: Manifest, masks: MaskFolder | None
) -> dict[str, Any]:
    if output is None:
        return {"id": item.id, "prediction": None, "shares": dict.fromkeys(manifest.classes)}
    ids = on_source(output, item.geometry or Geometry.of(*output.shape[:2], 1, ImageOptions()))
    prediction = masks.write(item.name or item.id, ids) if masks else ids
    return {"id": item.id, "prediction": prediction, "shares": shares(ids, manifest.classes)}


def _plain(values: NDArray[Any]) -> Any:
    """Python floats with the digits that float32 has, and no more."""
    return np.asarray(values).astype(str).astype(np.float64).tolist()
