"""The built-in networks. Each takes normalised values, and leaves the last layer to its caller."""

from typing import Any

from keras import layers, ops

_SMALL_SIDE = 40
_LARGEST_FLATTENED = 1024


def image_net(images: Any, keep_places: bool) -> Any:
    """`keep_places` is for targets that may depend on where things are."""
    if max(images.shape[1:3]) <= _SMALL_SIDE:
        x = _small_image_net(images)
    else:
        x = _large_image_net(images)
        if not keep_places:
            return layers.Dropout(0.2)(layers.GlobalAveragePooling2D()(x))
    x = activated(layers.Dense(128, use_bias=False)(layers.Flatten()(x)))
    return x if keep_places else layers.Dropout(0.2)(x)


def _small_image_net(x: Any) -> Any:
    """Four convolutions, for digits and thumbnails. A 28-pixel side goes 14, 6, 4, 2."""
    stride = 2 if min(x.shape[1:3]) >= 20 else 1
    x = activated(layers.Conv2D(32, 5, stride, "same", use_bias=False)(x))
    for filters, pool in ((40, True), (64, False), (96, False)):
        padding = "valid" if min(x.shape[1:3]) > 3 else "same"
        x = layers.Conv2D(filters, 3, padding=padding, use_bias=False)(x)
        # Pooling first leaves a quarter of the values to normalise, which a CPU is slow at.
        x = activated(layers.MaxPooling2D(padding="same")(x) if pool else x)
    return x


def _large_image_net(x: Any) -> Any:
    """A residual stage for each halving, down to a side of 7 or less."""
    stride = 4 if min(x.shape[1:3]) >= 96 else 2
    filters = 8 * stride
    x = activated(layers.Conv2D(filters, stride + 1, stride, "same", use_bias=False)(x))
    while max(x.shape[1:3]) > 7:
        filters = min(2 * filters, 256)
        x = activated(layers.Conv2D(filters, 3, 2, "same", use_bias=False)(x))
        change = activated(layers.Conv2D(filters, 3, 1, "same", use_bias=False)(x))
        x = layers.Add()([x, change])
    return x


def activated(x: Any) -> Any:
    # With Keras's momentum of 0.99, a short run ends before the averages have settled.
    return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))


def dense_net(x: Any, dropout: float) -> Any:
    for _ in range(2):
        x = layers.Dropout(dropout)(layers.Dense(128, activation="relu")(x))
    return x


def dilated_net(x: Any, mask: Any, filters: int) -> Any:
    """Features for each step or pixel, from the 15 on either side of it.

    Padding is zeroed before each convolution, so no result depends on the rest of its batch.
    """
    convolution = layers.Conv1D if len(x.shape) == 3 else layers.Conv2D
    x = _masked(layers.Dense(filters)(x), mask)
    for rate in (1, 2, 4, 8):
        change = convolution(filters, 3, padding="same", dilation_rate=rate, activation="relu")(x)
        x = _masked(layers.Add()([x, change]), mask)
    return x


def sequence_net(values: Any, mask: Any) -> Any:
    """One vector for each sequence: the mean and the maximum of its steps' features."""
    if mask is not None:
        # One more step of padding, so that a batch of empty sequences has something to pool.
        values, mask = (layers.ZeroPadding1D((0, 1), dtype="float32")(x) for x in (values, mask))
    x = layers.ReLU(dtype="float32")(dilated_net(values, mask, 64))
    if mask is not None:
        length = ops.sum(mask, axis=1)
        parts = [ops.sum(x, axis=1) / ops.maximum(length, 1.0), ops.log1p(length) / 4.0]
    elif values.shape[1] * values.shape[2] <= _LARGEST_FLATTENED:
        # Where all have one length, a step's position may mean something.
        parts = [ops.mean(x, axis=1), layers.Flatten()(values)]
    else:
        parts = [ops.mean(x, axis=1)]
    return layers.Concatenate()([ops.max(x, axis=1), *parts])


def _masked(x: Any, mask: Any) -> Any:
    return x if mask is None else layers.Multiply()([x, mask])
