"""Decode PNG, with the checks that Pillow leaves out: checksums, and that every row is there."""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from . import budget, losses, png_writer, rejects
from .colour import copy_rows, from_bands, scale_to_bytes, to_pixels, with_channels
from .options import ImageOptions
from .orientation import read_orientation
from .picture import Observed, Picture, Pixels, Samples, Trait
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
# The quick way holds four copies of the samples, so images of more pixels go through Pillow.
_LARGEST_PLAIN = 1 << 22


class Png(NamedTuple):
    height: int
    width: int
    depth: int
    colour: int
    interlaced: bool
    # The first chunk of each type, and the picture data.
    chunks: dict[bytes, memoryview]
    compressed: list[memoryview]
    essentials: list[memoryview]  # the signature, and the whole chunks that decide the pixels
    flawless: bool

    @property
    def bare(self) -> bytes:
        """Without its metadata, in which Pillow finds faults that do not concern the pixels."""
        return b"".join(self.essentials)


def decode(data: bytes, options: ImageOptions) -> Picture:
    png = parse(data, options.max_pixels)
    keepable = (
        options.size is None
        and options.encoding in ("png", "original")
        and png.flawless
        and _needs_no_conversion(png, options)
    )
    samples = _plain_samples(png, keepable)
    observed, bands = Observed(), _SAMPLES[png.colour]
    if samples is not None and png.colour == _GREY:
        pixels = samples
    elif samples is not None and png.colour == _RGB and options.channels != 1:
        pixels = with_channels(samples, 4)
    else:
        if samples is None:
            image, keepable = _load_checked(png, keepable)
        else:
            image = from_bands(samples)
        observed = observed.adding(Trait.DEEP, png.depth == 16)
        if options.channels != 4:
            observed = observed.adding(Trait.BAND_AS_ALPHA, losses.has_band_as_alpha(image, "png"))
        image = with_key_colour(image, png)
        pixels = to_pixels(image, options.channels)
        bands = (1 if png.colour in (_GREY, _GREY_ALPHA) else 3) + image.has_transparency_data
    return Picture(
        pixels,
        png.height,
        png.width,
        orientation_of(png),
        keepable=keepable,
        bands=bands,
        profile=_profile(bytes(png.chunks.get(b"iCCP", b""))),
        observed=observed,
    )


def _plain_samples(png: Png, keepable: bool) -> Pixels | None:
    """The samples of an ordinary 8-bit file, in half of Pillow's time. None for any other file.

    Inflating is most of the work, and libdeflate does it twice as fast as libpng's zlib. So libpng
    gets the inflated rows in stored blocks, and only undoes their filters.
    """
    if (
        png.depth != 8
        or png.colour == _PALETTE
        or png.interlaced
        or not png.flawless
        or b"tRNS" in png.chunks
        or png.height * png.width > _LARGEST_PLAIN
        or max(png.height, png.width) > _LIBPNG_LONGEST_SIDE
    ):
        return None
    channels, compressed = _SAMPLES[png.colour], b"".join(png.compressed)
    size = png.height * (1 + png.width * channels)
    try:
        if keepable:  # TensorFlow will inflate this very file with zlib, which is the stricter
            inflater = zlib.decompressobj()
            rows: bytes | bytearray = inflater.decompress(compressed, size + 1)
            if not inflater.eof or inflater.unused_data:
                return None
        else:
            rows = imagecodecs.deflate_decode(compressed, out=size)
        if len(rows) != size:
            return None
        stored = imagecodecs.deflate_encode(rows, level=0)
        file = png_writer.file_of(png.height, png.width, 8, channels, stored)
        return np.atleast_3d(imagecodecs.png_decode(file))
    except (zlib.error, imagecodecs.DeflateError, imagecodecs.PngError):
        return None


def _load_checked(png: Png, keepable: bool) -> tuple[Image.Image, bool]:
    """Any file in 8 bits, and whether it can still be kept."""
    image = load(png)
    # Counting rows means inflating twice. A last row that was written to proves they all came.
    last_row = copy_rows(image, png.height - 1, 1).tobytes()
    if keepable or png.interlaced or not any(last_row):
        keepable &= check_rows(png)
    if image.mode == "I;16":
        image = Image.fromarray(scale_to_bytes(np.asarray(image), 0, 65535))
    return image, keepable


def read_samples(png: Png) -> Samples | None:
    """None unless it has 16 bits. Of those, Pillow keeps only 8 in colour."""
    if png.depth < 16:
        return None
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
        intact = png_writer.crc32(whole[4:-4]) == int.from_bytes(whole[-4:])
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
    return Png(height, width, depth, colour, interlace == 1, chunks, compressed, bare, flawless)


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
    return read_orientation(bytes(png.chunks[b"eXIf"])) if b"eXIf" in png.chunks else 1


@lru_cache(maxsize=8)  # a dataset has few profiles, and one can take longer than a small picture
def _profile(chunk: bytes) -> bytes:
    """The chunk has a name, a byte for the method of compression, and the profile."""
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
