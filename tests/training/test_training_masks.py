"""Training on segmentation datasets."""

import json
import math
import shutil
import subprocess
import sys

import numpy as np
import pytest

import shardwright as sw
from building import put
from images.image_samples import scientific_tiff
from masks.mask_samples import saved
from shardwright._cli import main
from shardwright._training.folds import with_fold_held_out
from shardwright._training.mask_defaults import mask_batch_size
from shardwright._training.settings import checked, settle
from training.test_training_devices import ON_TWO_DEVICES

COLOURS = np.array([[40, 40, 40], [200, 40, 40], [40, 40, 200]])
CLASSES = ["ground", "red", "blue", "absent"]


def scene(number, height=21, width=30):
    """Two patches on noise. The ignored top rows look red, and every fifth mask is all ignored."""
    random = np.random.default_rng(number)
    ids = np.zeros((height, width), np.uint8)
    for value, side in ((1, 9), (2, 6)):
        top, left = random.integers(2, height - side), random.integers(width - side)
        ids[top : top + side, left : left + side] = value
    image = COLOURS[ids] + random.integers(0, 40, (height, width, 3))
    image[:2], ids[:2] = COLOURS[1], 255
    return {"image": image.astype(np.uint8), "mask": ids if number % 5 else np.full_like(ids, 255)}


def built(source, folder, **options):
    options = {"classes": CLASSES, "near_duplicates": "ignore", "workers": 1} | options
    sw.build(source, folder, **options)
    return folder


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes") / "dataset"
    return built([scene(n) for n in range(40)], folder, folds=3, split="test=10")


def by_colour(inputs, outputs):
    import keras

    x = keras.layers.Rescaling(1 / 64, -1.5)(inputs)
    return keras.Model(inputs, keras.layers.Conv2D(outputs, 1)(x))


def halving(inputs, outputs):
    import keras

    return keras.Model(inputs, keras.layers.Conv2D(outputs, 1, 2)(inputs))


def test_the_figures_are_those_of_the_saved_model_on_the_labelled_pixels(scenes, tmp_path, capsys):
    import keras

    options = ["--fold", "1", "--steps", "60", "--learning-rate", "0.2", "--batch-size", "1"]
    options += ["--eval-every", "60"]
    options += ["--model", f"{__name__}:by_colour"]
    assert main(["train", str(scenes), "--out", str(tmp_path), *options]) == 0
    figures = json.loads((tmp_path / "metrics.json").read_text())["test"]

    images, masks = next(sw.load(scenes, "test", batch_size=10).as_numpy_iterator())
    scores = keras.saving.load_model(tmp_path / "model.keras")(images).numpy()
    assert scores.shape == (10, 21, 30, 4)
    known = masks[..., 0] != 255
    assert not known.any(axis=(1, 2)).all(), "a whole batch has to be ignored"
    true, scores = masks[known, 0], scores[known]
    reference = keras.metrics.MeanIoU(4)
    reference.update_state(true, scores.argmax(axis=1))
    assert figures["mean_iou"] == pytest.approx(float(reference.result()))
    assert figures["mean_iou"] > 0.95
    assert figures["confusion"] == reference.total_cm.numpy().tolist()
    assert figures["loss"] == pytest.approx(-np.log(scores[range(len(true)), true]).mean(), 1e-3)
    out, err = capsys.readouterr()
    assert "mean_iou" in err
    assert f"{figures['per_class']['red']['pixels']:,}" in out
    assert (tmp_path / "confusion_matrix.png").exists()


def test_iou_leaves_out_ignored_pixels_and_absent_classes():
    from shardwright._training.pixel_tally import PixelTally

    tally = PixelTally(("a", "b", "imagined", "absent"))
    tally.add(np.full((1, 1, 2, 1), 255.0), np.eye(4)[[[[3, 3]]]], None)
    assert (tally.figures()["mean_iou"], tally.figures()["accuracy"]) == (None, None)
    for true, called in (([0, 0, 0, 255], [0, 0, 1, 3]), ([1, 1], [1, 2])):
        tally.add(np.array([[true]], "float32")[..., None], np.eye(4)[[[called]]], None)
    figures = tally.figures()
    assert [each["iou"] for each in figures["per_class"].values()] == [2 / 3, 1 / 3, 0, None]
    assert [each["pixels"] for each in figures["per_class"].values()] == [3, 2, 0, 0]
    assert (figures["mean_iou"], figures["accuracy"]) == (pytest.approx(1 / 3), 3 / 5)


def test_augmentation_keeps_the_mask_on_its_image(scenes):
    import tensorflow as tf

    from shardwright._training.augmentation import augmenter

    masks = np.zeros((16, 40, 60, 1), "float32")
    masks[:, 5:20, 5:25] = 2
    augment = augmenter(sw.open(scenes).schema, checked())
    images, moved = augment(tf.constant(masks.repeat(3, -1) * 100), tf.constant(masks), 7)
    images, moved = images.numpy()[..., :1], moved.numpy()
    assert set(np.unique(moved)) == {0, 2, 255}
    # The nearest pixel has at least a quarter of the weight in a blend of four.
    assert images[moved == 2].min() >= 49
    assert images[moved == 0].max() <= 151
    assert (moved == 255).mean() < 0.2
    assert 0 < (moved[:, :, 30:] == 2).any(axis=(1, 2, 3)).sum() < 16, "some are mirrored"


