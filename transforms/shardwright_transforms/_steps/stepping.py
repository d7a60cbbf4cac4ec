"""An example's way through the user's steps, with decoding, resizing and encoding around them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import BadInput, DataError, UsageError
from .._images import ImageData, ImageOptions, budgeted
from .._model.features import image_plans
from .._model.functions import UserFunction
from .._model.hashing import fingerprint
from .._model.labels import names_in
from .._model.objects.placing import Placer
from .._model.recipe import Recipe
from .._model.references import PIECE_MARK
from .._model.schema import ANNOTATED_TASKS, Encoding, Feature, Shape, Task
from .._model.source import Layout
from .examples import Example, Row, rejecting
from .images import ImageStep
from .mask_rows import MaskRows, check_mask_followed, grids_of
from .masks import MaskStep
from .object_rows import ObjectRows, take_objects
from .rows import (
    UNKNOWN_CLASS,
    class_text,
    gap_flags,
    label_alias,
    take_label,
    target_text,
    task_for,
)
from .stale_boxes import Before
from .user import run_steps
from .value_types import DATE, ValueTypes, typed, value_type

# How many bytes of decoded pixels a batched step gets at once.
_FRAME_BYTES = 64 << 20
# For an image that the steps are shown, though the recipe drops it.
_UNSTORED = ImageStep(Feature("image", "uint8"), ImageOptions())

Outcome = tuple[Example, ValueTypes | None]


@dataclass
class _Input:
    """What an input was before the steps."""

    row: Row
    pixel_hashes: dict[str, bytes] = field(default_factory=dict)  # of files that may be kept


@dataclass(frozen=True)
class Stepper:
    functions: tuple[UserFunction, ...]
    layout: Layout
    images: Mapping[str, ImageStep]  # by feature
    dtypes: Mapping[str, str]  # that a recipe declares
    task: Task | None  # that a recipe declares
    classes: frozenset[str]  # that a recipe allows, if it lists any
    objects: ObjectRows | None = None  # with boxes
    masks: MaskRows | None = None

    @classmethod
    def of(
        cls,
        steps: tuple[UserFunction, ...],
        recipe: Recipe,
        layout: Layout,
        encoding: Encoding | None,
    ) -> "Stepper":
        plans = image_plans(recipe, [*layout.features, *added_images(recipe, layout)], encoding)
        for step in (each for each in steps if each.resized and not plans):
            raise UsageError(
                f"The step {step.name} has resized=True, but no image is resized or encoded. "
                "Leave that out."
            )
        for before, step in pairwise(steps):
            if before.resized and not step.resized:
                raise UsageError(
                    f"The step {before.name} runs after resizing, so it cannot come before "
                    f"{step.name}. Put the steps with resized=True last."
                )
        images = {name: ImageStep(*plan) for name, plan in plans.items()}
        dtypes = {name: each.dtype for name, each in recipe.features.items() if each.dtype}
        objects = ObjectRows(Placer.of(recipe)) if layout.task == "detect" else None
        classes = frozenset(recipe.classes or ())
        masks = MaskRows(mask) if (mask := MaskStep.of(recipe, layout, images)) else None
        return cls(steps, layout, images, dtypes, recipe.task, classes, objects, masks)

    def run(self, inputs: Iterator[Example]) -> Iterator[Outcome]:
        """What the steps make of each input. A row then holds the values to store."""
        while outcomes := self._run_some(inputs):
            yield from outcomes

    @budgeted
    def _run_some(self, pending: Iterator[Example]) -> list[Outcome]:
        """Large images are decoded under the machine's budget of pixels."""
        early, late = [step for step in self.functions if not step.resized], self._late
        room = _FRAME_BYTES if any(step.batched for step in self.functions) else 0
        examples, inputs = [], {}
        for example in pending:
            examples.append(example)
            inputs[example.input] = _Input(dict(example.row))
            if example.is_alive and (self.images or self.layout.files):
                with rejecting(example):
                    room -= self._decode(
                        example, inputs[example.input], resize=bool(late) and not early
                    )
            if room < 0:
                break
        examples = self._run_steps(early, examples)
        for example in examples if early and late else ():
            if example.is_alive:
                with rejecting(example):
                    self._resize(example)
        outcomes: list[Outcome] = []
        for example in self._run_steps(late, examples):
            types = None
            if example.is_alive:
                with rejecting(example):
                    types = self._finish(example, inputs[example.input])
            outcomes.append((example, types))
        # One bad piece makes a reject of its whole input.
        rejects = {each.input: each for each, _ in reversed(outcomes) if each.reject}
        outcomes = [outcome for outcome in outcomes if outcome[0].input not in rejects]
        if self.objects:
            for _, some in groupby((each for each, _ in outcomes), lambda each: each.input):
                self.objects.account(list(some))
        outcomes += [(replace(each, piece=None, placed=None), None) for each in rejects.values()]
        return sorted(outcomes, key=lambda outcome: outcome[0].input)

    def _run_steps(self, steps: list[UserFunction], examples: list[Example]) -> list[Example]:
        for step in steps if self.masks else ():
            for each in examples:
                each.before_step = grids_of(each.row)
            examples = run_steps([step], examples, self._usual_dtypes)
            for each in (each for each in examples if each.is_alive and each.before_step):
                check_mask_followed(each.before_step, each, step.name)
        if not self.objects:
            return examples if self.masks else run_steps(steps, examples, self._usual_dtypes)
        for step in steps:
            for each in examples:
                each.before_step = Before.of(each.row)
            examples = run_steps([step], examples, self._usual_dtypes)
            for each in examples:
                before, each.before_step = each.before_step, None
                if each.is_alive and before and (fault := before.fault(each.row)):
                    raise DataError(
                        f"In {each.name}, the step {step.name} {fault}, and left the boxes where "
                        'they were. Move row["boxes"] too: they are xmin, ymin, xmax and ymax in '
                        "the pixels of the row's image. To resize, --size does both."
                    )
        return examples

    def _decode(self, example: Example, given: _Input, resize: bool) -> int:
        """Gives the number of bytes that the pixels take."""
        size = 0
        for name in self._shown_images:
            value, step = given.row[name], self.images.get(name, _UNSTORED)
            is_file, pixels = isinstance(value, bytes), value
            if is_file or resize or step.options.uses_samples or step.options.channels_first:
                image = _image(name, value, step, example)
                used = step if resize else step.at_own_size()
                pixels, converted = used.pixels(image)
                example.note_source(converted)
                if (following := self.objects or self.masks) and name == "image":
                    following.show(example, converted, used.options)
            if is_file and not (step.options.size and self._late):
                given.pixel_hashes[name] = _pixel_hash(pixels)
            example.row[name], size = pixels, size + pixels.nbytes
        return size

    def _resize(self, example: Example) -> None:
        for name in self._shown_images:
            if name in self.images and example.row.get(name) is not None:
                step = self.images[name].after_steps(example.row[name])
                image = _image(name, example.row[name], step, example)
                example.row[name], converted = step.pixels(image)
                if (following := self.objects or self.masks) and name == "image":
                    following.resize(example, converted, step.options)

    def _finish(self, example: Example, given: _Input) -> ValueTypes:
        """Turn the row that the steps gave into the values to store."""
        row, example.row = example.row, {}
        objects = take_objects(row) if self.objects else {}
        objects |= {"mask": row.pop("mask", None)} if self.masks else {}
        is_annotated = self.layout.task in ANNOTATED_TASKS
        if is_annotated and row.get("image") is None:
            whose = "mask needs" if self.masks else "boxes need"
            raise DataError(f"The steps left no image in {example.name}, and its {whose} one.")
        task = self.layout.task if is_annotated else self._set_label(example, row, given)
        row = {name: given.row[name] for name in self._inherited} | row
        if "source_id" in self._inherited:
            row["source_id"] = given.row["source_id"]
            if example.piece and isinstance(row["source_id"], str):
                row["source_id"] += PIECE_MARK + example.piece
        types = {"mask": value_type("uint8", (None, None, 1))} if self.masks else {}
        for name, value in row.items():
            if name in self.images and value is not None:
                found = self._stored_image(name, value, example, given, objects)
            elif name in self._unstored_files:
                found = None, "uint8", (None, None, None)
            else:
                found = self._typed(name, value, example)
            example.row[name], dtype, shape = found
            types[name] = value_type(dtype, shape)
        return ValueTypes(types, frozenset([task] if task else ()))

    def _set_label(self, example: Example, row: Row, given: _Input) -> Task | None:
        """A class leaves the row for the example's `label`. A regression target stays a value."""
        label = take_label(row, given.row, self._alias, example.name)
        if label is None:
            if given.row.get("label") is not None:
                raise BadInput("no-label", "a step set its label to None; return None to drop it")
            return self.layout.task
        task = self.layout.task or self.task or task_for(label)
        if task == "regress":
            row["label"], example.label = label, target_text(label, example.name)
        else:
            example.label = class_text(label, task, example.name)
            for name in names_in(example.label, task == "multilabel") if self.classes else ():
                if name not in self.classes:
                    raise BadInput("unknown-class", UNKNOWN_CLASS.format(name))
        return task

    def _stored_image(
        self, name: str, value: Any, example: Example, given: _Input, objects: Row
    ) -> tuple[Any, str | None, Shape | None]:
        step = self.images[name]
        image = _image(name, value, step.after_steps(value), example)
        if self._late and name in given.row:
            _check_size(name, image, step.options, example)
            step = step.at_own_size()
        before = given.pixel_hashes.get(name)
        if before and not isinstance(image, bytes) and _pixel_hash(image) == before:
            image = given.row[name]  # untouched, so it is stored as it would be without steps
        stored, converted = step.after_steps(image).store(image)
        if name == "image" and self.layout.task in ANNOTATED_TASKS:
            example.stored_height, example.stored_width = converted.height, converted.width
            if self.objects:
                self.objects.store(example, objects, converted, step.options)
            if self.masks:
                self.masks.store(example, objects["mask"], converted, step.options)
        return (
            stored,
            step.options.dtype,
            (converted.height, converted.width, step.options.channels),
        )

    def _typed(
        self, name: Any, value: Any, example: Example
    ) -> tuple[Any, str | None, Shape | None]:
        try:
            if not (isinstance(name, str) and name):
                raise TypeError("a feature's name has to be text")
            return typed(value, self._usual_dtypes.get(name))
        except (TypeError, UnicodeError) as error:
            raise DataError(
                f"The steps gave {example.name} {name!r} = {repr(value)[:80]}, which cannot be "
                f"stored: {error}."
            ) from None

    @cached_property
    def _late(self) -> list[UserFunction]:
        return [step for step in self.functions if step.resized]

    @cached_property
    def _shown_images(self) -> list[str]:
        """The source's features that a step gets as pixels."""
        names = (each.name for each in self.layout.features)
        return [name for name in names if name in self.images or name in self.layout.files]

    @cached_property
    def _unstored_files(self) -> set[str]:
        return set(self.layout.files) - set(self.images)

    @cached_property
    def _alias(self) -> str | None:
        return label_alias(self.layout)

    @cached_property
    def _inherited(self) -> list[str]:
        """Features that an example keeps when a step makes a new row without them."""
        names = [each.name for each in self.layout.features if each.role in ("id", "meta")]
        return [name for name in names if name not in gap_flags(self.layout)]

    @cached_property
    def _usual_dtypes(self) -> dict[str, str]:
        own = {each.name: DATE if each.date else each.dtype for each in self.layout.features}
        return {"label": "float32"} | own | dict(self.dtypes)


