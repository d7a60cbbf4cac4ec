"""Tables whose cells hold images: a file's bytes, a file's path, or pixels."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import _storage as storage
from ..._errors import BadInput, UsageError
from ..._images import EXTENSIONS, HEAD_BYTES, sniff
from ..._model.hashing import fingerprint
from ..._model.references import References
from ..._model.schema import Feature, default_encoding
from ..._model.source import Chunk, Files, Layout, Survey
from ..._records.columns import Column
from ..arrays.layout import is_image
from ..image_files import formats_by_name, read_input
from ..spilling import spill
from .column_types import shape_of
from .names import require, select
from .reference_builder import ReferenceBuilder
from .rows import Rows, is_text, mask_of, nulls_of
from .segments import Segment
from .source import Tables
from .table_stats import TableStats

_IMAGE_ENDING = "(?i)(" + "|".join(map(re.escape, sorted(EXTENSIONS))) + ")$"
# Names of columns that hold an image's location, and so make poor feature names.
_PLACE_NAME = re.compile(r"(?i)(source|image|img|file)?[ _.]?(file)?(path|name|file|url|uri|id)")
_PATH = "image path:"  # the prefix for the names of carried columns
_PATH_BYTES = 200
_STAT = pa.list_(pa.int64())


class TableWithImages(Tables):
    """A table with images in some columns.

    In `Layout.detected`, "images" maps each column of encoded images or paths to its feature, and
    "pixels" lists the columns of pixel arrays.
    """

    may_have_files = True

    @property
    def has_ids(self) -> bool:
        return True  # image paths can serve as ids; `Layout.has_ids` has the final answer

    def survey(self, chunk: Chunk) -> Survey:
        found = super().survey(chunk)
        # Images go to scratch files when they are read, and the references carry only paths.
        columns = zip(found.chunk.block.schema.names, found.chunk.block.columns, strict=True)
        counts = found.evidence.counts
        held = sum(
            cells.nbytes - _PATH_BYTES * len(cells)
            for name, cells in columns
            if cells.type == pa.large_binary() and 2 * counts[f"images {name}"] > len(cells)
        )
        return found._replace(carried_bytes=max(0, found.carried_bytes - held))

    def _gather(self, rows: Rows, segment: Segment) -> TableStats:
        evidence, counts = super()._gather(rows, segment), Counter[str]()
        for name, cells in rows.cells.items():
            if cells.type == pa.large_binary():
                heads = pc.binary_slice(cells.drop_null(), 0, HEAD_BYTES).to_pylist()
                counts[f"bytes {name}"] = len(heads)
                counts[f"images {name}"] = sum(sniff(head) is not None for head in heads)
            elif is_text(cells) and not self.setting.previous:
                named = mask_of(pc.match_substring_regex(cells, _IMAGE_ENDING))
                if named.any():
                    stats = self._stats(pc.if_else(named, cells, None).to_pylist())
                    rows.file_stats[name] = pa.array(stats, _STAT)
                    counts[f"image names {name}"] = int(named.sum())
                    counts[f"images {name}"] = sum(map(bool, stats))
        return replace(evidence, counts=evidence.counts + counts)

    def resolve(self, evidence: TableStats) -> Layout:
        previous, recipe, doubts = self.setting.previous, self.recipe, list[str]()
        if previous:
            images, pixels = previous.get("images", {}), previous.get("pixels", [])
        else:
            images, pixels = self._file_columns(evidence, doubts), self._pixel_columns(evidence)
        # `Tables` knows one image column. Hide any others from it.
        first, *others = images or [None]
        changes: dict[str, Any] = {"drop_columns": (*recipe.drop_columns, *others)}
        if (images or pixels) and not previous and "source_id" in self._kept(evidence):
            changes["id_column"] = recipe.id_column or "source_id"
        table = self.using(recipe.model_copy(update=changes))
        table._image = first
        columns = dict(evidence.columns)
        for name in columns.keys() & pixels:  # a row without its image is a reject, not a gap
            columns[name] = deepcopy(columns[name])
            columns[name].counts["present"] = evidence.counts["rows"]
        layout = Tables.resolve(table, replace(evidence, columns=columns))

        features = [
            Feature(n, "uint8", (None, None, 3), "original", image=True) for n in images.values()
        ]
        features += [
            replace(each, image=True, encoding=default_encoding(each.dtype, each.shape))
            if each.name in pixels
            else each
            for each in layout.features
        ]
        only_paths = images and not any(evidence.counts[f"bytes {name}"] for name in images)
        by_path = previous.get("ids_are_paths") if previous else only_paths
        key = layout.private.roles.id
        by_path = bool(by_path) and (key is None or key == first)
        if key is not None and key in images and not by_path:
            raise UsageError(f"--id-column names {key!r}, which holds images. Name another.")
        return replace(
            layout,
            description=layout.description.replace("Images listed in", "Images in"),
            features=tuple(features),
            doubts=(*layout.doubts, *doubts),
            detected=layout.detected
            | {"images": images, "pixels": pixels, "ids_are_paths": by_path},
            has_ids=by_path or key is not None,
        )

    def _kept(self, evidence: TableStats) -> list[str]:
        dropped = select(self.recipe.drop_columns, evidence.columns, "--drop-columns")
        names = sorted(evidence.first_seen, key=lambda name: (evidence.first_seen[name], name))
        return [name for name in names if name not in dropped]

    def _file_columns(self, evidence: TableStats, doubts: list[str]) -> dict[str, str]:
        """Map each column of images to its feature's name.

        They are the columns that the recipe names, and those that mostly hold images or their
        paths.
        """
        recipe, counts = self.recipe, evidence.counts
        marked = {name: options.image for name, options in recipe.features.items()}
        if column := recipe.image_column:
            column = f"{column}.bytes" if f"{column}.bytes" in evidence.columns else column
            marked[require(column, evidence.columns, "--image-column")] = True
        kept = [n for n in self._kept(evidence) if not any(evidence.columns[n].shapes)]

        def mostly(what: str, name: str) -> bool:
            return 2 * counts[f"{what} {name}"] > evidence.columns[name].counts["present"]

        roles = recipe.label_column, recipe.group_by
        unmarked = [n for n in kept if marked.get(n) is None and n not in roles]
        found = {n for n in kept if marked.get(n)} | {n for n in unmarked if mostly("images", n)}
        found -= {name.removesuffix("bytes") + "path" for name in found if counts[f"bytes {name}"]}
        # If another column holds the image itself, a column of file names stays text.
        remarks = {n for n in unmarked if _PLACE_NAME.fullmatch(n) and not counts[f"bytes {n}"]}
        if found - remarks or self._pixel_columns(evidence):
            found -= remarks
        elif len(found) > 1:
            found -= {"source_id", recipe.id_column}
        elif not found:
            doubts += [
                f"The column {name!r} names image files that were not found, so it is stored as "
                "text. To read them, give --image-column, and --image-root for their folder."
                for name in unmarked
                if mostly("image names", name)
            ]
        if recipe.columns:
            chosen = select(recipe.columns, evidence.columns, "--columns")
            found = found.intersection(chosen) or found
        names = [name for name in kept if name in found]
        if len(names) == 1 and _PLACE_NAME.fullmatch(names[0]) and "image" not in kept:
            return {names[0]: names[0] if names[0] in recipe.features else "image"}
        # Hugging Face keeps an image as a record of `bytes` and `path`.
        short = {name: name.removesuffix(".bytes") for name in names}
        return {name: name if short[name] in kept else short[name] for name in names}

    def _pixel_columns(self, evidence: TableStats) -> list[str]:
        chosen = select(self.recipe.columns or ["*"], evidence.columns, "--columns")
        return [
            name
            for name in self._kept(evidence)
            if evidence.columns[name].dtypes == {"uint8"}
            and name in chosen
            and name not in ("label", self.recipe.label_column)
            and is_image(name, "uint8", shape_of(name, evidence.columns[name]), self.setting)
        ]

    def read(self, chunk: Chunk, layout: Layout) -> Iterator[References]:
        if chunk.note is None:
            return super().read(chunk, layout)
        return self._references(self._builder(chunk, layout.private), layout)

    def _references(self, builder: ReferenceBuilder, layout: Layout) -> Iterator[References]:
        images = layout.detected["images"]
        for name in (*images, *layout.detected["pixels"]):
            if name in images or name in builder.plan.types:
                detail = f"the column {name!r} is empty; fill it in"
                builder.reject(nulls_of(builder.cells(name)), "no-image", detail)
        if not images:
            yield from builder.references()
            return
        if layout.detected["ids_are_paths"]:
            paths = [_text_of(builder.cells(name)) for name in images]
            builder.ids = pc.binary_join_element_wise(*paths, " | ")
            detail = "this dataset knows its images by their paths; give a path"
            builder.reject(nulls_of(builder.ids), "no-id", detail)
        later = layout.has_ids or self.setting.predicting
        cells = [self._cells(builder, name, later) for name in images]
        rows = list(zip(*cells, strict=True))
        for references in builder.references():
            if references.reason.null_count:
                numbers = builder.rows.lines.searchsorted(np.array(references.row)).tolist()
                yield self._with_images(references, layout.files, [rows[n] for n in numbers])
            else:
                yield references

    def _cells(self, builder: ReferenceBuilder, name: str, read_later: bool) -> list[Any]:
        """Each row's image as bytes, or as a path and a `Stat`. A row with neither is rejected."""
        cells = builder.cells(name)
        if cells.type == pa.large_binary():
            return list(cells.to_pylist())
        texts = _text_of(cells)
        detail = f"the column {name!r} holds neither a path nor an image file's bytes, as others do"
        builder.reject(nulls_of(texts), "no-image", detail)
        paths = [text and self.path_of(text) for text in texts.to_pylist()]
        fix = "is a URL that is not read; download the image, or for a store give --image-column"
        builder.reject(np.array([path is None for path in paths]), "bad-path", fix, texts)
        found: list[Any] = list(zip(paths, self._stats_of(builder, name, texts), strict=True))
        fix = "is no file; restore it, or correct the path or --image-root"
        builder.reject(np.array([stat is None for _, stat in found]), "missing", fix, texts)
        if not read_later:  # a row without an id needs its fingerprint now
            found = list(storage.overlapped(_bytes_at, found, near=self._base))
            unread = np.array([data is None for data in found])
            builder.reject(unread, "unreadable", "cannot be read; grant access", texts)
        return found

    def _stats_of(
        self, builder: ReferenceBuilder, name: str, texts: Any
    ) -> list[storage.Stat | None]:
        """The `Stat` of each path in a column. The survey has already looked most of them up."""
        surveyed = {builder.plan.spellings[n]: each for n, each in builder.rows.file_stats.items()}
        if name not in surveyed:
            return self._stats(texts.to_pylist())
        others = self._stats(pc.if_else(surveyed[name].is_null(), texts, None).to_pylist())
        pairs = zip(surveyed[name].to_pylist(), others, strict=True)
        return [storage.Stat(*known) if known else other for known, other in pairs]

    def _with_images(
        self, references: References, names: tuple[str, ...], rows: list[Any]
    ) -> References:
        """`rows` has each reference's images, as `_cells` gives them."""
        carried = {}
        for name, cells in zip(names, zip(*rows, strict=True), strict=True):
            spilled = iter(spill([c for c in cells if isinstance(c, bytes)], self.setting))
            paths = [next(spilled) if isinstance(cell, bytes) else cell[0] for cell in cells]
            carried[_PATH + name] = pa.array(paths, pa.string())
        keys = "path", "source_format", "size", "time", "fingerprint"
        columns = dict(zip(keys, zip(*map(_about, rows), strict=True), strict=True))
        return references.replace(**columns).carrying(carried)

    def load(self, block: References, layout: Layout) -> dict[str, Column]:
        columns = super().load(block, layout)
        if layout.private.roles.id == "source_id":
            columns["source_id"] = Column.from_arrow(block.id)
        return columns

    def read_files(self, references: References, layout: Layout) -> Iterator[Files | BadInput]:
        if not layout.files:
            return super().read_files(references, layout)
        paths = {name: references.carried(_PATH + name).to_pylist() for name in layout.files}

        def read(row: int) -> Files | BadInput:
            try:
                data = {name: read_input(each[row]) for name, each in paths.items()}
            except BadInput as error:
                return error
            return Files(data, _fingerprint_of(*data.values()))

        near = next((path for some in paths.values() for path in some if path), os.curdir)
        return storage.overlapped(read, range(len(references)), near=near)

    @property
    def _base(self) -> str:
        setting = self.setting
        return self.recipe.image_root or setting.working_folder or setting.roots[0].files.folder

    def path_of(self, cell: str) -> str | None:
        """A URL is followed only into a store that the build uses anyway, or when the user asks."""
        cell = cell.removeprefix("file://")
        if not storage.is_remote(cell):
            return cell if os.path.isabs(cell) else storage.join(self._base, cell)
        scheme = cell.partition("://")[0] + "://"
        used = self._base, self.setting.dataset or ""
        asked = self.recipe.image_column and scheme in ("gs://", "s3://")
        return cell if asked or any(place.startswith(scheme) for place in used) else None

    def _stats(self, cells: list[str | None]) -> list[storage.Stat | None]:
        paths = [cell and self.path_of(cell) for cell in cells]
        return list(storage.overlapped(_stat, paths, near=next(filter(None, paths), os.curdir)))


