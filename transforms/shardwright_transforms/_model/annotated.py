"""What the Object Detection API and Model Garden expect beside an annotated image."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._errors import UsageError
from .._images import Geometry, ImageOptions
from .._records.columns import Column, unspan
from .._runtime.arrays import numbers
from .hashing import hash_text
from .recipe import Recipe
from .references import References
from .schema import Feature

DESCRIPTION = (
    Feature("format", "string", role="meta", key="image/format"),
    Feature("height", "int64", role="meta", key="image/height"),
    Feature("width", "int64", role="meta", key="image/width"),
    Feature("filename", "string", role="meta", key="image/filename"),
    Feature("image_id", "string", role="meta", key="image/source_id"),
)
_FIRST_BYTE_OF_PNG = 0x89


def with_description(features: list[Feature], recipe: Recipe) -> list[Feature]:
    """The image under its usual key, and the features that describe it."""
    if recipe.record == "tensor":
        raise UsageError("Boxes and masks are stored under keys. Leave out --record tensor.")
    keyed = [replace(f, key="image/encoded") if f.name == "image" else f for f in features]
    own = {each.key for each in features}  # records may bring their own file names
    return [*keyed, *(each for each in DESCRIPTION if each.key not in own)]


def geometries(references: References, options: ImageOptions) -> list[Geometry]:
    """Of each converted example's image."""
    sources = zip(
        numbers(references.source_height, 1).tolist(),
        numbers(references.source_width, 1).tolist(),
        numbers(references.orientation, 1).tolist(),
        strict=True,
    )
    return [Geometry.of(*source, options) for source in sources]


def description_columns(
    references: References, image: Feature, stored: Column, options: ImageOptions, blank: bool
) -> dict[str, Column]:
    """`stored` are the images. With `blank`, only their lengths are true."""
    sizes = stored.shapes[:, :2] if stored.shapes.shape[1] else _sizes(references, options)
    formats = np.full(len(references), image.encoding, object)
    if image.encoding == "original":
        data, offsets = unspan(stored.values)
        is_png = np.zeros(len(formats), bool) if blank else data[offsets[:-1]] == _FIRST_BYTE_OF_PNG
        formats = np.where(is_png, "png", "jpeg")
    # 53 bits pass through JSON and float64 unchanged.
    hashes = pa.array((hash_text(references.id) >> np.uint64(11)).astype(np.int64))
    ids = pc.coalesce(pc.if_else(references.piece.is_null(), references.image_id, None), hashes)
    return {
        "format": Column.from_numpy(formats),
        "height": Column.from_numpy(sizes[:, 0]),
        "width": Column.from_numpy(sizes[:, 1]),
        "filename": Column.from_arrow(pc.replace_substring_regex(references.id, "^.*/", "")),
        "image_id": Column.from_arrow(ids.cast(pa.string())),
    }


def _sizes(references: References, options: ImageOptions) -> np.ndarray:
    """A step may give an image any size, so one that was noted counts before the source's."""
    laid_out = np.array([each.canvas for each in geometries(references, options)], np.int64)
    noted = np.stack([numbers(references.stored_height), numbers(references.stored_width)], axis=1)
    return np.where(noted > 0, noted, laid_out)
