"""WebDataset shards as a source: an image, its `.cls` as the label, and its `.txt` and `.json`."""

import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from ... import _storage as storage
from ..._errors import DataError, UsageError
from ..._model.hashing import digest, hash_text, mix
from ..._model.labels import is_number, label_text
from ..._model.recipe import flag
from ..._model.references import References
from ..._model.schema import Feature, Task
from ..._model.source import Chunk, Layout, Setting, Survey
from ..._records.columns import Column
from ..._storage.mounts import Member
from ..archives import scratch_of
from ..archives.containers import members, stem
from ..image_files import LooseImages, formats_by_name, image_features
from ..listing import entries, printable
from ..tables.files import is_image, split_in
from . import LABEL, TEXTS, is_shard, is_usable, key_and_ending, samples, unfit_options

_LANES = 64
_CHUNK_SAMPLES = 1024
_MAX_TEXT_BYTES = 1 << 24
_NO_CLASS = "-1"  # what a split without labels has in their place
_SCHEMA = pa.schema(
    dict.fromkeys(("id", "path", "source_format", "reason", "detail", LABEL, *TEXTS), pa.string())
    | {"size": pa.int64(), "time": pa.int64(), "row": pa.int64(), "ignored": pa.bool_()}
)

# Examples by split and ending. The ending "" counts them all.
_Evidence = Counter[tuple[str | None, str]]


class WebDataset(LooseImages):
    kind = "webdataset"
    has_ids = True

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        for name in [*unfit_options(self.recipe), *["group_by"] * bool(self.recipe.group_by)]:
            raise UsageError(
                f"{flag(name)} does not apply to WebDataset shards. Leave it out, or read them as "
                "a folder of images with --source-type images."
            )
        self._scratch = scratch_of(setting)
        names = list(self.shards(0))
        self._lanes = min(len(names), _LANES)
        self._name_splits = self._by_name = len(set(map(_split_of, names))) > 1
        if setting.previous:
            self._by_name = setting.previous["split_by_name"]

    def shards(self, root: int) -> Iterator[str]:
        found = entries(self.setting.roots[root], self.setting)
        added = [each.files for each in self.setting.roots[1:] if not root]
        taken = {files.path(each.name) for files in added for each in files.entries()}
        path = self.setting.roots[root].files.path
        return (
            e.name
            for e in found
            if not e.problem and is_shard(e.name) and path(e.name) not in taken
        )

    def starts(self) -> list[Any]:
        return [(r, lane) for r in range(len(self.setting.roots)) for lane in range(self._lanes)]

    def chunks(self, start: tuple[int, int]) -> Iterator[Chunk]:
        root = self.setting.roots[start[0]]
        for name in self.shards(start[0]):
            if zlib.crc32(printable(name).encode()) % self._lanes != start[1]:
                continue
            split = root.split or (_split_of(name) if self._by_name else None)
            if self._by_name and not split:
                raise DataError(
                    f"{root.files.path(name)} names no split, and other shards do. Choose the "
                    "training shards with a pattern as SOURCE, and give the rest with --add-split."
                )
            file, path = (
                printable(f"{root.split}/{name}" if root.split else name),
                root.files.path(name),
            )
            # A compressed shard can be read only once its copy is complete.
            found = list(members(path, storage.join(self._scratch, digest(path))))
            rows = _rows(file, found)
            while some := list(islice(rows, _CHUNK_SAMPLES)):
                yield Chunk((file, split), pa.Table.from_pylist(some, _SCHEMA))

    def survey(self, chunk: Chunk) -> Survey:
        """It replaces the paths of the labels and texts by their content."""
        rows, split = chunk.block.to_pylist(), chunk.note[1]
        near = next((row["path"] for row in rows if row["path"]), "")
        rows = list(storage.overlapped(_with_texts, rows, near=near))
        good = [row for row in rows if not row["reason"]]
        evidence = _Evidence((split, e) for row in good for e in TEXTS if row[e] is not None)
        evidence[split, ""] = len(good)
        evidence[split, LABEL] = sum(row[LABEL] not in (None, _NO_CLASS) for row in good)
        evidence[None, "words"] = sum(not is_number(row[LABEL] or "0") for row in good)
        block = pa.Table.from_pylist(rows, _SCHEMA)
        size = sum(block[ending].nbytes for ending in TEXTS)
        return Survey(Chunk(chunk.note, block), +evidence, len(rows), size)

    def resolve(self, evidence: _Evidence) -> Layout:
        recipe, endings = self.recipe, {ending for _, ending in evidence}
        if "" not in endings:
            raise DataError(
                f"No key in {recipe.source} has one image, as the examples of a WebDataset do. "
                "To read it as a folder of images, give --source-type images."
            )
        labelled = {s for s, ending in evidence if ending == LABEL and not recipe.unlabelled}
        if not labelled and (recipe.task or recipe.classes):
            raise DataError(f"{recipe.source} has no .cls members, so it has no labels. Add them.")
        task: Task | None = recipe.task or ("multilabel" if recipe.label_separator else "classify")
        task = task if labelled else None
        texts = [each for each in TEXTS if each in endings and each not in recipe.drop_columns]
        features = (*image_features(recipe), *(Feature(e, "string", role="meta") for e in texts))
        if task == "regress":
            features += (Feature("label", "float32", role="label"),)
        told = ", ".join(["images", *["labels from .cls"] * bool(task), *(f".{e}" for e in texts)])
        warnings = (
            "No labels were found. A .cls member for each key would give them. To read the shards "
            "as a folder of images, give --source-type images.",
        )
        doubts = (
            "The shards' names now have several splits, but the dataset was built without, so all "
            "were read as one. Build into a new dataset to keep those splits.",
        )
        return Layout(
            f"WebDataset shards: {told}",
            features,
            task,
            warnings=() if task or recipe.unlabelled else warnings,
            detected={"split_by_name": self._by_name},
            doubts=doubts if self._name_splits and not self._by_name else (),
            private=(labelled, texts),
            label_is_number="words" not in endings,
        )

    def read(self, chunk: Chunk, layout: Layout) -> Iterator[References]:
        (file, split), block, (labelled, texts) = chunk.note, chunk.block, layout.private
        carried = {name: block[name].combine_chunks().fill_null("") for name in texts}
        hashes = np.zeros(len(block), np.uint64)
        for values in carried.values():
            hashes = mix(hashes, hash_text(values))
        columns = {name: block[name] for name in _SCHEMA.names if name not in (LABEL, *TEXTS)}
        found = References.of(len(block), file=file, split=split, metadata_hash=hashes, **columns)
        if split in labelled:
            found = self._labelled(found, block[LABEL].to_pylist(), layout.task)
        yield found.carrying(carried)

    def load(self, block: References, layout: Layout) -> dict[str, Column]:
        columns = {name: Column.from_arrow(block.carried(name)) for name in layout.private[1]}
        if layout.task == "regress" and not block.label.null_count:
            columns["label"] = Column.from_numpy(np.array(block.label.to_pylist(), np.float64))
        return columns | {"source_id": Column.from_arrow(block.id)}

    def _labelled(self, found: References, labels: list[Any], task: Task | None) -> References:
        missing = "it has no .cls member, or an empty one; add it"
        found = found.rejecting("no-label", [None if label else missing for label in labels])
        if task == "regress":
            faults = [None if is_number(n or "0") else f"{n!r} is not a number" for n in labels]
            found = found.rejecting("bad-label", faults)
        if task == "multilabel":
            parts = [(label or "").split(self.recipe.label_separator) for label in labels]
            labels = [label_text(filter(None, map(str.strip, each))) for each in parts]
        return found.replace(label=pa.array(labels, pa.string()))


