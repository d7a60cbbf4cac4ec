"""KerasHub presets and frozen bodies. Only the test of the flowers downloads a model."""

import json
import os
import shutil
import socket
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

import shardwright as sw
from building import put
from shardwright._cli import main
from shardwright._training import model_choice
from shardwright._training.preflight import check_same_run
from shardwright._training.presets import open_preset
from shardwright._training.run_folder import RunFolder
from shardwright._training.settings import Settings, checked

MEAN, DEVIATION = np.array([0.4, 0.5, 0.6]), np.array([0.2, 0.25, 0.3])
TIMM = {"architecture": "resnet18", "pretrained_cfg": {"input_size": [3, 224, 224]}}
VIT = {"model_type": "vit", "image_size": 384, "patch_size": 16}
DINO = {"model_type": "dinov2", "image_size": 518, "patch_size": 14}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """The features' cache, empty for each test."""
    import huggingface_hub.constants  # noqa: F401  (it reads the variable too, once)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/shardwright/features"


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A preset's folder: a ResNet of one block, with random weights."""
    import keras
    import keras_hub

    keras.utils.set_random_seed(0)
    folder = tmp_path_factory.mktemp("tiny")
    keras_hub.models.ResNetBackbone([64], [3], [64], [1], [1], "basic_block").save_to_preset(folder)
    scale, offset = list(1 / 255 / DEVIATION), list(-MEAN / DEVIATION)
    keras_hub.layers.ResNetImageConverter((16, 16), scale, offset).save_to_preset(folder)
    return folder


@pytest.fixture(scope="module")
def colours(tmp_path_factory):
    """Noisy red and blue pictures in three folds and a test split, beside their source."""
    folder, random = tmp_path_factory.mktemp("colours"), np.random.default_rng(0)
    for name, colour in (("red", (155, 0, 0)), ("blue", (0, 0, 155))):
        (folder / "source" / name).mkdir(parents=True)
        for number in range(20):
            pixels = random.integers(0, 100, (16, 16, 3)) + colour
            Image.fromarray(pixels.astype("uint8")).save(folder / f"source/{name}/{number}.png")
    sw.build(folder / "source", folder / "dataset", size=16, folds=3, workers=1)
    return folder / "dataset"


def described(folder, config, **others):
    """A preset's folder without weights."""
    folder.mkdir(exist_ok=True)
    for name, content in {"config": config, **others}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return str(folder)


def body_of(model):
    return next(layer for layer in model.layers if type(layer).__name__.endswith("Backbone"))


def saved_model(run):
    import keras

    return keras.saving.load_model(run / "model.keras")


def features_of(preset, images):
    """What the head would get of these images."""
    import keras

    from shardwright._training.backbones import preset_body

    inputs = keras.Input(images.shape[1:])
    return keras.Model(inputs, preset_body(open_preset(str(preset)), inputs, 255)[1])(images)


def test_a_frozen_run_saves_one_whole_model_that_needs_no_preset(tiny, colours, tmp_path, capsys):
    import keras_hub

    preset, run = shutil.copytree(tiny, tmp_path / "a:b"), tmp_path / "run"
    options = {"model": preset, "freeze": True, "fold": 1, "steps": 25, "learning_rate": 0.03}
    metrics = sw.train(colours, run, **options)
    assert (metrics["model"]["name"], metrics["settings"]["augment"]) == ("ResNet", "none")
    assert metrics["test"]["accuracy"] == 1
    assert "Hint" not in capsys.readouterr().err

    shutil.rmtree(preset)
    assert sw.train(colours, run, **options) == metrics
    model, original = saved_model(run), keras_hub.models.Backbone.from_preset(str(tiny))
    assert all(map(np.array_equal, body_of(model).get_weights(), original.get_weights()))
    # The figures came from the head alone. The saved model must give them from the images.
    [(images, labels)] = sw.load(colours, "test", batch_size=99, one_hot=True)
    loss = -np.sum((labels * 0.9 + 0.05) * np.log(model(images)), axis=1).mean()
    assert loss == pytest.approx(metrics["test"]["loss"], rel=1e-4)
    [row] = sw.predict(run, colours.parent / "source/red/0.png")
    assert row["prediction"] == "red"


