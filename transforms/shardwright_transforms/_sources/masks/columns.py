"""A table with a column of masks beside its images: a manifest, a list of pairs, or rows."""

from collections import Counter
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import _storage as storage
from ..._errors import BadInput, DataError
from ..._images import HEAD_BYTES, sniff
from ..._judging.masks import are_masks
from ..._model.masks.contents import AllContents
from ..._model.masks.handover import holds_array
from ..._model.observations import mentions_masks
from ..._model.recipe import Recipe
from ..._model.recipe.amounts import standard_split
from ..._model.references import References
from ..._model.source import Chunk, Files, Layout, Source, Survey
from ..._records.columns import Column
from ..manifests.finding import ImageLocator
from ..manifests.source import Manifest
from ..tables.files import is_image
from ..tables.image_cells import TableWithImages
from ..tables.names import LABEL_NAMES, find, fold, require
from ..tables.rows import Rows, is_text
from ..tables.segments import Segment
from ..tables.table_stats import split_column_in
from . import asks_for_masks
from .examining import (
    Given,
    all_contents,
    examine,
    from_texts,
    to_texts,
    with_classes,
    with_masks,
    without_labels,
)
from .notes import is_name_file, read_names

Table = Manifest | TableWithImages

_LOOKED_AT = 5
_MAX_NEIGHBOURS = 2000
_MANIFEST_SEGMENT_BYTES = 1 << 14  # each row's mask is decoded in the survey
_EXAMINED = b"masks"  # in a chunk's metadata


def recognise_column(table: Source) -> "MaskColumn | None":
    assert isinstance(table, Table)
    recipe, previous = table.recipe, table.setting.previous
    if previous:
        return MaskColumn(table, previous["mask_column"])
    segment, rows = table.first_rows()
    is_asked = asks_for_masks(recipe)
    if recipe.label_column:
        names = [f"{recipe.label_column}.bytes", recipe.label_column]
        known = next((name for name in names if find(name, rows.cells)), recipe.label_column)
        return MaskColumn(table, require(known, rows.cells, "--label-column") if rows else known)
    if not len(rows):  # a `PCollection`, whose rows are not there yet
        return MaskColumn(table, "mask") if is_asked else None
    pictures = [
        n
        for n, cells in rows.cells.items()
        if n not in recipe.drop_columns and _has_pictures(cells)
    ]
    pictures = [
        name
        for name in pictures
        if name.removesuffix("path") + "bytes" not in set(pictures) - {name}
    ]
    image = table.image_column or next((n for n in pictures if not mentions_masks(n)), None)
    others = sorted((n for n in pictures if n != image), key=lambda name: not mentions_masks(name))
    has_label = any(
        fold(name) in (*LABEL_NAMES, "boxes") for name in rows.cells if name not in others
    )
    if image is None or not others or (has_label and not is_asked):
        return None
    for name in others:
        source = MaskColumn(table, name)
        if (is_asked and (len(others) == 1 or mentions_masks(name))) or source.looks_right(
            segment, rows, image
        ):
            return source
    return None


@dataclass(frozen=True)
class _Evidence:
    table: Any
    contents: AllContents
    rows: Counter[tuple[str | None, bool]]  # by split, and by whether they have a mask