def _about(cells: tuple[Any, ...]) -> tuple[Any, ...]:
    """A row's path, format, size, time and fingerprint, or None for those not known yet."""
    first = cells[0]
    size = sum(len(cell) if isinstance(cell, bytes) else cell[1].size for cell in cells)
    if all(isinstance(cell, bytes) for cell in cells):
        return None, sniff(first[:HEAD_BYTES]), size, None, _fingerprint_of(*cells)
    path = next(cell[0] for cell in cells if not isinstance(cell, bytes))
    # A refresh reads a row again if its time differs, so use a hash of all its paths and stats.
    parts = [cell if isinstance(cell, bytes) else repr(cell).encode() for cell in cells]
    time = int.from_bytes(_fingerprint_of(*parts)[:7])
    return path, formats_by_name([path])[0], size, time, None


def _fingerprint_of(*images: bytes) -> bytes:
    marks = list(map(fingerprint, images))
    return marks[0] if len(marks) == 1 else fingerprint(b"".join(marks))


def _text_of(cells: Any) -> Any:
    return cells.cast(pa.string()) if is_text(cells) else pa.nulls(len(cells), pa.string())


def _stat(path: str | None) -> storage.Stat | None:
    with suppress(PermissionError, ValueError):
        return storage.stat(path) if path else None
    return None


def _bytes_at(cell: tuple[str, storage.Stat | None]) -> bytes | None:
    with suppress(BadInput):
        return read_input(cell[0]) if cell[1] else None
    return None
