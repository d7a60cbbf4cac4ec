"""A JPEG file's EXIF orientation, read with TensorFlow's operations. Its decoder ignores EXIF."""

from typing import Any

import tensorflow as tf

_SCAN, _APP1, _FILL = 0xDA, 0xE1, 0xFF
_ORIENTATION_TAG = 0x0112
_ENTRY_BYTES = 12
_BYTE, _LONG, _SIGNED_LONG = 1, 4, 9  # TIFF's types; any other is read as 16 bits


def orientation_of(data: Any) -> Any:
    """1 to 8. As in a build, metadata that is absent or broken gives 1."""
    exif = _exif_of(data)
    is_little_endian = tf.strings.substr(exif, 0, 2) == b"II"

    def numbers(offsets: Any, width: int) -> Any:
        weights = tf.constant([256**place for place in range(width)], tf.int64)
        digits = _bytes_at(exif, offsets, width)
        return tf.reduce_sum(
            digits * tf.where(is_little_endian, weights, tf.reverse(weights, [0])), -1
        )

    directory = numbers(tf.constant(4, tf.int64), 4)
    entries = directory + 2 + _ENTRY_BYTES * tf.range(numbers(directory, 2))
    entries = tf.boolean_mask(entries, numbers(entries, 2) == _ORIENTATION_TAG)
    kinds = numbers(entries + 2, 2)
    values = tf.where(kinds == _BYTE, numbers(entries + 8, 1), numbers(entries + 8, 2))
    values = tf.where((kinds == _LONG) | (kinds == _SIGNED_LONG), numbers(entries + 8, 4), values)
    value = tf.concat([values, [1]], 0)[0]
    return tf.cast(tf.where((value >= 1) & (value <= 8), value, 1), tf.int32)


def _exif_of(data: Any) -> Any:
    """The content of the first EXIF segment, or an empty string."""
    size = tf.strings.length(data)

    def step(start: Any, _: Any) -> tuple[Any, Any]:
        head = tf.io.decode_raw(tf.strings.substr(data, start, 4), tf.uint8)
        lead, marker, high, low = tf.unstack(tf.cast(head, tf.int32), 4)
        length = tf.maximum(high * 256 + low, 2)
        is_segment = (lead == _FILL) & (marker != _FILL) & (marker > 0)
        is_exif = is_segment & (marker == _APP1)
        is_exif &= tf.strings.substr(data, start + 4, 6) == b"Exif\0\0"
        exif = tf.cond(
            is_exif,
            lambda: tf.strings.substr(data, start + 10, length - 8),
            lambda: tf.constant(""),
        )
        following = start + tf.where(is_segment, 2 + length, 1)
        return tf.where(is_exif | (is_segment & (marker == _SCAN)), size, following), exif

    return tf.while_loop(
        lambda start, _: start + 10 < size,
        step,
        (tf.constant(2), tf.constant("")),
        (tf.TensorShape([]), tf.TensorShape([])),
    )[1]


def _bytes_at(data: Any, offsets: Any, count: int) -> Any:
    """`count` bytes from each offset. Those past the end are 0."""
    values = tf.cast(tf.io.decode_raw(data + b"\0", tf.uint8), tf.int64)
    places = offsets[..., None] + tf.range(count, dtype=tf.int64)
    return tf.gather(values, tf.minimum(places, tf.size(values, tf.int64) - 1))
