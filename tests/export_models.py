"""Small models of a user's own, for the tests of `export`."""

import keras


class Edges(keras.layers.Layer):
    """How much neighbouring pixels differ in each part of an image, which resizing changes most."""

    def call(self, images):
        across = keras.ops.abs(images[:, 1:, 1:] - images[:, 1:, :-1])
        down = keras.ops.abs(images[:, 1:, 1:] - images[:, :-1, 1:])
        return keras.ops.average_pool(keras.ops.concatenate([across, down], -1), 6)


def by_edges(inputs, outputs):
    edges = keras.layers.BatchNormalization(momentum=0.5)(keras.layers.Flatten()(Edges()(inputs)))
    return keras.Model(inputs, keras.layers.Dense(outputs)(edges))


def linear(inputs, outputs):
    flat = keras.layers.Flatten()(keras.layers.Rescaling(1 / 2550)(inputs))
    return keras.Model(inputs, keras.layers.Dense(outputs)(flat))
