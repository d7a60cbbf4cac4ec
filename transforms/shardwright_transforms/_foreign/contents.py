"""What a record is, and what a byte string holds, as far as the bytes themselves prove."""

import io
import math
import re
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._records.protos import DecodeError, SequenceExample, TensorProto
from .._records.tensors import DTYPES

_EMPTY_EXAMPLES = (b"", b"\n\0", b"\x12\0", b"\n\0\x12\0")
_DTYPES = {number: name for name, number in DTYPES.items()} | {14: "bfloat16"}
_VALUE_FIELDS = {
    "float32": "float_val",
    "float64": "double_val",
    "string": "string_val",
    "complex64": "scomplex_val",
    "complex128": "dcomplex_val",
    "int64": "int64_val",
    "bool": "bool_val",
    "float16": "half_val",
    "bfloat16": "half_val",
    "uint32": "uint32_val",
    "uint64": "uint64_val",
}
_MAX_RANK = 32
_SIGNATURES = {
    b"\xff\xd8\xff": "jpeg",
    b"\x89PN": "png",
    b"GIF": "gif",
    b"BM": "bmp",
    b"RIF": "webp",
    b"II*": "tiff",
    b"MM\0": "tiff",
}
_CONTROL = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1a\x1c-\x1f]")


class Content(NamedTuple):
    kind: str  # "image", "tensor", "text", "raw" or "empty"
    form: str = ""  # an image's format, or a tensor's dtype
    shape: tuple[int, ...] = ()
    deep: bool = False  # an image of more than 8 bits


_EMPTY, _TEXT, _RAW = Content("empty"), Content("text"), Content("raw")


def parse_record(payload: bytes) -> tuple[str, Any]:
    """The record's kind, with its message if it has one. An `empty` one could be of any kind."""
    if payload in _EMPTY_EXAMPLES:
        return "empty", None
    if payload[0] in b"\n\x12":
        try:
            # An `Example` has the bytes of a `SequenceExample` that has only its context.
            message = SequenceExample.FromString(payload)
        except DecodeError:
            return "bytes", None
        if message.feature_lists.feature_list:
            return "sequence_example", message
        if message.context.feature:
            return "example", message
    return ("tensor" if _tensor(payload) else "bytes"), None


def byte_strings(payload: bytes) -> Iterator[tuple[str, list[bytes]]]:
    """Each key's byte strings. A record without keys is its own only string."""
    message = parse_record(payload)[1]
    if message is None:
        yield "", [payload]
        return
    found: dict[str, list[bytes]] = {}
    for key, feature in message.context.feature.items():
        found[key] = list(feature.bytes_list.value)
    for key, steps in message.feature_lists.feature_list.items():
        found.setdefault(key, []).extend(v for s in steps.feature for v in s.bytes_list.value)
    yield from sorted(found.items())


def recognise(data: bytes) -> Content:
    if not data:
        return _EMPTY
    if found := _tensor(data) or _image(data):
        return found
    if _CONTROL.search(data):
        return _RAW
    try:
        data.decode()
    except UnicodeDecodeError:
        return _RAW
    return _TEXT


def claimed_format(data: bytes) -> str | None:
    return _SIGNATURES.get(data[:3]) or _SIGNATURES.get(data[:2])


def tensor_values(data: bytes, dtype: str) -> NDArray[Any]:
    """A recognised tensor's values, flat. TensorFlow repeats the last if there are too few."""
    message = TensorProto.FromString(data)
    stored = "uint16" if dtype in ("float16", "bfloat16") else dtype
    listed = list(getattr(message, _VALUE_FIELDS.get(dtype, "int_val")))
    if dtype == "string":
        return np.array(listed, object)
    if message.tensor_content:
        values = np.frombuffer(message.tensor_content, stored)
    elif dtype.startswith("complex"):
        values = np.array(listed[: len(listed) // 2 * 2], np.float64).view(np.complex128)
    else:
        values = np.array(listed).astype(stored)
    if dtype == "bfloat16":
        return (values.astype(np.uint32) << 16).view(np.float32)
    return values.view(np.float16) if dtype == "float16" else values


def _tensor(data: bytes) -> Content | None:
    if data[0] != 0x08 or data[2:3] != b"\x12":  # the dtype, then the shape
        return None
    try:
        message = TensorProto.FromString(data)
    except DecodeError:
        return None
    dtype, dims = _DTYPES.get(message.dtype), message.tensor_shape.dim
    if dtype is None or len(dims) > _MAX_RANK or any(dim.size < 0 for dim in dims):
        return None
    shape = tuple(dim.size for dim in dims)
    size, held = math.prod(shape), len(message.tensor_content)
    if held and dtype != "string":
        fits = held == size * (2 if dtype == "bfloat16" else np.dtype(dtype).itemsize)
    else:
        held = len(getattr(message, _VALUE_FIELDS.get(dtype, "int_val")))
        fits = 0 < held <= size * (1 + dtype.startswith("complex")) or held == size == 0
    return Content("tensor", dtype, shape) if fits else None


def _image(data: bytes) -> Content | None:
    kind = claimed_format(data)
    if kind is None:
        return None
    from PIL import Image

    from .._images import MAX_PIXELS
    from .._images.pillow_settings import own_pillow_settings

    try:
        with warnings.catch_warnings(action="ignore"), own_pillow_settings(kind, MAX_PIXELS):
            image = Image.open(io.BytesIO(data), formats=[kind.upper()])
            alpha, grey = image.has_transparency_data, Image.getmodebase(image.mode) == "L"
    except Exception:  # Pillow's readers raise many kinds, and each means that it is no image
        return None
    shape = (image.height, image.width, 4 if alpha else 1 if grey else 3)
    return Content("image", kind, shape, kind == "png" and data[24:25] == b"\x10")
