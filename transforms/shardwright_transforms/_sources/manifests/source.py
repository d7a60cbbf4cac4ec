"""A manifest as a source: a table whose rows each stand for an image file."""

import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import _storage as storage
from ..._errors import DataError
from ..._model.references import References
from ..._model.source import Chunk, Layout, Setting, Survey
from ..._records.columns import Column
from ..._storage import Entry
from ..image_files import LooseImages, formats_by_name, image_features
from ..listing import glimpse, printable
from ..tables.files import is_image, split_by_name, split_in, tables_in
from ..tables.labels import splits_by_cell
from ..tables.names import find
from ..tables.plan import TablePlan
from ..tables.reference_builder import ReferenceBuilder
from ..tables.rows import Rows, is_text, mask_of, nulls_of
from ..tables.segments import Segment
from ..tables.source import Tables
from ..tables.table_stats import TableStats
from ..tables.values import as_names
from .columns import column_tags, count_marks
from .finding import (
    ImageFolders,
    ImageLocator,
    can_reach,
    image_folders_under,
    locate,
    outer_folders,
)

_SAMPLE_CELLS = 24
_CHUNK_ROWS = 4096
_TOP_FOLDER = r"^(?:\.[/\\])?(?P<top>[^/\\]*)[/\\]"


class Manifest(LooseImages, Tables):
    kind = "manifest"
    has_ids = True

    def __init__(self, setting: Setting, tables: list[str]) -> None:
        super().__init__(setting, tables)
        self._image_folders: dict[tuple[str, bool], ImageFolders] = {}
        self._locators: dict[tuple[int, str], ImageLocator] = {}
        self._listing: set[str] = set()  # the tables in a folder that list images
        # The --add-split roots that hold only images, and whether each has class folders.
        self._loose: dict[int, bool] = {}
        # For each text file in SOURCE that is read as a list, the folder that its paths start from.
        self.list_folders: dict[str, str] = {}
        self._tags: frozenset[tuple[str, str]] = frozenset()  # from `column_tags`

    def base_of(self, root: int, name: str) -> str:
        working = None if root else self.setting.working_folder
        start = name if root else posixpath.join(self._folder_of(name), posixpath.basename(name))
        beside = storage.parent(self.setting.roots[root].files.path(start))
        return self.recipe.image_root or working or beside

    def cells_of(self, rows: Rows, column: str) -> list[str]:
        """A sample of a column's cells, spread evenly over the rows."""
        cells = rows.cells[column]
        if not (is_text(cells) or pa.types.is_integer(cells.type)):
            return []
        cells = as_names(cells).drop_null()
        some = cells.take(np.arange(0, len(cells), len(cells) // _SAMPLE_CELLS + 1)).to_pylist()
        return [cell for cell in some if self.can_reach(cell)]

    def hits(self, root: int, name: str, cells: list[str], bare: bool) -> int:
        """Count the cells that name an existing file.

        `bare` cells have no extension and could be any ids, so they count only if images are near.
        """
        # Images that happen to lie in the working directory say nothing about a table in memory.
        if bare and (self.setting.working_folder or not self._near(root, name)):
            return 0
        return self._locate(root, name, cells)[1]

    def settle(self, listing: dict[str, str]) -> None:
        """Record which tables list images. `listing` maps each to its column of paths."""
        self._image, self._listing = next(iter(listing.values())), set(listing)
        self._known.append(self._image)
        self._tags = frozenset(column_tags(self.sample(0, next(iter(listing))), self._image))
        if self.setting.previous is None:
            self._by_name = split_by_name(self.setting.roots[0], self._own(listing))
        if self.setting.roots[0].files.kind == "folder":
            self._partitions = 1  # every partition would have to list all the images
        for number, root in enumerate(self.setting.roots[1:], 1):
            near = glimpse(root, self.setting)
            if not tables_in(root, near):
                folders = {name.rpartition("/")[0] for name in near.deeper_files if is_image(name)}
                self._loose[number] = len(folders) > 1

    @property
    def _sampled_tables(self) -> Iterable[str]:
        return self._listing

    def _chunks(self, root: int, found: Iterable[Entry]) -> Iterator[Chunk]:
        """Chunk the tables, and deal with the image files beside them.

        Most images are only counted, since the rows bring them in. Those in a test folder or an
        --add-split root may have no rows, so they get chunks of names.
        """
        others, loose, images = list[Entry](), dict[str | None, list[str]](), 0

        def flush(split: str | None) -> Chunk:
            place, names = self.setting.roots[root].files, loose.pop(split)
            segment = Segment(root, "", place.folder, split, "")
            return Chunk(segment, pa.table({"name": names}))

        for entry in found:
            if entry.problem or not is_image(entry.name):
                others.append(entry)
            else:
                split = self.setting.roots[root].split or _folder_split(entry.name)
                if root in self._loose or (not root and split == "test"):
                    loose.setdefault(split, []).append(printable(entry.name))
                    if len(loose[split]) == _CHUNK_ROWS:
                        yield flush(split)
                else:
                    images += 1
            if len(others) == _CHUNK_ROWS:
                yield from super()._chunks(root, others)
                others = []
        yield from super()._chunks(root, others)
        yield from map(flush, list(loose))
        if images:
            yield Chunk(images)

    def _segment(self, root: int, name: str) -> Segment:
        return replace(super()._segment(root, name), of_manifest=True)

    def _is_table(self, root: int, name: str) -> bool:
        if self.list_folders and not root:
            return name in self.list_folders
        return super()._is_table(root, name)

    def _folder_of(self, name: str) -> str:
        return self.list_folders.get(name, name.rpartition("/")[0])

    def _why_not(self, root: int, name: str) -> str | None:
        files = self.setting.roots[root]
        if not self._is_table(root, name):
            return "no list of images" if self.list_folders else "neither a table nor an image"
        if root or files.files.kind != "folder":
            return super()._why_not(root, name)
        if name not in self._listing and not self._lists_images(name):
            return "a table that lists no images"
        return super()._why_not(root, name)

    def _lists_images(self, name: str) -> bool:
        if "submission" in name.lower():
            return False
        return find(self._image or "", self.sample(0, name).cells) is not None

    def survey(self, chunk: Chunk) -> Survey:
        if isinstance(chunk.note, int):
            return Survey(chunk, TableStats(Counter(images=chunk.note)), 0)
        if _is_loose(chunk):
            root, count = chunk.note.root, len(chunk.block)
            counts = Counter({"loose" if root else "test images": count})
            return Survey(chunk, TableStats(counts, tags=frozenset({("root", str(root))})), count)
        return super().survey(chunk)

    def _gather(self, rows: Rows, segment: Segment) -> TableStats:
        evidence = super()._gather(rows, segment)
        column = find(self._image or "", rows.cells)
        tops = set()
        if column and is_text(rows.cells[column]):
            found = pc.extract_regex(as_names(rows.cells[column]), _TOP_FOLDER).flatten()[0]
            tops = {("top", split_in(top or "") or "") for top in found.unique().to_pylist()}
        marks = count_marks(rows, [name for tag, name in self._tags if tag == "marks"])
        tags = evidence.tags | tops | self._tags
        return replace(evidence, counts=evidence.counts + marks, tags=tags)

    def resolve(self, evidence: TableStats) -> Layout:
        previous, tops = self.setting.previous, evidence.tagged("top")
        by_cell = splits_by_cell(evidence, self.setting)
        listed = {split or by_cell.get(cell) for split, cell in evidence.filled}
        loose = "test" not in {*listed, *tops, *self.recipe.add_split}
        loose &= bool(evidence.counts["test images"]) and not self.setting.predicting
        by_folder = "train" in tops and len(tops) > 1 and "" not in tops
        by_folder = previous["image_folders"]["split"] if previous else by_folder
        # Count images without a row as rows with no values, so each column gets a `_missing` flag.
        extra = evidence.counts["loose"] + loose * evidence.counts["test images"]
        rows = evidence.counts["rows"]
        counts = evidence.counts + Counter(rows=extra if rows else 0)
        layout = super().resolve(replace(evidence, counts=counts))
        plan: TablePlan = layout.private
        if extra and plan.inputs.types:
            raise DataError(
                f"{extra:,} held-out images have no row, so they lack the columns that are inputs. "
                "List them in a table of their own, and give it with --add-split."
            )
        images = evidence.counts["images"] + (not loose) * evidence.counts["test images"]
        warnings = layout.warnings
        if images > rows:
            warnings += (f"{images - rows:,} or more images are in no row, and were left out.",)
        folders = {"split": by_folder and not plan.roles.split, "unlisted_test": loose}
        folders |= {"lists": True} if self.list_folders else {}
        return replace(
            layout,
            features=(*image_features(self.recipe), *layout.features),
            description=layout.description + ", and unlabelled images for test" * loose,
            warnings=warnings,
            detected=layout.detected | {"image_folders": folders},
        )

    def read(self, chunk: Chunk, layout: Layout) -> Iterator[References]:
        if isinstance(chunk.note, int):
            return
        if _is_loose(chunk):
            if chunk.note.root or layout.detected["image_folders"]["unlisted_test"]:
                yield self._loose_images(chunk.note, chunk.block["name"].to_pylist(), layout)
        elif chunk.note is None:
            yield from super().read(chunk, layout)
        else:
            builder = self._builder(chunk, layout.private)
            self._find_images(builder, layout.detected["image_folders"]["split"])
            yield from builder.references()

    def load(self, block: References, layout: Layout) -> dict[str, Column]:
        return {"source_id": Column.from_arrow(block.id)} | super().load(block, layout)

    def _find_images(self, builder: ReferenceBuilder, by_folder: bool) -> None:
        segment, column = builder.segment, builder.plan.roles.image or ""
        names = as_names(builder.cells(column))
        cells = names.to_pylist()
        builder.reject(nulls_of(names), "no-image", f"the column {column!r} is empty; fill it in")
        far = np.array([cell is not None and not self.can_reach(cell) for cell in cells], np.bool_)
        fix = "is a URL that is not read; download the image, and give its path"
        builder.reject(far, "bad-path", fix, names)
        if by_folder and not segment.split:
            splits = [cell and _folder_split(cell.replace("\\", "/")) for cell in cells]
            builder.splits = pa.array(splits, pa.string())
        locator = self.locator(segment)

        def look(pair: tuple[str | None, str | None]) -> tuple[Any, Any, Any]:
            cell, split = pair
            return (
                locator.find(cell, split) if cell and self.can_reach(cell) else (cell, None, None)
            )

        pairs = zip(cells, builder.splits.to_pylist(), strict=True)
        found = list(storage.overlapped(look, pairs, near=locator.base))
        if builder.ids is None:
            ids = [name and self._id(segment, name) for name, _, _ in found]
            builder.ids = pa.array(ids, pa.string())
        paths = pa.array([path for _, path, _ in found], pa.string())
        absent = mask_of(paths.is_valid()) & np.array([not stat for _, _, stat in found], np.bool_)
        fix = "is no file; restore it, or correct the path or --image-root"
        builder.reject(
            absent, "missing", fix, pa.array([name for name, _, _ in found], pa.string())
        )
        builder.more = {
            "path": paths,
            "source_format": pa.array(formats_by_name(paths.to_pylist()), pa.string()),
            "size": pa.array([stat and stat.size for _, _, stat in found], pa.int64()),
            "time": pa.array([stat and stat.mtime for _, _, stat in found], pa.int64()),
        }

    def _id(self, segment: Segment, name: str) -> str:
        """An image's id. It starts with the table's folder, as two tables may list one path."""
        own = segment.name.rpartition("/")[0] if segment.root else self._folder_of(segment.name)
        own = "" if self.recipe.image_root else own
        added = self.setting.roots[segment.root].split
        if added and self.base_of(segment.root, segment.name) != self.base_of(0, self._tables[0]):
            own = f"{added}/{own}".rstrip("/")
        return f"{own}/{name}" if own and "://" not in name and name[0] != "/" else name

    def _loose_images(self, segment: Segment, names: list[str], layout: Layout) -> References:
        plan: TablePlan = layout.private
        labelled = self._loose.get(segment.root) and layout.task == "classify"
        ids = [f"{segment.split}/{name}" for name in names] if segment.root else names
        empty = ReferenceBuilder(
            Rows({}, np.zeros(len(names), np.int64)), segment, plan, self.setting
        )
        carried, extra = empty.gaps()
        labels = [name.rpartition("/")[0].rpartition("/")[2] or None for name in names]
        stray = [bool(labelled) and not label for label in labels]
        return References.of(
            len(names),
            id=ids,
            file=ids,
            row=0,
            label=labels if labelled else None,
            split=segment.split,
            path=[storage.join(segment.path, name) for name in names],
            source_format=formats_by_name(names),
            metadata_hash=extra,
            reason=["no-label" if bad else None for bad in stray],
            detail=["it is in no class folder; move it into one" if bad else None for bad in stray],
        ).carrying(carried)

    def locator(self, segment: Segment) -> ImageLocator:
        """The locator for a file, made from its first rows so that all its segments agree."""
        key = segment.root, segment.name
        if key not in self._locators:
            rows = self.sample(*key)
            column = find(self._image or "", rows.cells)
            self._locators[key] = self._locate(*key, self.cells_of(rows, column) if column else [])[
                0
            ]
        return self._locators[key]

    def _locate(self, root: int, name: str, cells: list[str]) -> tuple[ImageLocator, int]:
        split = self.setting.roots[root].split or split_in(name)
        rooted = bool(self.recipe.image_root)
        base = self.base_of(root, name)
        found = locate(cells, base, self._near(root, name), split, rooted)
        if not found[1] and any("/" in cell or "\\" in cell for cell in cells):
            # `cat/1.jpg` may start from `train/` or `images/`, which hold only folders.
            outer = locate(cells, base, outer_folders(base, split or "train"), split, rooted)
            return outer if outer[1] else found
        return found

    def _near(self, root: int, name: str) -> ImageFolders:
        anywhere = bool(self.recipe.image_root or self.recipe.image_column)
        key = self.base_of(root, name), anywhere or self.setting.roots[root].files.kind == "folder"
        if key not in self._image_folders:
            self._image_folders[key] = image_folders_under(*key)
        return self._image_folders[key]

    def can_reach(self, cell: str) -> bool:
        base = self.recipe.image_root or self.setting.roots[0].files.folder
        return can_reach(cell, base, bool(self.recipe.image_column))


def _is_loose(chunk: Chunk) -> bool:
    return isinstance(chunk.note, Segment) and chunk.note.format is None


def _folder_split(path: str) -> str | None:
    """The split of the outermost folder in a path that is named for one."""
    return next(filter(None, map(split_in, path.split("/")[:-1])), None)
