"""What is measured of an example: which features, and how each becomes numbers or a text."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc

from .._model.hashing import mix
from .._model.keys import example_hashes
from .._model.references import References
from .._model.schema import Feature, Schema
from .._model.source import Layout
from .._records.columns import Column
from .._runtime.arrays import Hashes, Numbers, numbers
from .sample import Sample, Values

MOST_CATEGORIES = 256
TEXT_BYTES = 80

_MOST_COLUMNS = 2048
_MOST_ELEMENTS = 256  # of a vector that is measured element by element
_AVERAGED = 1024  # values of a larger array
_KEY_SALT = 0x5A3  # so that a sample is no part of any one bucket


@dataclass(frozen=True)
class Measures:
    features: tuple[tuple[Feature, tuple[str, ...]], ...] = ()  # each with its columns' names
    has_pictures: bool = False
    has_classes: bool = False
    label_name: str = "label"

    @classmethod
    def of(
        cls, schema: Schema, layout: Layout, has_pictures: bool, has_classes: bool
    ) -> "Measures":
        label_name, features, room = layout.label_name or "label", [], _MOST_COLUMNS
        target = schema._with_role("label") if schema.task == "regress" else None
        for feature in (*filter(None, [target]), *schema.inputs):
            is_flag = feature.name.endswith("_missing") and feature.name[:-8] in schema
            if not is_flag and feature.name not in layout.files:
                names = _names(feature, label_name if feature is target else feature.name)
                if 0 < len(names) <= room:
                    features.append((feature, names))
                    room -= len(names)
        return cls(tuple(features), has_pictures, has_classes, label_name)

    @property
    def names(self) -> list[str]:
        return [name for _, names in self.features for name in names]

    @property
    def texts(self) -> list[str]:
        return [f.name for f, _ in self.features if f.dtype == "string"]

    def described(self, rows: References, keys: Hashes, columns: dict[str, Values]) -> Sample:
        """Add to the features' values what the references know."""
        labels = np.array(
            rows.label.to_pylist() if self.has_classes else [None] * len(rows), object
        )
        images = {}
        if self.has_pictures:
            images = {
                "height": _floats(rows.source_height),
                "width": _floats(rows.source_width),
                "format": np.array(rows.source_format.fill_null("").to_pylist(), object),
                "brightness": _floats(rows.brightness),
            }
        return Sample(keys, labels, columns, images)

    def values(self, columns: Mapping[str, Column], rows: Numbers) -> dict[str, Values]:
        """Of some rows of a block."""
        found: dict[str, Values] = {}
        for feature, names in self.features:
            column, flag = columns[feature.name], columns.get(f"{feature.name}_missing")
            if feature.dtype == "string":
                found[names[0]] = np.array(_short(column.values.take(rows)), object)
                continue
            cells = _numbers(column, rows, feature, len(names))
            if flag is not None and len(flag.values) in (len(flag), len(flag) * len(names)):
                is_gap = flag.values.reshape(len(flag), -1)[rows] != 0
                cells = np.where(is_gap, np.nan, cells)
            cells[~np.isfinite(cells)] = np.nan
            found |= dict(zip(names, cells.T, strict=True))
        return found


def sample_keys(rows: References) -> Hashes:
    """Identical inputs get different keys, so that they are sampled one by one."""
    return mix(mix(example_hashes(rows), _KEY_SALT), numbers(rows.occurrence).astype(np.uint64))


def count_categories(texts: Any) -> Counter[str] | None:
    """None for more values, or longer ones, than a category has."""
    for some in (texts[: 2 * MOST_CATEGORIES], texts):  # the first few spare free text the rest
        counts = pc.value_counts(some)
        if len(counts) > MOST_CATEGORIES:
            return None
    if (pc.max(pc.binary_length(counts.field(0))).as_py() or 0) > TEXT_BYTES:
        return None
    found = Counter[str]()
    for text, count in zip(_short(counts.field(0)), counts.field(1).to_pylist(), strict=True):
        found[text] += count
    return found


def _names(feature: Feature, name: str) -> tuple[str, ...]:
    if feature.encoding not in ("list", "raw", "tensor") or feature.dtype.startswith("complex"):
        return ()
    if feature.shape == ():
        return (name,)
    if feature.dtype == "string" or feature._size == 0:
        return ()
    if _is_short_vector(feature):
        return tuple(f"{name}[{n}]" for n in range(feature._size or 0))
    return (f"{name} (mean)",)


def _is_short_vector(feature: Feature) -> bool:
    return len(feature.shape) <= 1 and (feature._size or np.inf) <= _MOST_ELEMENTS


def _numbers(column: Column, rows: Numbers, feature: Feature, width: int) -> Values:
    """A row for each example, as precise as the stored values and no more."""
    with np.errstate(all="ignore"):
        if feature._size is not None:
            table = column.values.reshape(len(column), feature._size)
            cells = table[rows, :: _stride(feature._size)].astype(feature.dtype).astype(np.float64)
            return np.array(cells if _is_short_vector(feature) else cells.mean(1, keepdims=True))
        means, offsets = np.full((len(rows), width), np.nan), column.offsets
        for at, (start, stop) in enumerate(zip(offsets[rows], offsets[rows + 1], strict=True)):
            if stop > start:
                some = column.values[start : stop : _stride(stop - start)]
                means[at] = some.astype(feature.dtype).mean(dtype=np.float64)
        return means


def _stride(size: int) -> int:
    """It is no multiple of 2 or 3, so that it meets every channel of a picture."""
    return 1 if size <= 2 * _AVERAGED else size // _AVERAGED // 6 * 6 + 5


def _short(texts: Any) -> list[str]:
    starts = pc.binary_slice(texts, 0, TEXT_BYTES).to_pylist()
    return [text.decode(errors="replace") for text in starts]


def _floats(values: Any) -> Values:
    return np.array(values.to_numpy(zero_copy_only=False), np.float64)
