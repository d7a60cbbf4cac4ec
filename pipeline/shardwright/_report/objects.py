"""The objects in a record, and what a sample of the main split says about their boxes."""

import io
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shardwright_transforms._images import MAX_PIXELS
from shardwright_transforms._images.pillow_settings import own_pillow_settings
from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._model.source import NO_LABEL
from shardwright_transforms._versions import Version

from .census import MOST_CLASSES, Census, main_split
from .charts import size_plot
from .fetching import Example, fetch
from .statistics import picture_of

_CORNER_KEYS = [f"image/object/bbox/{name}" for name in ("ymin", "xmin", "ymax", "xmax")]
# COCO's three sizes of object, each with the area in pixels at which it starts.
_SIZES = {"small": 0, "medium": 32**2, "large": 96**2}
_DOTS = 8000  # enough for the rare sizes too, which are the likeliest mistakes
_THIN = 2  # pixels
_MOST_OBJECTS = 2_000_000  # after this many, the sample ends


class Objects(NamedTuple):
    boxes: NDArray[np.float64]  # ymin, xmin, ymax and xmax, from 0 to 1
    names: list[str]
    is_crowd: NDArray[np.bool_]
    difficult: NDArray[np.bool_]


def has_boxes(manifest: Manifest) -> bool:
    """Whether it is a detection dataset, or was built from somebody's detection records."""
    numeric = {feature.key for feature in manifest.schema if feature.dtype.startswith("float")}
    found = manifest.schema.task == "detect" or numeric.issuperset(_CORNER_KEYS)
    return found and picture_of(manifest) is not None


def objects_in(manifest: Manifest, example: Example) -> Objects:
    """Other people's records may lack any key but the corners, and their lists may be uneven."""
    by_key = {feature.key: example[feature.name].ravel() for feature in manifest.schema}
    if manifest.schema.task == "detect":
        boxes = example["boxes"].astype(np.float64)
        ids = example["labels"].tolist()
        names = [manifest.classes[n] if 0 <= n < len(manifest.classes) else str(n) for n in ids]
    else:
        corners = list(zip(*(by_key[key].tolist() for key in _CORNER_KEYS), strict=False))
        boxes = np.array(corners, np.float64).reshape(-1, 4)
        texts, numbers = (by_key.get(f"image/object/class/{key}", ()) for key in ("text", "label"))
        names = [_as_text(each) for each in (texts if len(texts) else numbers)]
    names = (names + ["?"] * len(boxes))[: len(boxes)]
    flags = [
        _flags(by_key.get(f"image/object/{key}", ()), len(boxes)) for key in Objects._fields[2:]
    ]
    return Objects(boxes, names, *flags)


def _as_text(value: Any) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _flags(values: Sequence[Any] | NDArray[Any], count: int) -> NDArray[np.bool_]:
    return np.asarray(values) == 1 if len(values) == count else np.zeros(count, bool)


def measure_boxes(version: Version, census: Census) -> dict[str, Any] | None:
    manifest = version.manifest
    if not has_boxes(manifest):
        return None
    sides: list[NDArray[np.float64]] = []
    names: list[str] = []
    per_image: list[int] = []
    flagged = Counter[str]()
    for _, example in fetch(version, census.sample):
        objects = objects_in(manifest, example)
        extent = objects.boxes[:, 2:] - objects.boxes[:, :2]
        is_inside = ((objects.boxes >= 0) & (objects.boxes <= 1)).all(axis=1)
        is_valid = np.asarray(is_inside & (extent > 0).all(axis=1))
        flagged.update(
            crowds=int(objects.is_crowd.sum()),
            difficult=int(objects.difficult.sum()),
            invalid=int((~is_valid).sum()),
        )
        per_image.append(len(extent))
        sides.append(extent[is_valid] * _stored_size(manifest, example))
        names += [name for name, valid in zip(objects.names, is_valid, strict=True) if valid]
        if len(names) > _MOST_OBJECTS:
            break
    if not sum(per_image):
        return None
    sample = {"split": main_split(manifest), "examples": len(per_image), "flagged": flagged}
    return sample | _crowding(per_image) | _box_sizes(np.concatenate(sides), names)


def with_box_warnings(manifest: Manifest, boxes: dict[str, Any] | None) -> Manifest:
    """A build from other people's records neither takes their boxes for labels nor checks them."""
    if boxes is None:
        return manifest
    warnings = [each for each in manifest.warnings if not each.startswith(NO_LABEL)]
    if invalid := boxes["flagged"]["invalid"]:
        warnings.append(
            f"Boxes with no area, or with corners that are swapped or not from 0 to 1: {invalid:,} "
            f"of the {boxes['total']:,} that were read. They can make a detector's loss NaN."
        )
    return replace(manifest, warnings=tuple(warnings))


@own_pillow_settings("image", MAX_PIXELS)
def _stored_size(manifest: Manifest, example: Example) -> tuple[int, ...]:
    picture = picture_of(manifest)
    assert picture is not None
    stored = example[picture.name]
    if stored.dtype != object:
        return stored.shape[:2]
    if manifest.schema.task == "detect" and "height" in example and "width" in example:
        return int(example["height"]), int(example["width"])
    return Image.open(io.BytesIO(stored.item()), formats=["JPEG", "PNG"]).size[::-1]


def _crowding(per_image: list[int]) -> dict[str, Any]:
    return {
        "total": sum(per_image),
        "fewest": min(per_image),
        "median": int(np.median(per_image)),
        "most": max(per_image),
        "empty": per_image.count(0),
    }


def _box_sizes(sides: NDArray[np.float64], names: list[str]) -> dict[str, Any]:
    """`sides` has each box's height and width in pixels."""
    whole = np.rint(sides).clip(1).astype(int)
    rows_by_name: dict[str, list[int]] = defaultdict(list)
    for row, name in enumerate(names):
        rows_by_name[name].append(row)
    commonest = sorted(rows_by_name.items(), key=lambda pair: (-len(pair[1]), pair[0]))
    counts = np.histogram(sides.prod(axis=1), [*_SIZES.values(), np.inf])[0]
    return {
        "plot": size_plot(Counter(map(tuple, whole.tolist())), _DOTS) if names else None,
        "sizes": dict(zip(_SIZES, counts.tolist(), strict=True)),
        "thin": int((sides.min(axis=1) < _THIN).sum()),
        "counts": {name: len(rows) for name, rows in commonest[:MOST_CLASSES]},
        "median_box": {
            name: np.median(whole[rows], axis=0).round().astype(int).tolist()
            for name, rows in commonest[:MOST_CLASSES]
        },
    }
