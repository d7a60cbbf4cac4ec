"""Batches for training and evaluation, all from `shardwright.load`."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf

from shardwright_transforms._errors import DataError, ShardwrightError
from shardwright_transforms._versions import Version

from .._reading import Dataset
from .augmentation import augmenter
from .kinds import is_photo, label_of
from .settings import Settings

_LEAST_LEG_STEPS = 2000


class Feed:
    """A batch is `(features, label, mask)`. The mask is 0 where a label is only padding.

    A label is a row with a 1 for each of its classes, a regression's target, or for `segment`
    height x width x 1 class ids.
    """

    def __init__(self, version: Version, settings: Settings) -> None:
        self.manifest = version.manifest
        self.folder = version.folder
        self.inputs = self.manifest.schema.inputs
        label = label_of(self.manifest.schema)
        assert label is not None
        self.label = label
        self._dataset = Dataset(version)
        self._settings = settings
        self._classes = self.manifest.schema.task in ("classify", "multilabel")
        self._ragged = self.manifest.schema.task == "regress" and None in label.shape
        if self._ragged and None in label.shape[1:]:
            raise DataError(
                f"The label has the shape {label.shape}, and only its first axis may vary in "
                "training. Build the dataset from targets of one size."
            )
        self._augment = augmenter(self.manifest.schema, settings)
        self._cached: dict[str, Any] = {}  # a cache lasts as long as some dataset reads it

    def can_evaluate(self, name: str) -> bool:
        split = self.manifest.splits.get(name)
        return split is not None and split.labelled and split.examples > 0

    def shape(self, position: int) -> tuple[int | None, ...]:
        """Of one example of an input, as the model gets it."""
        feature, size = self.inputs[position], self._settings.size
        return (*size, *feature.shape[2:]) if size and is_photo(feature) else feature.shape

    def once(self, split: str, *, batch_size: int = 0, shuffle: bool = False) -> Any:
        """Every example of a split, as it is. The last batch may be short."""
        seed = 0 if shuffle else None
        return self._batches(split, batch_size or self._settings.batch_size, seed, False)

    def legs(self, start: int) -> Iterator[Any]:
        """The training batches from step `start` on, as one `tf.data.Dataset` after another.

        Each leg is whole epochs with a seed of its own. So a resumed run gets the very batches
        that it would have got, and to find its place it reads part of one leg at most.
        """
        settings = self._settings
        epoch = self.manifest.splits["train"].examples / settings.batch_size
        length = math.ceil(epoch * math.ceil(_LEAST_LEG_STEPS / epoch))
        for first in range(start - start % length, settings.steps, length):
            seed = settings.seed << 31 | first
            batches = self._batches("train", settings.batch_size, seed, True).enumerate(first)
            batches = batches.take(min(length, settings.steps - first)).skip(max(0, start - first))
            yield _mapped(batches, self._augmented).prefetch(tf.data.AUTOTUNE)

    def _augmented(self, step: Any, batch: Any) -> Any:
        features, label, mask = batch
        return *self._augment(features, label, step), mask

    def _batches(self, split: str, batch_size: int, seed: int | None, repeat: bool) -> Any:
        # What is read again and again is decoded only once, if it fits in memory.
        is_reread = split == "validation" or split in self._cached
        is_reread |= repeat and self._settings.epochs > 1
        batches = self._dataset.load(
            split,
            batch_size=batch_size,
            shuffle=seed is not None,
            seed=seed,
            repeat=repeat,
            size=self._settings.size,
            one_hot=self._classes or None,
            ragged=self._ragged,
            cache="auto" if is_reread else False,
        )
        if is_reread:
            self._cached[split] = batches
        return _mapped(batches, self._with_mask)

    def _with_mask(self, features: Any, label: Any) -> Any:
        label = tf.cast(label, tf.float32)
        return tf.nest.map_structure(_padded, (features, label, tf.ones_like(label)))


@contextmanager
def explaining_failures(folder: str) -> Iterator[None]:
    """TensorFlow's errors that a user can mend, in a line instead of a traceback."""
    try:
        yield
    except tf.errors.ResourceExhaustedError:
        raise ShardwrightError(
            "A batch does not fit in the device's memory. Give a smaller --batch-size or --size."
        ) from None
    except (tf.errors.DataLossError, tf.errors.NotFoundError, tf.errors.UnknownError) as error:
        if "IteratorGetNext" not in error.message:
            raise  # it is the model's, not the data's
        cause = re.sub(r"\{\{.*?\}\}|\[Op:.*", "", error.message).strip().splitlines()[0].strip()
        raise DataError(
            f"{folder} cannot be read: {cause}. `shardwright validate` will name the shard."
        ) from None


def _padded(values: Any) -> Any:
    return values.to_tensor() if isinstance(values, tf.RaggedTensor) else values


def _mapped(batches: Any, function: Any) -> Any:
    return batches.map(tf.autograph.experimental.do_not_convert(lambda *parts: function(*parts)))
