"""An image's objects as the user's steps see them, and give them back.

In a row, `boxes` are xmin, ymin, xmax and ymax in the pixels of the row's own image.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from .._errors import BadInput, DataError
from .._images import Converted, Geometry, ImageOptions
from .._model.objects import masks
from .._model.objects.columns import ANNOTATION, CORNERS
from .._model.objects.given import FLAGS, NAMES, Given, read_objects
from .._model.objects.placing import Placement, Placer
from .examples import Example, Row


@dataclass(frozen=True)
class Shown:
    """What the steps were given of an input."""

    placed: dict[str, Any]  # a `PLACED`
    source_notes: tuple[dict[str, Any], ...]
    source_names: tuple[str, ...]


@dataclass(frozen=True)
class ObjectRows:
    placer: Placer

    def show(self, example: Example, converted: Converted, options: ImageOptions) -> None:
        """Put the source's objects into the row, as they lie on the image that it has."""
        row, geometry = example.row, _geometry(converted, options)
        if example.annotation is None:  # an unlabelled split, or a prediction
            row |= dict.fromkeys(["boxes", "labels"])
            return
        # --classes speaks of the classes that the steps give, and --keep-classes of the source's.
        placer = replace(self.placer, classes=None)
        placed, outlines, [mismatch], _ = placer.place(example.annotation, [geometry])
        if mismatch:
            raise BadInput("size-mismatch", mismatch)
        value = placed[0].as_py()
        names = tuple(each["name"] for each in value["objects"])
        example.shown = Shown(value, tuple(value["notes"]), names)
        held = outlines and [masks.drawn(each, geometry) for each in outlines[0].as_py()]
        row |= _as_row(value, held)

    def resize(self, example: Example, converted: Converted, options: ImageOptions) -> None:
        """Between the steps that come before resizing, and those after it."""
        geometry = _geometry(converted, options, is_turned=True)
        if found := self._placed(example, example.row, geometry, Placer()):
            value, held = found
            if example.shown:
                example.shown = replace(example.shown, placed=value)
            example.row |= _as_row(value, held)

    def store(
        self, example: Example, row: Row, converted: Converted, options: ImageOptions
    ) -> None:
        """Place the objects that the last step gave on the stored image."""
        geometry = _geometry(converted, options, is_turned=True)
        if found := self._placed(example, row, geometry, Placer(classes=self.placer.classes)):
            example.placed, held = found
            example.outlines = None if held is None else [*map(masks.as_png, held)]

    def account(self, examples: Sequence[Example]) -> None:
        """Give the examples of one input their notes. The first has those about the whole input."""
        shown, returned = examples[0].shown, Counter[str]()
        for each in examples:
            if each.placed or shown:
                each.placed = (each.placed or {"objects": []}) | {"notes": list(each.notes)}
                returned.update(one["name"] for one in each.placed["objects"])
                returned.update(n["label"] for n in each.notes if n["action"] == "dropped")
        if shown and (first := examples[0].placed):
            # A renamed object is not lost, so only the shortfall in all classes together is listed.
            shortfall = max(0, len(shown.source_names) - returned.total())
            gone = sorted((Counter(shown.source_names) - returned).elements())[:shortfall]
            step = next(filter(None, (each.filtered_by for each in examples)), None)
            detail = f"the step {step} filtered out its image" if step else "a step left it out"
            note = {"action": "dropped", "reason": "removed-by-step", "detail": detail}
            first["notes"] += [*shown.source_notes, *(note | {"label": name} for name in gone)]

    def _placed(
        self, example: Example, row: Row, geometry: Geometry, placer: Placer
    ) -> tuple[dict[str, Any], list[Any] | None] | None:
        """The row's objects as a `PLACED`, and their masks. None if it is still unlabelled."""
        if row.get("boxes") is None and example.shown is None:
            return None
        try:
            given = self._given(row, example.shown, (geometry.height, geometry.width))
        except BadInput as error:
            raise DataError(f"After the steps, in {example.name} {error.detail}.") from None
        placement: Placement = placer.place(pa.array([given.annotation], ANNOTATION), [geometry])
        value = placement.placed[0].as_py()
        example.notes += tuple(value["notes"])
        if example.shown:
            value |= {name: example.shown.placed[name] for name in ("missing", "assumed_upright")}
        if given.masks is None:
            return value, None
        return value, [geometry.mask(given.masks[at], 0) for at in placement.kept.tolist()]

    def _given(self, row: Row, shown: Shown | None, size: tuple[int, int]) -> Given:
        before = shown.placed["objects"] if shown else []
        row, labels = dict(row), row.get("labels")
        count = len(labels) if isinstance(labels, Sequence | np.ndarray) else -1
        is_same = count == len(before) and all(
            name == each["name"] for name, each in zip(row["labels"], before, strict=True)
        )
        for name, stored in FLAGS.items():
            flags = [each[stored] for each in before]
            if name not in row and is_same:
                row[name] = flags
            elif name not in row and any(flags):
                raise BadInput("", f"{name!r} is gone. Keep it beside the boxes, or set it to None")
            elif not any(flags) and not np.any(row.get(name)):
                row[name] = None  # a step need not cut or extend a list of nothing but False
        given = read_objects(row, "xyxy", size)
        if given.masks is None and self.placer.masks and count:
            raise BadInput("", "'masks' is gone. Keep it, or leave out --instance-masks")
        if given.masks is not None and not self.placer.masks:
            raise BadInput("", "there are 'masks'. To store them, give --instance-masks")
        if given.masks is not None:
            areas = given.masks.sum(axis=(1, 2)).tolist()
        elif is_same and shown:  # each keeps its share of its box
            pixels = shown.placed["height"] * shown.placed["width"]
            pairs = zip(given.annotation["objects"], before, strict=True)
            areas = [_area(new) * old["area"] / (_area(old) * pixels) for new, old in pairs]
        else:
            return given
        for each, area in zip(given.annotation["objects"], areas, strict=True):
            each["area"] = area
        return given


def take_objects(row: Row) -> Row:
    """Remove them from a row, whose other values are stored as features."""
    return {name: row.pop(name) for name in NAMES if name in row}


def _geometry(converted: Converted, options: ImageOptions, is_turned: bool = False) -> Geometry:
    orientation = 1 if is_turned else converted.orientation
    return Geometry.of(converted.source_height, converted.source_width, orientation, options)


def _area(box: dict[str, Any]) -> float:
    return float(abs((box["xmax"] - box["xmin"]) * (box["ymax"] - box["ymin"])))


def _as_row(placed: dict[str, Any], held: list[Any] | None) -> Row:
    objects, height, width = placed["objects"], placed["height"], placed["width"]
    corners = np.array([[each[name] for name in CORNERS] for each in objects]).reshape(-1, 4)
    row: Row = {
        # Rounded, so that a corner on a whole pixel is that again after float32.
        "boxes": (corners * (width, height, width, height)).round(3),
        "labels": np.array([each["name"] for each in objects], object),
    }
    row |= {name: np.array([e[stored] for e in objects], bool) for name, stored in FLAGS.items()}
    if held is not None:
        row["masks"] = np.array(held, np.uint8).reshape(-1, height, width)
    return row