@pytest.mark.parametrize("shape", [(16, 16, 3), (16, 16), (16, 16, 4)])
def test_a_convolutional_preset_gets_its_own_normalisation(tiny, shape):
    import keras_hub

    images = np.random.default_rng(0).integers(0, 256, (2, *shape)).astype("float32")
    rgb = images[..., :3] if len(shape) == 3 else np.stack([images] * 3, -1)
    maps = keras_hub.models.Backbone.from_preset(str(tiny))((rgb / 255 - MEAN) / DEVIATION)
    np.testing.assert_allclose(features_of(tiny, images), np.mean(maps, (1, 2)), atol=1e-5)


@pytest.mark.parametrize(
    ("config", "processor", "mean", "deviation"),
    [
        (TIMM, {}, MEAN, DEVIATION),
        (VIT, {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}, 0.5, 0.5),
        (DINO, {"image_mean": list(MEAN), "image_std": list(DEVIATION)}, MEAN, DEVIATION),
        (VIT, {"do_normalize": False, "image_mean": [0.5] * 3, "do_rescale": False}, 0, 1 / 255),
        (VIT, {}, 0, 1),
    ],
)
def test_each_format_says_how_to_normalise(tmp_path, capsys, config, processor, mean, deviation):
    import keras_hub

    from shardwright._training.backbones import _normalisation

    if config is TIMM:
        own = {"mean": list(MEAN), "std": list(DEVIATION), "interpolation": "bicubic"}
        config = TIMM | {"pretrained_cfg": TIMM["pretrained_cfg"] | own}
    preset = open_preset(described(tmp_path, config, preprocessor_config=processor))
    pixels = np.array([[10.0, 100.0, 255.0]])
    assert np.allclose(_normalisation(keras_hub, preset)(pixels), (pixels / 255 - mean) / deviation)
    assert ("does not say how" in capsys.readouterr().err) == (config is VIT and not processor)


@pytest.mark.parametrize(
    ("config", "asked", "stored", "size"),
    [
        (TIMM, None, None, (224, 224)),
        (TIMM, None, (128, 192), (128, 192)),
        (TIMM, None, (28, 28), (224, 224)),
        (TIMM, None, (1024, 1024), (224, 224)),
        (TIMM, (50, 70), (224, 224), (50, 70)),
        (VIT, None, (224, 224), (384, 384)),
        (VIT, (224, 224), None, "Give --size 384x384"),
        (DINO, None, None, (224, 224)),
        (DINO, None, (256, 256), (252, 252)),
        (DINO, (518, 518), None, (518, 518)),
        (DINO, (128, 128), None, "14-pixel patches, and not 128x128. Give --size 126x126"),
    ],
)
def test_the_size_suits_the_preset(tmp_path, config, asked, stored, size):
    preset = open_preset(described(tmp_path, config))
    if isinstance(size, str):
        with pytest.raises(sw.UsageError, match=size):
            preset.size_for(asked, stored)
    else:
        assert preset.size_for(asked, stored) == size


