"""An image file's pixels, with TensorFlow's operations. The twin of `_images/decoding.py`."""

from functools import partial
from typing import Any, NamedTuple

import tensorflow as tf

from shardwright_transforms._images import ImageOptions
from shardwright_transforms._images.orientation import FLIPS_COLUMNS, FLIPS_ROWS, SWAPS_AXES
from shardwright_transforms._images.sampling import FILTERS as UNFILTERED

from .geometry import lay_out
from .jpeg_headers import orientation_of

_SHRINKS = (1, 2, 4, 8)
_LUMA = (19595 / 65536, 38470 / 65536, 7471 / 65536)  # Pillow's weights for red, green and blue
_PNG_DEPTH_AT, _PNG_COLOUR_AT = 24, 25
_BMP_HEADER_AT, _BMP_DEPTH_AT, _BMP_COMPRESSION_AT = 14, 28, 30


class Decoded(NamedTuple):
    """An upright image in float32, with the channels and the range of values that are stored."""

    pixels: Any
    source: Any  # the file's upright height and width
    shrink: Any  # by which the decoder divided those
    margin: Any  # rows and columns of `pixels` before the picture, from rounding its size up
    is_turned_late: Any  # a build resizes such an image first, and then swaps its axes
    is_plain_jpeg: Any  # without --size, a build keeps such a file's bytes


def decode(data: Any, options: ImageOptions) -> Decoded:
    jpeg, other = (partial(each, data, options) for each in (_jpeg, _other_format))
    decoded: Decoded = tf.cond(_starts_with(data, b"\xff\xd8\xff"), jpeg, other)
    return decoded._replace(pixels=tf.ensure_shape(decoded.pixels, [None, None, options.channels]))


def from_array(values: Any, options: ImageOptions) -> Decoded:
    """`values` is height x width x channels."""
    values, bands = tf.cast(values, tf.float32), values.shape[-1]
    if bands == options.channels:
        return _as_it_is(_in_range(values, options))
    if bands == 1:
        values = tf.image.grayscale_to_rgb(values)
    # As in a build, the fourth band of an array is alpha only among 8-bit colours.
    opacity = values[..., 3:] / 255 if bands == 4 and not options.uses_samples else None
    return _as_it_is(_with_channels(values[..., :3], opacity, 255, options))


def _as_it_is(pixels: Any) -> Decoded:
    no = tf.constant(False)
    return Decoded(pixels, tf.shape(pixels)[:2], tf.constant(1.0), tf.zeros(2), no, no)


def _jpeg(data: Any, options: ImageOptions) -> Decoded:
    header, orientation = tf.io.extract_jpeg_shape(data), orientation_of(data)
    stored, components = header[:2], header[2]
    flips_rows, flips_columns, swaps = (
        tf.reduce_any(orientation == tf.constant(sorted(each)))
        for each in (FLIPS_ROWS, FLIPS_COLUMNS, SWAPS_AXES)
    )
    source = tf.where(swaps, tf.reverse(stored, [0]), stored)
    choice = _choose_shrink(source, options)

    def decoded(channels: int) -> Any:
        # The default method is faster, and more than a grey level from what a build decodes.
        read = partial(tf.io.decode_jpeg, data, channels, dct_method="INTEGER_ACCURATE")
        pixels = tf.switch_case(choice, [partial(read, ratio=each) for each in _SHRINKS])
        return _with_channels(tf.cast(pixels, tf.float32), None, 255, options)

    if options.channels == 1:  # libjpeg makes no grey of CMYK
        pixels = tf.cond(components == 4, partial(decoded, 3), partial(decoded, 1))
    else:
        pixels = decoded(3)
    shrink = tf.constant(_SHRINKS, tf.float32)[choice]
    flips = tf.stack([flips_rows, flips_columns])
    spare = tf.cast(tf.shape(pixels)[:2], tf.float32) - tf.cast(stored, tf.float32) / shrink
    margin = tf.where(flips, spare, 0.0)
    flipped = tf.reverse(pixels, tf.where(flips)[:, 0])
    return Decoded(
        tf.cond(swaps, lambda: tf.transpose(flipped, [1, 0, 2]), lambda: flipped),
        source,
        shrink,
        tf.where(swaps, tf.reverse(margin, [0]), margin),
        swaps & (choice > 0),
        (components == options.channels) & (orientation == 1),
    )


