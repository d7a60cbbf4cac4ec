"""`--class-weights balanced`. Its use on masks is in test_training_masks.py."""

import json
import shutil

import numpy as np
import pytest

import shardwright as sw
from training.test_training_devices import linear


@pytest.mark.slow
def test_a_rare_class_is_found_more_often(from_arrays, tmp_path):
    rare = np.arange(2000) % 20 == 0
    x = np.random.default_rng(0).normal(size=(2000, 2)) + rare[:, None]
    dataset = from_arrays(x.astype("float32"), rare.astype("int64"), folds=2, split="test=1000")
    options = {"model": linear, "fold": 1, "eval_every": 20}
    options |= {"steps": 100, "batch_size": 200, "learning_rate": 0.05}
    plain, balanced = (
        sw.train(dataset, tmp_path / str(weights), class_weights=weights, **options)["test"]
        for weights in (None, "balanced")
    )
    assert plain["per_class"]["1"]["recall"] < 0.2
    assert min(rates["recall"] for rates in balanced["per_class"].values()) > 0.65


def test_each_of_several_labels_is_balanced_against_its_absence(tmp_path):
    from shardwright._training.objectives import objective_of

    tags = ["all|rare", "all|half", "all|half", "all"]
    rows = "".join(f"{number},{text}\n" for number, text in enumerate(tags))
    (tmp_path / "tags.csv").write_text(f"x,label\n{rows}")
    options = {"label_separator": "|", "classes": ["all", "half", "rare"], "split": "none"}
    sw.build(tmp_path / "tags.csv", tmp_path / "dataset", workers=1, **options)
    objective = objective_of(sw.open(tmp_path / "dataset")._version.manifest, None, "balanced")
    assert objective.class_weights == pytest.approx(np.array([[1, 1, 2 / 3], [1, 1, 2]]))
    label, undecided = np.array([[1, 0, 1], [1, 1, 0]], "float32"), np.full((2, 3), 0.5, "float32")
    losses = objective.losses(label, undecided, None).numpy() / np.log(2)
    assert losses == pytest.approx([(1 + 1 + 2) / 3, (1 + 1 + 2 / 3) / 3], 1e-5)


def test_a_regression_has_no_classes_to_weigh(from_arrays, tmp_path):
    x = np.random.default_rng(0).normal(size=(20, 2)).astype("float32")
    with pytest.raises(sw.UsageError, match="--class-weights needs classes"):
        sw.train(from_arrays(x, x[:, 0]), tmp_path, class_weights="balanced")


@pytest.mark.slow
def test_a_run_from_before_the_option_resumes_only_without_it(points, points_run, tmp_path):
    run = shutil.copytree(points_run, tmp_path / "run")
    (run / "metrics.json").unlink()
    record = json.loads((run / "run.json").read_text())
    del record["settings"]["class_weights"]
    (run / "run.json").write_text(json.dumps(record))
    with pytest.raises(sw.UsageError, match="holds a run with --class-weights None, not balanced"):
        sw.train(points, run, steps=60, batch_size=28, class_weights="balanced")
    before = json.loads((points_run / "metrics.json").read_text())
    assert sw.train(points, run, steps=60, batch_size=28)["test"] == before["test"]
