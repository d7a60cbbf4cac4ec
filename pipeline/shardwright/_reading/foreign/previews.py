"""A record in a form that is short, and fit for JSON."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shardwright_transforms._errors import DataError
from shardwright_transforms._foreign.contents import parse_record, recognise, tensor_values
from shardwright_transforms._model.schema import Feature

_VALUES = 16
_CHARACTERS = 200


def preview(payload: bytes, name: str, known: Mapping[str, Feature]) -> dict[str, Any]:
    """`name` is for a record without keys, and `known` has a dataset's features by key."""
    kind, message = parse_record(payload)
    if message is None:
        return {"features": {} if kind == "empty" else {name: _listed([payload])}}
    stored = message.context.feature
    features = {key: _feature(stored[key]) for key in sorted(stored)}
    for key in features.keys() & known.keys():
        if known[key].encoding == "raw":
            try:
                array = known[key]._decode(stored)
            except DataError:
                continue  # shown as the bytes that it is
            features[key]["values"] = [_array("raw", known[key].dtype, array.shape, array.ravel())]
    lists = {
        key: {"length": len(steps.feature), "values": list(map(_feature, steps.feature[:_VALUES]))}
        for key, steps in sorted(message.feature_lists.feature_list.items())
    }
    return {"features": features} | ({"feature_lists": lists} if lists else {})


def _feature(feature: Any) -> dict[str, Any]:
    kind = feature.WhichOneof("kind")
    values = getattr(feature, kind).value if kind else []
    if kind == "float_list":
        return _listed(np.array(values[:_VALUES], np.float32)) | {"length": len(values)}
    return _listed(values)


def _listed(values: Any) -> dict[str, Any]:
    return {"length": len(values), "values": [_value(value) for value in values[:_VALUES]]}


def _value(value: Any, nested: bool = False) -> Any:
    if isinstance(value, bytes):
        return _string(value, nested)
    if isinstance(value, np.floating):
        # By way of its text, so that a float32 shows as 0.1 and not as 0.10000000149.
        return float(str(value)) if math.isfinite(value) else str(value)
    if isinstance(value, np.complexfloating):
        return str(value)
    return value.item() if isinstance(value, np.generic) else value


def _string(data: bytes, nested: bool) -> Any:
    content = recognise(data)
    if content.kind in ("text", "empty"):
        text = data.decode()
        if len(text) <= _CHARACTERS:
            return text
        return {"content": "text", "bytes": len(data), "start": text[:_CHARACTERS]}
    if content.kind == "image":
        shape = list(content.shape)
        return {"content": "image", "bytes": len(data), "format": content.form, "shape": shape}
    if content.kind == "tensor" and not nested:
        return _array("tensor", content.form, content.shape, tensor_values(data, content.form))
    return {"content": "raw", "bytes": len(data), "start": data[:_VALUES].hex()}


def _array(content: str, dtype: str, shape: Sequence[int], flat: Any) -> dict[str, Any]:
    values = [_value(value, nested=True) for value in flat[:_VALUES]]
    return {"content": content, "dtype": dtype, "shape": list(shape), "values": values}