def keras_config(**config):
    return {"class_name": "Functional", "registered_name": "Functional", "config": config}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "bert", "vocab_size": 9}, "not an image backbone"),
        ({"model_type": "paligemma", "text_config": {}}, "not an image backbone"),
        (keras_config(vocabulary_size=9), "not an image backbone"),
        (keras_config(layers=[{"class_name": "Lambda"}]), "code is never run"),
        (keras_config(layers=[{"class_name": "Net", "module": "their_nets"}]), "code is never run"),
        ({"name": "a web site"}, "not one of KerasHub, timm or Transformers"),
        ([1, 2], "cannot be read"),
        ({"model_type": "resnet"}, "KerasHub has no converter"),
        ({"architecture": "resnet18"}, "neither model.safetensors nor model.weights.h5"),
    ],
)
def test_an_unsuitable_preset_is_refused(colours, tmp_path, config, message):
    with pytest.raises(sw.ShardwrightError, match=message):
        sw.train(colours, tmp_path / "run", model=described(tmp_path / "preset", config), fold=1)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--freeze", "--freeze needs pretrained weights"),
        ("--freeze --model ResNet50", "--freeze needs pretrained weights"),
        ("--freeze --model my_nets:small", "--freeze needs pretrained weights"),
        ("--freeze --model hf://a/b --augment flip", "computes their features only once"),
        ("--model hf://a/b --weights imagenet", "A preset has its own"),
        ("--model hf://a/b/c", "not of the form hf://OWNER/MODEL"),
        ("--model kaggle://a/b", "not of the form kaggle://"),
        ("--model timm/resnet18", "write hf://timm/resnet18"),
        ("--model resnet_18_imagnet", "Did you mean resnet_18_imagenet?"),
        ("--model bert_base_en", "not an image backbone"),
        ("--model gemma3_4b", "not an image backbone"),
    ],
)
def test_options_that_cannot_work_are_refused(colours, tmp_path, capsys, options, message):
    assert main(["train", str(colours), f"--out={tmp_path}/run", "--fold=1", *options.split()]) == 2
    assert message in capsys.readouterr().err


def test_a_table_is_refused_before_any_download(points, tmp_path):
    with pytest.raises(sw.UsageError, match="takes one image"):
        sw.train(points, tmp_path, model="hf://a/b/c")


def test_names_of_presets_and_of_applications_are_told_apart(tiny, monkeypatch):
    import keras
    import keras_hub

    names = (
        keras_hub.layers.ImageConverter.presets.keys() - keras_hub.models.CausalLM.presets.keys()
    )
    assert names
    assert all(map(model_choice.is_preset, names))
    assert not any(model_choice.is_preset(n) for n in dir(keras.applications) if n[0].isupper())
    monkeypatch.chdir(tiny.parent)
    assert checked(model=tiny.name).model == str(tiny)


def test_an_applications_name_keeps_its_meaning_beside_a_folder(tmp_path, monkeypatch, capsys):
    import keras

    monkeypatch.chdir(tmp_path)
    for name in (each for each in dir(keras.applications) if each[0].isupper()):
        put(name, {"config.json": b"{}"})
        assert model_choice.spelled_out(name) == name
        assert f"For the folder, give ./{name}." in capsys.readouterr().err
        assert model_choice.spelled_out(f"./{name}") == str(tmp_path / name)


def test_a_built_in_name_is_fetched_from_kaggle(tiny, monkeypatch):
    import kagglehub

    handles = set()

    def model_download(handle, path=""):
        handles.add(handle.rpartition("/")[0])
        return str(tiny / path)

    monkeypatch.setattr(kagglehub, "model_download", model_download)
    preset = open_preset("resnet_18_imagenet")
    assert (preset.own_size, preset.files.with_weights) == ((16, 16), tiny)
    assert handles == {"keras/resnetv1/keras/resnet_18_imagenet"}


