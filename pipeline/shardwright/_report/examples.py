"""A few chosen examples of any kind of dataset, ready to be shown."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from shardwright_transforms._model.schema import Feature
from shardwright_transforms._versions import Version

from .census import Place
from .fetching import fetch
from .gallery import Thumbnails
from .overlays import Drawing, Palette, drawing, frame_aspect, is_annotated
from .statistics import cell_text, column_features, label_text

_MOST_COLUMNS = 30
_BYTES_PER_PIXEL = 0.4  # of a thumbnail's square


class Shown(NamedTuple):
    drawing: Drawing | None  # its picture, with any boxes and masks
    cells: list[str | None]  # its other inputs
    label: str


def examples(version: Version, places: Sequence[Place], side: int) -> dict[str, Any]:
    """`shown` has those that could be reached, by place."""
    manifest = version.manifest
    thumbnails, palette = Thumbnails(manifest, side), Palette(manifest)
    features = column_features(manifest, thumbnails.feature, labelled=False)
    shown = {}
    for place, example in fetch(version, places):
        drawn, most = None, int(side**2 * _BYTES_PER_PIXEL)
        if thumbnails.feature and (picture := thumbnails.make(example, place, most)):
            drawn = Drawing(picture, [], 0)
            if is_annotated(manifest):
                drawn = drawing(manifest, example, picture, palette)
        cells = [cell_text(feature, example) for feature in features[:_MOST_COLUMNS]]
        shown[place] = Shown(drawn, cells, label_text(manifest, example))
    return {
        "shown": shown,
        "has_pictures": thumbnails.feature is not None,
        "aspect": frame_aspect([each.drawing for each in shown.values() if each.drawing]),
        "headings": [_heading(feature) for feature in features[:_MOST_COLUMNS]],
        "more_columns": len(features[_MOST_COLUMNS:]),
    }


def _heading(feature: Feature) -> str:
    """Only an array's first values are shown, so its shape is too."""
    sides = ", ".join("?" if side is None else str(side) for side in feature.shape)
    return f"{feature.name} ({sides})" if sides else feature.name
