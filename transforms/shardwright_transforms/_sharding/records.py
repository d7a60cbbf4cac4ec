"""References to framed records: their values, with the label and its one-hot added."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._errors import DataError
from .._images import ImageOptions
from .._model.annotated import description_columns
from .._model.encoding import frame_block, framed_bytes
from .._model.labels import Vocabulary
from .._model.masks.handover import MASK_FORMAT, REDONE
from .._model.objects.records import masks_column, object_columns
from .._model.references import References
from .._model.schema import ANNOTATED_TASKS, IMAGE_ENCODINGS, Encoding, Feature, Schema
from .._model.source import Layout, Source
from .._records.columns import Column, spans, unspan
from .._records.examples import Framed
from .._records.framing import FOOTER_BYTES, HEADER_BYTES
from .._runtime.arrays import Mask, Numbers, flags, is_set
from .._versions.index import stream_suffixes
from .earlier import EarlierRecords
from .parts import column_of, gap_value, load_values

Record = Sequence[Any]  # an example's framed bytes in each stream


@dataclass(frozen=True)
class Conversion:
    """What converting settled, as far as later stages need it."""

    usual_encoding: Encoding | None = None  # what suits the source's image files
    features: frozenset[str] = frozenset()  # those whose values it made
    parts: str = ""  # the folder where they wait
    reuses: bool = False  # whether some may be in the previous version's shards instead
    steps: dict[str, Any] | None = None  # for the manifest
    pixel_losses: dict[str, Any] | None = None  # likewise
    compares_pictures: bool = False  # whether it made signatures
    warnings: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()  # see `Layout.doubts`
    filtered_in_sample: Mapping[str, int] = field(default_factory=dict)  # of a dry run, by step
    # Converts examples on the spot: a dry run's sample, or those whose earlier record is damaged.
    convert: Callable[[References], References] | None = None


class Stream(NamedTuple):
    """Consecutive records of one stream."""

    data: list[Any]
    lengths: Numbers


@dataclass(frozen=True)
class Framer:
    schema: Schema
    vocabulary: Vocabulary
    source: Source
    layout: Layout
    conversion: Conversion = field(default_factory=Conversion)
    earlier: EarlierRecords | None = None
    image: ImageOptions | None = None  # what the source's image files go through
    # It is shown the values of the records that are not simply copied.
    observer: Callable[[References, Mapping[str, Column]], None] | None = None

    def frame(self, references: References) -> list[Stream]:
        """The records of some examples of one split."""
        is_earlier = is_set(references.previous_shard)
        if not is_earlier.any():
            framed = self._framed(references)
            return [Stream([each.data.data], np.diff(each.offsets)) for each in framed]
        if not self.conversion.features and (copied := self._with_copied(references, is_earlier)):
            return copied
        records: dict[int, Record] = {}
        for mask, make in ((~is_earlier, self._records), (is_earlier, self._earlier_records)):
            if mask.any():
                rows = np.flatnonzero(mask).tolist()
                records.update(zip(rows, make(references.filter(mask)), strict=True))
        streams = zip(*(records[row] for row in range(len(references))), strict=True)
        return [Stream(list(each), np.array([*map(len, each)], np.int64)) for each in streams]

    def _with_copied(self, references: References, is_earlier: Mask) -> list[Stream] | None:
        """`frame` without work for each row, if all the earlier records are whole and right."""
        assert self.earlier is not None
        earlier = references.filter(is_earlier)
        columns = self.earlier.read_columns(earlier) if self._can_copy(earlier).all() else None
        if columns and not is_earlier.all():
            fresh = self._framed(references.filter(~is_earlier))
            order = np.argsort(np.argsort(~is_earlier, kind="stable"))
            pairs = zip(columns, fresh, strict=True)
            columns = [pa.concat_arrays([old, spans(*new)]).take(order) for old, new in pairs]
        streams = [Stream([data.data], np.diff(ends)) for data, ends in map(unspan, columns or ())]
        return streams or None

    def measure(self, references: References) -> int:
        """The size of their records, without reading any image that need not be."""
        copied, fresh = self._can_copy(references), ~is_set(references.previous_shard)
        ends = stream_suffixes(self.schema) if copied.any() else []
        size = sum(int(references.record_spans(end)[1][copied].sum()) for end in ends)
        if fresh.any():
            columns = self._columns(rows := references.filter(fresh), blank_images=True)
            size += framed_bytes(self.schema, columns)
            if self.observer:
                self.observer(rows, columns)
        if (others := ~copied & ~fresh).any():
            size += sum(int(each.lengths.sum()) for each in self.frame(references.filter(others)))
        return size

    def measures_unread(self, references: References) -> bool:
        """Whether `measure` reads none of their converted values."""
        are_images = all(feature.encoding in IMAGE_ENCODINGS for feature in self._converted)
        is_relabelled = is_set(references.previous_shard) & ~self._can_copy(references)
        return are_images and not is_relabelled.any()

    def _can_copy(self, references: References) -> Mask:
        previous, classes = self.earlier and self.earlier.parent.manifest, self.vocabulary.classes
        same_schema = previous and previous.schema == self.schema
        same_ids = previous and classes[: len(previous.classes)] == tuple(previous.classes)
        # An annotated record names its id, and without ids that follows from its copies.
        names_id = self.schema.task in ANNOTATED_TASKS and self.layout.has_ids is False
        return flags(references.record_is_current) & bool(same_schema and same_ids and not names_id)

    def _framed(
        self, references: References, converted: Mapping[str, Column] | None = None
    ) -> list[Framed]:
        columns = self._columns(references, converted)
        framed = frame_block(self.schema, columns)  # it refuses values that do not fit the schema
        if self.observer:
            self.observer(references, columns)
        return framed

    def _records(
        self, references: References, converted: Mapping[str, Column] | None = None
    ) -> list[Record]:
        streams = []
        for data, offsets in self._framed(references, converted):
            bounds = offsets.tolist()
            streams.append(map(data.data.__getitem__, map(slice, bounds, bounds[1:])))
        return list(zip(*streams, strict=True))

    def _earlier_records(self, references: References) -> list[Record]:
        """Copy a record that is still right, and relabel one that is not."""
        assert self.earlier is not None
        assert self.conversion.convert is not None
        records: list[Any] = self.earlier.read(references)
        damaged = np.array([record is None for record in records])
        outdated = ~damaged & ~self._can_copy(references)
        if not self.conversion.features:  # a record is then copied whole, or made from its file
            damaged, outdated = damaged | outdated, np.zeros_like(outdated)
        made: list[tuple[Mask, list[Record]]] = []
        if outdated.any():
            stored = [records[row] for row in np.flatnonzero(outdated).tolist()]
            values = self._stored_values(stored, self.earlier.parent.manifest.schema)
            if REDONE in references.carried_names():
                values["mask"] = _with_redone(values["mask"], references.filter(outdated))
            made.append((outdated, self._records(references.filter(outdated), values)))
        if damaged.any():
            again = self.conversion.convert(references.filter(damaged))
            made.append((damaged, self._records(again)))
        for mask, some in made:
            for row, record in zip(np.flatnonzero(mask).tolist(), some, strict=True):
                records[row] = record
        return records

    def _stored_values(self, records: list[Record], schema: Schema) -> dict[str, Column]:
        rows = [
            schema._decode(
                [bytes(each[HEADER_BYTES:-FOOTER_BYTES]) for each in record], pixels=False
            )
            for record in records
        ]
        columns = {}
        for feature in self._converted:
            values = [row.get(feature.name) for row in rows]
            if feature.encoding in IMAGE_ENCODINGS:
                values = [value.item() for value in values if value is not None]
            columns[feature.name] = column_of(feature, values)
        if self.conversion.steps and self.schema.task == "detect" and "masks" in self.schema:
            columns["masks"] = Column.from_arrays([row["masks"].reshape(-1) for row in rows])
        for name in self.layout.with_gaps:
            if name in self.conversion.features and name not in schema:
                columns[f"{name}_missing"] = Column.from_numpy(np.ones(len(rows), np.int64))
        return columns

    @property
    def _converted(self) -> list[Feature]:
        return [feature for feature in self.schema if feature.name in self.conversion.features]

    def _columns(
        self,
        references: References,
        converted: Mapping[str, Column] | None = None,
        blank_images: bool = False,
    ) -> dict[str, Column]:
        columns: dict[str, Column] = {}
        if reads_source_again(self.layout, self.conversion.features):
            columns |= self.source.load(references, self.layout)
        if converted is None:
            parts = self.conversion.parts
            held = load_values(references, self._converted, parts, blank_images=blank_images)
            converted = {name: column for name, (column, _) in held.items()} | {
                f"{name}_missing": Column.from_numpy(held[name][1].astype(np.int64))
                for name in self.layout.with_gaps
                if name in held
            }
        columns |= converted
        columns |= self._labels(references)
        if self.schema.task in ANNOTATED_TASKS:
            assert self.image is not None
            image = self.schema["image"], columns["image"], self.image
            columns = description_columns(references, *image, blank_images) | columns
        if self.schema.task == "segment":
            columns[MASK_FORMAT.name] = Column.from_numpy(np.full(len(references), b"png", object))
        if self.schema.task == "detect":
            columns |= object_columns(references.placed, self.vocabulary.classes)
            if self.image and "masks" in self.schema and "masks" not in columns:
                columns["masks"] = masks_column(references, self.image, blank_images)
        _check_shared_shapes(self.schema, columns)
        return columns

    def _labels(self, references: References) -> dict[str, Column]:
        """An unlabelled split gets placeholders, so that one parser reads every split."""
        schema, unlabelled = self.schema, bool(references.label.null_count)
        columns = {}
        if schema.task in ("classify", "multilabel"):
            columns["label"] = self.vocabulary.ids(references.label)
            if "label_one_hot" in schema:
                columns["label_one_hot"] = self.vocabulary.one_hot(columns["label"])
        if schema.task and unlabelled and "label" in schema:
            holds_minus_one = not schema["label"].dtype.startswith(("u", "b"))
            if schema.task == "regress" or not holds_minus_one:
                columns["label"] = gap_value(schema["label"], len(references))
        return columns


def reads_source_again(layout: Layout, converted: frozenset[str]) -> bool:
    """Whether some feature's values are still to be had from the source at packing."""
    return any(f.name not in converted and f.encoding != "original" for f in layout.features)


def _with_redone(earlier: Column, references: References) -> Column:
    """The earlier records' masks, but for those that were made again."""
    return Column.from_arrow(pc.coalesce(references.carried(REDONE), earlier.values))


def _check_shared_shapes(schema: Schema, columns: dict[str, Column]) -> None:
    firsts: dict[str | None, Feature] = {}
    for other in (f for f in schema if f.shape_key and f.name in columns):
        feature = firsts.setdefault(other.shape_key, other)
        if not np.array_equal(columns[other.name].shapes, columns[feature.name].shapes):
            raise DataError(
                f"{feature.name!r} and {other.name!r} differ in shape, so they cannot share the "
                f"`shape_key` {feature.shape_key!r}. Give each its own."
            )
