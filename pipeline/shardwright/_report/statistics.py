"""What a sample of the main split holds: its channels, its columns and its first rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright_transforms._model.kinds.images import decode_pixels
from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._model.order_values import time_text
from shardwright_transforms._model.schema import ANNOTATED_TASKS, IMAGE_ENCODINGS, Feature, Schema
from shardwright_transforms._steps.images import picture_options
from shardwright_transforms._versions import Version

from .census import Census, Place, main_split, per_class
from .fetching import Example, fetch

_COLUMNS = 200
_SHOWN_COLUMNS = 40
_SHOWN_ROWS = 8
_BINS = 24
_VALUES = 200_000_000  # after this many, the sample ends
_LEAST_EXAMPLES = 48
_KEPT_VALUES = 8_000_000
_PIXELS = 1 << 20  # of one image
_CHANNELS = {1: ("grey",), 3: ("red", "green", "blue"), 4: ("red", "green", "blue", "alpha")}


@dataclass
class Measures:
    split: str
    examples: int = 0
    channels: list[dict[str, Any]] = field(default_factory=list)
    white: int | None = None  # the value that `scale=True` takes to 1
    columns: list[dict[str, Any]] = field(default_factory=list)
    more_columns: int = 0
    headings: list[str] = field(default_factory=list)
    rows: list[list[str | None]] = field(default_factory=list)
    by_class: dict[int, list[Place]] = field(default_factory=dict)


def has_bands(manifest: Manifest, feature: Feature) -> bool:
    """Whether an image's channels are measured bands, and not grey or colours with alpha."""
    options = picture_options(manifest, feature.name)
    return bool(options and options.all_bands and options.channels not in (1, 3))


def picture_of(manifest: Manifest) -> Feature | None:
    """The input to show as images: a declared one, or else bytes in a picture's shape."""
    schema = manifest.schema
    declared = [f for f in schema.inputs if f.image or f.encoding in IMAGE_ENCODINGS]
    for feature in declared or [f for f in schema.inputs if f.dtype == "uint8"]:
        is_usual = len(feature.shape) == 3 and feature.shape[2] in _CHANNELS
        if len(feature.shape) == 2 or is_usual or has_bands(manifest, feature):
            return feature
    return None


