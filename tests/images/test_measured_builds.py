"""Datasets of images that are measurements: what is stored, what is doubted, and the advice."""

import base64
import io
import re
import shutil

import imagecodecs
import numpy as np
import pytest
from PIL import Image

import shardwright as sw
from building import manifest_of, put, rejects_of
from images.image_samples import in_adobe_rgb, saved, scene, scientific_tiff, tiff_file
from shardwright._cli import main
from shardwright_transforms._steps import converting


def ten_bits(number, bands=1):
    return np.random.default_rng(number).integers(0, 1024, (12, 12, bands), np.uint16)


def scan(top):
    values = np.full((8, 8), 100, np.float32)
    values[0, :2] = 0, top
    return scientific_tiff(values)


def classes(files):
    return {f"{'ab'[n % 2]}/{n}.img": file for n, file in enumerate(files)}


def build(folder, files=(), **options):
    put(folder / "in", classes(files))
    return sw.build(folder / "in", folder / "out", **{"split": "none", "workers": 1} | options)


def images_of(dataset):
    """In the order of the files' numbers."""
    rows = sorted(dataset.records("train"), key=lambda row: row["source_id"][2:])
    return np.stack([row["image"] for row in rows])


def doubts_of(dataset):
    return manifest_of(dataset.path)["detected"]["doubts"]


def follow(advice, folder, *options):
    """Build again with an option that a message names."""
    arguments = [folder / "in", folder / "out", "--split=none", "--workers=1", "--quiet", *options]
    assert main(["build", *map(str, arguments), *advice.split()]) == 0
    return sw.open(folder / "out")


def test_ten_bits_in_sixteen_are_doubted_until_an_option_decides(tmp_path):
    values = np.stack([ten_bits(n) for n in range(5)])
    files = list(map(imagecodecs.png_encode, values))
    dataset = build(tmp_path, files[:4], channels=1)
    assert np.array_equal(images_of(dataset), np.rint(values[:4] / 257))
    (tmp_path / "in/a/0.img").rename(tmp_path / "in/a/00.img")  # nothing is decoded again
    [doubt] = doubts_of(sw.refresh(tmp_path / "out"))
    assert "4 of 4 images" in doubt
    assert "--depth 16" in doubt
    kept = follow("--depth 16", tmp_path, "--channels=1")
    assert np.array_equal(images_of(kept), values[:4])
    assert doubts_of(kept) == []
    assert np.array_equal(kept.preprocess(files[4]), values[4])
    assert np.allclose(kept.preprocess(files[4], scale=True), values[4] / 65535)


def test_one_range_serves_all_files_and_a_refresh_keeps_it(tmp_path):
    [doubt] = doubts_of(build(tmp_path, map(scan, (200, 300, 500, 1020)), channels=1))
    assert "scale of its own" in doubt
    assert "--pixel-range auto" in doubt
    dataset = follow("--pixel-range auto", tmp_path, "--channels=1")
    assert (images_of(dataset)[:, 1:] == 25).all()
    assert doubts_of(dataset) == []
    put(tmp_path / "in", {"a/4.img": scan(2550)})
    dataset = sw.refresh(tmp_path / "out")
    assert images_of(dataset)[4, :2, 1, 0].tolist() == [255, 25]
    [doubt] = doubts_of(dataset)
    assert "0:1020 were clipped in 1 of 5 images (such as a/4.img)" in doubt
    dataset = follow(doubt.split()[-1], tmp_path, "--channels=1")
    assert (images_of(dataset)[:, 1:] == 10).all()
    assert dataset._version.manifest.warnings == ()


def test_all_bands_are_kept_and_a_file_with_others_is_a_reject(tmp_path):
    values = np.stack([ten_bits(n, 5) for n in range(3)])
    files = [*map(scientific_tiff, values), scan(1e9)]
    dataset = build(tmp_path, files, channels="all", max_rejects=1)
    assert np.array_equal(images_of(dataset), values)
    assert dataset.schema["image"].dtype == "uint16"
    assert rejects_of(dataset.path) == {"b/3.img": "other-bands"}
    assert sw.refresh(tmp_path / "out").version == 1
    assert main(["report", dataset.path, "-o", str(tmp_path / "report.html")]) == 0
    page = (tmp_path / "report.html").read_text()
    assert re.search(rf"band 5</td>\s*<td[^>]*>{values[..., 4].mean():.2f}", page)
    shown = Image.open(
        io.BytesIO(base64.b64decode(re.search(r'base64,([^"]+)" [^>]*title', page)[1]))
    )
    assert np.asarray(shown).std() > 50


def test_the_evidence_of_an_interrupted_build_is_not_lost(tmp_path, monkeypatch):
    files = [in_adobe_rgb(scene(), "jpeg"), saved(scene(), "jpeg")]
    with monkeypatch.context() as patch, pytest.raises(sw.ShardwrightError, match="ZeroDivision"):
        patch.setattr(converting, "_outcomes", lambda *_: 1 / 0)
        build(tmp_path, files, size=8)
    monkeypatch.setattr("shardwright_transforms._steps.images.convert", lambda *_: 1 / 0)
    [doubt] = doubts_of(build(tmp_path, size=8))
    assert "wide-gamut colour profile was not applied to 1 of 2 images" in doubt


@sw.step
def darker(row):
    return row | {"image": row["image"] / 2}


