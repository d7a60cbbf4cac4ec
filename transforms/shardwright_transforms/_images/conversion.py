"""One file's way from its bytes to a record's: decode, turn upright, resize, encode."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import decoding, jpeg_writer, png, png_writer, sampling
from .brightness import grid_of
from .budget import budgeted
from .colour import with_channels
from .formats import identify
from .geometry import Box, decoded_box, lay_out, upright_size
from .jpeg_segments import read_header, read_profile
from .options import ImageOptions
from .orientation import upright
from .picture import Observed, Picture, Trait
from .resize import resize, resize_planes
from .samples import rounded
from .shortcut import route_for
from .signature import Thumbnail, thumbnail_of

# A file, or height x width x channels.
ImageData = bytes | NDArray[Any]


class Converted(NamedTuple):
    """An image as it is stored. The source's height and width are those of the upright image."""

    data: bytes
    height: int
    width: int
    source_format: str
    source_height: int
    source_width: int
    kept: bool
    observed: Observed = Observed()
    orientation: int = 1  # the source's, from EXIF
    thumbnail: Thumbnail | None = None  # if the options ask for one
    grid: NDArray[Any] | None = None  # a few pixels, for its brightness


@budgeted
def convert(image: ImageData, options: ImageOptions) -> Converted:
    """Decode and check a file, and give what a record stores. Raises `BadInput` for a bad one."""
    data = _as_decodable(image, options)
    kind = _kind_of(data)
    if kind == "jpeg" and isinstance(data, bytes) and (converted := _by_shortcut(data, options)):
        return converted
    picture = _decode(data, kind, options)
    source = upright_size(picture.height, picture.width, picture.orientation)
    seen = _seen(picture, options)
    if (
        options.size is None
        and options.encoding in (kind, "original")
        and picture.keepable
        and picture.orientation == 1
    ):
        return Converted(bytes(data), *source, kind, *source, True, **seen)
    pixels = rounded(_arrange(picture, options), options.dtype)
    height, width = pixels.shape[:2]
    stored = _encode(pixels, options)
    return Converted(stored, height, width, kind, *source, False, **seen)


@budgeted
def float_pixels(image: ImageData, options: ImageOptions) -> tuple[NDArray[np.float32], Converted]:
    """The pixels before rounding. Of 8-bit colour, only `tf-bilinear` gives fractions."""
    pixels, converted = _arranged(image, options)
    return pixels.astype(np.float32), converted


@budgeted
def stored_pixels(image: ImageData, options: ImageOptions) -> tuple[NDArray[Any], Converted]:
    """The pixels before encoding. They are a copy, since the decoder uses its memory again."""
    pixels, converted = _arranged(image, options)
    return np.array(rounded(pixels, options.dtype), order="C"), converted


@budgeted
def glance(image: bytes, options: ImageOptions) -> Converted:
    """The source's size and orientation alone. JPEG and PNG files are not decoded for it."""
    kind = identify(image)
    found: Any
    if kind == "png":
        found = png.parse(image, options.max_pixels)
        orientation = png.orientation_of(found)
    else:
        found = read_header(image) if kind == "jpeg" else _decode(image, kind, options)
        orientation = found.orientation
    source = upright_size(max(1, found.height), max(1, found.width), orientation)
    return Converted(b"", *source, kind, *source, False, orientation=orientation)


def _arranged(image: ImageData, options: ImageOptions) -> tuple[NDArray[Any], Converted]:
    data = _as_decodable(image, options)
    kind = _kind_of(data)
    picture = _decode(data, kind, options)
    source = upright_size(picture.height, picture.width, picture.orientation)
    pixels = with_channels(_arrange(picture, options), options.channels)
    height, width = pixels.shape[:2]
    return pixels, Converted(b"", height, width, kind, *source, False, **_seen(picture, options))


def _seen(picture: Picture, options: ImageOptions) -> dict[str, Any]:
    thumbnail = thumbnail_of(picture, options.channels == 4) if options.thumbnail else None
    return {
        "observed": picture.observed,
        "orientation": picture.orientation,
        "thumbnail": thumbnail,
        "grid": grid_of(picture),
    }


def _as_decodable(image: ImageData, options: ImageOptions) -> ImageData:
    """8-bit pixels change their number of channels by way of a PNG file, as a file's would."""
    if isinstance(image, bytes) or options.uses_samples or image.shape[2] == options.channels:
        return image
    return png_writer.encode(np.ascontiguousarray(image))


def _kind_of(data: ImageData) -> str:
    return identify(data) if isinstance(data, bytes) else "pixels"


def _by_shortcut(data: bytes, options: ImageOptions) -> Converted | None:
    if options.size is None:
        return None
    header = read_header(data)
    route = route_for(header, options)
    if route is None:
        return None
    try:
        route.decode(data)
    except ValueError:
        return None
    seen = _seen(route.decoded, options)  # now, while the pixels are in the processor's cache
    route.resize()
    converted = Converted(
        route.encode(), *route.size, "jpeg", header.height, header.width, False, **seen
    )
    if header.has_profile:
        from .profiles import is_wide

        if is_wide(read_profile(data)):
            return converted._replace(observed=Observed().adding(Trait.WIDE_GAMUT))
    return converted


def _decode(data: ImageData, kind: str, options: ImageOptions) -> Picture:
    if isinstance(data, bytes):
        return decoding.decode(data, kind, options)
    return decoding.from_array(data, options)


def _arrange(picture: Picture, options: ImageOptions) -> NDArray[Any]:
    """Upright, resized and padded: float32 from `tf-bilinear` and from planes."""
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
        if picture.is_planar:
            return resize_planes(pixels, box, size, options.filter)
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


def _encode(pixels: NDArray[Any], options: ImageOptions) -> bytes:
    if options.encoding == "jpeg":
        pixels = with_channels(pixels, 4) if pixels.shape[2] == 3 else pixels
        return jpeg_writer.encode(pixels, options.channels, options.quality)
    pixels = with_channels(pixels, options.channels)
    if options.encoding == "raw":
        return pixels.tobytes()
    return png_writer.encode_by_zlib(pixels) if options.png_by_zlib else png_writer.encode(pixels)
