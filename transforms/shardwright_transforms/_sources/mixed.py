"""Image folders as SOURCE, with a split from a manifest, Parquet images or TFRecords."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from .._errors import BadInput, DataError, ShardwrightError
from .._images import HEAD_BYTES, sniff
from .._model.hashing import fingerprint
from .._model.recipe import Recipe
from .._model.references import References
from .._model.source import NO_LABEL, Chunk, Layout, Root, Setting, Source, Survey
from .._model.wording import some
from .._runtime.arrays import is_set
from . import manifests, records
from .arrays.naming import is_array_file
from .image_files import LooseImages
from .image_layout import labels_are_given
from .images import ImageFiles
from .listing import Glimpse, glimpse
from .spilling import spill
from .tables import described
from .tables.files import is_image, tables_in


class _Added(NamedTuple):
    """A start or a chunk's note that belongs to one of the added sources."""

    root: int
    value: Any


def added_manifests(setting: Setting) -> dict[int, Source]:
    """The --add-split sources that are not image files themselves, by the number of the root."""
    found = {n: _manifest(root, setting) for n, root in enumerate(setting.roots) if root.split}
    return {number: source for number, source in found.items() if source}


def _manifest(root: Root, setting: Setting) -> Source | None:
    previous = setting.previous or {}
    stored = previous.get("added", {}).get(root.split)
    seen = glimpse(root, setting)
    names = [n for n in (*seen.top_files, *seen.deeper_files) if "submission" not in n.lower()]
    folders = {name.rpartition("/")[0] for name in names if is_image(name)}
    # Images may lie beside a table that is no manifest, or that their folders or options overrule.
    may_be_images = bool(folders) and not stored
    settled = labels_are_given(setting.recipe) or bool(setting.recipe.source_type)
    settled = settled or root.split in previous.get("roots", ())
    if may_be_images and (settled or len(folders) > 1 or all(map(is_image, names))):
        return None
    alone = replace(
        setting, roots=(Root(root.files),), recipe=_alone(setting.recipe, root), previous=stored
    )
    try:
        source = None if may_be_images else _with_image_bytes(alone, seen)
        source = source or manifests.detect(alone, seen)
    except ShardwrightError:
        if may_be_images:
            return None
        raise
    if not (source or may_be_images) and (tables_in(root, seen) or any(map(is_array_file, names))):
        raise DataError(
            f"--add-split {root.split} names a table or arrays with other features than SOURCE, "
            "which holds image files. Give a folder of images, or a table that lists or holds them."
        )
    return source


def _with_image_bytes(setting: Setting, seen: Glimpse) -> Source | None:
    """TFRecords, or Parquet files that hold images. A refresh keeps the kind that it had."""
    if setting.previous:
        if "schema" in setting.previous:
            return records.detect(setting, seen)
        return described.detect(setting, seen) if "class_column" in setting.previous else None
    return records.detect(setting, seen) or described.detect(setting, seen)


def _alone(recipe: Recipe, root: Root) -> Recipe:
    """The recipe that reads one added source, less the options that are about SOURCE's paths."""
    unset = dict.fromkeys(["source_type", "label_pattern", "group_by", "order_by"])
    own = {"source": recipe.add_split[root.split or ""], "add_split": {}}
    return recipe.model_copy(update=unset | own)


