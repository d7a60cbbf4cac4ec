"""Rows with boxes. A row's objects pass through the table as one cell of JSON."""

import json
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from ..._errors import BadInput, DataError
from ..._model.objects.given import NAMES, read_objects
from ..._model.objects.masks import as_outline
from ..._model.recipe import Recipe
from ..._model.references import References
from ..._model.source import Layout
from ..masks import asks_for_masks
from .cells import Cells, Unstorable, cells_of, fields_of
from .masks import as_mask_cell, mask_field

OBJECTS = "(objects)"  # the column
HAS_MASKS = '"outline"'  # in its cells


@dataclass(frozen=True)
class RowReader:
    """Turns one of the user's rows into cells."""

    recipe: Recipe
    guesses_masks: bool = False

    def __call__(self, row: Any) -> Cells | Unstorable:
        recipe = self.recipe
        if asks_for_masks(recipe) or (self.guesses_masks and type(row) is dict and "mask" in row):
            given = dict(fields_of(row) or ())
            if given and (name := mask_field(given, recipe, self.guesses_masks)):
                cells = {self._image: _as_picture, name: as_mask_cell}
                return cells_of(given | {n: cells[n](given[n]) for n in cells if n in given})
        other_label = recipe.label_column or recipe.label_value or recipe.unlabelled
        if recipe.task not in (None, "detect") or other_label:
            return cells_of(row)
        fields = row if type(row) is dict else dict(fields_of(row) or ())
        is_detection = "boxes" in fields and "labels" in fields and "label" not in fields
        if not (fields and (recipe.task or (is_detection and self._image in fields))):
            return cells_of(row)
        rest = {name: value for name, value in fields.items() if name not in NAMES}
        if self._image in rest:
            rest[self._image] = _as_picture(rest[self._image])
        number = rest.pop("image_id") if isinstance(rest.get("image_id"), Integral) else None
        about: dict[str, Any] = (
            {"image_id": int(number)} if number is not None and abs(number) < 2**63 else {}
        )
        try:
            about["annotation"] = self._annotation(fields)
        except BadInput as error:
            about["problem"] = error.detail
        return cells_of(rest | {OBJECTS: json.dumps(about)})

    @property
    def _image(self) -> str:
        return self.recipe.image_column or "image"

    def _annotation(self, row: dict[str, Any]) -> Any:
        if row.get("boxes") is None and row.get("labels") is None:
            return None if "boxes" in row or self.recipe.steps else {"missing": True}
        annotation, masks = read_objects(row, self.recipe.box_format or "xyxy", None)
        for each, mask in zip(annotation["objects"], () if masks is None else masks, strict=False):
            each["outline"] = as_outline(mask)
        return annotation


def without_labels(recipe: Recipe) -> Recipe:
    """The options by which the table reads the other columns."""
    unset = {"task": None, "classes": None, "keep_classes": None, "label_as_id": False}
    hidden = {"unlabelled": True, "drop_columns": (*recipe.drop_columns, OBJECTS)}
    return recipe.model_copy(update=unset | hidden)


def as_detection(layout: Layout, has_masks: bool) -> Layout:
    if "image" not in layout.files:
        raise DataError(
            "Rows with boxes need their picture under 'image': a path, a file's bytes, a Pillow "
            "image or 8-bit pixels. Check that the paths exist, or see --image-root."
        )
    return replace(
        layout,
        description=f"{layout.description.removesuffix(', no label')}, with boxes",
        task="detect",
        implied=layout.implied | ({"instance_masks": True} if has_masks else {}),
    )


def with_annotations(references: References, block: Any) -> References:
    """`block` has the rows that the references were made of, and first their numbers."""
    if OBJECTS not in block.schema.names:
        problem = "it lacks the boxes and labels that other rows have; give empty lists for none"
        return references.rejecting("bad-objects", [problem] * len(references))
    rows = np.searchsorted(block.column(0).to_numpy(), references.row.to_numpy())
    cells = [json.loads(cell or "{}") for cell in block[OBJECTS].take(rows).to_pylist()]
    columns = {name: [each.get(name) for each in cells] for name in ("annotation", "image_id")}
    absent = "it lacks boxes or labels; give empty lists for none"
    problems = [each.get("problem") if each else absent for each in cells]
    return references.replace(**columns).rejecting("bad-objects", pa.array(problems, pa.string()))


def _as_picture(value: Any) -> Any:
    """Pixels as a Pillow image, which becomes a file: boxes follow what is done to files."""
    if isinstance(value, Image.Image) or not hasattr(value, "__array__"):
        return value
    pixels = np.asarray(value)
    if (
        pixels.dtype != np.uint8
        or not pixels.size
        or pixels.shape[2:] not in [(), (1,), (3,), (4,)]
    ):
        return Unstorable(f"{pixels.dtype} of shape {pixels.shape}, and not an 8-bit image")
    if pixels.ndim < 2:
        return pixels.tobytes()  # a file
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
