"""Image files, with labels in their folders or names."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from .. import _storage as storage
from .._errors import DataError, UsageError
from .._images import EXTENSIONS, HEAD_BYTES, sniff
from .._model.labels import is_number, label_text
from .._model.recipe import flag
from .._model.recipe.amounts import standard_split
from .._model.recipe.arrays import ArrayOptions
from .._model.recipe.tables import TableOptions
from .._model.references import References
from .._model.schema import Feature, Task
from .._model.source import Chunk, Layout, Setting, Source, Survey
from .._records.columns import Column
from .image_files import LooseImages, formats_by_name, image_features
from .image_layout import Tree, lay_out, place_of
from .listing import Glimpse, entries, printable

_CHUNK_FILES = 4096
# Pictures that cannot be read are rejects, so that their absence is noticed.
_OTHER_PICTURES = frozenset(
    {".jp2", ".jxl", ".ppm", ".pgm", ".pbm", ".psd", ".dcm", ".svg", ".tga", ".exr"}
)
# Files with any other ending are judged by their first bytes. These are too common for that.
_NOT_PICTURES = frozenset(
    {".txt", ".xml", ".json", ".csv", ".tsv", ".md", ".py", ".yaml", ".yml", ".toml", ".xmp"}
    | {".cr2", ".nef", ".arw", ".dng", ".pef"}  # camera raw: TIFF outside, a thumbnail inside
)
_HOW = {
    "folders": "in class folders",
    "names": "with the label in their names",
    "pattern": "labelled by --label-pattern",
    "value": "labelled by --label-value",
    "none": "without labels",
}


def detect(setting: Setting, seen: Glimpse) -> Source:
    others = {"label_column", *TableOptions.model_fields, *ArrayOptions.model_fields}
    for name in sorted(others & set(setting.recipe._declared())):
        raise UsageError(
            f"{flag(name)} is for tables or arrays, but {setting.recipe.source} was taken for "
            "image files. Leave it out, or name the table or array file as SOURCE."
        )
    if setting.recipe.group_by:
        try:
            re.compile(setting.recipe.group_by)
        except re.error as error:
            raise UsageError(
                f"--group-by {setting.recipe.group_by!r} is not a regular expression ({error})."
            ) from None
    return ImageFiles(setting)


@dataclass(frozen=True)
class _Evidence:
    trees: dict[int, Tree]  # by root
    grouped: int = 0
    others: int = 0


class ImageFiles(LooseImages):
    kind = "images"
    has_ids = True

    def starts(self) -> list[Any]:
        return list(range(len(self.setting.roots)))

    def chunks(self, start: int) -> Iterator[Chunk]:
        found = entries(self.setting.roots[start], self.setting)
        while some := list(islice(found, _CHUNK_FILES)):
            names, sizes, times, problems = zip(*some, strict=True)
            shown = list(map(printable, names))
            columns = {"name": shown, "size": sizes, "time": times}
            misnamed = [name != other for name, other in zip(names, shown, strict=True)]
            ignored = pa.array(problems, pa.string())
            yield Chunk(start, pa.table(columns | {"ignored": ignored, "misnamed": misnamed}))

    def survey(self, chunk: Chunk) -> Survey:
        root, tree, grouped = self.setting.roots[chunk.note], Tree(), 0
        names, ignored = (chunk.block[name].to_pylist() for name in ("name", "ignored"))
        for row, name in enumerate(names):
            if not ignored[row] and root.files.kind != "file" and not self._is_picture(chunk, name):
                ignored[row] = "not an image"
            if not ignored[row]:
                tree.add(name, self.recipe)
                grouped += self._group(name) is not None
        place = chunk.block.schema.get_field_index("ignored")
        block = chunk.block.set_column(place, "ignored", pa.array(ignored, pa.string()))
        others = len(names) - tree.images.total()
        evidence = _Evidence({chunk.note: tree}, grouped, others)
        return Survey(Chunk(chunk.note, block), evidence, len(names))

    def merge(self, first: _Evidence, second: _Evidence) -> _Evidence:
        roots = {*first.trees, *second.trees}
        trees = {n: first.trees.get(n, Tree()) + second.trees.get(n, Tree()) for n in roots}
        return _Evidence(trees, first.grouped + second.grouped, first.others + second.others)

    def resolve(self, evidence: _Evidence) -> Layout:
        earlier = self.setting.previous["roots"] if self.setting.previous else {}
        layouts, known, told = {}, set[str](), []
        for number, root in enumerate(self.setting.roots):
            tree = evidence.trees.get(number, Tree())
            if not tree.images:
                raise DataError(
                    f"{root.files.path(root.files.pattern)} holds no images, and nothing else that "
                    "can be read: tables (CSV, TSV, Parquet, JSON Lines), NumPy or idx arrays. "
                    "Check the path. Archives beside other files are read with a pattern: '*.zip'."
                )
            layout = lay_out(
                tree, self.recipe, bool(root.split), known, earlier.get(root.split or "")
            )
            layouts[root.split or ""] = layout
            told += _describe(layout, root.split)
        task = self._task(layouts)
        features = image_features(self.recipe)
        if task == "regress":
            features += (Feature("label", "float32", role="label"),)
        warnings = tuple(self._warnings(evidence, known, task))
        return Layout(f"Images {'; '.join(told)}", features, task, (), warnings, {"roots": layouts})

    def read(self, chunk: Chunk, layout: Layout) -> Iterator[References]:
        root = self.setting.roots[chunk.note]
        where = layout.detected["roots"][root.split or ""]
        names, ignored, misnamed = (
            chunk.block[n].to_pylist() for n in ("name", "ignored", "misnamed")
        )
        rows = [
            (None, None, reason, None) if reason else self._place(name, bad, where, layout.task)
            for name, reason, bad in zip(names, ignored, misnamed, strict=True)
        ]
        labels, splits, reasons, details = map(list, zip(*rows, strict=True))
        ids = [f"{root.split}/{name}" for name in names] if root.split else names
        yield References.of(
            len(names),
            id=ids,
            file=ids,
            row=0,
            label=labels,
            split=root.split or splits,
            group=list(map(self._group, names)) if self.recipe.group_by else None,
            path=list(map(root.files.path, names)),
            source_format=formats_by_name(names),
            size=chunk.block["size"],
            time=chunk.block["time"],
            reason=reasons,
            detail=details,
            ignored=chunk.block["ignored"].is_valid(),
        )

    def load(self, block: References, layout: Layout) -> dict[str, Column]:
        columns = {"source_id": Column.from_arrow(block.id)}
        if layout.task == "regress" and not block.label.null_count:
            columns["label"] = Column.from_numpy(np.array(block.label.to_pylist(), np.float64))
        return columns

    def _is_picture(self, chunk: Chunk, name: str) -> bool:
        ending = os.path.splitext(name)[1].lower()
        if ending in EXTENSIONS or ending in _OTHER_PICTURES or ending in _NOT_PICTURES:
            return ending not in _NOT_PICTURES
        try:
            path = self.setting.roots[chunk.note].files.path(name)
            return sniff(storage.read(path, 0, HEAD_BYTES)) is not None
        except (FileNotFoundError, PermissionError):
            return True  # nobody can tell, so it becomes a reject

    def _group(self, name: str) -> str | None:
        match = self.recipe.group_by and re.search(self.recipe.group_by, name)
        return match[1 if match.re.groups else 0] if match else None

    def _task(self, layouts: dict[str, Any]) -> Task | None:
        if any(how != "none" for each in layouts.values() for how in each["labels"].values()):
            return self.recipe.task or ("multilabel" if self.recipe.label_separator else "classify")
        if (self.recipe.task or self.recipe.classes) and not self.recipe.steps:
            raise DataError(
                f"No labels were found in {self.recipe.source}. Put the images in a folder for "
                "each class, or give --label-pattern or --label-value."
            )
        return None

    def _place(
        self, name: str, misnamed: bool, where: dict[str, Any], task: Task | None
    ) -> tuple[str | None, str | None, str | None, str | None]:
        """A file's label and split, or the reason and detail of its rejection."""
        if misnamed:
            return None, None, "bad-name", "the name is not valid UTF-8; rename the file"
        label, split, reason, detail = place_of(name, where, self.recipe)
        if label is None:
            return None, split, reason, detail
        if task == "regress" and not is_number(label):
            return None, split, "bad-label", f"the label {label!r} is not a number"
        if task == "multilabel":
            separator = self.recipe.label_separator or "+"
            label = label_text(filter(None, map(str.strip, label.split(separator))))
        return label, split, None, None

    def _warnings(self, evidence: _Evidence, classes: set[str], task: Task | None) -> Iterator[str]:
        images = sum(tree.images.total() for tree in evidence.trees.values())
        if self.recipe.group_by and not evidence.grouped:
            raise DataError(
                f"--group-by {self.recipe.group_by!r} matches no image's path. Put what the "
                "members of a group share in parentheses, as in '(patient[0-9]+)'."
            )
        if self.recipe.group_by and evidence.grouped < images:
            loose = images - evidence.grouped
            yield f"--group-by does not match {loose:,} images. They are in no group."
        if task is None and not self.recipe.unlabelled:
            yield "No labels were found. Class folders or --label-pattern would give them."
        for name in sorted(filter(standard_split, classes)):
            yield (
                f"The folder {name!r} was taken for a class. If it is a split, give it as SOURCE "
                "and the others with --add-split."
            )


def _describe(layout: dict[str, Any], added: str | None) -> list[str]:
    under = f" under {'/'.join(layout['top'])}/" if layout["top"] else ""
    if not layout["split"]:
        return [f"{f'for {added} ' if added else ''}{_HOW[layout['labels']['']]}{under}"]
    by_way: dict[str, list[str]] = {}
    for folder, how in layout["labels"].items():
        by_way.setdefault(how, []).append(f"{folder}/")
    return [f"{_HOW[how]} in {', '.join(folders)}{under}" for how, folders in by_way.items()]
