"""From references to converted examples: read, decode, the user's steps, resize and encode."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from .._errors import BadInput
from .._images import Geometry, glance, identify
from .._model.encoding import conform
from .._model.masks.handover import given_masks
from .._model.references import References
from .._model.source import Layout, Source
from .examples import Example, Row, rejecting
from .images import ImageStep
from .masks import MaskStep
from .rows import rows_of
from .stepping import Stepper
from .value_types import ValueTypes


@dataclass(frozen=True)
class Converter:
    source: Source
    layout: Layout
    images: Mapping[str, ImageStep]  # by feature
    steps: Stepper | None = None
    masks: MaskStep | None = None

    def convert(self, references: References) -> Iterator[tuple[Example, ValueTypes | None]]:
        """The examples, each with the values to store as its row. With steps, also their types."""
        examples = self.read(references)
        if self.steps:
            yield from self.steps.run(examples)
            return
        for example in examples:
            if example.is_alive:
                with rejecting(example):
                    self._store_images(example)
            yield example, None

    def read(self, references: References) -> Iterator[Example]:
        """The inputs, with their values and their files' bytes as the row."""
        return self._with_files(references, self.rows(references))

    def examine(self, references: References, sizes: bool = False) -> Iterator[Example]:
        """Read and fingerprint the inputs' files, and find their `sizes`, but decode nothing."""
        for example in self._with_files(references, [{} for _ in range(len(references))]):
            if sizes and example.is_alive:
                with rejecting(example):
                    example.note_source(glance(example.row["image"], self.images["image"].options))
            yield replace(example, row={})

    def rows(self, references: References) -> list[Row]:
        """The values that are no files, as far as converting needs them."""
        needed = [f for f in self.layout.features if self.steps or f.name in self.images]
        columns = {}
        if any(feature.encoding != "original" for feature in needed):
            loaded = self.source.load(references, self.layout)
            for feature in (each for each in needed if each.name in loaded):
                columns[feature.name] = loaded[feature.name]
                declared = self.source.recipe.features.get(feature.name)
                if declared and declared.shape:
                    shaped = replace(
                        feature, shape=tuple(None if n < 0 else n for n in declared.shape)
                    )
                    columns[feature.name] = conform(shaped, loaded[feature.name])
        return rows_of(references, columns, self.layout if self.steps else Layout(""))

    def _with_files(self, references: References, rows: list[Row]) -> Iterator[Example]:
        found = self.source.read_files(references, self.layout)
        names = references.names().to_pylist()
        annotations = references.annotation if self.steps and self.steps.objects else None
        masks = given_masks(references) if self.masks else None
        for position, (name, files) in enumerate(zip(names, found, strict=True)):
            example = Example(position, name, dict(rows[position]))
            example.mask = masks[position] if masks else None
            if annotations is not None and annotations[position].is_valid:
                example.annotation = annotations.slice(position, 1)
            if isinstance(files, BadInput):
                example.reject = files
            else:
                example.fingerprint, example.row = files.fingerprint, files.data | example.row
                with rejecting(example):
                    formats = [identify(data) for data in files.data.values()]
                    example.source_format = next(iter(formats), None)
            yield example

    def _store_images(self, example: Example) -> None:
        row, example.row = example.row, {}
        for name, step in self.images.items():
            stored, converted = step.store(step.source_image(row[name]))
            is_kept = self.layout.keeps_files and name in self.layout.files
            example.row[name] = row[name] if is_kept else stored
            example.note_source(converted)
            if self.masks and name == "image":
                source = converted.source_height, converted.source_width, converted.orientation
                mask = self.masks.convert(example.mask, Geometry.of(*source, step.options))
                example.row["mask"], example.label, example.mask_summary = mask
