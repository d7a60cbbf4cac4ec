"""Each record against the schema, its one-hot against its label, and both against the index."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from .._errors import DataError
from .._model.kinds.tensors import decode_tensor
from .._model.labels import Vocabulary
from .._model.manifest import Manifest
from .._model.references import References
from .._model.schema import IMAGE_ENCODINGS, Feature
from .._records.columns import Column
from .._records.framing import RecordBatch
from .._records.protos import DecodeError, Example
from .._runtime.arrays import Mask, Numbers, flags
from .masks import MaskChecker
from .objects import ObjectChecker
from .scanning import scan, scannable

Fault = tuple[int, str]  # a position in the batch, and what is wrong there


class RecordChecker:
    """For one file. `stream` names its feature when records are bare tensors."""

    def __init__(self, manifest: Manifest, stream: str | None, deep: bool) -> None:
        schema = manifest.schema._as_stored
        self._schema = schema
        self._deep = deep
        self._vocabulary = Vocabulary(manifest.classes, schema.task == "multilabel")
        self._features = list(schema) if stream is None else [schema[stream]]
        self._keys = {key for f in self._features for key in (f.key, f.shape_key) if key}
        roles = () if schema.task == "regress" else ("label", "one_hot")
        self._wanted = {f.name for f in self._features if f.role in roles}
        if (
            manifest.detected.get("image")
            and "source_id" in schema
            and schema["source_id"].role == "id"
            and stream in (None, "source_id")
        ):
            self._wanted.add("source_id")
        self.classes = np.zeros(len(manifest.classes), np.int64)
        self.objects = ObjectChecker(manifest.classes, deep) if schema.task == "detect" else None
        if self.objects:
            self._wanted |= {"height", "width"}
            self.classes = self.objects.images
        self._masks = None
        if schema.task == "segment":
            self._masks = MaskChecker(manifest.classes, schema["mask"])
            self._wanted |= {"height", "width"}
            self.classes = self._masks.images

    def check(self, batch: RecordBatch, index: References | None) -> list[Fault]:
        """`index` has a row for each record, or is None."""
        scanned = None
        if self._schema.record == "example":
            scanned = scan(batch, self._schema, self._wanted)
        unchecked = [
            feature
            for feature in self._features
            if scanned is None
            or not scannable(feature)
            or (self._deep and feature.encoding in IMAGE_ENCODINGS)
        ]
        columns, faults = self._parse(batch, unchecked) if unchecked else ({}, [])
        return faults or list(self._compare((scanned or {}) | columns, index))

    def _parse(
        self, batch: RecordBatch, features: Sequence[Feature]
    ) -> tuple[dict[str, Column], list[Fault]]:
        kept: dict[str, list[Any]] = {f.name: [] for f in features if f.name in self._wanted}
        faults = []
        for position, payload in enumerate(batch):
            try:
                for feature, value in zip(features, self._decode(payload, features), strict=True):
                    if feature.name in kept:
                        kept[feature.name].append(value)
            except DataError as error:
                faults.append((position, str(error)))
        return {} if faults else {n: Column.from_arrays(v) for n, v in kept.items()}, faults

    def _decode(self, payload: bytes, features: Sequence[Feature]) -> Iterator[Any]:
        if self._schema.record == "tensor":
            yield decode_tensor(features[0], payload)
            return
        try:
            stored = Example.FromString(payload).features.feature
        except DecodeError:
            raise DataError("it is not a tf.train.Example") from None
        if len(stored) > len(self._keys):
            raise DataError(f"it has the key {min(set(stored) - self._keys)!r}, unlike the schema")
        for feature in features:
            value = feature._decode(stored)
            feature._kind.check(feature, value, self._deep)
            yield value

    def _compare(self, columns: dict[str, Column], index: References | None) -> Iterator[Fault]:
        label, one_hot = columns.get("label"), columns.get("label_one_hot")
        vocabulary = self._vocabulary
        if self.objects:
            yield from self.objects.check(columns, index)
        if self._masks:
            yield from self._masks.check(columns, index)
        unlabelled = index is not None and index.label.null_count == len(index)
        if label and not unlabelled:
            self.classes += vocabulary.counts(label)
        elif one_hot:
            self.classes += (one_hot.values.reshape(len(one_hot), -1) != 0).sum(axis=0)
        if label and one_hot and not unlabelled:
            yield from _where(
                _unlike(one_hot, vocabulary.one_hot(label)),
                "its one-hot label does not match its label",
            )
        if index is None:
            return
        if (label or one_hot) and not unlabelled:
            expected = vocabulary.ids(index.label)
            wrong = (
                _unlike(label, expected)
                if label
                else _unlike(one_hot, vocabulary.one_hot(expected))
            )
            yield from _where(wrong, "its label is not the one in the index")
        if "source_id" in columns:
            ids = Column.from_arrow(index.id).values
            wrong = ~flags(pc.equal(columns["source_id"].values, ids))
            yield from _where(wrong, "its source_id is not the one in the index")


def _unlike(first: Any, second: Column) -> Mask:
    ours, theirs = np.diff(first.offsets), np.diff(second.offsets)
    if (ours != theirs).any():
        return np.array(ours != theirs, np.bool_)
    differing: Numbers = np.flatnonzero(first.values != second.values)
    wrong = np.zeros(len(ours), np.bool_)
    wrong[np.searchsorted(first.offsets, differing, side="right") - 1] = True
    return wrong


def _where(wrong: Mask, problem: str) -> Iterator[Fault]:
    return ((position, problem) for position in np.flatnonzero(wrong).tolist())
