"""The paths that GPUs take, on logical CPU devices."""

import json
import subprocess
import sys

import numpy as np
import pytest

import shardwright as sw
from shardwright._cli import main

# Devices can be divided only before TensorFlow first uses them, so this needs its own process.
ON_TWO_DEVICES = """
import json, os, sys
import tensorflow as tf
import shardwright as sw

(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_visible_devices([], "GPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)

def linear(inputs, outputs):
    import keras
    return keras.Model(inputs, keras.layers.Dense(outputs, kernel_regularizer="l2")(inputs))

for options in json.loads(sys.argv[1]):
    options |= {"model": linear} if "model" in options else {}
    metrics = sw.train(**options)
    if options.get("precision") == "mixed_float16":  # without its metrics, a run resumes
        os.remove(options["out"] + "/metrics.json")
        assert sw.train(**options)["test"] == metrics["test"]
"""

OVERFLOW_ON_EACH_DEVICE = """
import sys
import keras
import tensorflow as tf
import shardwright as sw

(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_visible_devices([], "GPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)

class SteepOnOneReplica(keras.layers.Layer):
    def call(self, values, training=False):
        if not training:
            return values
        here = tf.distribute.get_replica_context().replica_id_in_sync_group
        factor = tf.cast(tf.where(tf.equal(here, replica), 1024.0, 1.0), values.dtype)
        steep = tf.custom_gradient(lambda x: (tf.identity(x), lambda slope: slope * factor))
        return steep(values)

def model(inputs, outputs):
    signs = keras.ops.cast(inputs > 0, "int32")  # an embedding's gradient is sparse
    embedded = keras.layers.Flatten()(keras.layers.Embedding(2, 2)(signs))
    return keras.Model(inputs, SteepOnOneReplica()(keras.layers.Dense(outputs)(embedded)))

dataset, out = sys.argv[1:]
for replica in (0, 1):
    sw.train(dataset, f"{out}/{replica}", model=model, precision="mixed_float16", steps=20)
"""


def linear(inputs, outputs):
    import keras

    return keras.Model(inputs, keras.layers.Dense(outputs, kernel_regularizer="l2")(inputs))


@pytest.mark.slow
def test_mirrored_and_mixed_precision(points, from_arrays, tmp_path):
    import keras

    random = np.random.default_rng(0)
    classes = np.arange(200) % 2
    images = random.integers(0, 120, (200, 8, 8, 1)) + 100 * classes[:, None, None, None]
    pictures = from_arrays(images.astype("uint8"), classes)
    runs = {
        "shared": {"dataset": str(points), "model": "linear", "steps": 20, "batch_size": 7},
        "float16": {"dataset": str(points), "precision": "mixed_float16", "steps": 60},
        "bfloat16": {"dataset": str(pictures), "precision": "mixed_bfloat16", "steps": 50},
    }
    jobs = [options | {"out": str(tmp_path / name)} for name, options in runs.items()]
    subprocess.run(
        [sys.executable, "-c", ON_TWO_DEVICES, json.dumps(jobs)], check=True, timeout=600
    )
    found = {name: json.loads((tmp_path / name / "metrics.json").read_text()) for name in runs}

    for name in ("float16", "bfloat16"):
        assert found[name]["devices"] == {"names": ["CPU:0", "CPU:1"], "precision": f"mixed_{name}"}
        assert found[name]["test"]["accuracy"] > 0.85
        model = keras.saving.load_model(tmp_path / name / "model.keras")
        assert {layer.compute_dtype for layer in model.layers} == {"float32"}
    with np.load(tmp_path / "float16/checkpoint.npz") as file:
        assert file["loss_scale/0"] > 1

    # Two devices with 4 and 3 examples learn what one device does from all 7.
    alone = sw.train(points, tmp_path / "alone", model=linear, steps=20, batch_size=7)
    assert found["shared"]["history"][0]["loss"] == pytest.approx(alone["history"][0]["loss"], 1e-4)
    assert found["shared"]["test"]["loss"] == pytest.approx(alone["test"]["loss"], 1e-4)


@pytest.mark.slow
def test_an_overflow_on_either_device_skips_the_step(points, tmp_path):
    command = [sys.executable, "-c", OVERFLOW_ON_EACH_DEVICE, points, tmp_path]
    subprocess.run(command, check=True, timeout=600)
    for replica in "01":
        with np.load(tmp_path / replica / "checkpoint.npz") as file:
            assert all(np.isfinite(file[name]).all() for name in file.files)
            # Each overflow halves the scale, from 2**15. Every other step updates the weights.
            skipped, applied = 15 - np.log2(file["loss_scale/0"]), file["optimizer/0"]
        assert 0 < skipped < 20
        assert applied == 20 - skipped


@pytest.mark.parametrize(
    ("cards", "precision"),
    [
        ([], "float32"),
        ([(6, 1)], "float32"),
        ([(7, 5)], "mixed_float16"),
        ([(9, 0), (8, 0)], "mixed_bfloat16"),
        ([(9, 0), (7, 0)], "mixed_float16"),
        ([(9, 0), None], "float32"),
    ],
)
def test_the_oldest_card_sets_the_precision(cards, precision):
    from shardwright._training.devices import precision_for

    assert precision_for(cards) == precision


def test_require_gpu(points, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("tensorflow.config.get_visible_devices", lambda kind: [])
    assert main(["train", str(points), "--out", str(tmp_path), "--require-gpu"]) == 1
    assert "found no GPU" in capsys.readouterr().err
