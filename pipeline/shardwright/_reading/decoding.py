"""One feature's stored values as tensors. The twin of `Feature._decode`."""

import math
from typing import Any

import numpy as np

from shardwright_transforms._model.schema import IMAGE_ENCODINGS, Feature

from .._running.tensorflow_import import import_tensorflow

tf = import_tensorflow()

_LIST_DTYPES = {"bytes_list": tf.string, "float_list": tf.float32, "int64_list": tf.int64}
# `decode_raw` lacks these two.
_SIGNED = {"uint32": tf.int32, "uint64": tf.int64}


def stored_spec(feature: Feature) -> Any:
    """What `tf.io.parse_example` finds under the feature's key."""
    if feature.encoding != "list":
        return tf.io.FixedLenFeature([], tf.string)
    dtype = _LIST_DTYPES[feature._list_kind]
    if feature._size:
        return tf.io.FixedLenFeature(feature.shape, dtype)
    return tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)


def decodes_in_batches(feature: Feature) -> bool:
    """Whether it is plain values, of which only the first axis may vary."""
    rest = feature.shape[1:]
    return feature.encoding in ("list", "raw") and all(rest) and feature.shape[:1] != (0,)


def decode_batch(feature: Feature, stored: Any) -> Any:
    """A column with the feature's dtype and shape, ragged if its first axis varies."""
    if feature._size and feature.encoding == "list":
        return _cast(stored, feature)
    if feature._size:
        values = tf.reshape(_raw(stored, feature), [-1, *feature.shape])
        return tf.ensure_shape(values, [stored.shape[0], *feature.shape])
    row = math.prod(side or 0 for side in feature.shape[1:])
    if feature.encoding == "list":
        values, lengths = _cast(stored.values, feature), stored.row_lengths()
    else:
        values = _raw(tf.strings.reduce_join(stored), feature)
        lengths = tf.cast(tf.strings.length(stored), tf.int64) // np.dtype(feature.dtype).itemsize
    values = tf.reshape(values, [-1, *feature.shape[1:]])
    lengths = tf.ensure_shape(lengths // row, stored.shape[:1])
    return tf.RaggedTensor.from_row_lengths(values, lengths, validate=False)


def decode_one(feature: Feature, stored: Any, shape: Any | None) -> Any:
    """One example's value. `shape` is what its `shape_key` holds."""
    if feature.encoding in IMAGE_ENCODINGS:
        value = _image(stored, feature)
    elif feature.encoding == "tensor":
        value = tf.io.parse_tensor(stored, feature.dtype)
    else:
        flat = _raw(stored, feature) if feature.encoding == "raw" else _cast(stored, feature)
        declared = [-1 if side is None else side for side in feature.shape]
        value = tf.reshape(flat, declared if shape is None else shape)
    return tf.ensure_shape(value, feature.shape)


def _cast(values: Any, feature: Feature) -> Any:
    return values if values.dtype == feature.dtype else tf.cast(values, feature.dtype)


def _raw(data: Any, feature: Feature) -> Any:
    values = tf.io.decode_raw(data, _SIGNED.get(feature.dtype, feature.dtype))
    return tf.bitcast(values, feature.dtype) if feature.dtype in _SIGNED else values


def _image(data: Any, feature: Feature) -> Any:
    channels = feature.shape[-1] or 3
    if feature.encoding == "png" or channels == 4:
        return tf.io.decode_png(
            data, channels, tf.uint16 if feature.dtype == "uint16" else tf.uint8
        )
    # The default method is more than a grey level from every other reader. This op reads PNG too.
    return tf.io.decode_jpeg(data, channels, dct_method="INTEGER_ACCURATE")
