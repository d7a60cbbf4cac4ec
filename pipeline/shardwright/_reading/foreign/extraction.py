"""Saving the images in some records as files."""

import hashlib
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from numpy.typing import NDArray

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import UsageError
from shardwright_transforms._foreign.contents import (
    byte_strings,
    parse_record,
    recognise,
    tensor_values,
)
from shardwright_transforms._foreign.finding import File
from shardwright_transforms._model.kinds.tensors import decode_tensor
from shardwright_transforms._model.schema import IMAGE_ENCODINGS, Feature

_UNSAFE = re.compile(r"[^A-Za-z0-9_.-]|^[.-]")
_LONGEST_PART = 80


def extract_images(
    files: Iterable[File], folder: str, limit: int | None, known: Mapping[str, Feature]
) -> int:
    """Save the images of the first `limit` records. `known` has a dataset's features by key."""
    records = (
        (file, number, payload)
        for file in files
        for batch in file.batches()
        for number, payload in enumerate(batch, batch.first_record)
    )
    saved = 0
    for file, number, payload in islice(records, limit):
        for key, images in _images(payload, known):
            stem = f"{_safe(file.name)}-{number:06d}" + (f"-{_safe(key)}" if key else "")
            for place, (data, ending) in enumerate(images):
                name = f"{stem}{f'+{place}' if len(images) > 1 else ''}.{ending}"
                _save(storage.join(folder, name), data)
                saved += 1
    return saved


def _images(
    payload: bytes, known: Mapping[str, Feature]
) -> Iterator[tuple[str, list[tuple[bytes, str]]]]:
    for key, values in byte_strings(payload):
        feature = known.get(key)
        if feature and feature.image and feature.encoding not in IMAGE_ENCODINGS:
            message = parse_record(payload)[1]
            if message is not None:
                pixels = feature._decode(message.context.feature)
                yield key, list(_as_png(pixels, feature.scale))
            elif recognise(payload).form == feature.dtype:
                yield key, list(_as_png(decode_tensor(feature, payload), feature.scale))
        else:
            yield key, [image for data in values for image in _in_string(data)]


def _in_string(data: bytes, nested: bool = False) -> Iterator[tuple[bytes, str]]:
    content = recognise(data)
    if content.kind == "image":
        yield data, content.form.replace("jpeg", "jpg")
    elif content.form == "string" and not nested:
        for inner in tensor_values(data, "string"):
            yield from _in_string(inner, nested=True)
    elif content.form == "uint8" and len(content.shape) == 3:
        values = tensor_values(data, "uint8")
        if 0 < len(values) == math.prod(content.shape):
            yield from _as_png(values.reshape(content.shape), scaled=False)


def _as_png(pixels: NDArray[Any], scaled: bool) -> Iterator[tuple[bytes, str]]:
    from ..viewing import as_image

    if (image := as_image(pixels, 1.0 if scaled else None)) is not None:
        file = io.BytesIO()
        image.save(file, "PNG")
        yield file.getvalue(), "png"


def _safe(text: str) -> str:
    """Part of a file's name. Text that had to change gets a hash, so that it stays distinct."""
    safe = _UNSAFE.sub("_", text)[:_LONGEST_PART]
    if safe == text:
        return safe
    return f"{safe}~{hashlib.sha256(text.encode(errors='surrogateescape')).hexdigest()[:8]}"


def _save(path: str, data: bytes) -> None:
    # An exclusive create follows no link, and replaces nothing of the user's.
    if not storage.create_exclusive(path, data):
        found = storage.stat(path)
        if found is None or found.size != len(data) or storage.read(path) != data:
            raise UsageError(f"{path} exists with other content. Extract to an empty folder.")
