"""A block of columns as framed records, in the dtypes and shapes of their features."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._records.columns import Column
from .._records.examples import (
    Framed,
    Stored,
    example_lengths,
    frame_examples,
    frame_payloads,
    lengths_of,
)
from .._records.framing import FRAMING_BYTES
from .schema import Feature, Schema


def frame_block(schema: Schema, columns: Mapping[str, Column]) -> list[Framed]:
    """The records of a block, for each of the schema's streams."""
    stored = _stored(schema, columns)
    if schema.record == "example":
        return [frame_examples(stored)]
    return [frame_payloads(stored[feature.key].payloads) for feature in schema]


def framed_bytes(schema: Schema, columns: Mapping[str, Column]) -> int:
    """The size of what `frame_block` would give. It does not look inside encoded images."""
    stored = _stored(schema, columns)
    if schema.record == "example":
        streams = [example_lengths(stored)]
    else:
        streams = [lengths_of(stored[feature.key].payloads) for feature in schema]
    return sum(int(lengths.sum()) + FRAMING_BYTES * len(lengths) for lengths in streams)


def _stored(schema: Schema, columns: Mapping[str, Column]) -> dict[str, Stored]:
    stored: dict[str, Stored] = {}
    for feature in schema:
        stored |= feature._kind.encode(feature, columns[feature.name])
    return stored


def conform(feature: Feature, column: Column) -> Column:
    """The column in the feature's dtype and shape. Only floats may be rounded on the way."""
    return Column(_cast(feature, column.values), _reshape(feature, column.shapes))


def _cast(feature: Feature, values: Any) -> Any:
    if isinstance(values, np.ndarray) == (feature.dtype == "string"):
        held = values.dtype.name if isinstance(values, np.ndarray) else "text"
        raise feature._error(f"{held} cannot be stored as {feature.dtype}. Declare another dtype.")
    if feature.dtype == "string" or values.dtype == feature.dtype:
        return values
    if values.dtype.kind == "c" and not feature.dtype.startswith("complex"):
        raise feature._error(f"complex numbers cannot be stored as {feature.dtype}.")
    with np.errstate(all="ignore"):
        cast = values.astype(feature.dtype)
        if cast.dtype.kind in "fc" and values.dtype.kind in "fc":
            lost = np.isinf(cast) & ~np.isinf(values)
        else:
            lost = (cast.astype(values.dtype) != values) | (cast != values)
    if lost.any():
        value = values[lost.argmax()]
        raise feature._error(f"{feature.dtype} cannot hold {value}. Declare a wider dtype.")
    return cast


def _reshape(feature: Feature, shapes: NDArray[np.int64]) -> NDArray[np.int64]:
    wanted = np.array([-1 if size is None else size for size in feature.shape], np.int64)
    if shapes.shape[1] == len(wanted) and ((shapes == wanted) | (wanted < 0)).all():
        return shapes
    sizes = shapes.prod(axis=1)
    free = sizes // max(1, wanted[wanted >= 0].prod())
    result = np.where(wanted < 0, free[:, None], wanted)
    wrong = (result.prod(axis=1) != sizes) | ((wanted < 0).sum() > 1)
    if wrong.any():
        found = tuple(shapes[wrong.argmax()].tolist())
        raise feature._error(f"an example of shape {found} does not fit {feature.shape}.")
    return result
