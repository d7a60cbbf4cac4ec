"""Decode JPEG with libjpeg-turbo, no larger than the output needs."""

import io

import numpy as np
import simplejpeg
from PIL import Image, JpegImagePlugin

from . import jpeg_damage, rejects
from .colour import to_pixels
from .geometry import lay_out, upright_size
from .jpeg_segments import BASELINE, EXTENDED, PROGRESSIVE, Header, read_header
from .options import ImageOptions
from .picture import Picture, Pixels

_ORDINARY = (BASELINE, EXTENDED, PROGRESSIVE)
_ARITHMETIC = (0xC9, 0xCA)
_LOSSLESS = 0xC3


def decode(data: bytes, options: ImageOptions) -> Picture:
    header = read_header(data)
    _check(header, options.max_pixels)
    shrink = _shrink_factor(header, options)
    try:
        pixels, clean = _with_turbo(data, header, options.channels, shrink, strict=True), True
    except ValueError:
        (pixels, shrink), clean = _second_look(data, header, options.channels, shrink), False
    keepable = (
        clean
        and header.process in _ORDINARY
        and options.channels != 4
        and (
            header.components == options.channels
            or (header.components == 1 and options.encoding == "original")
        )
    )
    return Picture(pixels, header.height, header.width, header.orientation, 1 / shrink, keepable)


def _check(header: Header, max_pixels: int) -> None:
    if header.process not in (*_ORDINARY, *_ARITHMETIC, _LOSSLESS):
        raise rejects.unsupported("jpeg", "hierarchical or lossless arithmetic coding")
    if header.bits != 8:
        raise rejects.unsupported("jpeg", f"{header.bits} bits per sample")
    if header.components not in (1, 3, 4):
        raise rejects.unsupported("jpeg", f"{header.components} colour components")
    rejects.check_size("jpeg", header.height, header.width, max_pixels)


def _shrink_factor(header: Header, options: ImageOptions) -> int:
    """How far the decoder may shrink and still leave the filter twice the pixels it puts out."""
    if options.size is None or options.filter in ("nearest", "tf-bilinear"):
        return 1
    if header.process == _LOSSLESS or min(header.height, header.width) < 32:
        return 1
    box, size, _ = lay_out(*upright_size(header.height, header.width, header.orientation), options)
    room = min(box.height / size[0], box.width / size[1]) / 2
    # The other eighths have no SIMD code, and are slower than the next size up.
    return 8 if room >= 8 else 4 if room >= 4 else 2 if room >= 2 else 1


def _with_turbo(data: bytes, header: Header, channels: int, shrink: int, strict: bool) -> Pixels:
    if header.components == 4:
        space = "CMYK"
    else:
        space = "GRAY" if 1 in (channels, header.components) else "RGBA"
    rows, columns = -(-header.height // shrink), -(-header.width // shrink)
    pixels: Pixels = simplejpeg.decode_jpeg(
        data,
        space,
        min_height=rows if shrink > 1 else 0,
        min_width=columns if shrink > 1 else 0,
        strict=strict,
    )
    if space == "CMYK":
        # Adobe's programs store ink inverted, and other writers have followed them.
        inks = Image.frombytes("CMYK", (columns, rows), pixels.tobytes(), "raw", "CMYK;I")
        return to_pixels(inks, channels)
    return pixels


def _second_look(data: bytes, header: Header, channels: int, shrink: int) -> tuple[Pixels, int]:
    """Decode a file that the strict decoder refused, if its picture is whole after all."""
    parts = jpeg_damage.essential_parts(data, header)
    tidy = jpeg_damage.join(parts)
    try:
        return _with_turbo(tidy, header, channels, shrink, strict=True), shrink
    except ValueError as error:
        complaint = str(error)

    def lenient(stream: bytes) -> Pixels:
        try:
            if "extraneous bytes" in complaint:
                return _with_turbo(stream, header, channels, shrink, strict=False)
            return to_pixels(JpegImagePlugin.JpegImageFile(io.BytesIO(stream)), channels)
        except (ValueError, OSError, SyntaxError):
            raise rejects.corrupt("jpeg", "its data does not decode") from None

    # TurboJPEG knows only the common chroma layouts, and converts no colours in lossless files.
    if "subsampling" in complaint or header.process == _LOSSLESS:
        complaint, shrink = "", 1
    elif "extraneous bytes" not in complaint:
        raise rejects.corrupt("jpeg", complaint.rpartition(": ")[2])
    pixels = lenient(tidy)
    if not np.array_equal(pixels, lenient(jpeg_damage.join(parts, padded=True))):
        raise rejects.corrupt("jpeg", "part of its picture data is missing")
    jpeg_damage.check_scans(parts, header)
    return pixels, shrink