def added_images(recipe: Recipe, layout: Layout) -> list[Feature]:
    """Features that the recipe calls images and the source lacks, so a step must add them."""
    known = {feature.name for feature in layout.features}
    return [
        Feature(name, "uint8", (None, None, 3), "original", image=True)
        for name, options in recipe.features.items()
        if name not in known and (options.image or options.encoding in ("jpeg", "png"))
    ]


def _image(name: str, value: Any, step: ImageStep, example: Example) -> ImageData:
    image = step.as_image(value)
    if image is None:
        array = np.asarray(value)
        raise DataError(
            f"{name!r} of {example.name} is {array.dtype} of shape {array.shape}. An image is "
            "height x width x 1, 3 or 4 whole numbers from 0 to 255, unless --depth or "
            "--channels all allows more."
        )
    return image


def _pixel_hash(pixels: NDArray[Any]) -> bytes:
    return repr(pixels.shape).encode() + fingerprint(np.ascontiguousarray(pixels).data)


def _check_size(name: str, image: Any, options: ImageOptions, example: Example) -> None:
    size = options.size
    if size and options.fit != "inside" and np.shape(image)[:2] != size:
        raise DataError(
            f"A step with resized=True left {name!r} of {example.name} with the shape "
            f"{np.shape(image)}, and --size is {size[0]}x{size[1]}. Keep the size, or leave out "
            "resized=True so that the step runs before resizing."
        )
