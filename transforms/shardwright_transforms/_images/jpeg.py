"""Decode JPEG with libjpeg-turbo, no larger than the output needs."""

import io
import re
from contextlib import suppress

import numpy as np
import simplejpeg
from PIL import Image, JpegImagePlugin

from . import budget, jpeg_huffman, jpeg_streams, rejects, sampling, scratch
from .colour import to_pixels
from .geometry import lay_out, upright_size
from .jpeg_segments import ARITHMETIC, LOSSLESS, PROGRESSIVE, SEQUENTIAL, Header, read_profile
from .options import ImageOptions
from .picture import Picture, Pixels
from .pillow_settings import own_pillow_settings

ORDINARY = (*SEQUENTIAL, PROGRESSIVE)
LONGEST_SIDE = 65500
_SHORT_TAIL = re.compile(r" \d\d? extraneous bytes before marker 0xd9")


def decode(data: bytes, header: Header, options: ImageOptions) -> Picture:
    """The pixels may lie in scratch memory."""
    check_header(header, options.max_pixels)
    shrink = shrink_factor(header, options)
    # Only a sequential file shrinks as it is read. Of any other, the decoder holds it all first.
    saving = shrink**2 if header.process in SEQUENTIAL else 1
    budget.reserve(header.height * header.width // saving)
    try:
        pixels, clean = _with_turbo(data, header, options.channels, shrink, strict=True), True
    except ValueError:
        (pixels, shrink), clean = _second_look(data, header, options.channels, shrink), False
    keepable = (
        clean
        and header.process in ORDINARY
        and options.channels != 4
        and (
            header.components == options.channels
            or (header.components == 1 and options.encoding == "original")
        )
    )
    return Picture(
        pixels,
        header.height,
        header.width,
        header.orientation,
        1 / shrink,
        keepable,
        bands=min(header.components, 3),
        profile=read_profile(data) if header.has_profile else b"",
    )


def check_header(header: Header, max_pixels: int) -> None:
    if header.process not in (*ORDINARY, *ARITHMETIC, LOSSLESS):
        raise rejects.unsupported("jpeg", "hierarchical or lossless arithmetic coding")
    if header.bits != 8:
        raise rejects.unsupported("jpeg", f"{header.bits} bits per sample")
    if header.components not in (1, 3, 4):
        raise rejects.unsupported("jpeg", f"{header.components} colour components")
    rejects.check_size("jpeg", header.height, header.width, max_pixels)
    if max(header.height, header.width) > LONGEST_SIDE:
        raise rejects.unsupported("jpeg", f"a side of more than {LONGEST_SIDE:,} pixels")


def shrink_factor(header: Header, options: ImageOptions) -> int:
    """How far the decoder may shrink and still leave the filter twice the pixels it puts out."""
    if options.size is None or options.filter in sampling.FILTERS:
        return 1
    shorter, longer = sorted((header.height, header.width))
    # The decoder picks its scale from the size we ask for, which is ambiguous for slivers.
    if longer < 4 * min(options.size) or shorter < 32 or header.process == LOSSLESS:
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
        buffer=scratch.borrow(rows * columns * (1 if space == "GRAY" else 4)),
        strict=strict,
    )
    if space == "CMYK":
        # Adobe's programs store ink inverted, and other writers have followed them.
        inks = Image.frombytes("CMYK", (columns, rows), pixels.tobytes(), "raw", "CMYK;I")
        return to_pixels(inks, channels)
    return pixels


def _second_look(data: bytes, header: Header, channels: int, shrink: int) -> tuple[Pixels, int]:
    """Decode a file that the strict decoder refused, if its picture is whole after all."""
    parts = jpeg_streams.essential_parts(data, header)
    if not any(part.intervals for part in parts):
        raise rejects.corrupt("jpeg", "it has no picture data")
    tidy = jpeg_streams.join(parts)
    try:
        return _with_turbo(tidy, header, channels, shrink, strict=True), shrink
    except ValueError as error:
        complaint = str(error)

    # TurboJPEG knows only the common chroma layouts, and converts no colours in lossless files.
    if "subsampling" in complaint or header.process == LOSSLESS:
        return _with_pillow(parts, header, channels), 1
    if "premature end" in complaint:
        raise rejects.data_missing("jpeg")
    if "extraneous bytes" not in complaint:
        raise rejects.corrupt("jpeg", complaint.rpartition(": ")[2])

    with suppress(ValueError):
        trimmed = jpeg_streams.join(jpeg_streams.without_filler(parts))
        return _with_turbo(trimmed, header, channels, shrink, strict=True), shrink
    try:
        pixels = _with_turbo(tidy, header, channels, shrink, strict=False)
    except ValueError:
        raise rejects.undecodable("jpeg") from None
    if header.process in SEQUENTIAL:
        jpeg_huffman.check_scans(parts, header)
    elif not (_SHORT_TAIL.search(complaint) and _only_refines(parts[-1])):
        raise rejects.data_missing("jpeg")
    return pixels, shrink


def _only_refines(scan: jpeg_streams.Part) -> bool:
    """Whether a progressive scan adds just the last bit of the detail, so damage cannot show."""
    return len(scan.intervals) == 1 and scan.content[-3] > 0 and scan.content[-1] == 0x10


def _with_pillow(parts: list[jpeg_streams.Part], header: Header, channels: int) -> Pixels:
    """Pillow hides libjpeg's warnings, so lost data has to be found in other ways."""

    def load(padded: bool) -> Pixels:
        try:
            with own_pillow_settings("jpeg", header.height * header.width):
                image = JpegImagePlugin.JpegImageFile(io.BytesIO(jpeg_streams.join(parts, padded)))
                image.load()
        except (ValueError, OSError, SyntaxError):
            raise rejects.undecodable("jpeg") from None
        return to_pixels(image, channels)

    budget.reserve(header.height * header.width)  # Pillow decodes at the full size
    pixels = load(padded=False)
    if header.process in SEQUENTIAL:
        jpeg_huffman.check_scans(parts, header)
    elif header.process not in ARITHMETIC and not np.array_equal(pixels, load(padded=True)):
        raise rejects.data_missing("jpeg")
    return pixels
