"""A sample of a version's examples, each reduced to a few numbers and short texts.

An example is in the sample if a hash of its content is below a limit, and the limit follows from
the number of examples. So the sample does not depend on the workers, nor on the refreshes that led
to the version. Whole rows are kept, since inverted labels show only beside the other columns.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from .. import _storage as storage
from .._runtime.arrays import Hashes
from .._versions import Version

SAMPLE = "index/_sample.parquet"

# Floats with NaN for a gap, or `str` objects with "" for a gap.
Values = NDArray[Any]
# By column, every value that it has had. None if there are too many to call them categories.
Categories = dict[str, list[str] | None]

_MOST_ROWS, _LEAST_ROWS = 4096, 256
_MOST_CELLS = 1 << 18


@dataclass(frozen=True)
class Sample:
    keys: Hashes
    labels: Values  # as the index has them, or None
    columns: dict[str, Values] = field(default_factory=dict)
    images: dict[str, Values] = field(default_factory=dict)  # height, width, format, brightness

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, rows: NDArray[Any]) -> "Sample":
        """By a mask, or by positions."""
        columns = {name: values[rows] for name, values in self.columns.items()}
        images = {name: values[rows] for name, values in self.images.items()}
        return Sample(self.keys[rows], self.labels[rows], columns, images)

    @classmethod
    def joined(cls, parts: Sequence["Sample"]) -> "Sample":
        """The rows of samples that have the same columns, in the order of their keys."""
        if not (parts := [part for part in parts if len(part)]):
            return cls(np.zeros(0, np.uint64), np.zeros(0, object))
        whole = cls(
            np.concatenate([part.keys for part in parts]),
            np.concatenate([part.labels for part in parts]),
            {name: np.concatenate([p.columns[name] for p in parts]) for name in parts[0].columns},
            {name: np.concatenate([p.images[name] for p in parts]) for name in parts[0].images},
        )
        return whole.take(np.argsort(whole.keys))


def greatest_key(examples: int, columns: int) -> int:
    """The limit for a sample of so many examples.

    It moves in powers of two, so that a few deletions call for no example that was not sampled.
    """
    rows = min(_MOST_ROWS, max(_LEAST_ROWS, _MOST_CELLS // max(1, columns)))
    return 2**64 - 1 >> (max(0, examples - 1) // rows).bit_length()


def is_text(values: Values) -> bool:
    return bool(values.dtype == object)


def are_gaps(values: Values) -> NDArray[np.bool_]:
    return np.asarray(values == "" if is_text(values) else np.isnan(values))


def without_gaps(values: Values) -> Values:
    return values[~are_gaps(values)]


def sample_bytes(sample: Sample, categories: Categories) -> bytes:
    arrays = {"key": pa.array(sample.keys), "label": pa.array(sample.labels, pa.string())}
    for kind, group in (("column", sample.columns), ("image", sample.images)):
        for name, values in group.items():
            arrays[f"{kind}/{name}"] = pa.array(values, pa.string() if is_text(values) else None)
    table = pa.table(arrays, metadata={"categories": json.dumps(categories, sort_keys=True)})
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", use_dictionary=False, write_statistics=False)
    return bytes(sink.getvalue())


def read_sample(version: Version) -> tuple[Sample, Categories]:
    file = pq.ParquetFile(pa.BufferReader(storage.read(version.path(SAMPLE))))
    table = file.read(use_threads=False)
    arrays = {name: table[name].to_numpy() for name in table.schema.names}
    groups = (dict(_under(prefix, arrays)) for prefix in ("column/", "image/"))
    categories = json.loads(table.schema.metadata[b"categories"])
    return Sample(arrays["key"], arrays["label"], *groups), categories


def _under(prefix: str, arrays: Mapping[str, Values]) -> Iterator[tuple[str, Values]]:
    return (
        (n.removeprefix(prefix), values) for n, values in arrays.items() if n.startswith(prefix)
    )
