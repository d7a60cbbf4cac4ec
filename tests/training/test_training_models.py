"""Users' own models, Keras applications, and augmentation."""

import sys

import numpy as np
import pytest

import shardwright as sw
from building import photos
from shardwright._cli import main

OWN = """
import keras

class Doubled(keras.layers.Layer):
    def call(self, values):
        return 2 * values

def logits(inputs, outputs):
    return keras.Model(inputs, keras.layers.Dense(outputs)(Doubled()(inputs)))

def probabilities(inputs, outputs):
    return keras.Sequential([Doubled(), keras.layers.Dense(outputs, activation="softmax")])

def too_wide(inputs, outputs):
    return keras.Sequential([keras.layers.Dense(outputs + 1)])

def unsavable(inputs, outputs):
    return keras.Sequential([keras.layers.Lambda(lambda x: x), keras.layers.Dense(outputs)])

def no_arguments():
    pass
"""


@pytest.fixture
def in_own_folder(tmp_path, monkeypatch):
    (tmp_path / "my_nets.py").write_text(OWN)
    monkeypatch.chdir(tmp_path)
    yield
    sys.modules.pop("my_nets", None)


def test_an_own_model_may_end_in_logits_or_probabilities(points, in_own_folder):
    scores = []
    for name in ("logits", "probabilities"):
        metrics = sw.train(points, name, model=f"my_nets:{name}", steps=50, learning_rate=0.1)
        assert metrics["model"]["parameters"] == 10
        assert metrics["test"]["accuracy"] > 0.9
        scores.append([row["score"] for row in sw.predict(name, points)])
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("too_wide", "needs (2,)"),
        ("unsavable", "would not load"),
        ("no_arguments", "two arguments"),
    ],
)
def test_an_unfit_model_is_refused_before_training(points, in_own_folder, capsys, name, message):
    assert main(["train", str(points), "--out", "run", "--model", f"my_nets:{name}"]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("freeze", [False, True])
def test_an_application_starts_from_a_file_of_weights(tmp_path, monkeypatch, freeze):
    import keras

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    dataset = sw.build(photos(tmp_path / "photos", a=10, b=10), tmp_path / "dataset", size=32)
    body = keras.applications.MobileNet((32, 32, 3), include_top=False, weights=None)
    body.save_weights(tmp_path / "body.weights.h5")
    options = {"weights": tmp_path / "body.weights.h5", "steps": 1, "batch_size": 2}
    metrics = sw.train(dataset, tmp_path / "run", model="mobilenet", freeze=freeze, **options)
    assert metrics["model"]["name"] == "MobileNet"
    model = keras.saving.load_model(tmp_path / "run/model.keras")
    trained = model.get_layer(body.name).weights[0].numpy()
    assert np.abs(trained - body.weights[0].numpy()).max() <= (0 if freeze else 0.001)


@pytest.mark.parametrize("family", ["resnet", "densenet", "mobilenet", "efficientnet"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_an_application_gets_the_pixels_that_it_expects(family, channels):
    import keras

    from shardwright._training.applications import prepared

    prepare = getattr(keras.applications, family).preprocess_input
    images = np.random.default_rng(0).integers(0, 256, (2, 3, 3, channels)).astype("float32")
    colours = np.repeat(images, 3, -1) if channels == 1 else images[..., :3].copy()
    np.testing.assert_allclose(prepared(images, prepare, 1.0), prepare(colours), atol=1e-3)


@pytest.mark.parametrize("flip", [False, True])
def test_augmentation_moves_a_little_and_mirrors_only_if_asked(flip):
    import tensorflow as tf

    from shardwright._training.augmentation import jitter

    images = np.zeros((200, 28, 42, 1), "uint8")
    images[:, 12:16, 8:12] = 255
    moved = jitter(tf.constant(images), [0, 1], flip).numpy()[..., 0]
    columns = moved.sum(axis=1) @ np.arange(42) / moved.sum(axis=(1, 2))
    mirrored = columns > 20.5
    assert 0.3 < mirrored.mean() < 0.7 if flip else not mirrored.any()
    assert 2 < np.abs(np.where(mirrored, 41 - columns, columns) - 9.5).max() < 5.5
