"""References to records: decode, resize, one-hot, encode."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .. import _storage as storage
from .._errors import BadInput, DataError
from .._images import png_writer
from .._model.encoding import frame_block
from .._model.hashing import fingerprint
from .._model.job import Job
from .._model.references import REFERENCE
from .._model.schema import IMAGE_ENCODINGS, Feature
from .._records.columns import Column, offsets_of, spans
from .._records.examples import Framed
from .._runtime import blocks
from .._runtime.blocks import Block, Numbers, column
from .._splitting.blueprint import Blueprint
from .._steps.images import stored_picture
from .._steps.intake import read_input

_BATCH_BYTES = 4 << 20


class Records(NamedTuple):
    rows: Numbers
    streams: list[Framed]


class Size(NamedTuple):
    """Of the upright source image."""

    row: int
    height: int
    width: int


class Refused(NamedTuple):
    row: int
    reason: str
    detail: str


def encode(
    rows: Block, wanted: Numbers, kept: Mapping[int, Any], job: Job, plan: Blueprint
) -> Iterator[Records | Size | Refused]:
    """The records of some rows of one split, in order. `kept` has images that need no decoding."""
    if not len(wanted):
        return
    if not job.source.has_image_files or "image" not in plan.schema:
        some = rows if len(wanted) == len(rows) else rows.take(wanted)
        yield Records(wanted, frame_block(plan.schema, _columns(some, job, plan)))
        return
    feature, options = plan.schema["image"], plan.pictures["image"]
    paths, marks = (column(rows, name).to_pylist() for name in ("path", "fingerprint"))

    def fetch(row: int) -> bytes | BadInput:
        try:
            return b"" if row in kept else _unchanged(read_input(paths[row]), marks[row])
        except BadInput as error:
            return error

    held: dict[int, Any] = {}
    size = 0
    files = storage.overlapped(fetch, wanted.tolist(), near=paths[0])
    for row, data in zip(wanted.tolist(), files, strict=True):
        try:
            if isinstance(data, BadInput):
                raise data
            if row in kept:
                held[row] = kept[row]
            else:
                held[row], source = stored_picture(feature, options, data)
                yield Size(row, source.source_height, source.source_width)
            size += memoryview(held[row]).nbytes
        except BadInput as error:
            yield Refused(row, error.reason, error.detail)
        if held and (size >= _BATCH_BYTES or row == wanted[-1]):
            some = np.array(list(held), np.int64)
            columns = _columns(rows.take(some), job, plan)
            columns["image"] = _picture_column(feature, list(held.values()))
            yield Records(some, frame_block(plan.schema, columns))
            held, size = {}, 0
            job.scratch.check_running()


def _unchanged(data: bytes, mark: bytes) -> bytes:
    if fingerprint(data) != mark:
        raise BadInput("changed", "the file changed during the build; a refresh will take it")
    return data


def _columns(rows: Block, job: Job, plan: Blueprint) -> dict[str, Column]:
    labels, schema = column(rows, "label"), plan.schema
    columns: dict[str, Column] = {}
    if plan.layout.features:
        absent = {n: column(rows, n) for n in REFERENCE.names if n not in rows.schema.names}
        columns |= job.source.columns(blocks.with_columns(rows, **absent), plan.layout)
    for name, options in plan.pictures.items():
        if name in columns:
            feature = schema[name]
            natural = next(f for f in plan.layout.features if f.name == name)
            files = _as_files(natural, job, columns[name])
            pictures = [stored_picture(feature, options, file)[0] for file in files]
            columns[name] = _picture_column(feature, pictures)
    if job.source.has_image_files:
        columns["source_id"] = Column.from_arrow(column(rows, "id"))
    if schema.task == "regress" and "label" in schema and "label" not in columns:
        columns["label"] = _placeholder(schema["label"], len(rows))
    elif schema.task in ("classify", "multilabel"):
        columns["label"] = plan.vocabulary.ids(labels)
        if "label_one_hot" in schema:
            columns["label_one_hot"] = plan.vocabulary.one_hot(columns["label"])
        if labels.null_count and "label" in schema and schema["label"].dtype.startswith(("u", "b")):
            columns["label"] = _placeholder(schema["label"], len(rows))
    _check_shared_shapes(plan, columns)
    return columns


def _check_shared_shapes(plan: Blueprint, columns: dict[str, Column]) -> None:
    firsts: dict[str | None, Feature] = {}
    for other in (f for f in plan.schema if f.shape_key and f.name in columns):
        feature = firsts.setdefault(other.shape_key, other)
        if not np.array_equal(columns[other.name].shapes, columns[feature.name].shapes):
            raise DataError(
                f"{feature.name!r} and {other.name!r} differ in shape, so they cannot share the "
                f"`shape_key` {feature.shape_key!r}. Give each its own."
            )


def _as_files(natural: Feature, job: Job, values: Column) -> Iterator[bytes]:
    """Arrays of pixels take the same way as image files, so that every option means the same."""
    declared = job.recipe.features.get(natural.name)
    for array in values.arrays():
        pixels = array.astype(np.uint8) if array.dtype.kind in "biuf" else None
        if pixels is None or not np.array_equal(pixels, array):
            raise DataError(
                f"{natural.name!r} holds values that are not whole numbers from 0 to 255, so it "
                "cannot be resized or encoded as an image. Leave out the image options."
            )
        shaped = pixels.reshape(declared.shape) if declared and declared.shape else pixels
        yield png_writer.encode(np.atleast_3d(shaped))


def _picture_column(feature: Feature, pictures: list[Any]) -> Column:
    if feature.encoding in IMAGE_ENCODINGS:
        data = np.frombuffer(b"".join(pictures), np.uint8)
        return Column.of(spans(data, offsets_of(np.array([*map(len, pictures)]))), len(pictures))
    return Column.from_arrays(pictures)


def _placeholder(feature: Feature, count: int) -> Column:
    shape = (count, *(side or 0 for side in feature.shape))
    blank = np.nan if np.dtype(feature.dtype).kind in "fc" else 0
    return Column.from_numpy(np.full(shape, blank, feature.dtype))