@pytest.mark.parametrize("shape", [(1, 1, 1), (9, 5, 3), (65, 131, 7), (3, 600, 1)])
def test_the_unet_answers_at_any_size(shape):
    import keras

    from shardwright._training.unet import unet

    assert unet(keras.Input(shape), 5).shape == (None, *shape[:2], 5)


@pytest.mark.parametrize(
    ("median", "size"), [((37, 50), (37, 50)), ((512, 2048), (128, 512)), (None, (256, 256))]
)
def test_kept_sizes_are_shrunk_but_not_enlarged_or_squeezed(scenes, monkeypatch, median, size):
    monkeypatch.setattr("shardwright._training.mask_defaults.median_size", lambda *_: median)
    assert settle(checked(), with_fold_held_out(sw.open(scenes)._version, 1)).size == size


def test_a_batch_has_about_as_many_pixels_at_any_size():
    assert [mask_batch_size(side**2, 30) for side in (16, 128, 250, 4000)] == [32, 16, 4, 2]
    assert mask_batch_size(256**2, 5000) == 16


def test_class_weights_come_from_the_pixels_of_the_other_folds(scenes):
    from shardwright._training.objectives import objective_of

    manifest = with_fold_held_out(sw.open(scenes)._version, 2).manifest
    objective = objective_of(manifest, None, "balanced")
    _, masks = next(sw.load(scenes, "fold1+fold3", batch_size=40).as_numpy_iterator())
    counts = np.bincount(masks[masks != 255])
    weights = counts.sum() / 3 / counts
    assert objective.class_weights == pytest.approx([*weights, 1])
    label = np.array([[[[0], [2], [255]]]], "float32")
    [loss] = objective.losses(label, np.full((1, 1, 3, 4), 0.25, "float32"), None).numpy()
    assert loss == pytest.approx(math.log(4) * (weights[0] + weights[2]) / 2)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("ResNet50", "one answer for a whole image"),
        ("hf://timm/resnet18.a1_in1k", "one answer for a whole image"),
        (halving, r"gives \(11, 15, 4\) for each image, and its mask needs \(21, 30, 4\)"),
    ],
)
def test_a_model_without_an_answer_for_each_pixel_is_refused(scenes, tmp_path, model, message):
    with pytest.raises(sw.UsageError, match=message):
        sw.train(scenes, tmp_path / "run", model=model, fold=1)
    assert not (tmp_path / "run").exists()


def test_masks_that_are_ignored_throughout_are_refused(tmp_path):
    rows = [scene(5 * n) for n in range(4)]
    dataset = built(rows, tmp_path / "dataset", mask_values="0=a,1=b,255=ignore", classes=None)
    with pytest.raises(sw.DataError, match="nothing to learn"):
        sw.train(dataset, tmp_path / "run")


@pytest.mark.slow
def test_the_unet_learns_bands_of_mixed_sizes_and_resumes(tmp_path, monkeypatch):
    from shardwright._training import checkpoints

    files = {}
    for number in range(40):
        image, ids = scene(number, 19 + number % 3 * 2, 27).values()
        bands = image[..., [1, 1, 1, 0, 2]].astype(np.uint16) * 50  # the last two show the classes
        files |= {f"images/{number}.tif": scientific_tiff(bands), f"masks/{number}.png": saved(ids)}
    dataset = built(put(tmp_path / "source", files), tmp_path / "dataset", channels="all")
    save = checkpoints.save

    def save_and_copy(run, model, optimizer, state):
        save(run, model, optimizer, state)
        if state.step == 75:
            shutil.copytree(run.folder, tmp_path / "stopped")

    monkeypatch.setattr(checkpoints, "save", save_and_copy)
    options = {"steps": 100, "batch_size": 4, "learning_rate": 0.01}
    whole = sw.train(dataset, tmp_path / "whole", **options)
    assert (whole["model"]["name"], whole["settings"]["size"]) == ("unet", [21, 27])
    assert whole["test"]["mean_iou"] > 0.8
    resumed = sw.train(dataset, tmp_path / "stopped", **options)
    assert resumed["test"]["loss"] == pytest.approx(whole["test"]["loss"], 1e-3)


@pytest.mark.slow
def test_two_devices_in_mixed_precision(scenes, tmp_path):
    job = {"dataset": str(scenes), "out": str(tmp_path), "fold": 1, "size": [12, 15]}
    job |= {"precision": "mixed_bfloat16", "class_weights": "balanced"}
    job |= {"steps": 60, "batch_size": 5, "learning_rate": 0.01}
    command = [sys.executable, "-c", ON_TWO_DEVICES, json.dumps([job])]
    subprocess.run(command, check=True, timeout=600)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["devices"]["names"] == ["CPU:0", "CPU:1"]
    assert metrics["test"]["mean_iou"] > 0.55
