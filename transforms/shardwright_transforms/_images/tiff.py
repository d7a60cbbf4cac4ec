"""Decode the first page of a TIFF: ordinary pictures with Pillow, and the rest with tifffile."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, TiffImagePlugin, features
from PIL.ExifTags import Base as Tag

from . import budget, libtiff, rejects
from .colour import count_bands, from_bands, full_range, scale_to_bytes
from .options import ImageOptions
from .orientation import upright
from .picture import Observed, Range, Samples, Trait
from .samples import colours_and_alpha, range_of
from .silence import silenced

_UNSIGNED, _SIGNED = 1, 2
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2
_SEPARATE_PLANES = 2
_NOT_ALPHA = 0
_REDUCED = 1
# libtiff hands over samples in this machine's byte order, which Pillow forgets for these.
_NATIVE_RAW_MODES = {"F;32BF": "F;32NF", "I;32BS": "I;32NS", "I;16BS": "I;16NS"}


def load(data: bytes, options: ImageOptions) -> tuple[Image.Image, Observed]:
    """In eight bits, and upright."""
    with silenced:
        tags = _checked_directory(data, options.max_pixels)
        bits = tags.get(Tag.BitsPerSample, (1,))[0]
        needs_float = bits > 16 or tags.get(Tag.SampleFormat, (_UNSIGNED,))[0] != _UNSIGNED
        observed = Observed().adding(Trait.DEEP, bits > 8 or needs_float)
        observed = observed.adding(Trait.NEEDS_FLOAT, needs_float)
        bands = tags.get(Tag.SamplesPerPixel, 1)
        channels = 3 if options.drops_fourth_band else options.channels
        if channels == 4 and _is_fourth_band_unnamed(tags):  # Pillow would drop it
            image, observed = None, observed._replace(bands=bands)
        else:
            image = _with_pillow(data, tags, bits)
        samples = (
            _deep_grey(image, tags, bits) if image else _with_tifffile(data, options.max_pixels)
        )
    if samples:
        image, guessed = _to_bytes(samples, tags, channels)
        observed = observed._replace(guessed_range=guessed)
        image.info["icc_profile"] = tags.get(Tag.InterColorProfile)
    assert image is not None
    is_dropped = _has_unnamed_bands(tags) and count_bands(image) < bands
    return image, observed.adding(Trait.BANDS_DROPPED, is_dropped)


def read_samples(data: bytes, options: ImageOptions) -> Samples | None:
    """None if 8-bit colour holds all that the file does."""
    with silenced:
        tags = _checked_directory(data, options.max_pixels)
        bits = tags.get(Tag.BitsPerSample, (1,))[0]
        is_numbers = bits > 8 or tags.get(Tag.SampleFormat, (_UNSIGNED,))[0] != _UNSIGNED
        is_plain = bits == 8 and tags.get(Tag.PhotometricInterpretation) in (_BLACK_IS_ZERO, _RGB)
        if is_numbers or (is_plain and (options.all_bands or _has_unnamed_bands(tags))):
            return _with_tifffile(data, options.max_pixels, options.all_bands)
    return None


def _has_unnamed_bands(tags: Mapping[int, Any]) -> bool:
    """Whether it has bands that are neither colours nor alpha."""
    model = tags.get(Tag.PhotometricInterpretation)
    extra = tags.get(Tag.SamplesPerPixel, 1) - (3 if model == _RGB else 1)
    is_unnamed = extra > 1 or tags.get(Tag.ExtraSamples) == (_NOT_ALPHA,)
    return model in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB) and is_unnamed


def _is_fourth_band_unnamed(tags: Mapping[int, Any]) -> bool:
    is_alpha = (tags.get(Tag.ExtraSamples) or (_NOT_ALPHA,))[0] != _NOT_ALPHA
    return _has_unnamed_bands(tags) and tags.get(Tag.SamplesPerPixel, 1) >= 4 and not is_alpha


def _with_tifffile(data: bytes, max_pixels: int, all_bands: bool = False) -> Samples:
    from . import tiff_samples  # slow to import

    return tiff_samples.read(data, max_pixels, all_bands)


def _deep_grey(image: Image.Image, tags: Mapping[int, Any], bits: int) -> Samples | None:
    """The samples, if Pillow did not bring them to eight bits."""
    number = tags.get(Tag.SampleFormat, (_UNSIGNED,))[0]
    if image.mode[0] not in "IF" and (image.mode, number) != ("L", _SIGNED):
        return None
    values = np.atleast_3d(np.asarray(image))
    # Pillow has no modes for these two types, and wraps half of their range round.
    if (bits, number) == (32, _UNSIGNED):
        values = values.view(np.uint32)
    elif (bits, number) == (8, _SIGNED):
        values = values.view(np.int8)
    return Samples(values, full_range=full_range(values.dtype, bits))


def _checked_directory(data: bytes, max_pixels: int) -> Mapping[int, Any]:
    tags = _first_directory(data)
    _check(data, tags, max_pixels)
    return tags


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
    starts = tags.get(Tag.StripOffsets) or tags.get(Tag.TileOffsets, ())
    lengths = tags.get(Tag.StripByteCounts) or tags.get(Tag.TileByteCounts, ())
    if any(start + length > len(data) for start, length in zip(starts, lengths, strict=False)):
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
    separate = tags.get(Tag.PlanarConfiguration) == _SEPARATE_PLANES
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


def _to_bytes(
    samples: Samples, tags: Mapping[int, Any], channels: int
) -> tuple[Image.Image, Range | None]:
    """The upright image, and black and white if they had to be guessed."""
    colour, alpha = colours_and_alpha(samples, channels)
    black, white = limits = range_of(colour, samples)
    if tags.get(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO:
        black, white = white, black
    planes = [scale_to_bytes(colour, black, white)]
    if alpha is not None:
        planes.append(scale_to_bytes(alpha, *range_of(alpha, samples)))
    image = from_bands(upright(np.dstack(planes), samples.orientation))
    return image, None if samples.full_range else limits
