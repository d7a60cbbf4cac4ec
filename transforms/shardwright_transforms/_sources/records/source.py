"""TFRecord files as a source."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..._errors import BadInput, DataError, UsageError
from ..._images import HEAD_BYTES, ImageOptions, sniff
from ..._images.geometry import lay_out
from ..._model.hashing import fingerprint, fingerprint_rows, halves
from ..._model.labels import label_text
from ..._model.recipe import flag
from ..._model.recipe.arrays import ArrayOptions
from ..._model.recipe.tables import TableOptions
from ..._model.references import References
from ..._model.schema import Feature, Schema, Task
from ..._model.source import Chunk, Files, Layout, Setting, Source, Survey
from ..._model.wording import counted
from ..._records.columns import Column
from ..._records.protos import DecodeError, Example
from ..tables.names import require, select
from .contents import Contents, of_others, of_ours, origin_of
from .evidence import Evidence, gather, values_of
from .layout import Plan, make_layout
from .objects import (
    CLASS_IDS,
    annotation_of,
    as_detection,
    check_not_rotated,
    image_id_of,
    without_objects,
)
from .shards import Shard, list_shards, records_of

_CHUNK_BYTES = 8 << 20
_CHUNK_RECORDS = 16_384
_LANES = 64
_COLUMNS = pa.schema(
    {"record": pa.large_binary(), "id": pa.string(), "label": pa.string(), "group": pa.string()}
)

Values = dict[str, NDArray[Any]]


class Records(Source):
    kind = "records"
    may_have_files = True
    annotates: tuple[Task, ...] = ("detect",)

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        unfit = {"label_pattern", *ArrayOptions.model_fields, *TableOptions.model_fields}
        unfit -= {"id_column", "columns", "drop_columns"}
        for name in sorted(unfit & self.recipe._declared().keys()):
            raise UsageError(f"{flag(name)} does not apply to TFRecord files. Leave it out.")
        self._listing = list_shards(setting)
        self.brings_groups = any("group_by" in m.recipe for m in self._listing.manifests.values())

    @property
    def has_ids(self) -> bool:
        asked = self.recipe.id_column and not self.setting.predicting
        return bool(self._listing.manifests or asked)

    @property
    def task(self) -> Task | None:
        """That of the first dataset, if these are the records of ours."""
        return next((each.schema.task for each in self._listing.manifests.values()), None)

    def starts(self) -> list[Any]:
        return list(range(min(_LANES, len(self._listing.shards))))

    def chunks(self, start: int) -> Iterator[Chunk]:
        for shard in self._listing.shards[start::_LANES]:
            rows, size, done = list[dict[str, Any]](), 0, 0
            for row in records_of(shard, self._listing):
                rows.append(row)
                size += len(row["record"])
                if size >= _CHUNK_BYTES or len(rows) == _CHUNK_RECORDS:
                    yield Chunk((shard, done), pa.Table.from_pylist(rows, _COLUMNS))
                    rows, size, done = [], 0, done + len(rows)
            if rows:
                yield Chunk((shard, done), pa.Table.from_pylist(rows, _COLUMNS))

    def survey(self, chunk: Chunk) -> Survey:
        shard, evidence = chunk.note[0], Evidence()
        if shard.file and not self.setting.predicting:
            named = {self.recipe.label_column, (self.setting.previous or {}).get("label")}
            named.add(CLASS_IDS if self.recipe.task == "detect" else None)
            for info in self._listing.infos.values():
                named |= {info.label, *info.classes}
            records = chunk.block["record"].to_pylist()
            evidence = gather(records, shard.split, set(filter(None, named)))
        return Survey(chunk, evidence, len(chunk.block), chunk.block.nbytes)

    def resolve(self, evidence: Evidence) -> Layout:
        listing, setting, recipe = self._listing, self.setting, self.recipe
        what = f"TFRecords in {counted(len(listing.shards), 'file')}"
        labelled: set[str | None] = set()
        if setting.predicting and setting.previous:
            contents = Contents(list(Schema.from_json(setting.previous["schema"]).inputs))
        elif listing.manifests:
            what = f"The examples of {counted(len(listing.manifests), 'Shardwright dataset')}"
            contents = of_ours(listing.manifests, setting)
            names = [feature.name for feature in contents.features]
            kept = select(recipe.columns or ["*"], names, "--columns")
            dropped = select(recipe.drop_columns, names, "--drop-columns")
            contents.features = [
                f for f in contents.features if f.name in kept and f.name not in dropped
            ]
            first = next(iter(listing.manifests.values()))
            contents.origin = origin_of(first, {feature.name for feature in contents.features})
            for manifest in listing.manifests.values():
                labelled |= {name for name, split in manifest.splits.items() if split.labelled}
        else:
            contents = of_others(evidence, list(listing.infos.values()), setting)
            labelled |= contents.labelled
        keys = [feature.key for feature in contents.features]
        for name in ("id_column", "group_by"):
            key = None if setting.predicting else getattr(recipe, name)
            if key and key != contents.implied.get(name) and require(key, keys, flag(name)) != key:
                raise UsageError(f"{flag(name)} names {key!r}. Spell it as the records do.")

        # A --split that names a held-out split of the source deals all labelled examples anew.
        own = {s.split for s in listing.shards if s.split and s.split not in recipe.add_split}
        pooled = frozenset[str]()
        if isinstance(recipe.split, dict) and own & recipe.split.keys() - {"train"}:
            pooled = frozenset(s for s in own if s in labelled or not contents.task)
            contents.warnings.append(
                "--split names a held-out split of the source, so its examples were dealt anew. "
                "Some that a model was trained on may now be held out."
            )
        if "detect" in (recipe.task, contents.task) and not (
            setting.predicting or recipe.unlabelled
        ):
            found = evidence, list(listing.manifests.values()), recipe
            layout = make_layout(without_objects(contents, *found), setting, what, pooled)
            layout = as_detection(layout, *found)
        else:
            layout = make_layout(contents, setting, what, pooled)
        return replace(layout, doubts=(*listing.doubts, *layout.doubts))

    def read(self, chunk: Chunk, layout: Layout) -> Iterator[References]:
        (shard, done), plan = chunk.note, layout.private
        good, values, bad = list[dict[str, Any]](), list[Values](), list[dict[str, Any]]()
        for number, row in enumerate(chunk.block.to_pylist(), done):
            row["row"] = number
            try:
                values.append(self._examined(row, shard, layout))
                good.append(row)
            except BadInput as error:
                bad.append(row | {"reason": error.reason, "detail": error.detail})
        if bad:
            columns = {
                name: [row[name] for row in bad] for name in ("id", "row", "reason", "detail")
            }
            yield References.of(len(bad), file=shard.name, **columns)
        if not good:
            return
        # The images alone make two records identical, if there are any.
        names = layout.files or [f.name for f in plan.contents.features if f.role == "input"]
        stored = _columns(values)
        others = {name: stored[name] for name in stored if name not in names}
        if not names:
            raise DataError("No input feature is left to store. Keep a key beside the label.")
        columns = {name: [row[name] for row in good] for name in ("id", "row", "label", "group")}
        if layout.task == "detect":
            columns |= {name: [row[name] for row in good] for name in ("annotation", "image_id")}
        if layout.files:
            images = [[each[name].item() for name in names] for each in values]
            columns["fingerprint"] = [fingerprint(b"".join(each)) for each in images]
            columns["source_format"] = [sniff(each[0][:HEAD_BYTES]) for each in images]
        else:
            columns["fingerprint"] = fingerprint_rows({name: stored[name] for name in names})
        yield References.of(
            len(good),
            file=shard.name,
            split=None if shard.split in plan.pooled else shard.split,
            metadata_hash=halves(fingerprint_rows(others))[0] if others else None,
            **columns,
        ).carrying({"record": pa.array([row["record"] for row in good], pa.large_binary())})

    def _examined(self, row: dict[str, Any], shard: Shard, layout: Layout) -> Values:
        """A record's values. It also fills in the row's id, label and group."""
        recipe, contents = self.recipe, layout.private.contents
        keys = _parsed(row["record"])
        if not self.setting.predicting:
            for name, key in (("id", recipe.id_column), ("group", recipe.group_by)):
                if key and key != contents.implied.get("group_by"):
                    row[name] = ",".join(map(_text, values_of(keys, key))) or None
            if self.has_ids and not row["id"]:
                raise BadInput("no-id", f"the key {recipe.id_column!r} is empty; give it an id")
            if shard.file and row["id"] and shard.split not in (None, "train"):
                row["id"] = f"{shard.split}/{row['id']}"  # splits often each count from 0
        if layout.task == "detect":
            # Our own index says which examples are unlabelled.
            is_labelled = shard.file or row["label"] is not None
            with_masks = layout.implied.get("instance_masks", recipe.instance_masks)
            row["annotation"] = annotation_of(keys, with_masks) if is_labelled else None
            row["image_id"] = image_id_of(keys)
        elif recipe.label_value is not None or not layout.task:
            row["label"] = recipe.label_value if layout.task else None
        elif shard.file and (shard.split in contents.labelled or shard.split in (None, "train")):
            row["label"] = _label(keys, contents)
        features = contents.features
        if layout.task == "regress" and row["label"] is not None:
            features = [*features, contents.label]
        values = _values(keys, features)
        if coordinates := layout.private.coordinates:
            place = f"record {row['row']} of {shard.name}"
            check_not_rotated(values[layout.files[0]].item(), place, coordinates)
        return values

    def load(self, references: References, layout: Layout) -> dict[str, Column]:
        plan: Plan = layout.private
        features = [f for f in plan.contents.features if f.name not in layout.files]
        if layout.task == "regress" and plan.contents.label and not references.label.null_count:
            features.append(plan.contents.label)
        records = references.carried("record").to_pylist()
        rows = [_values(_parsed(record), features) for record in records]
        names = {feature.key: feature.name for feature in features}
        options = ImageOptions(self.recipe.size, self.recipe.fit)
        for row in rows if plan.sides else ():
            sides = [names[key] for key in plan.sides]
            height, width = (max(1, int(row[name])) for name in sides)
            row.update(zip(sides, np.array(lay_out(height, width, options)[2]), strict=True))
        columns = _columns(rows)
        if plan.format:
            key, text = plan.format
            columns[names[key]] = Column.from_arrow(pa.repeat(text, len(rows)))
        if any(f.name == "source_id" and f.role == "id" for f in features):
            columns["source_id"] = Column.from_arrow(references.id)
        return columns

    def read_files(self, references: References, layout: Layout) -> Iterator[Files | BadInput]:
        images = [f for f in layout.private.contents.features if f.name in layout.files]
        marks = references.fingerprint.to_pylist()
        for record, mark in zip(references.carried("record"), marks, strict=True):
            values = _values(_parsed(record.as_py()), images) if images else {}
            yield Files({name: value.item() for name, value in values.items()}, mark)


def _parsed(record: bytes) -> Any:
    try:
        keys = Example.FromString(record).features.feature
    except DecodeError:
        keys = None
    if not keys:
        raise BadInput("not-an-example", "it is no tf.train.Example with keys; leave it out")
    return keys


def _values(keys: Any, features: list[Feature]) -> Values:
    try:
        for feature in features:
            if feature.shape == (None,) and feature.encoding == "list":
                keys.get_or_create(feature.key)  # a key that is absent is an empty list
        return {feature.name: feature._decode(keys) for feature in features}
    except DataError as error:
        raise BadInput("bad-value", f"{error}; mend it, or see --drop-columns") from None


def _columns(rows: list[Values]) -> dict[str, Column]:
    return {name: Column.from_arrays([row[name] for row in rows]) for name in rows[0]}


def _label(keys: Any, contents: Contents) -> str:
    assert contents.label is not None
    values = values_of(keys, contents.label.key)
    if contents.classes:
        values = [contents.classes[number] for number in values if number >= 0]
    if contents.task == "multilabel":
        return label_text(map(_text, values))
    if not values:
        raise BadInput("no-label", f"the key {contents.label.key!r} has no label; fill it in")
    return ",".join(map(_text, values))


def _text(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