def _choose_shrink(source: Any, options: ImageOptions) -> Any:
    """An index into `_SHRINKS`, by the rule of `_images.jpeg.shrink_factor`."""
    if options.size is None or options.filter in UNFILTERED or options.uses_samples:
        return tf.constant(0)
    layout = lay_out(source, options)
    room = tf.reduce_min(layout.box // (2 * layout.size))
    fitting = tf.math.count_nonzero(room >= tf.constant(_SHRINKS[1:]), dtype=tf.int32)
    return tf.where(tf.reduce_min(source) < 32, 0, fitting)


def _other_format(data: Any, options: ImageOptions) -> Decoded:
    def png_16() -> Any:
        values = _read(data, 4, tf.uint16)
        if options.depth != 8 or options.pixel_range:
            return _with_channels(values[..., :3], values[..., 3:] / 65535, 65535, options)
        # A build's decoder scales 16-bit grey, and keeps the high byte of anything else.
        is_grey = _number(data, _PNG_COLOUR_AT, 1) == 0
        return finished(tf.where(is_grey, tf.round(values / 257), values // 256))

    def finished(rgba: Any) -> Any:
        return _with_channels(rgba[..., :3], rgba[..., 3:] / 255, 255, options)

    def eight_bits() -> Any:
        cases = [(is_png, partial(_png, data)), (_starts_with(data, b"BM"), partial(_bmp, data))]
        values = tf.case(cases, partial(_read, data, 0))  # WebP and GIF
        opaque = tf.fill(tf.shape(values[..., :1]), 255.0)
        return finished(tf.ensure_shape(tf.concat([values, opaque], -1)[..., :4], [None, None, 4]))

    is_png = _starts_with(data, b"\x89PNG")
    is_deep = is_png & (_number(data, _PNG_DEPTH_AT, 1) == 16)
    return _as_it_is(tf.cond(is_deep, png_16, eight_bits))


def _read(data: Any, channels: int, dtype: Any = tf.uint8) -> Any:
    image = tf.io.decode_image(data, channels, dtype, expand_animations=False)
    return tf.cast(tf.ensure_shape(image, [None, None, channels or None]), tf.float32)


def _png(data: Any) -> Any:
    """Where a file of 1, 2 or 4 bits has no alpha, TensorFlow adds one of 1, 3 or 15, not 255."""
    values = _read(data, 4)
    added = tf.cast(2 ** _number(data, _PNG_DEPTH_AT, 1) - 1, tf.float32)
    return tf.cond(tf.reduce_all(values[..., 3] == added), lambda: values[..., :3], lambda: values)


def _bmp(data: Any) -> Any:
    """TensorFlow ignores a file's palette and its compression, and would return noise."""

    def from_palette() -> Any:
        table = tf.strings.substr(data, _BMP_HEADER_AT + _number(data, _BMP_HEADER_AT, 2), 1024)
        colours = tf.reshape(tf.io.decode_raw(table, tf.uint8, fixed_length=1024), [256, 4])
        colours = tf.cast(tf.reverse(colours[:, :3], [1]), tf.float32)
        return tf.gather(colours, tf.cast(_read(data, 3)[..., 0], tf.int32))

    depth = _number(data, _BMP_DEPTH_AT, 2)
    is_plain = tf.reduce_any(depth == [8, 24, 32]) & (_number(data, _BMP_COMPRESSION_AT, 1) == 0)
    message = "TensorFlow cannot decode this kind of BMP file. Convert it to PNG."
    with tf.control_dependencies([tf.debugging.Assert(is_plain, [message])]):
        return tf.cond(depth == 8, from_palette, partial(_read, data, 3))


def _with_channels(colours: Any, opacity: Any, white: float, options: ImageOptions) -> Any:
    """Grey, RGB or RGBA. Unless alpha is kept, the picture is put on white."""
    whole = (lambda values: values) if options.depth == "float" else tf.round
    if options.channels == 4:
        alpha = tf.ones_like(colours[..., :1]) if opacity is None else opacity
        if options.all_bands:
            return _in_range(tf.concat([colours, tf.round(alpha * white)], -1), options)
    colours, white = _in_range(colours, options), options.white if options.pixel_range else white
    if options.channels == 4:
        return tf.concat([colours, whole(alpha * white)], -1)
    if opacity is not None:
        colours = whole(colours * opacity + white * (1 - opacity))
    if options.channels == 1 and colours.shape[-1] == 3:
        colours = whole(tf.reduce_sum(colours * _LUMA, -1, keepdims=True))
    return colours


def _in_range(values: Any, options: ImageOptions) -> Any:
    """With --pixel-range applied."""
    if not options.pixel_range:
        return values
    low, high = options.pixel_range
    scaled = (tf.cast(values, tf.float64) - low) * (options.white / (high - low))
    is_gap = tf.math.is_nan(values)
    clipped = tf.cast(tf.clip_by_value(scaled, 0, options.white), tf.float32)
    if options.depth == "float":
        return tf.where(is_gap, values, clipped)
    return tf.where(is_gap, 0.0, tf.round(clipped))


def _starts_with(data: Any, magic: bytes) -> Any:
    return tf.strings.substr(data, 0, len(magic)) == magic


def _number(data: Any, offset: int, width: int) -> Any:
    """A little-endian number in a header. It is 0 past the end of the file."""
    digits = tf.strings.substr(data, tf.minimum(offset, tf.strings.length(data)), width)
    return tf.io.decode_raw(digits, tf.int32, fixed_length=4)[0]