def _split_of(name: str) -> str | None:
    return split_in(f"{name.rpartition('/')[0]}/{stem(name)}")


def _rows(shard: str, found: list[Member]) -> Iterator[dict[str, Any]]:
    """Ids have the shard's name, since each shard may count its keys from zero."""

    def ignored(member: Member, reason: str) -> dict[str, Any]:
        return {"id": f"{shard}/{printable(member.name)}", "reason": reason, "ignored": True}

    yield from (ignored(each, each.problem or "hidden") for each in found if not is_usable(each))
    for number, (key, run) in enumerate(samples(filter(is_usable, found))):
        row: dict[str, Any] = {"id": f"{shard}/{printable(key)}", "row": number, "ignored": False}
        images = [each for each in run if is_image(each.name)]
        for member in run:
            assert member.location is not None
            ending, path = key_and_ending(member.name)[1], member.location.as_path()
            if is_image(member.name):
                row |= {"path": path, "size": member.location.size, "time": member.version}
                [row["source_format"]] = formats_by_name([member.name])
            elif ending not in (LABEL, *TEXTS) or (len(run) == 1 and ending != LABEL):
                yield ignored(member, "not an image, or an image's .cls, .txt or .json")
            elif member.location.size > _MAX_TEXT_BYTES:
                detail = f"its .{ending} has over {_MAX_TEXT_BYTES:,} bytes; shorten it"
                row |= {"reason": "too-large", "detail": detail}
            else:
                row[ending] = path
        if len(images) != 1:
            detail = f"its key has {len(images)} images beside it; give each key one"
            row |= {"reason": "several-images" if images else "no-image", "detail": detail}
        if images or row.keys() & {LABEL, *TEXTS}:
            yield row


def _with_texts(row: dict[str, Any]) -> dict[str, Any]:
    for ending in (each for each in (LABEL, *TEXTS) if row[each]):
        try:
            row[ending] = storage.read(row[ending]).decode("utf-8-sig")
        except UnicodeDecodeError:
            row |= {"reason": "bad-text", "detail": f"its .{ending} is not UTF-8; save it so"}
    return row | {LABEL: (row[LABEL] or "").strip() or None}