def test_a_missing_network_is_named(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", endpoint)
        with pytest.raises(sw.ShardwrightError, match=r"Connection refused.*Check the network"):
            open_preset("hf://someone/not-in-the-cache")


def test_a_missing_extra_is_named(tiny, colours, tmp_path, monkeypatch):
    import keras_hub

    from shardwright._training.saving import model_bytes, model_from

    data = model_bytes(keras_hub.models.Backbone.from_preset(str(tiny)))
    monkeypatch.setitem(sys.modules, "keras_hub", None)
    with pytest.raises(sw.ShardwrightError, match="Install the `pretrained` extra"):
        sw.train(colours, tmp_path / "run", model=tiny, fold=1)
    with pytest.raises(sw.ShardwrightError, match="Install the `pretrained` extra"):
        model_from(data)


def test_few_photos_from_scratch_get_a_hint(colours, points, tmp_path, monkeypatch, capsys):
    from shardwright._training.folds import with_fold_held_out

    monkeypatch.setattr("shardwright._training.job.run_steps", Mock(side_effect=KeyboardInterrupt))
    main(["train", str(colours), f"--out={tmp_path}/run", "--fold=1"])
    assert "Hint: 24 photos are few" in capsys.readouterr().err
    manifest = with_fold_held_out(sw.open(colours)._version, 1).manifest
    assert "--freeze" in model_choice.pretraining_hint("ResNet50", None, manifest)
    assert not model_choice.pretraining_hint("ResNet50", "imagenet", manifest)
    assert not model_choice.pretraining_hint("auto", None, sw.open(points)._version.manifest)


def test_a_run_from_before_freezing_counts_as_not_frozen():
    run = RunFolder(str(Path(__file__).with_name("run-format-1")))
    record = run.record()
    settings = Settings().to_json() | record.settings
    check_same_run(run, record, settings, finished=False)
    with pytest.raises(sw.UsageError, match="--freeze False, not True"):
        check_same_run(run, record, settings | {"freeze": True}, finished=False)


def test_batches_of_features_run_through_each_epoch():
    from shardwright._training.features import _batched_places

    once = [list(places) for places in _batched_places(5, 2, None, False)]
    assert once == [[0, 1], [2, 3], [4]]
    endless = _batched_places(5, 7, 0, True)
    epochs = np.concatenate([next(endless) for _ in range(5)]).reshape(7, 5)
    assert (np.sort(epochs) == range(5)).all()
    assert len(np.unique(epochs, axis=0)) > 1


@pytest.fixture
def stop_at_checkpoint(monkeypatch):
    """Call it, and the next run is interrupted just after its first checkpoint."""
    from shardwright._training import checkpoints

    save = checkpoints.save

    def save_and_stop(*arguments):
        save(*arguments)
        monkeypatch.setattr(checkpoints, "save", save)
        raise KeyboardInterrupt

    return lambda: monkeypatch.setattr(checkpoints, "save", save_and_stop)


@pytest.mark.slow
def test_features_are_computed_once_and_a_frozen_run_resumes(
    tiny, colours, tmp_path, cache, monkeypatch, stop_at_checkpoint
):
    import keras_hub

    from shardwright._training.features import Extractor

    computed, rows = SimpleNamespace(rows=0), Extractor.rows

    def counted(self, batches):
        for batch in rows(self, batches):
            computed.rows += len(batch)
            yield batch

    monkeypatch.setattr(Extractor, "rows", counted)
    preset = shutil.copytree(tiny, tmp_path / "preset")
    options = {"model": preset, "freeze": True, "steps": 9, "batch_size": 5, "checkpoint_every": 4}
    put(cache, {"old/a.rows": b"", "new/a.rows": b""})
    stale, recent = cache / "old/a.rows", cache / "new/a.rows"
    os.utime(stale, (0, 0))
    whole = sw.train(colours, tmp_path / "whole", fold=1, **options)
    assert computed.rows == 40
    assert [each.exists() for each in (stale.parent, recent)] == [False, True]

    # As a kill would leave it: a fold's 12 rows are cut off within the last.
    longest = max(cache.glob("*/*.rows"), key=lambda path: path.stat().st_size)
    content = longest.read_bytes()
    longest.write_bytes(content[:-3])
    stop_at_checkpoint()
    with pytest.raises(KeyboardInterrupt):
        sw.train(colours, tmp_path / "run", fold=1, **options)
    assert (computed.rows, longest.read_bytes()) == (42, content)
    shutil.copytree(tmp_path / "run", tmp_path / "begun")
    assert sw.train(colours, tmp_path / "run", fold=1, **options)["test"] == whole["test"]
    sw.train(colours, tmp_path / "another", fold=2, **options)
    assert computed.rows == 42

    keras_hub.models.Backbone.from_preset(str(tiny), load_weights=False).save_to_preset(preset)
    with pytest.raises(sw.DataError, match="not those that this run began with"):
        sw.train(colours, tmp_path / "begun", fold=1, **options)
    assert computed.rows == 82


@pytest.mark.slow
def test_fine_tuning_starts_from_a_warm_head_and_resumes(
    tiny, colours, tmp_path, stop_at_checkpoint
):
    import keras_hub

    options = {"model": tiny, "fold": 1, "steps": 4, "batch_size": 4, "checkpoint_every": 2}
    whole = sw.train(colours, tmp_path / "whole", **options)
    assert whole["history"][0]["loss"] < 0.3  # guessing gives 0.69
    stop_at_checkpoint()
    with pytest.raises(KeyboardInterrupt):
        sw.train(colours, tmp_path / "run", **options)
    assert sw.train(colours, tmp_path / "run", **options)["test"] == whole["test"]

    original = keras_hub.models.Backbone.from_preset(str(tiny))
    for before, after in zip(
        original.weights, body_of(saved_model(tmp_path / "run")).weights, strict=True
    ):
        assert np.array_equal(before, after) == before.name.startswith("moving_"), before.path


@pytest.mark.slow
def test_a_fine_tuned_dinov2_is_saved_as_it_was_tested(colours, tmp_path):
    import keras_hub

    shapes = {"image_shape": (32, 32, 3), "position_embedding_shape": (32, 32)}
    keras_hub.models.DINOV2Backbone(4, 1, 8, 2, 8, **shapes).save_to_preset(tmp_path / "preset")
    options = {"model": tmp_path / "preset", "fold": 1, "steps": 3, "learning_rate": 0.03}
    metrics = sw.train(colours, tmp_path / "run", **options)
    [(images, labels)] = sw.load(colours, "test", batch_size=99, one_hot=True)
    scores = saved_model(tmp_path / "run")(images)
    loss = -np.sum((labels * 0.9 + 0.05) * np.log(scores), axis=1).mean()
    assert loss == pytest.approx(metrics["test"]["loss"], rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["class token", "no class token", "two towers"])
def test_a_transformer_is_pooled_as_it_was_trained(tmp_path, family):
    from keras_hub import models

    images = np.random.default_rng(0).integers(0, 256, (2, 8, 8, 3)).astype("float32")
    if family == "two towers":
        vision = models.CLIPVisionEncoder(4, 8, 1, 2, 8, image_shape=(8, 8, 3))
        backbone = models.CLIPBackbone(vision, models.CLIPTextEncoder(9, 8, 8, 1, 2, 8), 6)
        expected = backbone.get_vision_embeddings(images / 255)
    else:
        has_token = family == "class token"
        backbone = models.ViTBackbone((8, 8, 3), 4, 1, 2, 8, 8, use_class_token=has_token)
        tokens = backbone(images / 255).numpy()
        expected = tokens[:, 0] if has_token else tokens.mean(axis=1)
    backbone.save_to_preset(tmp_path / "preset")
    np.testing.assert_allclose(features_of(tmp_path / "preset", images), expected, atol=1e-4)


@pytest.mark.slow
def test_the_real_resnet_18_learns_the_flowers(data, tmp_path):
    dataset = sw.build(
        data / "flowers", tmp_path / "dataset", size=128, limit=200, split="test=0.4"
    )
    options = {"model": "hf://timm/resnet18.a1_in1k", "freeze": True, "steps": 200}
    assert sw.train(dataset, tmp_path / "run", **options)["test"]["accuracy"] > 0.65
