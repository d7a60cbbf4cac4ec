"""The row transforms. Each is a thin shell around a plain function in this package."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.typehints.decorators import IOTypeHints

from ... import _storage as storage
from ..._errors import BadInput, UsageError
from ..._images import MAX_PIXELS
from . import Reject, Row, examples, files, labels, pixels, splitting

PCollection = Any

_FILES_AT_ONCE = 256


class Results(NamedTuple):
    """What a transform gives: the `rows` that passed, and the `Reject`s of all steps so far.

    Pipe it into the next of these transforms whole, and into any other transform by its parts.
    """

    rows: PCollection
    rejects: PCollection


class _Untyped(beam.PTransform):
    def default_type_hints(self) -> Any:
        # Beam would warn again and again that `Results` is not a collection.
        return IOTypeHints.empty()


class _RowTransform(_Untyped):
    def expand(self, given: Results | PCollection) -> Results:
        found = self._apply(_rows_of(given))
        if not isinstance(given, Results):
            return found
        return Results(found.rows, (given.rejects, found.rejects) | "Rejects" >> beam.Flatten())

    def _apply(self, rows: PCollection) -> Results:
        raise NotImplementedError


class ListImages(_Untyped):
    """Start a pipeline with a row of `source_id`, `path` and `label` for each image in a folder.

    The folder may be on `s3://` or `gs://`. It is listed by a worker. See `list_images`.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        super().__init__()
        self._folder = storage.absolute(folder)

    def expand(self, begin: Any) -> Results:
        found = _sorted_out(begin | beam.Create([self._folder]), files.list_images)
        return Results(found.rows | beam.Reshuffle(), found.rejects)


class ReadImages(_RowTransform):
    """Replace each row's `path` with the file's bytes, as `image`. A missing file is a reject.

    Reads from an object store overlap. An error of the store fails the job.
    """

    def _apply(self, rows: PCollection) -> Results:
        batches = rows | beam.BatchElements(_FILES_AT_ONCE, _FILES_AT_ONCE)
        return _sorted_out(batches, files.read_images)


class MapRows(_RowTransform):
    """Apply a function of your own to each row. A row for which it raises `BadInput` is a reject.

    The function returns a new row and leaves its argument as it was.
    """

    def __init__(self, function: Callable[[Row], Any]) -> None:
        super().__init__()
        if not callable(function):
            raise UsageError(f"{function!r} is not a function. Give one from a row to a row.")
        self._function = function

    def _apply(self, rows: PCollection) -> Results:
        return _sorted_out(rows, partial(_tried, self._function))


class DecodeImages(MapRows):
    """Turn each row's `image` from a file's bytes into pixels. See `decode_image`."""

    def __init__(self, *, channels: int = 3, max_pixels: int = MAX_PIXELS) -> None:
        super().__init__(_on_image(pixels.decode_image, channels=channels, max_pixels=max_pixels))


class ResizeImages(MapRows):
    """Resize the pixels in each row's `image`. See `resize_image`."""

    def __init__(
        self, size: pixels.Size, *, fit: str = "stretch", filter: str = "bilinear"
    ) -> None:
        super().__init__(_on_image(pixels.resize_image, size=size, fit=fit, filter=filter))


class EncodeImages(MapRows):
    """Turn each row's `image` from pixels into `jpeg`, `png` or `raw` bytes. See `encode_image`."""

    def __init__(self, encoding: str = "jpeg", *, quality: int = 95) -> None:
        super().__init__(_on_image(pixels.encode_image, encoding=encoding, quality=quality))


class ToExamples(MapRows):
    """Turn each row into a serialized `tf.train.Example` of its `keys`. See `to_example`."""

    def __init__(self, keys: Sequence[str] | None = None) -> None:
        chosen = None if keys is None else list(examples.checked_keys(keys))
        super().__init__(partial(examples.to_example, keys=chosen))


class FindClasses(_Untyped):
    """A collection of one element: the list of the rows' labels, in order. See `find_classes`."""

    def expand(self, given: Results | PCollection) -> PCollection:
        distinct = _rows_of(given) | beam.FlatMap(_label_of) | beam.Distinct()
        return distinct | beam.combiners.ToList() | beam.Map(labels.find_classes)


class OneHot(_RowTransform):
    """Replace each row's `label` with its class's id, and add `label_one_hot`. See `one_hot`.

    `classes` is a list of names, or what `FindClasses` gave.
    """

    def __init__(self, classes: Sequence[str] | PCollection) -> None:
        super().__init__()
        found = isinstance(classes, beam.PCollection)
        self._classes: Any = classes if found else labels.class_ids(classes)

    def _apply(self, rows: PCollection) -> Results:
        ids = self._classes
        if isinstance(ids, beam.PCollection):
            ids = beam.pvalue.AsSingleton(ids | "Number classes" >> beam.Map(labels.class_ids))
        return _sorted_out(rows, partial(_tried, labels.with_class), ids)


class AssignSplits(_RowTransform):
    """Add to each row the name of its `split`. See `assign_splits`.

    Whole rows are shuffled, so apply it before `ReadImages`, while they are small.
    """

    def __init__(
        self,
        shares: splitting.GivenShares = splitting.USUAL_SHARES,
        *,
        seed: int = 0,
        stratify: bool = True,
    ) -> None:
        super().__init__()
        self._splitter = splitting.Splitter.of(shares, seed, stratify)

    def _apply(self, rows: PCollection) -> Results:
        splitter = self._splitter
        cells = rows | "Key" >> beam.Map(lambda row: (splitter.cell_of(row), row))
        counts = cells | beam.combiners.Count.PerKey() | beam.combiners.ToList()
        deal = beam.pvalue.AsSingleton(counts | "Deal" >> beam.Map(splitter.deal))
        return _sorted_out(cells | beam.GroupByKey(), splitter.assign, deal)


class _SortOut(beam.DoFn):
    def __init__(self, function: Callable[..., Iterable[Any]]) -> None:
        self._function = function

    def process(self, item: Any, *sides: Any) -> Iterator[Any]:
        for result in self._function(item, *sides):
            if isinstance(result, Reject):
                Metrics.counter("shardwright", f"rejected-{result.reason}").inc()
                yield beam.pvalue.TaggedOutput("rejects", result)
            else:
                yield result


def _sorted_out(items: PCollection, function: Callable[..., Iterable[Any]], *sides: Any) -> Results:
    step = beam.ParDo(_SortOut(function), *sides).with_outputs("rejects", main="rows")
    outputs = items | "Apply" >> step
    return Results(outputs.rows, outputs.rejects)


def _rows_of(given: Results | PCollection) -> PCollection:
    return given.rows if isinstance(given, Results) else given


def _tried(function: Callable[..., Any], row: Row, *sides: Any) -> Iterator[Any]:
    try:
        result = function(row, *sides)
    except BadInput as error:
        result = files.rejected(row, error)
    if result is None:
        raise UsageError(f"{function!r} returned None. Return the row, or raise BadInput.")
    yield result


def _on_image(function: Callable[..., Any], **options: Any) -> Callable[[Row], Row]:
    pixels.checked_options(**options)
    return partial(_with_image, partial(function, **options))


def _with_image(function: Callable[[Any], Any], row: Row) -> Row:
    if "image" not in row:
        raise UsageError(f"A row with the keys {list(row)} has no `image`. Apply ReadImages first.")
    return row | {"image": function(row["image"])}


def _label_of(row: Row) -> list[str]:
    return labels.find_classes([row.get("label")])