class MaskColumn(Source):
    """The table is read as one without labels, and each row's mask is added."""

    may_have_files = True
    annotates = ("segment",)

    def __init__(self, table: Table, column: str) -> None:
        super().__init__(table.setting)
        self._column, self._table = column, table
        self._table = self._table_using(self.recipe)
        self.kind, self.is_ordered = table.kind, table.is_ordered  # type: ignore[misc]
        if isinstance(self._table, Manifest):
            self._table.segment_bytes = _MANIFEST_SEGMENT_BYTES
        self._mask_folders: dict[str, list[str]] = {}

    def using(self, recipe: Recipe) -> Self:
        other = super().using(recipe)
        other._table = self._table_using(recipe)
        return other

    def _table_using(self, recipe: Recipe) -> Table:
        return self._table.using(without_labels(recipe, self._column.removesuffix(".bytes")))

    @property
    def has_ids(self) -> bool:
        return self._table.has_ids

    def starts(self) -> list[Any]:
        return self._table.starts()

    def chunks(self, start: Any) -> Iterator[Chunk]:
        return self._table.chunks(start)

    def looks_right(self, segment: Segment, rows: Rows, image: str) -> bool:
        """Whether the first cells hold masks, and the images' column does not."""
        first = Rows(
            {n: cells[:_LOOKED_AT] for n, cells in rows.cells.items()}, rows.lines[:_LOOKED_AT]
        )
        masks, images = (self._given(segment, first, name) for name in (self._column, image))
        pairs = [
            (mask, photo) for mask, photo in zip(masks, images, strict=True) if mask is not None
        ]
        named = mentions_masks(self._column)
        if any(isinstance(mask, bytes) and holds_array(mask) for mask in masks):
            return named
        files = [(mask, photo) for mask, photo in pairs if photo is not None]
        return bool(files) and are_masks(
            files, named=named or mentions_masks(str(files[0][0])[-80:]), sure=named
        )

    def survey(self, chunk: Chunk) -> Survey:
        found = self._table.survey(chunk)
        if (rows := _rows_of(found.chunk)) is None:
            return found._replace(evidence=_Evidence(found.evidence, AllContents(), Counter()))
        masks = self._given(found.chunk.note, rows, self._column)
        examined = examine(masks, self.recipe.max_pixels)
        splits = [found.chunk.note.split] * len(rows)
        if column := split_column_in(rows.cells, self.recipe):
            cells = map(str, rows.cells[column].to_pylist())
            splits = [own or standard_split(cell) for own, cell in zip(splits, cells, strict=True)]
        counts = Counter(
            (split, mask is not None) for split, mask in zip(splits, masks, strict=True)
        )
        block, about = found.chunk.block, {_EXAMINED: "\n".join(to_texts(examined))}
        return Survey(
            Chunk(found.chunk.note, block.replace_schema_metadata(block.schema.metadata | about)),
            _Evidence(found.evidence, all_contents(examined), counts),
            found.rows,
            found.carried_bytes + 150 * len(rows),
        )

    def merge(self, first: _Evidence, second: _Evidence) -> _Evidence:
        table = self._table.merge(first.table, second.table)
        return _Evidence(table, first.contents + second.contents, first.rows + second.rows)

    def resolve(self, evidence: _Evidence) -> Layout:
        with_any = {split for split, has_mask in evidence.rows if has_mask}
        if evidence.rows and not with_any:
            raise DataError(
                f"No row has a mask in the column {self._column!r}. Name the column that holds "
                "the masks with --label-column."
            )
        layout = _with_one_image(self._table.resolve(evidence.table))
        unlabelled = {s for s, _ in evidence.rows if s and s != "train" and s not in with_any}
        layout = replace(
            layout,
            description=layout.description.replace("no label", f"masks in {self._column!r}"),
            # A manifest counts the masks among the images that it does not list.
            warnings=tuple(each for each in layout.warnings if "are in no row" not in each),
            detected=layout.detected
            | {"mask_column": self._column, "unlabelled": sorted(unlabelled)},
        )
        folder = self.setting.roots[0].files
        near = filter(
            is_name_file, _children(folder.folder, False) if self.kind == "manifest" else ()
        )
        names = read_names((name, folder.path(name)) for name in near)
        return with_classes(layout, evidence.contents, names, self.setting)

    def read(self, chunk: Chunk, layout: Layout) -> Iterator[References]:
        if (rows := _rows_of(chunk)) is None:
            yield from self._table.read(chunk, layout)
            return
        masks = self._given(chunk.note, rows, self._column)
        examined = from_texts(chunk.block.schema.metadata[_EXAMINED].decode().splitlines())
        numbered = copy(self._table)
        numbered.is_ordered = True  # a reference's row number leads to its mask
        for references in numbered.read(chunk, layout):
            if references.reason.null_count:
                at = rows.lines.searchsorted(np.array(references.row)).tolist()
                references = self._labelled(
                    references, [masks[n] for n in at], [examined[n] for n in at], layout
                )
            if not self.is_ordered:
                details = pc.replace_substring_regex(references.detail, r"^rows:\d+: ", "")
                references = references.replace(row=None, detail=details)
            yield references

    def _labelled(
        self, references: References, masks: list[Given], examined: list[Any], layout: Layout
    ) -> References:
        detail = f"the column {self._column!r} holds no mask; fill it in"
        splits, unlabelled = references.split.to_pylist(), layout.detected["unlabelled"]
        lacking = [
            mask is None and split not in unlabelled
            for mask, split in zip(masks, splits, strict=True)
        ]
        references = references.rejecting("no-mask", [detail if each else None for each in lacking])
        return with_masks(references, masks, examined, layout, self.setting)

    def load(self, references: References, layout: Layout) -> dict[str, Column]:
        return self._table.load(references, layout)

    def read_files(self, references: References, layout: Layout) -> Iterator[Files | BadInput]:
        return self._table.read_files(references, layout)

    def with_direct_paths(self, references: References) -> References:
        return self._table.with_direct_paths(references)

    def with_stats(self, references: References) -> References:
        return self._table.with_stats(references)

    def _given(self, segment: Segment, rows: Rows, column: str) -> list[Given]:
        name = find(column, rows.cells) or find(f"{column}.bytes", rows.cells)
        cells = rows.cells[name] if name else pa.nulls(len(rows))
        if not is_text(cells):
            return [cell if isinstance(cell, bytes) else None for cell in cells.to_pylist()]
        texts = [(cell or "").strip() for cell in cells.to_pylist()]
        table = self._table
        if isinstance(table, TableWithImages):
            root = self.setting.masks and self.setting.masks.folder
            return [
                (storage.join(root, t) if root else table.path_of(t)) if t else None for t in texts
            ]
        locator = table.locator(segment)
        images = rows.cells.get(find(table.image_column or "", rows.cells) or "", cells).to_pylist()

        def look(pair: tuple[str, Any]) -> str | None:
            cell, image = pair
            if not (cell and table.can_reach(cell)):
                return None
            own = locator if column != self._column else self._mask_locator(locator, cell == image)
            return own.find(cell, segment.split)[1]

        return list(storage.overlapped(look, zip(texts, images, strict=True), near=locator.base))

    def _mask_locator(self, images: ImageLocator, has_images_name: bool) -> ImageLocator:
        """A mask's path starts from --masks, from where the images' do, or from a masks' folder."""
        if self.setting.masks:
            return ImageLocator(self.setting.masks.folder, cut=images.cut)
        if images.base not in self._mask_folders:
            named = filter(mentions_masks, _children(images.base, True))
            self._mask_folders[images.base] = [f"{name}/" for name in named]
        own = self._mask_folders[images.base]
        folders = own or ["masks/"] if has_images_name else ["", *own, *images.folders]
        return replace(images, folders=tuple(dict.fromkeys(folders)), by_split=())


