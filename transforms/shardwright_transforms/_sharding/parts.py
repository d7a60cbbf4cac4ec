"""Where converted values wait until they are packed.

Images and arrays go to a part, a file of values end to end, and the references carry their
places. Numbers and text are small, so the references carry those themselves.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .. import _storage as storage
from .._model.references import References
from .._model.schema import IMAGE_ENCODINGS, Feature
from .._records.columns import Column, offsets_of, spans
from .._records.tensors import parse_tensor, serialize_tensor
from .._runtime.arrays import ArrowArray, Mask, Numbers, categories, is_set, numbers
from .._storage.spans import read_spans
from .._versions.output import Output


class Span(NamedTuple):
    offset: int
    length: int


Held = Span | int | float | bytes | None

# A carried column is called KIND/FEATURE, so that blocks can be joined whatever types they met.
_TYPES = {"int": pa.int64(), "uint": pa.uint64(), "float": pa.float64(), "text": pa.large_binary()}


def append(part: Output, value: bytes | NDArray[Any]) -> Span:
    """Add an encoded image or an array to a part."""
    start = part.bytes
    part.write(value if isinstance(value, bytes) else serialize_tensor(value))
    return Span(start, part.bytes - start)


def to_carry(rows: Sequence[Mapping[str, Held]]) -> dict[str, ArrowArray]:
    """The columns in which references carry these rows' values."""
    columns: dict[tuple[str, str], list[Any]] = {}

    def put(kind: str, name: str, position: int, value: Any) -> None:
        if (kind, name) not in columns:
            columns[kind, name] = [None] * len(rows)
        columns[kind, name][position] = value

    for position, row in enumerate(rows):
        for name, value in row.items():
            if isinstance(value, Span):
                put("offset", name, position, value.offset)
                put("length", name, position, value.length)
            elif isinstance(value, int):
                put("int" if value < 2**63 else "uint", name, position, int(value))
            elif value is not None:
                put("float" if isinstance(value, float) else "text", name, position, value)
    return {
        f"{kind}/{name}": pa.array(values, _TYPES.get(kind, pa.int64()))
        for (kind, name), values in columns.items()
    }


def held_bytes(references: References) -> Numbers:
    """How much of its part each row takes."""
    names = [name for name in references.carried_names() if name.startswith("length/")]
    sizes = np.zeros(len(references), np.int64)
    return sum((numbers(references.carried(name)) for name in names), sizes)


def load_values(
    references: References, features: Iterable[Feature], folder: str, *, blank_images: bool = False
) -> dict[str, tuple[Column, Mask]]:
    """Each feature's values, and which rows have none.

    With `blank_images`, encoded images have their true lengths but are not read.
    """
    carried, found = set(references.carried_names()), {}
    for feature in features:
        if f"length/{feature.name}" in carried:
            found[feature.name] = _from_parts(references, feature, folder, blank_images)
        else:
            names = [name for kind in _TYPES if (name := f"{kind}/{feature.name}") in carried]
            found[feature.name] = _scalars([*map(references.carried, names)], feature, references)
    return found


def column_of(feature: Feature, values: Sequence[Any]) -> Column:
    """From each example's encoded image or array. None stands for a gap."""
    if feature.encoding in IMAGE_ENCODINGS:
        data = np.frombuffer(b"".join(values), np.uint8)
        return Column.of(spans(data, offsets_of(np.array([*map(len, values)]))), len(values))
    filled = [value for value in values if value is not None and value.size]
    blank = gap_value(feature, 1).arrays()[0]
    # An empty array has no type of its own, and must not widen that of the others.
    dtype = filled[0].dtype if filled else blank.dtype
    arrays = [blank if value is None else value for value in values]
    return Column.from_arrays([each if each.size else each.astype(dtype) for each in arrays])


def gap_value(feature: Feature, count: int) -> Column:
    """What stands for a missing value: NaN, zero, no text or an empty array."""
    shape = (count, *(side or 0 for side in feature.shape))
    if feature.dtype == "string":
        return Column.from_numpy(np.full(shape, b"", object))
    blank = np.nan if np.dtype(feature.dtype).kind in "fc" else 0
    return Column.from_numpy(np.full(shape, blank, feature.dtype))


def _scalars(
    columns: list[ArrowArray], feature: Feature, references: References
) -> tuple[Column, Mask]:
    columns = [values for values in columns if values.null_count < len(values)]
    if not columns:
        return gap_value(feature, len(references)), np.ones(len(references), np.bool_)
    blank: Any
    if columns[0].type == _TYPES["text"]:
        kind, blank = _TYPES["text"], b""
    elif feature.dtype.startswith("float") or _TYPES["float"] in [each.type for each in columns]:
        kind, blank = _TYPES["float"], np.nan if feature.dtype.startswith("float") else 0
    else:
        kind, blank = columns[-1].type, 0
    values = pc.coalesce(*(each.cast(kind, safe=kind != _TYPES["float"]) for each in columns))
    return Column.from_arrow(values.fill_null(blank)), ~is_set(values)


def _from_parts(
    references: References, feature: Feature, folder: str, blank_images: bool
) -> tuple[Column, Mask]:
    offsets = numbers(references.carried(f"offset/{feature.name}"))
    lengths = references.carried(f"length/{feature.name}")
    gaps, lengths = ~is_set(lengths), numbers(lengths)
    if feature.encoding in IMAGE_ENCODINGS and blank_images:
        bounds = offsets_of(lengths)
        return Column.of(spans(np.empty(bounds[-1], np.uint8), bounds), len(lengths)), gaps
    names, codes = categories(references.part)
    members = [np.flatnonzero((codes == code) & ~gaps) for code in range(len(names))]

    def read(code: int) -> list[memoryview]:
        rows = members[code]
        return read_spans(storage.join(folder, names[code]), offsets[rows], lengths[rows])

    values: list[Any] = [None] * len(references)
    reads = storage.overlapped(read, range(len(names)), near=folder)
    for rows, found in zip(members, reads, strict=True):
        for row, data in zip(rows.tolist(), found, strict=True):
            values[row] = data if feature.encoding in IMAGE_ENCODINGS else parse_tensor(bytes(data))
    return column_of(feature, values), gaps
