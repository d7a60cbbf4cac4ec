"""Image files, with labels in their folders or names."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from .. import _storage as storage
from .._errors import DataError, UsageError
from .._images import EXTENSIONS, HEAD_BYTES, sniff
from .._judging.findings import command
from .._model.labels import is_number, label_text
from .._model.observations import FileSample, Observed
from .._model.recipe import flag
from .._model.recipe.amounts import standard_split
from .._model.recipe.arrays import ArrayOptions
from .._model.recipe.tables import TableOptions
from .._model.references import References
from .._model.schema import Feature, Task
from .._model.source import Chunk, Layout, Root, Setting, Source, Survey
from .._records.columns import Column
from .image_files import LooseImages, check_group_pattern, formats_by_name, group_in, image_features
from .image_layout import (
    FolderLayout,
    SplitsOrClasses,
    Tree,
    class_folders,
    labels_are_given,
    lay_out,
    place_of,
)
from .label_files import LabelFile, find_label_files, without
from .listing import Glimpse, entries, printable

_CHUNK_FILES = 4096
# Pictures that cannot be read are rejects, so that their absence is noticed.
_OTHER_PICTURES = frozenset({".jp2", ".jxl", ".psd", ".dcm", ".svg", ".tga", ".exr"})
# Files with any other ending are judged by their first bytes. These are too common for that.
_NOT_PICTURES = frozenset(
    {".txt", ".xml", ".json", ".csv", ".tsv", ".md", ".py", ".yaml", ".yml", ".toml", ".xmp"}
    | {".cr2", ".nef", ".arw", ".dng", ".pef"}  # camera raw: TIFF outside, a thumbnail inside
)
_HOW = {
    "folders": "in class folders",
    "letters": "in class folders that are filed by letter",
    "names": "with the label in their names",
    "pattern": "labelled by --label-pattern",
    "value": "labelled by --label-value",
    "none": "without labels",
}


def detect(setting: Setting, seen: Glimpse) -> Source:
    from .mixed import MixedImages, added_manifests  # which builds on this module

    manifests = added_manifests(setting)
    check_options(setting, has_tables=bool(manifests))
    return MixedImages(setting, manifests) if manifests else ImageFiles(setting)


def check_options(setting: Setting, *, has_tables: bool) -> None:
    others = {"label_column", *TableOptions.model_fields, *ArrayOptions.model_fields}
    for name in sorted(others & set(setting.recipe._declared())) if not has_tables else ():
        raise UsageError(
            f"{flag(name)} is for tables or arrays, but {setting.recipe.source} was taken for "
            "image files. Leave it out, or name the table or array file as SOURCE."
        )
    check_group_pattern(setting.recipe.group_by)


@dataclass(frozen=True)
class _Evidence:
    """About one root."""

    tree: Tree = field(default_factory=Tree)
    images: FileSample = field(default_factory=FileSample)
    others: FileSample = field(default_factory=FileSample)
    grouped: int = 0

    def __add__(self, other: "_Evidence") -> "_Evidence":
        return _Evidence(*(value + getattr(other, name) for name, value in vars(self).items()))


class ImageFiles(LooseImages):
    kind = "images"
    has_ids = True

    @property
    def image_roots(self) -> dict[int, Root]:
        return dict(enumerate(self.setting.roots))

    def starts(self) -> list[Any]:
        return list(self.image_roots)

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
        images, others = list[str](), list[str]()
        for row, name in enumerate(names):
            if not ignored[row] and root.files.kind != "file" and not self._is_picture(chunk, name):
                ignored[row] = "not an image"
                others.append(name)
            if not ignored[row]:
                images.append(name)
                tree.add(name, self.recipe)
                grouped += self._group(name) is not None
        place = chunk.block.schema.get_field_index("ignored")
        block = chunk.block.set_column(place, "ignored", pa.array(ignored, pa.string()))
        samples = FileSample.of(images, images=True), FileSample.of(others, images=False)
        evidence = {chunk.note: _Evidence(Tree() + tree, *samples, grouped)}
        return Survey(Chunk(chunk.note, block), evidence, len(names))

    def merge(self, first: dict[int, Any], second: dict[int, Any]) -> dict[int, Any]:
        return first | second | {n: first[n] + second[n] for n in first.keys() & second.keys()}

    def resolve(self, evidence: dict[int, Any]) -> Layout:
        earlier = self.setting.previous["roots"] if self.setting.previous else {}
        layouts, known, observed, told = {}, set[str](), [], []
        label_files: dict[str, LabelFile] = {}
        for number, root in self.image_roots.items():
            found = evidence.get(number, _Evidence())
            if not found.tree.images:
                raise DataError(
                    f"{root.files.path(root.files.pattern)} holds no images, and nothing else that "
                    "can be read: tables (CSV, TSV, Parquet, JSON Lines), NumPy or idx arrays. "
                    "Check the path. Archives beside other files are read with a pattern: '*.zip'."
                )
            stored = earlier.get(root.split or "")
            previous = FolderLayout.from_json(stored) if stored else None
            try:
                layout = lay_out(found.tree, self.recipe, bool(root.split), known, previous)
            except SplitsOrClasses as error:
                raise DataError(f"{error} {self._either_way(root, error)}") from None
            layouts[number] = layout
            if not number and not self.recipe.source_type and not labels_are_given(self.recipe):
                used = self.setting.previous and self.setting.previous.get("label_files", {})
                samples = found.images, found.others
                label_files = find_label_files(root.files, layout, *samples, known, used)
                found = replace(found, others=without(found.others, label_files))
            observed.append(_observed(root, found, layout, known))
            told += _describe(layout, root.split, label_files)
        task = self._task(layouts.values())
        features = image_features(self.recipe)
        if task == "regress":
            features += (Feature("label", "float32", role="label"),)
        settled = labels_are_given(self.recipe) or self.recipe.source_type or self.recipe.classes
        roots = {self.image_roots[n].split or "": f.to_json() for n, f in layouts.items()}
        names = {split: file.name for split, file in label_files.items()}
        return Layout(
            f"Images {'; '.join(told)}",
            features,
            task,
            warnings=tuple(self._warnings([evidence[n] for n in layouts], known, task)),
            detected={"roots": roots} | ({"label_files": names} if names else {}),
            private={**layouts, "label_files": label_files},
            doubts=tuple(self._other_reading(evidence, layouts)),
            observed=() if settled else tuple(observed),
        )

    def _either_way(self, root: Root, error: SplitsOrClasses) -> str:
        paths = {s: root.files.path("/".join([*error.top, n])) for n, s in error.splits.items()}
        first = paths.pop("train" if "train" in paths else min(paths))
        added = [f"--add-split={split}={path}" for split, path in paths.items()]
        pattern = "^" + "[^/]+/" * len(error.top) + "([^/]+)/"
        return (
            f"To read the splits alone, run {command(self.setting, first, *added, stops=True)}. "
            f"To take them all for classes, give `--label-pattern '{pattern}'`."
        )

    def _other_reading(
        self, evidence: dict[int, Any], layouts: dict[int, FolderLayout]
    ) -> Iterator[str]:
        """A refresh keeps its dataset's reading, and says so if a new build would not."""
        known = set[str]()
        for number, root in self.image_roots.items() if self.setting.previous else ():
            try:
                new = lay_out(evidence[number].tree, self.recipe, bool(root.split), known, None)
            except DataError as error:
                yield f"This dataset keeps its reading, but a new build would stop. {error}"
                return
            if not new.reads_like(layouts[number]):
                yield (
                    "This dataset keeps its reading, but a new build would find images "
                    f"{'; '.join(_describe(new, root.split))}. To get that, build a new dataset."
                )

    def read(self, chunk: Chunk, layout: Layout) -> Iterator[References]:
        root = self.setting.roots[chunk.note]
        where = layout.private[chunk.note]
        names, ignored, misnamed = (
            chunk.block[n].to_pylist() for n in ("name", "ignored", "misnamed")
        )
        rows = [
            (None, None, reason, None) if reason else self._place(name, bad, where, layout)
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
        return group_in(name, self.recipe.group_by)

    def _task(self, layouts: Iterable[FolderLayout]) -> Task | None:
        if self.recipe.task == "detect":
            return "detect"
        if any(zone.labels != "none" for each in layouts for zone in each.zones.values()):
            return self.recipe.task or ("multilabel" if self.recipe.label_separator else "classify")
        if (self.recipe.task or self.recipe.classes) and not self.recipe.steps:
            raise DataError(
                f"No labels were found in {self.recipe.source}. Put the images in a folder for "
                "each class, or give --label-pattern or --label-value."
            )
        return None

    def _place(
        self, name: str, misnamed: bool, where: FolderLayout, layout: Layout
    ) -> tuple[str | None, str | None, str | None, str | None]:
        """A file's label and split, or the reason and detail of its rejection."""
        if misnamed:
            return None, None, "bad-name", "the name is not valid UTF-8; rename the file"
        label, split, reason, detail = place_of(name, where, self.recipe)
        task, file = layout.task, layout.private["label_files"].get(split)
        if file and not (label := file.label_of(name)):
            reason, detail = "no-label", f"{file.name} gives it no class, or two; give it one"
        if label is None:
            return None, split, reason, detail
        if task == "regress" and not is_number(label):
            return None, split, "bad-label", f"the label {label!r} is not a number"
        if task == "multilabel":
            separator = self.recipe.label_separator or "+"
            label = label_text(filter(None, map(str.strip, label.split(separator))))
        return label, split, None, None

    def _ungrouped(self, images: int, grouped: int) -> Iterator[str]:
        if self.recipe.group_by and not grouped:
            raise DataError(
                f"--group-by {self.recipe.group_by!r} matches no image's path. Put what the "
                "members of a group share in parentheses, as in '(patient[0-9]+)'."
            )
        if self.recipe.group_by and grouped < images:
            loose = images - grouped
            yield f"--group-by does not match {loose:,} images. They are in no group."

    def _warnings(
        self, evidence: list[_Evidence], classes: set[str], task: Task | None
    ) -> Iterator[str]:
        images = sum(each.tree.images.total() for each in evidence)
        grouped = sum(each.grouped for each in evidence)
        yield from self._ungrouped(images, grouped)
        if task is None and not self.recipe.unlabelled:
            yield "No labels were found. Class folders or --label-pattern would give them."
        for name in sorted(filter(standard_split, classes)):
            yield (
                f"The folder {name!r} was taken for a class. If it is a split, give it as SOURCE "
                "and the others with --add-split."
            )


def _observed(root: Root, found: _Evidence, layout: FolderLayout, known: set[str]) -> Observed:
    folders = class_folders(found.tree, layout)
    classes = frozenset(path[-1] for path in folders) or frozenset(known)
    count = found.tree.images.total()
    return Observed(root.files, found.images, found.others, count, classes, folders)


def _describe(
    layout: FolderLayout, added: str | None, files: dict[str, LabelFile] | None = None
) -> list[str]:
    files = files or {}
    if not layout.is_split:
        start, how = layout.start_of(""), _HOW[layout.zones[""].labels]
        under = f" under {'/'.join(start)}/" if start else ""
        return [f"{f'for {added} ' if added else ''}{how}{under}"]
    under = f" under {'/'.join(layout.top)}/" if layout.top else ""
    by_way: dict[str, list[str]] = {}
    for folder, zone in layout.zones.items():
        how = f"labelled by {files[zone.split].name}" if zone.split in files else _HOW[zone.labels]
        by_way.setdefault(how, []).append("/".join([folder, *zone.wrappers, ""]))
    return [f"{how} in {', '.join(folders)}{under}" for how, folders in by_way.items()]
