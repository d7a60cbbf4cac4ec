"""A mask's way to its record: class ids, turned, cropped, resized and padded like its image."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._errors import BadInput, DataError
from .._images import Geometry, ImageOptions, png_writer
from .._images.following import Frame
from .._images.masks import decode_mask
from .._model.annotated import geometries
from .._model.labels import label_text
from .._model.masks.handover import CARRIED, REDONE, GivenMask, given_masks
from .._model.masks.summary import Summary, summaries
from .._model.masks.table import IGNORE, ValueTable
from .._model.objects.frames import drawing_of
from .._model.recipe import Recipe
from .._model.references import Notes, References
from .._model.source import Layout
from .._runtime.arrays import flags
from .._runtime.flow import Listed
from .images import ImageStep


class Drawn(NamedTuple):
    """A mask of class ids, and what was done to make it lie on its image."""

    ids: NDArray[np.uint8] | None  # None in an unlabelled split
    summary: Summary = Summary()


class StoredMask(NamedTuple):
    data: bytes
    label: str | None
    summary: str


@dataclass(frozen=True)
class MaskStep:
    table: ValueTable
    options: ImageOptions  # the image's
    frame: Frame | None

    @classmethod
    def of(
        cls, recipe: Recipe, layout: Layout, images: Mapping[str, ImageStep]
    ) -> "MaskStep | None":
        if layout.task != "segment":
            return None
        if "image" not in images:
            raise DataError("Masks need their image. Keep the feature 'image'.")
        table = layout.mask_values or ValueTable({}, ())  # `preprocess` has no masks to read
        return cls(table, images["image"].options, recipe.annotation_frame)

    def draw(self, given: GivenMask | None, geometry: Geometry) -> Drawn:
        """The mask as it lies on the result of `geometry`. A bad one is a `BadInput`."""
        if given is None:
            return Drawn(None)
        pixels = decode_mask(given.read(), self.options.max_pixels)
        height, width = pixels.values.shape
        drawing = drawing_of(geometry, height, width, "upright" if pixels.is_turned else self.frame)
        sizes = f"it has {width}x{height} pixels, and its image {geometry.width}x{geometry.height}"
        if drawing.mismatch or drawing.size != (height, width):
            raise BadInput(
                "size-mismatch", f"its mask does not fit: {sizes}; export both at one size"
            )
        ids, is_blended = self.table.ids(pixels)
        mended = {"scaled": f"{sizes}, so it was scaled"} if drawing.scaled else {}
        if is_blended:
            mended["blended"] = (
                "JPEG or anti-aliasing had blended its values, so each pixel took the nearest"
            )
        return Drawn(
            geometry.mask(ids, IGNORE, drawing.upright), Summary({}, mended, drawing.assumed)
        )

    def store(self, drawn: Drawn, size: tuple[int, int]) -> StoredMask:
        """An unlabelled image gets a mask of `size` in which every pixel is ignored."""
        ids = np.full(size, IGNORE, np.uint8) if drawn.ids is None else drawn.ids
        counts = np.bincount(ids.reshape(-1))
        pixels = {number: int(counts[number]) for number in np.flatnonzero(counts).tolist()}
        label = label_text(self.table.classes[number] for number in pixels if number != IGNORE)
        return StoredMask(
            png_writer.encode_flat(ids),
            None if drawn.ids is None else label,
            drawn.summary._replace(pixels=pixels).to_text(),
        )

    def convert(self, given: GivenMask | None, geometry: Geometry) -> StoredMask:
        return self.store(self.draw(given, geometry), geometry.canvas)


def with_current_masks(reused: References, donors: References, step: MaskStep) -> References:
    """For inputs whose image an earlier record holds. A changed mask is made now, and carried."""
    is_current = flags(reused.record_is_current)
    kept = reused.replace(label=donors.label, mask_summary=donors.mask_summary).filter(is_current)
    others = reused.filter(~is_current)
    made, faults = list[StoredMask | None](), list[BadInput | None]()
    for given, geometry in zip(given_masks(others), geometries(others, step.options), strict=True):
        try:
            made.append(step.convert(given, geometry))
            faults.append(None)
        except BadInput as error:
            made.append(None)
            faults.append(BadInput(error.reason, error.detail))
    others = others.replace(
        label=[each and each.label for each in made],
        mask_summary=[each and each.summary for each in made],
        reason=[each and each.reason for each in faults],
        detail=[each and each.detail for each in faults],
    ).carrying({REDONE: pa.array([each and each.data for each in made], pa.large_binary())})
    return References.concat([kept, others])


def without_given_masks(references: References) -> References:
    return references.without_carried().carrying(
        {n: references.carried(n) for n in references.carried_names() if n not in CARRIED}
    )


def mended_masks(references: References) -> Iterator[Listed]:
    rows = zip(references.names().to_pylist(), summaries(references), strict=True)
    notes = [(name, *note) for name, summary in rows for note in summary.mended.items()]
    if notes:
        ids, reasons, details = map(list, zip(*notes, strict=True))
        listed = Notes.of(
            len(ids), id=ids, object="mask", action="mended", reason=reasons, detail=details
        )
        yield Listed("annotations", listed)