def measure(version: Version, census: Census) -> Measures:
    manifest = version.manifest
    schema, result = manifest.schema, Measures(main_split(manifest))
    labelled, picture = manifest.splits[result.split].labelled, picture_of(manifest)
    features = column_features(manifest, picture, labelled)
    result.more_columns = max(0, len(features) - _COLUMNS)
    flags = {f.name for f in schema if f.shape == () and f.name.endswith("_missing")}
    allowance = max(1, _KEPT_VALUES // max(1, len(features[:_COLUMNS]) * len(census.sample)))
    columns = [_Column(feature, flags, allowance) for feature in features[:_COLUMNS]]
    channels, work = _Channels(), 0
    for place, example in fetch(version, census.sample):
        result.examples += 1
        for column in columns:
            work += column.add(example)
        if picture:
            stored = example[picture.name]
            pixels = decode_pixels(picture, stored.item()) if stored.dtype == object else stored
            channels.add(pixels)
            work += pixels.size
            for number in class_ids(schema, example) if labelled and manifest.classes else ():
                if len(picked := result.by_class.setdefault(number, [])) < per_class(manifest):
                    picked.append(place)
        if work > _VALUES and result.examples >= _LEAST_EXAMPLES:
            break
    result.channels = channels.summary(bool(picture and has_bands(manifest, picture)))
    result.white = {"uint8": 255, "uint16": 65535}.get(picture.dtype) if picture else None
    result.columns = [column.summary() for column in columns]
    if columns:
        shown, first = columns[:_SHOWN_COLUMNS], census.first[:_SHOWN_ROWS]
        named = labelled and bool(manifest.classes)
        result.headings = ["class"] * named + [column.feature.name for column in shown]
        for _, row in sorted(fetch(version, first), key=lambda pair: first.index(pair[0])):
            label = [label_text(manifest, row)] if named else []
            result.rows.append([*label, *(cell_text(column.feature, row) for column in shown)])
    return result


def class_ids(schema: Schema, example: Example) -> list[int]:
    if schema.task in ANNOTATED_TASKS:  # their classes belong to objects or pixels
        return []
    if label := schema._with_role("label"):
        return [int(number) for number in example[label.name].ravel()]
    hot = schema._with_role("one_hot")
    return np.flatnonzero(example[hot.name]).tolist() if hot else []


def label_text(manifest: Manifest, example: Example) -> str:
    if manifest.classes:
        ids = class_ids(manifest.schema, example)
        return ", ".join(manifest.classes[n] for n in ids if 0 <= n < len(manifest.classes))
    label = manifest.schema._with_role("label")
    return _cell(example[label.name]) if label else ""


def row_text(schema: Schema, example: Example) -> str:
    """The first few inputs, by which a reader can find the row in its table."""
    cells = [f"{f.name[:24]} = {_value_text(f, example)[:40]}" for f in schema.inputs[:4]]
    return ", ".join(cells) + ", …" * (len(schema.inputs) > 4)


def number_text(value: Any) -> str:
    if isinstance(value, int | np.integer | np.bool_):
        return str(int(value))
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


def column_features(manifest: Manifest, picture: Feature | None, labelled: bool) -> list[Feature]:
    names = {feature.name for feature in manifest.schema}
    target = manifest.schema._with_role("label") if labelled and not manifest.classes else None
    return ([target] if target else []) + [
        feature
        for feature in manifest.schema.inputs
        if feature != picture
        and feature.encoding not in IMAGE_ENCODINGS
        and not (feature.name.endswith("_missing") and feature.name[:-8] in names)
    ]


def _value_text(feature: Feature, example: Example) -> str:
    if not feature.date:
        return _cell(example[feature.name])
    is_gap = example.get(f"{feature.name}_missing")
    return "" if is_gap else time_text(example[feature.name].item())


def cell_text(feature: Feature, example: Example) -> str | None:
    """None where the table had no value."""
    flag = example.get(f"{feature.name}_missing")
    is_gap = flag is not None and flag.ndim == 0 and flag
    return None if is_gap else _value_text(feature, example)


def _cell(values: NDArray[Any]) -> str:
    texts = [
        value[:400].decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
        for value in values.ravel()[:4]
    ]
    return texts[0] if values.ndim == 0 else f"[{', '.join(texts)}{', …' * (values.size > 4)}]"


class _Channels:
    def __init__(self) -> None:
        self.count = 0
        self.mean: Any = 0.0
        self.squares: Any = 0.0

    def add(self, pixels: NDArray[Any]) -> None:
        if not pixels.size or pixels.dtype.kind == "c":
            return
        flat = pixels.reshape(-1, pixels.shape[2] if pixels.ndim == 3 else 1)
        flat = flat[:: 1 + len(flat) // _PIXELS]
        if flat.dtype.kind == "f":  # NaN marks a gap in a measurement
            flat = flat[np.isfinite(flat).all(axis=1)]
        values, count = flat.T.astype(np.float64, order="C"), len(flat)
        if not count:
            return
        with np.errstate(all="ignore"):
            # Joined from each image's own deviations, which loses no digits to a large mean.
            mean = values.mean(axis=1)
            values -= mean[:, None]
            step, share = mean - self.mean, count / (self.count + count)
            self.squares += np.einsum("ij,ij->i", values, values) + step**2 * self.count * share
            self.mean += step * share
        self.count += count

    def summary(self, are_bands: bool) -> list[dict[str, Any]]:
        if not self.count:
            return []
        count = len(self.mean)
        names = [f"band {n + 1}" for n in range(count)] if are_bands else _CHANNELS[count]
        rows = zip(names, self.mean, self.squares / self.count, strict=True)
        return [{"name": name, "mean": mean, "deviation": v**0.5} for name, mean, v in rows]


class _Column:
    """Of a large array, `allowance` values from each example stand for the rest."""

    def __init__(self, feature: Feature, flags: set[str], allowance: int) -> None:
        self.feature = feature
        self.flag = f"{feature.name}_missing" if f"{feature.name}_missing" in flags else None
        self.allowance = allowance
        self.values: list[NDArray[Any]] = []
        self.missing = 0
        self.thinned = False

    def add(self, example: Example) -> int:
        values = example[self.feature.name].ravel()
        if self.flag and example[self.flag]:
            self.missing += 1
        elif (step := -(-len(values) // self.allowance)) > 1:
            self.values.append(values[len(self.values) % step :: step].copy())
            self.thinned = True
        else:
            self.values.append(values)
        return len(values)

    def summary(self) -> dict[str, Any]:
        values: Any = np.concatenate(self.values) if self.values else np.zeros(0)
        base = {"feature": self.feature, "missing": self.missing, "thinned": self.thinned}
        if self.feature.dtype == "string":
            return base | _texts(values.tolist())
        values = np.abs(values) if values.dtype.kind == "c" else values
        finite = values[np.isfinite(values)]
        return base | {"not_finite": len(values) - len(finite)} | _numbers(finite)


def _texts(values: Sequence[bytes]) -> dict[str, Any]:
    counts = Counter(values)
    common = [(_cell(np.array(text, object)), n / len(values)) for text, n in counts.most_common(3)]
    return {"distinct": len(counts), "common": common}


def _numbers(values: NDArray[Any]) -> dict[str, Any]:
    if not len(values):
        return {}
    # Long integers differ in digits that a float lacks, and the largest floats overflow.
    origin = values.min() if values.dtype.kind in "iu" and values.min() > 0 else False
    wide = (values - origin if origin else values).astype(np.float64)
    scale = float(np.abs(wide).max()) or 1.0
    scaled = wide / scale
    bins = ((scaled - scaled.min()) / (np.ptp(scaled) or 1) * _BINS).astype(int).clip(0, _BINS - 1)
    return {
        "least": values.min(),
        "most": values.max(),
        "mean": scaled.mean() * scale + float(origin),
        "deviation": scaled.std() * scale,
        "histogram": np.bincount(bins, minlength=_BINS).tolist(),
    }