def test_steps_get_mapped_values_that_are_not_mapped_again(tmp_path):
    options = {"depth": "float", "pixel_range": "auto", "channels": "all", "size": 4}
    dataset = build(tmp_path, map(scan, (200, 400)), steps=[darker], **options)
    assert images_of(dataset)[:, -1, -1].tolist() == [[0.125], [0.125]]
    assert np.array_equal(dataset.preprocess(scan(200), scale=True), images_of(dataset)[0])


@pytest.mark.parametrize(
    ("dtype", "bands", "options"),
    [("uint8", 3, {}), ("uint16", 6, {"channels": "all"})],
)
def test_arrays_may_have_their_channels_first(tmp_path, dtype, bands, options):
    colours = (np.arange(4 * bands).reshape(4, bands) * (10 if dtype == "uint8" else 999)).astype(
        dtype
    )
    arrays = np.tile(colours[..., None, None], (1, 1, 16, 12))
    options = options | {"split": "none", "shuffle": False, "workers": 1}
    dataset = sw.build((arrays, np.arange(4) % 2), tmp_path / "out", size=8, **options)
    stored = np.stack([row["x"] for row in dataset.records("train")])
    assert np.array_equal(stored, np.tile(colours[:, None, None], (1, 8, 8, 1)))


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({"pixel_range": "9:1"}, "LOW less than HIGH"),
        ({"pixel_range": "wide"}, "0:4095"),
        ({"depth": 16, "srgb": True}, "Keep one"),
        ({"depth": 16, "encoding": "jpeg"}, "Use --encoding png"),
        ({"depth": "float", "encoding": "png"}, "Use --encoding raw"),
    ],
)
def test_options_that_cannot_be_met_are_refused(tmp_path, options, hint):
    with pytest.raises(sw.UsageError, match=hint):
        build(tmp_path, [scan(1)], **options)


AERIAL = np.full((8, 8, 4), (20, 49, 80, 10), np.uint8)
RED = np.full((8, 8, 3), (220, 40, 40), np.uint8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "outcomes"),
    [
        (tiff_file(AERIAL), {"--channels all": AERIAL}),
        (
            tiff_file(AERIAL, tags={338: [0]}),
            {"--channels 3": AERIAL[..., :3]},
        ),
        (in_adobe_rgb(RED, "png"), {"--srgb": RED, "--no-srgb": [189, 44, 44]}),
        (tiff_file(ten_bits(0).astype("i4")), {"--depth 8": ten_bits(0) / 257}),
    ],
    ids=["alpha", "extra band", "wide gamut", "wide integers"],
)
def test_each_option_that_a_doubt_names_removes_it(tmp_path, file, outcomes):
    [doubt] = doubts_of(build(tmp_path, [file]))
    for advice, expected in outcomes.items():
        assert advice in doubt
        dataset = follow(advice, tmp_path)
        assert np.abs(images_of(dataset).astype(int) - expected).max() <= 1
        assert doubts_of(dataset) == []


@pytest.mark.slow
def test_a_recipe_that_declares_uint16_keeps_the_values(tmp_path):
    recipe = {"channels": 1, "features": {"image": {"dtype": "uint16", "encoding": "raw"}}}
    dataset = build(tmp_path, [tiff_file(ten_bits(0))], **recipe)
    assert np.array_equal(images_of(dataset)[0], ten_bits(0))
    shutil.rmtree(tmp_path / "out")
    assert images_of(build(tmp_path, depth=8, **recipe)).max() == 4


def two_classes(folder, bands, **options):
    """Their values lie from 0 to 127, and from 300 to 427."""
    values = [ten_bits(n, bands) // 8 + 300 * (n % 2) for n in range(16)]
    return build(folder, map(scientific_tiff, values), size=8, **options)


@pytest.mark.slow
def test_readers_and_applications_get_sixteen_bits(tmp_path):
    import keras
    import tensorflow_datasets as tfds

    from shardwright._training import feeding, models, settings, statistics

    dataset = two_classes(tmp_path, 3, depth=16)
    stored = np.stack([row["image"] for row in dataset.records("train")])
    assert 400 < stored.max() <= 427
    [(loaded, _)] = dataset.load("train", batch_size=16, shuffle=False, scale=True)
    assert np.allclose(loaded, stored / 65535)
    rows = tfds.as_numpy(tfds.builder_from_directory(dataset.path).as_dataset(split="train"))
    assert np.array_equal([row["image"] for row in rows], stored)
    assert main(["validate", dataset.path, "--deep"]) == 0

    feed, given = feeding.Feed(dataset._version, settings.Settings()), keras.Input((8, 8, 3))
    images, white = models._with_white(given, feed, statistics.learn_statistics(feed, True))
    photos = keras.Model(given, images)(stored).numpy() / white
    assert np.allclose([photos.mean(), photos.std()], [0.45, 0.225], atol=1e-3)


@pytest.mark.slow
def test_a_model_learns_from_five_bands(tmp_path):
    dataset = two_classes(tmp_path, 5, depth="float", channels="all")
    sw.train(dataset, tmp_path / "run", steps=40, batch_size=8)
    for name in "ab":
        rows = sw.predict(tmp_path / "run", tmp_path / "in" / name)
        assert [row["prediction"] for row in rows] == [name] * 8
