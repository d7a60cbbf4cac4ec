"""The masks of segmentation records: their form, size and class ids."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from .._errors import DataError
from .._images import png
from .._images.masks import decode_mask
from .._model.labels import label_text
from .._model.masks.summary import summaries
from .._model.masks.table import IGNORE
from .._model.references import References
from .._model.schema import Feature
from .._records.columns import Column

_MAX_PIXELS = 2**30


class MaskChecker:
    """It also counts, for each class, the images that have it."""

    def __init__(self, classes: Sequence[str], feature: Feature) -> None:
        self._classes, self._shape = classes, feature.shape[:2]
        self.images = np.zeros(len(classes), np.int64)

    def check(
        self, columns: Mapping[str, Column], index: References | None
    ) -> Iterator[tuple[int, str]]:
        files = columns["mask"].values.to_pylist()
        sizes = [self._shape] * len(files)
        if "height" in columns and "width" in columns:
            sizes = list(
                zip(
                    columns["height"].values.tolist(), columns["width"].values.tolist(), strict=True
                )
            )
        listed = (
            []
            if index is None
            else list(zip(index.label.to_pylist(), summaries(index), strict=True))
        )
        for position, (file, size) in enumerate(zip(files, sizes, strict=True)):
            try:
                pixels = self._pixels(file, size)
            except DataError as error:
                yield position, f"its mask {error}"
                continue
            present = [number for number in pixels if number != IGNORE]
            self.images[present] += 1
            if listed:
                label, summary = listed[position]
                names = label_text(self._classes[number] for number in present)
                if pixels != summary.pixels or names != (label or "[]"):
                    yield position, "its mask is not the one in the index"

    def _pixels(self, file: bytes, size: tuple[int | None, ...]) -> dict[int, int]:
        """The number with each id."""
        try:
            header, ids = png.parse(file, _MAX_PIXELS), decode_mask(file, _MAX_PIXELS).values
        except DataError as error:
            raise DataError(f"does not decode ({error})") from None
        if (header.depth, header.colour) != (8, 0):
            raise DataError("is not an 8-bit grey PNG")
        for wanted in (size, self._shape):
            if None not in wanted and ids.shape != wanted:
                raise DataError(
                    f"is {ids.shape[0]}x{ids.shape[1]}, and its image {wanted[0]}x{wanted[1]}"
                )
        counts = np.bincount(ids.reshape(-1))
        if (unknown := np.flatnonzero(counts[len(self._classes) : IGNORE])).size:
            raise DataError(f"has the id {unknown[0] + len(self._classes)}, which is no class")
        return {number: int(counts[number]) for number in np.flatnonzero(counts).tolist()}
