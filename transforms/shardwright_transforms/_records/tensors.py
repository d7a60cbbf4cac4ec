"""The bytes of `tf.io.serialize_tensor`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import DataError
from .wire import prefix, varint

# TensorFlow's DataType numbers.
DTYPES = {
    "float32": 1,
    "float64": 2,
    "int32": 3,
    "uint8": 4,
    "int16": 5,
    "int8": 6,
    "string": 7,
    "complex64": 8,
    "int64": 9,
    "bool": 10,
    "uint16": 17,
    "complex128": 18,
    "float16": 19,
    "uint32": 22,
    "uint64": 23,
}
_NAMES = {number: name for name, number in DTYPES.items()}


def tensor_header(dtype: str, shape: Sequence[int]) -> bytes:
    """What comes before the values: their little-endian bytes, or field 8 once per string."""
    sizes = [b"\x08" + varint(size) if size else b"" for size in shape]
    dims = b"".join(prefix(2, len(size)) + size for size in sizes)
    head = b"\x08" + varint(DTYPES[dtype]) + prefix(2, len(dims)) + dims
    length = 0 if dtype == "string" else math.prod(shape) * np.dtype(dtype).itemsize
    return head + prefix(4, length) if length else head


def serialize_tensor(array: NDArray[Any]) -> bytes:
    """Strings are `bytes` objects."""
    if array.dtype == object:
        strings = (prefix(8, len(each)) + each for each in array.flat)
        return tensor_header("string", array.shape) + b"".join(strings)
    return tensor_header(array.dtype.name, array.shape) + array.tobytes()


def parse_tensor(data: bytes) -> NDArray[Any]:
    """The array that `tf.io.serialize_tensor` was given. Strings are `bytes` objects."""
    from .protos import DecodeError, TensorProto

    try:
        message = TensorProto.FromString(data)
    except DecodeError:
        raise DataError("it is not a serialized tensor") from None
    dtype = _NAMES.get(message.dtype)
    shape = [dim.size for dim in message.tensor_shape.dim]
    if dtype is None or min(shape, default=0) < 0:
        raise DataError("it is not a serialized tensor of a known dtype and shape")
    try:
        if dtype == "string":
            return np.array(list(message.string_val), object).reshape(shape)
        return np.frombuffer(message.tensor_content, dtype).reshape(shape)
    except ValueError:
        raise DataError(f"its values do not fill a {dtype} tensor of shape {shape}") from None
