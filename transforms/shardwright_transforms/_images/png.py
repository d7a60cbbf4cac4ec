"""Decode PNG, with the checks that Pillow leaves out: checksums, and that every row is there."""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from . import budget, losses, rejects
from .colour import copy_rows, scale_to_bytes, to_pixels
from .options import ImageOptions
from .orientation import read_orientation
from .picture import Observed, Picture, Samples, Trait
from .pillow_settings import own_pillow_settings
from .silence import silenced

_GREY, _RGB, _PALETTE, _GREY_ALPHA, _RGBA = 0, 2, 3, 4, 6
_SAMPLES = {_GREY: 1, _RGB: 3, _PALETTE: 1, _GREY_ALPHA: 2, _RGBA: 4}
_DEPTHS = {_GREY: (1, 2, 4, 8, 16), _PALETTE: (1, 2, 4, 8)}
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
# First row, first column, row step and column step of each interlacing pass.
_ADAM7 = (
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
)
_LIBPNG_LONGEST_SIDE = 1_000_000
# Deflate expands at most about a thousandfold, so this bounds the memory of a check.
_INFLATE_STEP = 1 << 14
_LARGEST_PROFILE = 1 << 24


class Png(NamedTuple):
    height: int
    width: int
    depth: int
    colour: int
    interlaced: bool
    # The first chunk of each type, and the picture data.
    chunks: dict[bytes, memoryview]
    compressed: list[memoryview]
    # The file without its metadata, in which Pillow finds faults that do not concern the pixels.
    bare: bytes
    flawless: bool


def decode(data: bytes, options: ImageOptions) -> Picture:
    png = parse(data, options.max_pixels)
    image = load(png)
    keepable = (
        options.size is None
        and options.encoding in ("png", "original")
        and png.flawless
        and _needs_no_conversion(png, options)
    )
    # Counting rows means inflating twice. A last row that was written to proves they all came.
    last_row = copy_rows(image, png.height - 1, 1).tobytes()
    if keepable or png.interlaced or not any(last_row):
        keepable &= check_rows(png)
    if image.mode == "I;16":
        image = Image.fromarray(scale_to_bytes(np.asarray(image), 0, 65535))
    observed = Observed().adding(Trait.DEEP, png.depth == 16)
    if options.channels != 4:
        observed = observed.adding(Trait.BAND_AS_ALPHA, losses.has_band_as_alpha(image, "png"))
    image = with_key_colour(image, png)
    return Picture(
        to_pixels(image, options.channels),
        png.height,
        png.width,
        orientation_of(png),
        keepable=keepable,
        bands=(1 if png.colour in (_GREY, _GREY_ALPHA) else 3) + image.has_transparency_data,
        profile=_profile(png),
        observed=observed,
    )


def read_samples(png: Png) -> Samples | None:
    """None unless it has 16 bits. Of those, Pillow keeps only 8 in colour."""
    if png.depth < 16:
        return None
    import imagecodecs

    check_rows(png)
    try:
        with silenced:
            values = np.atleast_3d(imagecodecs.png_decode(png.bare))
    except (imagecodecs.PngError, ValueError):
        raise rejects.undecodable("png") from None
    # A key colour comes as one more band. It is no measurement, so the values stay as they are.
    bands = _SAMPLES[png.colour]
    return Samples(values[..., :bands], bands in (2, 4), (0, 65535), orientation_of(png))


def load_numbers(data: bytes, max_pixels: int) -> tuple[Image.Image | NDArray[Any], int]:
    """Palette indices or samples as the file has them, and its orientation."""
    png = parse(data, max_pixels)
    if deep := read_samples(png):
        return deep.values, deep.orientation
    check_rows(png)
    image = load(png)
    if png.colour == _GREY and png.depth in (2, 4):  # Pillow stretches these to 8 bits
        return np.asarray(image) // (255 // (2**png.depth - 1)), orientation_of(png)
    return image, orientation_of(png)


def parse(data: bytes, max_pixels: int) -> Png:
    chunks: dict[bytes, memoryview] = {}
    compressed: list[memoryview] = []
    bare, flawless, previous = [memoryview(data)[:8]], True, b""
    for name, whole in _chunks(data):
        content = whole[8:-4]
        intact = zlib.crc32(whole[4:-4]) == int.from_bytes(whole[-4:])
        if name in _PIXEL_CHUNKS:
            if not intact:
                raise rejects.corrupt("png", f"wrong checksum in its {name.decode()} chunk")
            bare.append(whole)
        # libpng stops at a critical chunk that is unknown or out of place.
        if name == b"IDAT":
            flawless &= not compressed or previous == name
            compressed.append(content)
        elif name[:1].isupper():
            flawless &= name in _PIXEL_CHUNKS and name not in chunks
            flawless &= name != b"PLTE" or (not compressed and len(content) in range(3, 769, 3))
        flawless &= intact and (name == b"IHDR" or bool(chunks))
        if intact:
            chunks.setdefault(name, content)
        previous = name
    if len(chunks.get(b"IHDR", b"")) != 13:
        raise rejects.corrupt("png", "it has no header")
    if b"CgBI" in chunks:
        raise rejects.unsupported("png", "Apple's CgBI coding")
    width, height, depth, colour, *methods, interlace = struct.unpack(">IIBBBBB", chunks[b"IHDR"])
    if colour not in _SAMPLES or depth not in _DEPTHS.get(colour, (8, 16)):
        raise rejects.corrupt("png", f"colour type {colour} with {depth} bits does not exist")
    if any(methods) or interlace > 1:
        raise rejects.corrupt("png", "its header names an unknown method")
    budget.admit("png", height, width, max_pixels)
    if not compressed:
        raise rejects.corrupt("png", "it has no picture data")
    if colour == _PALETTE and not chunks.get(b"PLTE"):
        raise rejects.corrupt("png", "it has no palette")
    return Png(
        height, width, depth, colour, interlace == 1, chunks, compressed, b"".join(bare), flawless
    )


