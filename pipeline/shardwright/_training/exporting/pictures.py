"""Decoded images as a model was trained on them. The twin of `_images/conversion.py`."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import tensorflow as tf

from shardwright_transforms._images import ImageOptions
from shardwright_transforms._model.schema import Feature

from ..._reading.pixels import resized
from .decoding import Decoded, decode, from_array
from .geometry import Layout, lay_out

_KERNELS = {"bilinear": "triangle", "bicubic": "keyscubic", "lanczos": "lanczos3"}
_PLAIN_METHODS = {"nearest": "nearest", "tf-bilinear": "bilinear"}


class Pictures(NamedTuple):
    pixels: Any
    source_sizes: Any  # each upright image's own height and width


@dataclass(frozen=True)
class Picture:
    """One image input of a model. `size` is train's --size, which comes after the build's."""

    feature: Feature
    options: ImageOptions
    size: tuple[int, int] | None

    def from_files(self, files: Any) -> Pictures:
        return self._each(lambda data: decode(data, self.options), files)

    def from_arrays(self, arrays: Any) -> Pictures:
        """`arrays` is a batch with its channels last."""
        return self._each(lambda values: from_array(values, self.options), arrays)

    def _each(self, read: Any, batch: Any) -> Pictures:
        def prepare(one: Any) -> Pictures:
            image = read(one)
            return Pictures(self._as_read(image), image.source)

        shape = (*(self.size or self.feature.shape[:2]), *self.feature.shape[2:])
        specs = Pictures(tf.TensorSpec(shape, self.feature.dtype), tf.TensorSpec([2], tf.int32))
        pictures: Pictures = tf.map_fn(prepare, batch, fn_output_signature=specs)
        return pictures

    def _as_read(self, image: Decoded) -> Any:
        feature, options = self.feature, self.options
        pixels = _arranged(image, options)
        if not feature.dtype.startswith("float"):
            pixels = tf.saturate_cast(tf.round(pixels), options.dtype)
        elif feature.scale:
            pixels /= options.white
        if feature.encoding == "jpeg":
            is_kept = image.is_plain_jpeg & (options.size is None)
            pixels = tf.cond(is_kept, lambda: pixels, lambda: _after_jpeg(pixels, options))
        pixels = tf.cast(pixels if len(feature.shape) == 3 else pixels[..., 0], feature.dtype)
        pixels = tf.ensure_shape(pixels, feature.shape)
        return resized(pixels, self.size) if self.size else pixels


def _after_jpeg(pixels: Any, options: ImageOptions) -> Any:
    """The model has only seen images that were stored as JPEG, with what that loses."""
    stored = tf.io.encode_jpeg(pixels, quality=options.quality)
    return tf.io.decode_jpeg(stored, options.channels, dct_method="INTEGER_ACCURATE")


def _arranged(image: Decoded, options: ImageOptions) -> Any:
    if options.size is None:
        return image.pixels
    layout = lay_out(image.source, options)
    if options.filter in _PLAIN_METHODS:
        box = tf.image.crop_to_bounding_box(
            image.pixels, *tf.unstack(layout.corner), *tf.unstack(layout.box)
        )
        pixels = tf.image.resize(box, layout.size, _PLAIN_METHODS[options.filter])
    elif options.channels == 4 and not options.uses_samples:
        is_resized = tf.reduce_any(layout.box != layout.size)
        pixels = tf.cond(
            is_resized,
            lambda: _weighted_by_alpha(image, layout, options),
            lambda: _filtered(image, layout, options),
        )
    else:
        pixels = _filtered(image, layout, options)
    if options.fit == "pad":
        top, left = tf.unstack((options.size - layout.size) // 2)
        pixels = tf.image.pad_to_bounding_box(pixels, top, left, *options.size)
    return tf.ensure_shape(pixels, [None, None, options.channels])


def _weighted_by_alpha(image: Decoded, layout: Layout, options: ImageOptions) -> Any:
    """Resized so that hidden colours do not bleed into visible ones."""
    colours, alpha = image.pixels[..., :3], image.pixels[..., 3:]
    weighted = tf.concat([tf.round(colours * alpha / 255), alpha], -1)
    small = _filtered(image._replace(pixels=weighted), layout, options)
    colours, alpha = small[..., :3], small[..., 3:]
    colours = tf.minimum(tf.round(tf.math.divide_no_nan(colours * 255, alpha)), 255)
    return tf.concat([colours, alpha], -1)


def _filtered(image: Decoded, layout: Layout, options: ImageOptions) -> Any:
    """The antialiased resize. Unlike `tf.image.resize`, it takes a box that ends inside a pixel.

    A build resizes the rows and then the columns, and rounds 8-bit values after each. One pass
    over both would be a level off in a tenth of the values.
    """
    corner, box, size = (tf.cast(each, tf.float32) for each in layout)
    scale = size / (box / image.shrink)
    shift = -(corner / image.shrink + image.margin) * scale
    pixels = image.pixels[None]
    first = tf.stack([~image.is_turned_late, image.is_turned_late])
    for axis in (first, ~first):
        pixels = tf.raw_ops.ScaleAndTranslate(
            images=pixels,
            size=tf.where(axis, layout.size, tf.shape(pixels)[1:3]),
            scale=tf.where(axis, scale, 1.0),
            translation=tf.where(axis, shift, 0.0),
            kernel_type=_KERNELS[options.filter],
        )
        if not options.uses_samples:
            pixels = tf.clip_by_value(tf.floor(pixels + 0.5), 0, 255)
    return tf.ensure_shape(pixels[0], [None, None, options.channels])
