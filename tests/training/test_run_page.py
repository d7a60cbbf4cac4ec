import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import shardwright as sw
from report_pages import MARKUP, Page, assert_is_inert, pixels_of
from shardwright._cli import main

POINTS_RUN = ["--steps", "60", "--batch-size", "28"]


def page_and_mistakes(run):
    page = Page((run / "report.html").read_text())
    assert_is_inert(page)
    with open(run / "mistakes.csv", newline="") as file:
        return page, list(csv.DictReader(file))


def linear(inputs, outputs):
    import keras

    x = keras.layers.Flatten()(inputs)
    return keras.Model(inputs, keras.layers.Dense(outputs, kernel_initializer="zeros")(x))


def test_wrong_labels_come_first(tmp_path, capsys):
    names, random = ["=1+1", MARKUP], np.random.default_rng(0)
    planted = {7: "train", 150: "train", 18: "validation", 99: "test"}
    with open(tmp_path / "rows.csv", "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["x", "<b>note", "kind", "part"])
        for row in range(200):
            side, part = random.integers(2), {8: "validation", 9: "test"}.get(row % 10, "train")
            x = side * 4 + random.normal(0, 0.3)
            writer.writerow([x, MARKUP, names[side ^ (row in planted)], part])
    options = {"label_column": "kind", "split_column": "part", "shard_size": "4kB"}
    dataset = sw.build(tmp_path / "rows.csv", tmp_path / "dataset", workers=1, **options)
    assert len(dataset._version.manifest.splits["train"].shards) > 2
    assert main(["train", dataset.path, "--out", str(tmp_path / "run"), "--steps", "50"]) == 0
    out = capsys.readouterr().out
    assert out.count("  baseline: accuracy") == 2
    assert "beats the trivial baseline" in out
    assert str(tmp_path / "run" / "report.html") in out

    page, mistakes = page_and_mistakes(tmp_path / "run")
    lines = {f"rows.csv:{row + 2}": split for row, split in planted.items()}
    assert {each["source"]: each["split"] for each in mistakes} == lines
    assert {each["id"] for each in mistakes} <= set(dataset.index["id"])
    assert all({m["label"], m["prediction"]} == {"'=1+1", MARKUP} for m in mistakes)
    scores = [float(each["score"]) for each in mistakes]
    assert scores == sorted(scores, reverse=True)
    headings, *rows = page.rows["mistakes"]
    assert headings[-2:] == ["x", "<b>note"]
    assert [row[0] for row in rows] == [each["source"] for each in mistakes]
    for _, _, _, predicted, _, x, note in rows:
        assert (predicted, note) == (names[float(x) > 2], MARKUP)
    assert "all 160 examples of train (2 wrong)" in page.text["mistakes"]
    assert page.row("figures", "accuracy")[2] == "0.95"
    assert sum(int(cell) for row in page.rows["confusion"][1:] for cell in row[1:]) == 20
    assert pixels_of(page.images["curves"][0]).std() > 10


def test_only_the_worst_are_kept():
    from shardwright._training.mistakes import WorstMistakes
    from shardwright._training.objectives import Objective

    wrongness = np.random.default_rng(0).permutation(3000) / 3000
    search = WorstMistakes(Objective("multilabel", (2,), ("a", "b"), None), "test")
    for part in np.split(wrongness, 30):
        label, output = np.tile([1.0, 0.0], (100, 1)), np.stack([np.ones(100), part], axis=1)
        search.add(label, output, np.ones_like(label))
    assert (search.examples, search.wrong) == (3000, 1500)
    assert [each.position for each in search.found] == np.argsort(-wrongness)[:500].tolist()
    assert {(each.label, each.prediction) for each in search.found} == {("a", "a, b")}


def test_a_page_that_fails_loses_nothing(points, points_run, tmp_path, monkeypatch, capsys):
    def fail(*_):
        raise MemoryError("no room")

    run = shutil.copytree(points_run, tmp_path / "run")
    for name in ("metrics.json", "model.keras", "report.html"):
        (run / name).unlink()  # so it resumes from its last checkpoint
    monkeypatch.setattr("shardwright._training.results.run_page", fail)
    monkeypatch.setattr("shardwright._training.pictures.draw", fail)
    assert main(["train", str(points), "--out", str(run), *POINTS_RUN]) == 0
    told = capsys.readouterr()
    assert "report.html could not be made (MemoryError: no room)" in told.err
    assert "report.html" not in told.out
    ours, first = (json.loads((each / "metrics.json").read_text()) for each in (run, points_run))
    assert (ours["test"], ours["baseline"]) == (first["test"], first["baseline"])
    assert (run / "model.keras").exists()


def test_a_run_from_before_baselines_is_still_summarised(points, points_run, tmp_path, capsys):
    run = shutil.copytree(points_run, tmp_path / "run")
    (run / "report.html").unlink()
    shutil.copy(Path(__file__).with_name("run-format-1") / "metrics.json", run)
    assert main(["train", str(points), "--out", str(run), *POINTS_RUN]) == 0
    out = capsys.readouterr().out
    assert "test: loss 0.3045, accuracy 1, macro_f1 1 (10 examples)" in out
    assert "baseline" not in out.replace(str(run), "")
    assert "report.html" not in out


@pytest.mark.slow
def test_misfiled_photos_are_shown(tmp_path):
    colours, random = {"red": (200, 30, 30), "blue": (30, 30, 200)}, np.random.default_rng(0)
    for name, other in (("red", "blue"), ("blue", "red")):
        (tmp_path / "photos" / name).mkdir(parents=True)
        for number in range(30):
            pixels = random.integers(0, 40, (16, 16, 3)) + colours[name if number else other]
            Image.fromarray(pixels.astype("uint8")).save(tmp_path / f"photos/{name}/{number}.png")
    dataset = sw.build(tmp_path / "photos", tmp_path / "d", folds=3, compression="gzip", workers=1)
    sw.train(dataset, tmp_path / "run", fold=2, steps=30, learning_rate=1e-5, model=linear)
    page, mistakes = page_and_mistakes(tmp_path / "run")
    assert sorted(each["id"] for each in mistakes) == ["blue/0.png", "red/0.png"]
    folds, seen_as = dataset.index.set_index("id")["split"], {"fold2": "validation", "test": "test"}
    for each, image in zip(mistakes, page.images["mistakes"], strict=True):
        assert each["split"] == seen_as.get(folds[each["id"]], "train")
        shown = pixels_of(image).mean(axis=(0, 1))
        assert shown == pytest.approx(np.add(colours[each["prediction"]], 20), abs=8)


@pytest.mark.slow
def test_a_regression_lists_its_largest_errors(from_arrays, tmp_path):
    x = np.random.default_rng(0).normal(size=(300, 2)).astype("float32")
    y = -1 + x[:, 0]
    y[[11, 222]] += (5, -4)
    dataset = from_arrays(x, y, task="regress")
    metrics = sw.train(dataset, tmp_path, steps=100, learning_rate=0.05, model=linear)
    page, mistakes = page_and_mistakes(tmp_path)
    assert [each["source"].rpartition(":")[2] for each in mistakes[:2]] == ["11", "222"]
    assert [np.float32(each["label"]) for each in mistakes[:2]] == [y[11], y[222]]
    assert [float(each["error"]) for each in mistakes[:2]] == pytest.approx([5, 4], abs=0.3)
    assert "Largest errors" in page.text["mistakes"]
    train, test = (
        [each["label"] for each in sw.open(dataset).records(s)] for s in ("train", "test")
    )
    assert metrics["baseline"]["test"]["mae"] == pytest.approx(
        np.abs(np.subtract(test, np.mean(train))).mean(), rel=1e-4
    )


@pytest.mark.slow
def test_a_short_run_on_noise_says_so(from_arrays, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("shardwright._running.tensorflow_import._in_command", False)
    random = np.random.default_rng(0)
    dataset = from_arrays(np.ones((1000, 3), "float32"), random.integers(0, 2, (1000, 4)) > 0)
    assert sw.open(dataset).schema.task == "multilabel"
    metrics = sw.train(dataset, tmp_path, steps=4, model=linear)
    page, _ = page_and_mistakes(tmp_path)
    assert metrics["verdict"]["outcome"] == "no_better"
    assert "warning: The model learnt nothing useful" in capsys.readouterr().err
    assert "4 steps may be too few" in page.text["verdict"]
    assert "the first 64 of the 800 examples of train" in page.text["mistakes"]


@pytest.mark.slow
def test_an_inverted_mask_comes_first(tmp_path):
    random = np.random.default_rng(0)
    for folder in ("images", "masks"):
        (tmp_path / "source" / folder).mkdir(parents=True)
    for number in range(30):
        bright = np.kron(random.random((4, 4)) < 0.4, np.ones((8, 8), bool))
        image = (bright * 150 + random.integers(0, 60, (32, 32))).astype("uint8")
        Image.fromarray(image).save(tmp_path / f"source/images/{number}.png")
        mask = (bright ^ (number == 13)).astype("uint8")
        Image.fromarray(mask).save(tmp_path / f"source/masks/{number}.png")
    dataset = sw.build(tmp_path / "source", tmp_path / "dataset", task="segment", workers=1)
    metrics = sw.train(dataset, tmp_path / "run", steps=40, batch_size=8)
    page, mistakes = page_and_mistakes(tmp_path / "run")
    assert mistakes[0]["id"].endswith("13.png")
    assert float(mistakes[0]["wrong_pixels"]) > 0.8
    _, label, _, predicted = (pixels_of(image) for image in page.images["mistakes"][:4])
    differing = np.mean((label[..., 3] > 0) != (predicted[..., 3] > 0))
    assert differing == pytest.approx(float(mistakes[0]["wrong_pixels"]), abs=1e-4)
    assert metrics["baseline"]["prediction"] == dataset.classes[0]
