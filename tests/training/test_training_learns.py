"""Each kind of data gets a model that beats the trivial answer, and that predicts as it tested."""

import csv
import json

import numpy as np
import pytest
from PIL import Image

import shardwright as sw


def from_rows(folder, rows, **options):
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return sw.build(folder / "rows.jsonl", folder / "dataset", label_column="y", **options)


def test_penguins(data, tmp_path):
    source = data / "tables/penguins.csv"
    dataset = sw.build(source, tmp_path / "dataset", label_column="species")
    metrics = sw.train(dataset, tmp_path / "run", steps=150)
    assert metrics["model"]["name"] == "dense"
    assert metrics["test"]["accuracy"] > 0.9  # the commonest species is 44%

    # Without the label, with the columns in another order, and with an island it never saw.
    rows = list(csv.DictReader(source.read_text().splitlines()))
    with open(tmp_path / "new.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, [*rows[0]][:0:-1], extrasaction="ignore")
        writer.writeheader()
        writer.writerows([*rows, rows[0] | {"island": "Ísafjörður"}])
    answers = [row["prediction"] for row in sw.predict(tmp_path / "run", tmp_path / "new.csv")]
    assert answers.pop() == "Adelie"
    assert np.mean([a == row["species"] for a, row in zip(answers, rows, strict=True)]) > 0.95


def test_dense_targets_come_out_in_their_own_units(from_arrays, tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(50, 10, (600, 6)).astype("float32")
    y = (x @ random.normal(size=(6, 3)) * [1000, 1, 0.001] + [1e5, 0, 7]).astype("float32")
    dataset = from_arrays(x, y)
    assert sw.train(dataset, tmp_path, steps=200)["test"]["r2"] > 0.95
    answers = np.array(
        [r["prediction"] for r in sw.predict(tmp_path, dataset.parent / "source.npz")]
    )
    assert (np.abs(answers - y).mean(axis=0) < 0.2 * y.std(axis=0)).all()


def test_a_target_for_each_pixel(from_arrays, tmp_path):
    x = np.random.default_rng(0).normal(size=(200, 10, 12, 2)).astype("float32")
    y = x[..., 0] - np.roll(x[..., 1], 1, axis=1)
    metrics = sw.train(from_arrays(x, y), tmp_path, steps=80, batch_size=8)
    assert metrics["model"]["name"] == "fully_convolutional"
    assert metrics["test"]["r2"] > 0.7


@pytest.mark.slow
def test_sequences_where_only_the_order_tells(tmp_path):
    random = np.random.default_rng(0)
    rows = []
    for number in range(400):
        values = np.sort(random.normal(size=random.integers(4, 20)))
        rows.append({"x": values[:: 1 - number % 2 * 2].tolist(), "y": ["up", "down"][number % 2]})
    metrics = sw.train(from_rows(tmp_path, rows), tmp_path / "run", steps=100)
    assert metrics["model"]["name"] == "sequence"
    assert metrics["test"]["accuracy"] > 0.9

    def scores(*sequences):
        (tmp_path / "new.jsonl").write_text("".join(json.dumps({"x": x}) + "\n" for x in sequences))
        found = sw.predict(tmp_path / "run", tmp_path / "new.jsonl", all_scores=True)
        return [row["scores"]["up"] for row in found]

    short = [0.3, -0.2, 0.1]
    assert scores(short)[0] == pytest.approx(scores([1.0] * 50, short, [])[1], abs=1e-5)


@pytest.mark.slow
def test_several_labels_from_words_and_ids(tmp_path):
    random = np.random.default_rng(0)
    rows = []
    for _ in range(400):
        words = random.choice(["é", "a\nb", "[UNK]", "x", "y"], random.integers(1, 6)).tolist()
        ids = random.integers(-2, 4, random.integers(1, 6)).tolist()
        tags = ["accent"] * ("é" in words) + ["minus"] * (-1 in ids) + ["any"]
        rows.append({"the/words": words, "embedding": ids, "y": tags})
    dataset = from_rows(tmp_path, rows, task="multilabel")
    assert sw.train(dataset, tmp_path / "run", steps=120)["test"]["accuracy"] > 0.9
    answers = sw.predict(tmp_path / "run", tmp_path / "rows.jsonl")
    right = [set(a["prediction"]) == set(row["y"]) for a, row in zip(answers, rows, strict=True)]
    assert np.mean(right) > 0.9


@pytest.mark.slow
def test_a_target_for_each_step_ignores_the_padding(tmp_path):
    random = np.random.default_rng(0)
    (tmp_path / "source").mkdir()
    for number in range(200):
        x = random.normal(size=(3 + number % 9, 2)).astype("float32")
        np.savez(tmp_path / f"source/{number:03}.npz", x=x, y=100 + x[:, 0] - x[:, 1])
    dataset = sw.build(tmp_path / "source", tmp_path / "dataset", per_file=True)
    figures = sw.train(dataset, tmp_path / "run", steps=120)["test"]
    answers = sw.predict(tmp_path / "run", split="test")
    pairs = zip(answers, dataset.records("test"), strict=True)
    errors = np.concatenate([answer["prediction"] - record["label"] for answer, record in pairs])
    assert figures["mae"] == pytest.approx(np.abs(errors).mean(), rel=1e-3)
    assert figures["r2"] > 0.9


@pytest.mark.slow
def test_mnist(data, tmp_path):
    dataset = sw.build(data / "mnist", tmp_path / "dataset", split="validation=5000")
    figures = sw.train(dataset, tmp_path / "run", steps=150, eval_every=150)["test"]
    assert figures["examples"] == 10000
    assert figures["accuracy"] > 0.97

    # The model takes image files, though it was trained on arrays.
    digit = dataset.records("test")[0]
    Image.fromarray(digit["image"][..., 0]).convert("RGB").resize((56, 56)).save(tmp_path / "d.png")
    assert sw.predict(tmp_path / "run", tmp_path / "d.png")[0]["prediction"] == str(digit["label"])


@pytest.mark.slow
def test_flowers(data, tmp_path):
    dataset = sw.build(data / "flowers", tmp_path / "dataset")
    metrics = sw.train(dataset, tmp_path / "run", steps=120, size=64, eval_every=60)
    assert metrics["test"]["examples"] == dataset.splits["test"].examples
    assert metrics["test"]["accuracy"] > 0.4  # the commonest class is 23%
