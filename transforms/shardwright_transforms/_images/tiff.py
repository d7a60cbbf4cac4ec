"""Decode the first page of a TIFF to eight bits, upright."""

import io
import logging
import sys
import warnings

import numpy as np
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base as Tag

from . import libtiff, rejects
from .colour import guess_range, scale_to_bytes

# Pillow remarks on odd tags. They are harmless, or the file is rejected with a reason.
warnings.filterwarnings("ignore", module=r"PIL\.TiffImagePlugin", category=UserWarning, append=True)
logging.getLogger(TiffImagePlugin.__name__).addHandler(logging.NullHandler())

_SIGNED, _FLOAT = 2, 3
_WHITE_IS_ZERO = 0
_SEPARATE_PLANES = 2
_REDUCED = 1


def load(data: bytes, max_pixels: int) -> Image.Image:
    image = _open(data)
    tags = image.tag_v2
    if Tag.DNGVersion in tags or (Tag.SubIFDs in tags and tags.get(Tag.NewSubfileType) == _REDUCED):
        raise rejects.unsupported("tiff", "a camera's raw data behind a preview")
    rejects.check_size("tiff", image.height, image.width, max_pixels)
    if Tag.TileWidth in tags:
        rejects.check_size(
            "tiff", tags[Tag.TileLength], tags[Tag.TileWidth], max(max_pixels, 2**24)
        )
    offsets = tags.get(Tag.StripOffsets) or tags.get(Tag.TileOffsets, ())
    lengths = tags.get(Tag.StripByteCounts) or tags.get(Tag.TileByteCounts, ())
    if any(start + length > len(data) for start, length in zip(offsets, lengths, strict=False)):
        raise rejects.truncated("tiff")

    bits = tags.get(Tag.BitsPerSample, (1,))[0]
    _correct_plan(image, bits)
    with libtiff.decoding_errors() as errors:
        image.load()
    if errors:
        raise rejects.undecodable("tiff")
    return _to_eight_bits(image, bits)


def _open(data: bytes) -> TiffImagePlugin.TiffImageFile:
    # Most writers put the directory last, so it is the first thing that a cut file loses.
    pointer = data[8:16] if b"+" in data[2:4] else data[4:8]
    directory = int.from_bytes(pointer, "little" if data[:2] == b"II" else "big")
    if len(data) < max(16, directory + 14):
        raise rejects.truncated("tiff")
    try:
        return TiffImagePlugin.TiffImageFile(io.BytesIO(data))
    except SyntaxError as error:
        if "pixel mode" in str(error) or "samples per pixel" in str(error):
            raise rejects.unsupported(
                "tiff", "this sample layout (such as 64 bits, floats in colour or extra bands)"
            ) from None
        raise


def _correct_plan(image: TiffImagePlugin.TiffImageFile, bits: int) -> None:
    """Mend the cases in which Pillow would return noise, or black, without a word."""
    tags, first = image.tag_v2, image.tile[0]
    width, height = tags[Tag.ImageWidth], tags[Tag.ImageLength]
    assert isinstance(first.args, tuple)
    if image.use_load_libtiff:
        # libtiff has already put the samples into this machine's byte order.
        native = {"F;32BF": "F;32NF", "I;32BS": "I;32NS", "I;16BS": "I;16NS"}
        if sys.byteorder == "little" and first.args[0] in native:
            image.tile = [first._replace(args=(native[first.args[0]], *first.args[1:]))]
        return
    covered = sum((t[2] - t[0]) * (t[3] - t[1]) for _, t, *_ in image.tile if t)
    if covered < width * height:
        raise rejects.data_missing("tiff")
    if tags.get(Tag.PlanarConfiguration) == _SEPARATE_PLANES and bits == 16:
        # Pillow's own reader takes separate planes for 8-bit ones. libtiff does not.
        raw_mode = "I;16N" if image.mode.startswith("I;16") else f"{image.mode};16N"
        arguments = (raw_mode, "raw", False, tags.offset)
        image.tile = [
            first._replace(
                codec_name="libtiff", extents=(0, 0, width, height), offset=0, args=arguments
            )
        ]
        image.use_load_libtiff = True


def _to_eight_bits(image: TiffImagePlugin.TiffImageFile, bits: int) -> Image.Image:
    number = image.tag_v2.get(Tag.SampleFormat, (1,))[0]
    if image.mode[0] not in "IF" and (image.mode, number) != ("L", _SIGNED):
        return image
    samples = np.asarray(image)
    black: float
    white: float
    if bits == 32:
        # Pillow has no unsigned 32-bit mode, and wraps the upper half round.
        samples = samples if number in (_SIGNED, _FLOAT) else samples.view(np.uint32)
        black, white = guess_range(samples)
    elif number == _SIGNED:
        samples = samples.view(np.int8) if bits == 8 else samples
        black, white = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    else:
        black, white = 0, 2**bits - 1
    if image.tag_v2.get(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO:
        black, white = white, black
    return Image.fromarray(scale_to_bytes(samples, black, white))