def check_rows(png: Png) -> bool:
    """Whether the data ends with the last row. Raises if it ends sooner: Pillow fills in black."""
    missing = 0
    for top, left, down, across in _ADAM7 if png.interlaced else [(0, 0, 1, 1)]:
        if bits := len(range(left, png.width, across)) * png.depth * _SAMPLES[png.colour]:
            missing += len(range(top, png.height, down)) * (1 + (bits + 7) // 8)
    inflater = zlib.decompressobj()
    try:
        for chunk in png.compressed:
            for start in range(0, len(chunk), _INFLATE_STEP):
                missing -= len(inflater.decompress(chunk[start : start + _INFLATE_STEP]))
                if missing < 0:
                    return False
    except zlib.error:
        raise rejects.undecodable("png") from None
    if missing:
        raise rejects.data_missing("png")
    return inflater.eof and not inflater.unused_data


def load(png: Png, raw_mode: str | None = None) -> Image.Image:
    try:
        with own_pillow_settings("png", png.height * png.width):
            image = PngImagePlugin.PngImageFile(io.BytesIO(png.bare))
            if raw_mode:
                image.tile = [image.tile[0]._replace(args=raw_mode)]
            image.load()
    except (OSError, SyntaxError, ValueError, EOFError, IndexError, struct.error):
        raise rejects.undecodable("png") from None
    if png.colour != _PALETTE:
        image.info.pop("transparency", None)
    return image


def with_key_colour(image: Image.Image, png: Png) -> Image.Image:
    """Make the colour that tRNS names transparent. Pillow gets this right only at 8 bits."""
    key = png.chunks.get(b"tRNS", b"")
    if png.colour not in (_GREY, _RGB) or len(key) != 2 * _SAMPLES[png.colour]:
        return image
    top = 2**png.depth - 1
    wanted = np.frombuffer(key, ">u2") & top
    if png.depth < 16:
        samples = np.asarray(image.convert("L") if image.mode == "1" else image) // (255 // top)
    elif png.colour == _GREY:
        samples = np.asarray(load(png))
    else:
        # Pillow keeps one byte of each sample. Told the other byte order, it keeps the other.
        samples = np.asarray(image, np.uint16) << 8 | np.asarray(load(png, "RGB;16L"))
    visible = (np.atleast_3d(samples) != wanted).any(axis=2)
    image = image.convert("RGBA")
    image.putalpha(Image.fromarray(visible))
    return image


def orientation_of(png: Png) -> int:
    return read_orientation(bytes(png.chunks.get(b"eXIf", b"")))


def _profile(png: Png) -> bytes:
    """The chunk has a name, a byte for the method of compression, and the profile."""
    if chunk := bytes(png.chunks.get(b"iCCP", b"")):
        with suppress(zlib.error):
            return zlib.decompressobj().decompress(chunk.partition(b"\0")[2][1:], _LARGEST_PROFILE)
    return chunk


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    start, name = 8, b""
    while name != b"IEND":
        name = data[start + 4 : start + 8]
        end = start + 12 + int.from_bytes(data[start : start + 4])
        if end > len(data) and b"IEND\xae\x42\x60\x82" not in data[start:]:
            raise rejects.truncated("png")
        if end > len(data) or not name.isalpha():
            raise rejects.corrupt("png", "a chunk has the wrong length")
        yield name, memoryview(data)[start:end]
        start = end


def _needs_no_conversion(png: Png, options: ImageOptions) -> bool:
    if png.depth == 16 or b"tRNS" in png.chunks or b"acTL" in png.chunks:
        return False
    if max(png.height, png.width) > _LIBPNG_LONGEST_SIDE:
        return False
    if options.encoding == "original":
        # Readers widen these to the channels they are asked for, and lose nothing.
        widens = {1: (_GREY,), 3: (_GREY, _RGB, _PALETTE), 4: (_RGB, _RGBA)}
        return png.colour in widens[options.channels]
    return png.depth == 8 and png.colour == {1: _GREY, 3: _RGB, 4: _RGBA}[options.channels]
