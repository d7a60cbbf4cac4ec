"""A frozen body's features of each example: computed once, kept on disk, and fed as batches."""

import fcntl
import hashlib
import math
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from shardwright_transforms._errors import ShardwrightError
from shardwright_transforms._model.manifest import Shard, Split
from shardwright_transforms._release import RELEASE
from shardwright_transforms._versions import Version

from .._console.terminal import note
from .feeding import Feed, explaining_failures
from .settings import Settings

Rows = NDArray[np.float32]  # one for each example: its features, and then its label

_LARGEST_BATCH = 32
_KEPT_SECONDS = 30 * 24 * 3600
_LINE_SECONDS = 15.0


class Extractor:
    """Makes rows of batches of images."""

    def __init__(self, body: Any, feed: Feed) -> None:
        self.width: int = body.output.shape[-1]
        task, classes = feed.manifest.schema.task, len(feed.manifest.classes)
        self._is_id = task == "classify"  # one number, where a one-hot may take thousands
        self._label_shape = feed.label.shape if task == "regress" else (classes,)
        label_values = math.prod(side or 1 for side in self._label_shape)
        self.row_width = self.width + (1 if self._is_id else label_values)
        self._folder = feed.folder
        self._forward = tf.function(
            lambda images: body(images, training=False),
            input_signature=[tf.TensorSpec(body.input.shape)],
            autograph=False,
        )

    def rows(self, batches: Any) -> Iterator[Rows]:
        with explaining_failures(self._folder):
            for images, label, _ in batches:
                features = self._forward(tf.cast(images, tf.float32)).numpy()
                flat = label.numpy().reshape(len(features), -1)
                packed = flat.argmax(axis=1, keepdims=True) if self._is_id else flat
                yield np.hstack([features, packed], dtype=np.float32, casting="unsafe")

    def unpacked(self, rows: Any) -> tuple[Any, Any]:
        """The features and labels of a tensor of rows."""
        features, packed = rows[:, : self.width], rows[:, self.width :]
        if self._is_id:
            return features, tf.one_hot(tf.cast(packed[:, 0], tf.int32), self._label_shape[0])
        return features, tf.reshape(packed, [-1, *self._label_shape])


class FeatureFeed(Feed):
    """A feed with features where the images were. `rows_of` gives a split's rows, in order."""

    def __init__(
        self, feed: Feed, settings: Settings, extractor: Extractor, rows_of: Callable[[str], Rows]
    ) -> None:
        super().__init__(Version(feed.folder, feed.manifest), replace(settings, augment="none"))
        self._extractor, self._rows_of = extractor, rows_of

    def _batches(self, split: str, batch_size: int, seed: int | None, repeat: bool) -> Any:
        rows = self._rows_of(split)

        def batches() -> Iterator[Rows]:
            for places in _batched_places(len(rows), batch_size, seed, repeat):
                yield rows[places]

        signature = tf.TensorSpec((None, rows.shape[1]))
        unpack = tf.autograph.experimental.do_not_convert(
            lambda batch: self._with_mask(*self._extractor.unpacked(batch))
        )
        return tf.data.Dataset.from_generator(batches, output_signature=signature).map(unpack)


def _batched_places(
    count: int, batch_size: int, seed: int | None, repeat: bool
) -> Iterator[NDArray[np.int64]]:
    """The row numbers of each batch. When repeating, batches run on from one epoch to the next."""
    random, pending = np.random.default_rng(seed), np.arange(0)
    while True:
        epoch = np.arange(count) if seed is None else random.permutation(count)
        pending = np.concatenate([pending, epoch])
        while len(pending) >= (batch_size if repeat else 1):
            yield pending[:batch_size]
            pending = pending[batch_size:]
        if not repeat:
            return


class FeatureCache:
    """A file of rows for each shard, named by the shard's checksum, in a folder for each body.

    So other folds and other runs find them, and a killed run goes on from the end of a file.
    """

    def __init__(self, body: Any, extractor: Extractor, feed: Feed, settings: Settings) -> None:
        self._extractor, self._feed, self._settings = extractor, feed, settings
        home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        self._root = Path(home, "shardwright", "features")
        self._folder = self._root / _fingerprint(body, feed)
        self._splits: dict[str, Rows] = {}
        self._told = -math.inf
        try:
            self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        except OSError as error:
            raise ShardwrightError(
                f"The features cannot be kept in {self._root} ({error.strerror}). Set "
                "XDG_CACHE_HOME to a folder that can be written."
            ) from None

    def rows_of(self, split: str) -> Rows:
        """The split's rows, mapped from disk."""
        if split not in self._splits:
            self._splits[split] = self._gathered(split)
        return self._splits[split]

    def remove_unused(self) -> None:
        for path in self._root.glob("*/*.rows"):
            with suppress(OSError):  # another run may be doing the same
                if path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    path.unlink()
                    path.parent.rmdir()

    def _gathered(self, name: str) -> Rows:
        """One nameless file of all the shards' rows, as a map of each would hold a descriptor."""
        split, done = self._feed.manifest.splits[name], 0
        with tempfile.TemporaryFile(dir=self._folder) as whole:
            for shards in split._aligned():
                key = _digest(*[(each.checksum, each.bytes, each.examples) for each in shards])
                with open(self._folder / f"{key}.rows", "a+b") as file:
                    fcntl.flock(file, fcntl.LOCK_EX)  # folds that run side by side share the work
                    for count in self._complete(file, shards):
                        self._tell(name, done + count, split.examples)
                    os.utime(file.fileno())
                    file.seek(0)
                    shutil.copyfileobj(file, whole)
                done += shards[0].examples
            whole.flush()
            return np.memmap(whole, np.float32, "r", shape=(done, self._extractor.row_width))

    def _complete(self, file: BinaryIO, shards: tuple[Shard, ...]) -> Iterator[int]:
        """Append the rows that a shard's file lacks, and yield how many it has on the way."""
        examples, row_bytes = shards[0].examples, 4 * self._extractor.row_width
        size = os.fstat(file.fileno()).st_size
        if size == examples * row_bytes:
            return
        # From the start of a batch, since a row's last bits may depend on its place in one.
        batch_size = min(self._settings.batch_size, _LARGEST_BATCH)
        skipped = size // row_bytes // batch_size if size < examples * row_bytes else 0
        count = skipped * batch_size
        file.truncate(count * row_bytes)
        yield count
        manifest = replace(self._feed.manifest, splits={"train": Split(examples, shards)})
        images = Feed(Version(self._feed.folder, manifest), self._settings)
        for rows in self._extractor.rows(images.once("train", batch_size=batch_size).skip(skipped)):
            file.write(rows.tobytes())
            file.flush()
            count += len(rows)
            yield count

    def _tell(self, split: str, done: int, examples: int) -> None:
        if self._told == -math.inf:
            note(f"Computing features once. They are kept in {self._root}.")
        elif time.monotonic() - self._told < _LINE_SECONDS:
            return
        else:
            note(f"features of {split}: {done:,} of {examples:,}")
        self._told = time.monotonic()


def _fingerprint(body: Any, feed: Feed) -> str:
    """Of everything but the shard that a row depends on."""
    # Keras numbers layers and shared objects anew each time that a model is built.
    network = re.sub(r'_\d+(?=")|"shared_object_id": \d+', "", body.to_json())
    weights = [hashlib.sha256(each.numpy().tobytes()).hexdigest() for each in body.weights]
    manifest = feed.manifest
    return _digest(network, weights, manifest.schema, manifest.classes, RELEASE, keras.__version__)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
