"""Decode the first page of a TIFF to eight bits, upright."""

import io
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, TiffImagePlugin, features
from PIL.ExifTags import Base as Tag

from .._runtime.process_state import SharedChange, ignoring_warnings
from . import budget, libtiff, rejects, tiff_arrays
from .colour import guess_range, scale_to_bytes
from .orientation import upright

_UNSIGNED, _SIGNED = 1, 2
_WHITE_IS_ZERO = 0
_REDUCED = 1
# libtiff hands over samples in this machine's byte order, which Pillow forgets for these.
_NATIVE_RAW_MODES = {"F;32BF": "F;32NF", "I;32BS": "I;32NS", "I;16BS": "I;16NS"}


@contextmanager
def _silence_pillow() -> Iterator[None]:
    """Pillow remarks on odd tags. They are harmless, or the file is rejected with a reason."""
    logger, handler = logging.getLogger(TiffImagePlugin.__name__), logging.NullHandler()
    logger.addHandler(handler)
    try:
        with ignoring_warnings(module=r"PIL\.TiffImagePlugin"):
            yield
    finally:
        logger.removeHandler(handler)


_silenced = SharedChange(_silence_pillow)


def load(data: bytes, max_pixels: int) -> Image.Image:
    with _silenced:
        return _load(data, max_pixels)


def _load(data: bytes, max_pixels: int) -> Image.Image:
    tags = _first_directory(data)
    _check(data, tags, max_pixels)
    bits = tags.get(Tag.BitsPerSample, (1,))[0]
    image = _with_pillow(data, tags, bits)
    if image is None:
        pixels = _to_bytes(tiff_arrays.read(data, tags), tags, bits)
        pixels = upright(pixels, tags.get(Tag.Orientation, 1))
        return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)

    number = tags.get(Tag.SampleFormat, (_UNSIGNED,))[0]
    if image.mode[0] not in "IF" and (image.mode, number) != ("L", _SIGNED):
        return image
    samples = np.atleast_3d(np.asarray(image))
    # Pillow has no modes for these two types, and wraps half of their range round.
    if (bits, number) == (32, _UNSIGNED):
        samples = samples.view(np.uint32)
    elif (bits, number) == (8, _SIGNED):
        samples = samples.view(np.int8)
    return Image.fromarray(_to_bytes(samples, tags, bits)[..., 0])


def _first_directory(data: bytes) -> Mapping[int, Any]:
    big = b"+" in data[2:4]
    if len(data) < 16:
        raise rejects.truncated("tiff")
    if data[3:4] == b"+":
        raise rejects.unsupported("tiff", "the big-endian BigTIFF header")
    tags = TiffImagePlugin.ImageFileDirectory_v2(data[: 16 if big else 8])
    # Most writers put the directory last, so it is the first thing that a cut file loses.
    count = data[tags.next : tags.next + (8 if big else 2)]
    entries = int.from_bytes(count, "little" if data[:2] == b"II" else "big")
    if tags.next + 2 + entries * (20 if big else 12) > len(data):
        raise rejects.truncated("tiff")
    file = io.BytesIO(data)
    file.seek(tags.next)
    tags.load(file)
    return tags


def _check(data: bytes, tags: Mapping[int, Any], max_pixels: int) -> None:
    if Tag.DNGVersion in tags or (Tag.SubIFDs in tags and tags.get(Tag.NewSubfileType) == _REDUCED):
        raise rejects.unsupported("tiff", "a camera's raw data behind a preview")
    budget.admit("tiff", tags.get(Tag.ImageLength, 0), tags.get(Tag.ImageWidth, 0), max_pixels)
    if Tag.TileWidth in tags:
        # A tile is decoded whole, however small the image is.
        rejects.check_size(
            "tiff", tags[Tag.TileLength], tags[Tag.TileWidth], max(max_pixels, 2**24)
        )
    if any(start + length > len(data) for start, length in tiff_arrays.blocks(tags)):
        raise rejects.truncated("tiff")
    compression = tags.get(Tag.Compression, 1)
    if compression not in TiffImagePlugin.COMPRESSION_INFO or (
        compression != 1 and not features.check_codec("libtiff")
    ):
        raise rejects.unsupported("tiff", f"compression scheme {compression}")


def _with_pillow(data: bytes, tags: Mapping[int, Any], bits: int) -> Image.Image | None:
    """The loaded image, or None for a layout that Pillow refuses or would turn into noise."""
    try:
        image = TiffImagePlugin.TiffImageFile(io.BytesIO(data))
    except SyntaxError:
        return None
    separate = tags.get(Tag.PlanarConfiguration) == tiff_arrays.SEPARATE_PLANES
    if separate and (image.mode == "LA" or (bits > 8 and not image.use_load_libtiff)):
        return None
    first = image.tile[0]
    if not image.use_load_libtiff:
        boxes = [tile.extents for tile in image.tile if tile.extents]
        covered = sum((right - left) * (bottom - top) for left, top, right, bottom in boxes)
        if covered < image.height * image.width:
            raise rejects.data_missing("tiff")  # Pillow would leave the rest black
    elif isinstance(first.args, tuple) and first.args[0] in _NATIVE_RAW_MODES:
        image.tile = [first._replace(args=(_NATIVE_RAW_MODES[first.args[0]], *first.args[1:]))]
    with libtiff.decoding_errors() as errors:
        image.load()
    if errors:
        raise rejects.undecodable("tiff")
    return image


def _to_bytes(samples: NDArray[Any], tags: Mapping[int, Any], bits: int) -> NDArray[np.uint8]:
    colours = 3 if samples.shape[2] >= 3 else 1
    colour, alpha = samples[..., :colours], samples[..., colours:]
    black, white = _range(colour, bits)
    if tags.get(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO:
        black, white = white, black
    return np.dstack(
        [scale_to_bytes(colour, black, white), scale_to_bytes(alpha, *_range(alpha, bits))]
    )


def _range(samples: NDArray[Any], bits: int) -> tuple[float, float]:
    if bits > 16 or samples.dtype.kind == "f":
        return guess_range(samples)
    lowest = -(1 << bits - 1) if samples.dtype.kind == "i" else 0
    return lowest, lowest + (1 << bits) - 1