def _with_one_image(layout: Layout) -> Layout:
    """The image is the feature `image`, whatever its column is called."""
    if len(layout.files) != 1:
        raise DataError(
            f"Each mask needs one image, and the rows have {len(layout.files)}: as a path, a "
            "file's bytes, a Pillow image or 8-bit pixels. Name its column with --image-column, "
            "and leave out other images with --drop-columns."
        )
    features = (
        replace(f, name="image", key="") if f.name in layout.files else f for f in layout.features
    )
    columns = {"images": dict.fromkeys(layout.detected.get("images", ()), "image")}
    detected = layout.detected | (columns if "images" in layout.detected else {})
    return replace(layout, features=tuple(features), detected=detected)


def _rows_of(chunk: Chunk) -> Rows | None:
    """None for a chunk of other things, such as ignored files."""
    is_rows = isinstance(chunk.note, Segment) and chunk.block.schema.metadata and len(chunk.block)
    return Rows.from_block(chunk.block) if is_rows else None


def _children(folder: str, folders: bool) -> list[str]:
    found = islice(storage.children(folder), _MAX_NEIGHBOURS)
    return sorted(name for name, is_dir in found if is_dir == folders)


def _has_pictures(cells: Any) -> bool:
    some = cells.drop_null()[:_LOOKED_AT].to_pylist()
    if cells.type == pa.large_binary():
        return any(sniff(cell[:HEAD_BYTES]) or holds_array(cell) for cell in some)
    return is_text(cells) and any(is_image(cell.strip()) for cell in some)
