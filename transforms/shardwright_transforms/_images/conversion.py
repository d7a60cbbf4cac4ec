"""One file's way from its bytes to a record's: decode, turn upright, resize, encode."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import jpeg, jpeg_writer, png, png_writer, sampling
from .budget import budgeted
from .colour import with_channels
from .formats import identify
from .geometry import Box, decoded_box, lay_out, upright_size
from .jpeg_segments import Header, read_header
from .options import ImageOptions
from .orientation import upright
from .picture import Picture, Pixels
from .resize import resize
from .shortcut import route_for


class Converted(NamedTuple):
    """An image as it is stored. The source's height and width are those of the upright image."""

    data: bytes
    height: int
    width: int
    source_format: str
    source_height: int
    source_width: int
    kept: bool


@budgeted
def convert(image: bytes | Pixels, options: ImageOptions) -> Converted:
    """Decode and check a file, and give what a record stores. Raises `BadInput` for a bad one."""
    data = _as_decodable(image, options)
    if not isinstance(data, bytes):
        kind, picture = _decode(data, options)
    elif (kind := identify(data)) == "jpeg":
        header = read_header(data)
        if converted := _by_shortcut(data, header, options):
            return converted
        picture = jpeg.decode(data, header, options)
    else:
        picture = _decode_as(kind, data, options)
    source = upright_size(picture.height, picture.width, picture.orientation)
    if (
        options.size is None
        and options.encoding in (kind, "original")
        and picture.keepable
        and picture.orientation == 1
    ):
        return Converted(bytes(data), *source, kind, *source, kept=True)
    pixels = _arrange(picture, options)
    if pixels.dtype != np.uint8:
        pixels = np.rint(pixels).astype(np.uint8)
    height, width = pixels.shape[:2]
    return Converted(_encode(pixels, options), height, width, kind, *source, kept=False)


@budgeted
def float_pixels(
    image: bytes | Pixels, options: ImageOptions
) -> tuple[NDArray[np.float32], Converted]:
    """The pixels before encoding, from 0 to 255. Only `tf-bilinear` gives fractions."""
    pixels, converted = _arranged(image, options)
    return pixels.astype(np.float32), converted


@budgeted
def uint8_pixels(image: bytes | Pixels, options: ImageOptions) -> tuple[Pixels, Converted]:
    """The pixels before encoding. They are a copy, since the decoder uses its memory again."""
    pixels, converted = _arranged(image, options)
    whole = pixels if pixels.dtype == np.uint8 else np.rint(pixels)
    return np.array(whole, np.uint8, order="C"), converted


def _arranged(image: bytes | Pixels, options: ImageOptions) -> tuple[NDArray[Any], Converted]:
    kind, picture = _decode(_as_decodable(image, options), options)
    source = upright_size(picture.height, picture.width, picture.orientation)
    pixels = with_channels(_arrange(picture, options), options.channels)
    height, width = pixels.shape[:2]
    return pixels, Converted(b"", height, width, kind, *source, kept=False)


def _as_decodable(image: bytes | Pixels, options: ImageOptions) -> bytes | Pixels:
    """Pixels change their number of channels by way of a PNG file, just as a file's would."""
    if isinstance(image, bytes) or image.shape[2] == options.channels:
        return image
    return png_writer.encode(np.ascontiguousarray(image))


def _by_shortcut(data: bytes, header: Header, options: ImageOptions) -> Converted | None:
    route = route_for(header, options) if options.size else None
    if route is None:
        return None
    try:
        route.decode(data)
    except ValueError:
        return None
    route.resize()
    return Converted(route.encode(), *route.size, "jpeg", header.height, header.width, False)


def _decode(data: bytes | Pixels, options: ImageOptions) -> tuple[str, Picture]:
    if not isinstance(data, bytes):
        height, width, channels = data.shape
        padded = np.ascontiguousarray(with_channels(data, 1 if channels == 1 else 4))
        return "pixels", Picture(padded, height, width)
    kind = identify(data)
    return kind, _decode_as(kind, data, options)


def _decode_as(kind: str, data: bytes, options: ImageOptions) -> Picture:
    if kind == "jpeg":
        return jpeg.decode(data, read_header(data), options)
    if kind == "png":
        return png.decode(data, options)
    # Most datasets are all JPEG and PNG, and then Pillow's other plugins are never set up.
    from . import other_formats

    return other_formats.decode(data, kind, options)


def _arrange(picture: Picture, options: ImageOptions) -> NDArray[Any]:
    """Upright, resized and padded: float32 from `tf-bilinear`, otherwise uint8."""
    if options.size is None:
        return upright(picture.pixels, picture.orientation)
    source = upright_size(picture.height, picture.width, picture.orientation)
    box, size, canvas = lay_out(*source, options)
    pixels = _resized(picture, box, size, options)
    if canvas == size:
        return pixels
    if options.channels == 4:
        pixels = with_channels(pixels, 4)  # so that the bars are transparent beside grey too
    padded = np.zeros((*canvas, pixels.shape[2]), pixels.dtype)
    top, left = (canvas[0] - size[0]) // 2, (canvas[1] - size[1]) // 2
    padded[top : top + size[0], left : left + size[1]] = pixels
    return padded


def _resized(
    picture: Picture, box: Box, size: tuple[int, int], options: ImageOptions
) -> NDArray[Any]:
    pixels, orientation = picture.pixels, picture.orientation
    alpha = options.channels == pixels.shape[2] == 4
    if picture.scale != 1:
        # A large photo. The filters are symmetric, so it is the small result that is turned.
        stored_size = upright_size(*size, orientation)
        pixels = resize(pixels, decoded_box(box, picture), stored_size, options.filter, alpha)
        return upright(pixels, orientation)
    pixels = upright(pixels, orientation)
    if options.filter not in sampling.FILTERS and (box.height, box.width) != size:
        return resize(pixels, box, size, options.filter, alpha)
    top, left, height, width = map(int, box)
    pixels = pixels[top : top + height, left : left + width]
    if (height, width) == size:
        return pixels
    return (
        sampling.nearest(pixels, size)
        if options.filter == "nearest"
        else sampling.bilinear(pixels, size)
    )


def _encode(pixels: Pixels, options: ImageOptions) -> bytes:
    if options.encoding == "jpeg":
        return jpeg_writer.encode(pixels, options.channels, options.quality)
    pixels = with_channels(pixels, options.channels)
    return pixels.tobytes() if options.encoding == "raw" else png_writer.encode(pixels)
