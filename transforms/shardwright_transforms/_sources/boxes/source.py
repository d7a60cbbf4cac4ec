"""Images and their boxes as a source."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from importlib import import_module
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ... import _storage as storage
from ..._errors import BadInput, DataError
from ..._model.references import References
from ..._model.source import Chunk, Layout, Setting, Survey
from ..._model.wording import counted, some
from ..._records.columns import Column
from ..._runtime.blocks import ArrowTable
from ..image_files import (
    LooseImages,
    check_group_pattern,
    formats_by_name,
    group_in,
    image_features,
)
from . import is_asked_for
from .catalogue import Catalogue
from .joining import Input, Join
from .objects import OBJECT_BYTES, Annotation, to_arrow
from .reading import TITLES, Classes, Findings, Reading

_CHUNK_INPUTS = 1024
_CHUNK_BYTES = 4 << 20
_COLUMNS = {
    **dict.fromkeys(["name", "reason", "detail", "split", "group", "sidecar"], pa.string()),
    **dict.fromkeys(["size", "time", "image_id", "origin"], pa.int64()),
}


class _Note(NamedTuple):
    root: int
    classes: dict[int, Classes | None]  # by origin, for the chunk's sidecars


class BoxSource(LooseImages):
    """One worker lists a root and reads its annotation files. All of them read the sidecars."""

    kind = "boxes"
    annotates = ("detect",)
    has_ids = True

    def __init__(self, setting: Setting, readings: list[Reading]) -> None:
        super().__init__(setting)
        self._readings = readings
        check_group_pattern(self.recipe.group_by)

    def starts(self) -> list[Any]:
        return list(range(len(self._readings)))

    def chunks(self, start: int) -> Iterator[Chunk]:
        reading = self._readings[start]
        earlier = (self.setting.previous or {}).get("box_source", {}).get(reading.split or "", {})
        with closing(Catalogue(reading, self.setting, earlier)) as catalogue:
            catalogue.list_files()
            if reading.format:
                try:
                    _module(reading).read(catalogue)
                except PermissionError as error:
                    raise DataError(
                        f"{error.filename} cannot be read: permission denied. Grant access."
                    ) from None
            for inputs in _batches(Join(catalogue).inputs()):
                origins = {each.origin for each in inputs if each.origin is not None}
                note = _Note(start, {n: catalogue.origins[n].classes for n in origins})
                columns = {
                    name: pa.array([getattr(each, name) for each in inputs], kind)
                    for name, kind in _COLUMNS.items()
                }
                annotations = to_arrow([each.annotation for each in inputs])
                yield Chunk(note, pa.table(columns | {"annotation": annotations}))
        kept = {reading.split or "": catalogue.findings.kept | {"format": reading.format}}
        yield Chunk(replace(catalogue.findings, kept=kept))

    def survey(self, chunk: Chunk) -> Survey:
        if isinstance(chunk.note, Findings):
            return Survey(chunk, chunk.note, 0)
        if chunk.block["sidecar"].null_count < len(chunk.block):
            chunk = Chunk(chunk.note, self._with_sidecars(chunk))
        block = chunk.block
        usable = block.filter(block["reason"].is_null())
        objects = pc.list_flatten(pc.struct_field(usable["annotation"], "objects"))
        read = objects.filter(pc.struct_field(objects, "reason").is_null())
        counts = Counter(
            {
                "annotated": len(usable) - usable["annotation"].null_count,
                "images": len(usable),
                "grouped": sum(group is not None for group in self._groups(usable)),
            }
        )
        names = set(pc.struct_field(read, "name").unique().to_pylist())
        return Survey(chunk, Findings(counts, names), len(block), block["annotation"].nbytes)

    def resolve(self, evidence: Findings) -> Layout:
        reading, counts = self._readings[0], evidence.counts
        if self.recipe.group_by and counts["images"] and not counts["grouped"]:
            raise DataError(
                f"--group-by {self.recipe.group_by!r} matches no image's path. Put what the "
                "members of a group share in parentheses, as in '(video[0-9]+)'."
            )
        numbers = self._class_numbers(evidence)
        origins = some(sorted(evidence.origins), 3, shown=str)
        tests = ", and unlabelled images for test" * bool(counts["unlabelled test"])
        return Layout(
            f"Images with boxes in {TITLES[reading.format]}, from {origins}{tests}",
            image_features(self.recipe),
            "detect",
            classes=tuple(numbers) + tuple(sorted(evidence.names - numbers.keys())),
            has_class_ids=bool(numbers),
            class_ids=numbers,
            warnings=(*sorted(evidence.warnings), *self._warnings(counts)),
            doubts=(*sorted(evidence.doubts), *self._doubts(counts)),
            detected={"box_source": dict(sorted(evidence.kept.items()))},
        )

    def read(self, chunk: Chunk, layout: Layout) -> Iterator[References]:
        if isinstance(chunk.note, Findings):
            return
        reading, block = self._readings[chunk.note.root], chunk.block
        names = block["name"].to_pylist()
        ids = [f"{reading.split}/{name}" for name in names] if reading.split else names
        yield References.of(
            len(block),
            id=ids,
            file=ids,
            row=0,
            split=reading.split or block["split"],
            group=self._groups(block),
            path=list(map(reading.images.path, names)),
            source_format=formats_by_name(names),
            ignored=pc.and_(block["reason"].is_valid(), block["detail"].is_null()),
            **{n: block[n] for n in ("size", "time", "image_id", "annotation", "reason", "detail")},
        )

    def load(self, references: References, layout: Layout) -> dict[str, Column]:
        return {"source_id": Column.from_arrow(references.id)}

    def _with_sidecars(self, chunk: Chunk) -> ArrowTable:
        reading, block = self._readings[chunk.note.root], chunk.block
        parse, inside = _module(reading).parse, reading.images.path("")

        def read(pair: tuple[str, int]) -> Annotation | BadInput:
            path, origin = pair
            name = path.removeprefix(inside).removeprefix(reading.annotations.path(""))
            try:
                return parse(path, name, chunk.note.classes[origin], self.recipe)  # type: ignore[no-any-return]
            except BadInput as error:
                return error
            except (FileNotFoundError, PermissionError) as error:
                return BadInput("bad-annotation", f"{name}: {error.strerror}; put that right")

        has_sidecar = block["sidecar"].is_valid()
        own, others = block.filter(has_sidecar), block.filter(pc.invert(has_sidecar))
        pairs = zip(own["sidecar"].to_pylist(), own["origin"].to_pylist(), strict=True)
        found = list(storage.overlapped(read, pairs, near=reading.annotations.folder))
        errors = [each if isinstance(each, BadInput) else None for each in found]
        columns = dict(zip(own.column_names, own.columns, strict=True))
        columns["annotation"] = to_arrow([a if isinstance(a, Annotation) else None for a in found])
        for name in ("reason", "detail"):
            texts = pa.array([error and getattr(error, name) for error in errors], pa.string())
            columns[name] = pc.coalesce(columns[name], texts)
        return pa.concat_tables([pa.table(columns), others]).combine_chunks()

    def _groups(self, block: ArrowTable) -> list[str | None]:
        """From a table's column, or else by a regular expression on the image's path."""
        groups: list[str | None] = block["group"].to_pylist()
        for row, name in enumerate(block["name"].to_pylist() if self.recipe.group_by else ()):
            if groups[row] is None:
                groups[row] = group_in(name, self.recipe.group_by)
        return groups

    def _class_numbers(self, evidence: Findings) -> dict[str, int]:
        """The source's own number for each class, in their order."""
        declared = evidence.declared
        if not declared and all(name.isdecimal() and len(name) < 10 for name in evidence.names):
            declared = {(int(name), name) for name in evidence.names}
        numbers: dict[str, int] = {}
        for number, name in sorted(declared):
            numbers.setdefault(name, number)
        if self.recipe.label_as_id and len(declared) > len(set(numbers.values())):
            raise DataError(
                "The annotations give one class two numbers, or one number to two classes, so "
                "--label-as-id cannot keep them. Leave it out, and the names will decide."
            )
        return numbers

    def _warnings(self, counts: Counter[str]) -> Iterator[str]:
        texts = {
            "without file": "had no label file, and so showed no objects, as in YOLO",
            "unannotated": "had no annotation, and went unused",
            "unlisted": "had an annotation but no place in a split's list, and went unused",
            "listed without image": "in the lists of the splits could not be found",
        }
        for key, text in texts.items():
            if counts[key]:
                where = "" if key == "without file" else " ignored.csv lists them."
                yield f"{counted(counts[key], 'image')} {text}.{where}"
        if counts["masks"] and not is_asked_for(self.recipe):
            yield (
                f"{counted(counts['masks'], 'image')} in folders of masks went unused. For masks "
                "instead of boxes, give `--task segment`."
            )
        if self.recipe.group_by and (loose := counts["images"] - counts["grouped"]):
            yield f"--group-by does not match {loose:,} images. They are in no group."

    def _doubts(self, counts: Counter[str]) -> Iterator[str]:
        bare = counts["unannotated among others"] + counts["without file"]
        annotated = counts["annotated"] - counts["without file"]
        if bare > annotated and not (is_asked_for(self.recipe) or self._readings[0].is_nearby):
            yield (
                f"Only {annotated:,} of {bare + annotated:,} images have annotations. If the boxes "
                "are what you want, give `--task detect`. For all the images without them, give "
                "`--source-type images`."
            )


def _module(reading: Reading) -> Any:
    return import_module(f".{reading.format}", __package__)


def _batches(inputs: Iterator[Input]) -> Iterator[list[Input]]:
    batch, size = list[Input](), 0
    for each in inputs:
        batch.append(each)
        objects = each.annotation.objects if each.annotation else ()
        size += OBJECT_BYTES * len(objects) + sum(len(b.outline) for b in objects if b.outline)
        if len(batch) == _CHUNK_INPUTS or size > _CHUNK_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
