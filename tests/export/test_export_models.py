"""Arrays, masks, presets, steps and users' own models, as a SavedModel and in TFLite."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import shardwright as sw
import user_steps
from building import photos, picture, put
from serving import predicted, signature
from shardwright._cli import main

pytestmark = pytest.mark.slow

LINEAR = {"model": "export_models:linear", "steps": 1}


def in_tflite(folder, **inputs):
    return tf.lite.Interpreter(str(folder / "model.tflite")).get_signature_runner()(**inputs)


def test_arrays_of_pixels_that_train_resized(tmp_path):
    x = np.random.default_rng(0).integers(0, 256, (20, 12, 10), np.uint8)
    np.savez(tmp_path / "digits.npz", x=x, y=np.arange(20) % 2)
    sw.build(tmp_path / "digits.npz", tmp_path / "data", workers=1)
    sw.train(tmp_path / "data", tmp_path / "run", size=8, **LINEAR)
    description = sw.export(tmp_path / "run", tmp_path / "out")
    [name] = description["signatures"]["serving_default"]["inputs"]
    model = tf.saved_model.load(str(tmp_path / "out"))
    _, scores = predicted(tmp_path / "run", tmp_path / "digits.npz")
    found = model.signatures["serving_default"](**{name: x})["scores"]
    np.testing.assert_allclose(found, scores, atol=1e-6)
    _, scores = predicted(tmp_path / "run", put(tmp_path / "new", {"a.jpg": 1}))
    found = model.signatures["encoded"](tf.constant([picture(1)]))["scores"]
    np.testing.assert_allclose(found, scores, atol=1e-3)


def test_steps_tiff_files_and_colour_profiles_are_owned_up_to(tmp_path, capsys):
    source = put(photos(tmp_path / "in", cat=5, dog=5), {"cat/scan.tif": picture(99, "TIFF")})
    sw.build(source, tmp_path / "data", steps=[user_steps.inverted], srgb=True, workers=1)
    sw.train(tmp_path / "data", tmp_path / "run", size=8, **LINEAR)
    arguments = ["export", str(tmp_path / "run"), str(tmp_path / "out")]
    assert main(arguments) == 2
    assert "user_steps:inverted, and an export cannot carry" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
    assert main([*arguments, "--without-steps"]) == 0
    errors = capsys.readouterr().err
    for words in (
        "lacks the step",
        "colour profiles",
        "1 of 11 images in the dataset came as TIFF",
    ):
        assert words in errors
    inverted = 255 - np.asarray(Image.open(source / "cat/scan.tif"))
    found = signature(tmp_path / "out", "pixels")(image=inverted[None])["scores"]
    _, scores = predicted(tmp_path / "run", source / "cat/scan.tif")
    np.testing.assert_allclose(found, scores, atol=1e-6)


def test_a_preset_in_both_formats(tmp_path, monkeypatch, capsys):
    import keras_hub

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    body = keras_hub.models.ResNetBackbone([64], [3], [64], [1], [1], "basic_block")
    body.save_to_preset(tmp_path / "preset")
    keras_hub.layers.ResNetImageConverter((16, 16), 1 / 255).save_to_preset(tmp_path / "preset")
    source = photos(tmp_path / "in", cat=6, dog=6)
    sw.build(source, tmp_path / "data", size=16, fit="crop", workers=1)
    sw.train(tmp_path / "data", tmp_path / "run", model=str(tmp_path / "preset"), freeze=True)
    files = [path.read_bytes() for path in sorted(source.glob("*/*"))]
    _, scores = predicted(tmp_path / "run", source)
    assert np.ptp(scores[:, 0]) > 0.01

    sw.export(tmp_path / "run", tmp_path / "out")
    found = signature(tmp_path / "out")(image=files)["scores"]
    np.testing.assert_allclose(found, scores, atol=0.02)

    assert main(["export", str(tmp_path / "run"), str(tmp_path / "lite"), "--format=tflite"]) == 0
    assert "crop its centre to the proportions of 16x16" in capsys.readouterr().out
    assert (tmp_path / "lite/labels.txt").read_text() == "cat\ndog\n"
    pixels = np.stack([sw.open(tmp_path / "data").preprocess(data) for data in files])
    found = in_tflite(tmp_path / "lite", image=pixels)["scores"]
    np.testing.assert_allclose(found, scores, atol=1e-4)