class MixedImages(ImageFiles):
    def __init__(self, setting: Setting, added: dict[int, Source]) -> None:
        super().__init__(setting)
        self._manifests = added

    @property
    def image_roots(self) -> dict[int, Root]:
        return {n: root for n, root in super().image_roots.items() if n not in self._manifests}

    def using(self, recipe: Recipe) -> Self:
        other, roots = super().using(recipe), self.setting.roots
        other._manifests = {
            n: m.using(_alone(recipe, roots[n])) for n, m in self._manifests.items()
        }
        return other

    def starts(self) -> list[Any]:
        added = [_Added(n, start) for n, each in self._manifests.items() for start in each.starts()]
        return [*super().starts(), *added]

    def chunks(self, start: Any) -> Iterator[Chunk]:
        if not isinstance(start, _Added):
            return super().chunks(start)
        chunks = self._manifests[start.root].chunks(start.value)
        return (Chunk(_Added(start.root, note), block) for note, block in chunks)

    def survey(self, chunk: Chunk) -> Survey:
        if not isinstance(chunk.note, _Added):
            return super().survey(chunk)
        root, note = chunk.note
        found = self._manifests[root].survey(Chunk(note, chunk.block))
        surveyed = Chunk(_Added(root, found.chunk.note), found.chunk.block)
        return Survey(surveyed, {root: found.evidence}, found.rows)

    def merge(self, first: dict[int, Any], second: dict[int, Any]) -> dict[int, Any]:
        both = first.keys() & second.keys() & self._manifests.keys()
        merged = {n: self._manifests[n].merge(first[n], second[n]) for n in both}
        return super().merge(first, {n: e for n, e in second.items() if n not in both}) | merged

    def resolve(self, evidence: dict[int, Any]) -> Layout:
        layout, stored = super().resolve(evidence), {}
        for number, manifest in self._manifests.items():
            split = self.setting.roots[number].split
            if number not in evidence:
                raise DataError(f"The source of --add-split {split} is empty. Check the export.")
            added = manifest.resolve(evidence[number])
            if len(added.files) != 1:
                raise DataError(
                    f"SOURCE has one image file for each example, but --add-split {split} has "
                    f"{len(added.files)}. Give a source with one, or see --drop-columns."
                )
            if added.task and added.task != layout.task:
                fix = f"--task {layout.task}" if layout.task else "--unlabelled"
                raise DataError(
                    f"The labels of --add-split {split} are for the task {added.task}, and those "
                    f"of SOURCE are for {layout.task or 'none'}. Give `{fix}`."
                )
            names = {*added.files, *(each.name for each in layout.features)}
            extra = [each.name for each in added.features if each.name not in names]
            may_have_label = bool(layout.task and extra)
            warnings = [w for w in added.warnings if may_have_label or not w.startswith(NO_LABEL)]
            if extra:
                warnings.append(f"Only {split} has {some(extra)}, which was left out.")
            stored[split] = added.detected
            layout = replace(
                layout,
                description=f"{layout.description}; for {split}: {added.description}",
                warnings=(*layout.warnings, *warnings),
                doubts=(*layout.doubts, *added.doubts),
                private=layout.private | {number: added},
            )
        return replace(layout, detected=layout.detected | {"added": stored})

    def read(self, chunk: Chunk, layout: Layout) -> Iterator[References]:
        if not isinstance(chunk.note, _Added):
            yield from super().read(chunk, layout)
            return
        root, note = chunk.note
        manifest, added = self._manifests[root], layout.private[root]
        split = self.setting.roots[root].split
        for rows in manifest.read(Chunk(note, chunk.block), added):
            usable = rows.filter(~is_set(rows.reason))
            if added.task == "regress" and len(usable):  # here a label's text is the target
                targets = manifest.load(usable, added)["label"].values
                usable = usable.replace(label=list(map(repr, targets.tolist())))
            blocks = [usable, rows.filter(is_set(rows.reason))]
            if len(usable) and not isinstance(manifest, LooseImages):
                blocks[0] = self._as_files(usable, manifest, added)
            for block in filter(len, blocks):
                names = block.id.to_pylist() if self.recipe.group_by else None
                yield block.without_carried().replace(
                    id=pc.binary_join_element_wise(split, block.id, "/"),
                    file=pc.binary_join_element_wise(split, block.file, "/"),
                    split=split,
                    group=names and [self._group(name or "") for name in names],
                    metadata_hash=pa.nulls(len(block), pa.uint64()),
                )

    def _as_files(self, rows: References, source: Source, layout: Layout) -> References:
        """Give each example an id, and a path from which its image can be read."""
        found = list(source.read_files(rows, layout))
        images = [b"" if isinstance(f, BadInput) else f.data[layout.files[0]] for f in found]
        marks = list(map(fingerprint, images))
        return rows.replace(
            id=rows.names(),
            path=spill(images, self.setting),
            source_format=[sniff(image[:HEAD_BYTES]) for image in images],
            size=list(map(len, images)),
            time=[int.from_bytes(mark[:7]) for mark in marks],  # it changes with the content
            fingerprint=marks,
            reason=[f.reason if isinstance(f, BadInput) else None for f in found],
            detail=[f.detail if isinstance(f, BadInput) else None for f in found],
        )
