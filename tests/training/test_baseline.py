"""The baseline and the verdict, on given outputs and without training."""

import numpy as np
import pytest

from shardwright_transforms._model.manifest import Manifest, Split
from shardwright_transforms._model.schema import Schema


def judged(task, train, batches, classes=("a", "b"), **changes):
    """`train` is its class counts or its targets, and `batches` a (label, output) by split."""
    from shardwright._training.baseline import Baseline, Comparison
    from shardwright._training.evaluation import tally_of
    from shardwright._training.objectives import Objective
    from shardwright._training.statistics import Moments
    from shardwright._training.verdict import judge

    moments, counts = None, tuple(train)
    if task == "regress":
        moments, counts, classes = Moments(1), (), ()
        moments.add(np.array(train))
    splits = {"train": Split(100 if task == "multilabel" else sum(counts) or 100, (), True, counts)}
    pixels = {"pixels": {"train": counts}}
    manifest = Manifest(1, Schema((), task), tuple(classes), splits, annotations=pixels)
    objective = Objective(task, (), tuple(classes), moments)
    baseline, comparisons = Baseline(manifest, objective), {}
    metrics = {"task": task, "validation": None, "test": None, "steps": 1000, "chosen_step": 1000}
    metrics |= {"history": [{"loss": 1.0}], "settings": {"learning_rate": 0.003}} | changes
    metrics["baseline"] = {"prediction": baseline.prediction}
    for split, (label, output) in batches.items():
        comparisons[split], tally = Comparison(baseline), tally_of(objective)
        label, output = np.asarray(label, "float32"), np.asarray(output, "float32")
        for part in np.array_split(np.arange(len(label)), min(2, len(label))):
            for watcher in (tally, comparisons[split]):
                watcher.add(label[part], output[part], np.ones_like(label[part]))
        metrics[split], metrics["baseline"][split] = tally.figures(), comparisons[split].figures()
    return metrics["baseline"], judge(metrics, comparisons, manifest)


def answers(confusion):
    pairs = [pair for pair, count in np.ndenumerate(confusion) for _ in range(count)]
    return np.eye(len(confusion))[np.transpose(pairs)]


def test_the_commonest_class_is_that_of_train():
    baseline, verdict = judged("classify", (30, 70), {"test": answers([[30, 0], [0, 10]])})
    assert baseline == {"prediction": "b", "test": {"accuracy": 0.25, "macro_f1": 0.2}}
    assert (verdict["outcome"], verdict["causes"], verdict["warnings"]) == ("better", [], [])


def test_each_of_several_labels_gets_its_commoner_answer():
    label = np.array([[1, 0, 0], [1, 1, 0], [0, 0, 1], [1, 0, 0]] * 10)
    baseline, verdict = judged("multilabel", (80, 50, 10), {"test": (label, label)}, "abc")
    assert baseline["prediction"] == ["a"]
    assert baseline["test"]["accuracy"] == 0.5
    assert baseline["test"]["micro_f1"] == pytest.approx(2 * 3 / (5 + 4))
    assert verdict["outcome"] == "better"


def test_the_mean_is_that_of_train():
    label = np.array([4.0, 8.0] * 10)
    baseline, verdict = judged("regress", [1.0, 2.0, 12.0], {"test": (label, label + 0.5)})
    assert baseline["prediction"] == 5
    assert baseline["test"] == pytest.approx({"mae": 2, "rmse": 5**0.5, "r2": -0.25})
    assert verdict["message"].endswith("its rmse is 0.5, and the baseline's is 2.236.")


def test_masks_are_scored_without_their_ignored_pixels():
    label = np.array([[[0, 1], [1, 1], [255, 255]]] * 3)[..., None]
    output = np.eye(2)[label[..., 0] % 255]
    baseline, verdict = judged("segment", (10, 90), {"test": (label, output)})
    assert baseline == {"prediction": "b", "test": {"mean_iou": 0.375, "accuracy": 0.75}}
    assert verdict["outcome"] == "better"
    _, verdict = judged(
        "segment", (10, 90), {"test": (label, np.broadcast_to([0, 1], output.shape))}
    )
    assert verdict["outcome"] == "no_better"
    assert "never predicts 'a' (3 pixels)" in verdict["warnings"][0]
    assert (
        judged("segment", (1, 9), {"test": (label * 0 + 255, output)})[1]["outcome"] == "untested"
    )


@pytest.mark.parametrize(
    ("train", "confusion", "outcome", "words"),
    [
        ((87, 13), [[480, 0], [75, 0]], "no_better", "never predicts 'b' (75 examples). Such"),
        ((87, 13), [[480, 0], [75, 0]], "no_better", "87% of train is one. Try --class-weights"),
        ((50, 50), [[7, 3], [3, 7]], "unclear", "On 20 examples, that could be chance"),
        ((50, 50), [[70, 30], [30, 70]], "better", "is 0.7, and the baseline's is 0.5"),
        ((50, 50), [[2, 0], [0, 2]], "unclear", "test may be too small"),
        ((50, 50), [[1, 1], [1, 1]], "unclear", "test may be too small"),
        ((50, 50), [[0, 0], [0, 40]], "unclear", "test has only one class"),
        ((51, 49), [[0, 10], [0, 90]], "no_better", "learnt nothing"),
        ((50, 50), [[50400, 49600], [49600, 50400]], "no_better", "learnt nothing"),
        ((99, 1), [[940, 50], [1, 9]], "better", "only when rare classes count"),
        ((9, 9, 1), [[20, 0, 0], [0, 20, 0], [1, 0, 0]], "better", "'c' (1 example). On so few"),
    ],
)
def test_verdicts(train, confusion, outcome, words):
    _, verdict = judged("classify", train, {"test": answers(confusion)}, "abc"[: len(train)])
    assert verdict["outcome"] == outcome
    assert words in " ".join([verdict["message"], *verdict["causes"], *verdict["warnings"]])


def test_the_causes_follow_the_run():
    guesses, perfect = answers([[20, 20], [20, 20]]), answers([[40, 0], [0, 40]])

    def causes(batches, **changes):
        return " ".join(judged("classify", (50, 50), batches, **changes)[1]["causes"])

    assert "--learning-rate 0.0003" in causes({"test": guesses})
    assert "20 steps may be too few" in causes({"validation": guesses}, steps=20)
    falling = [{"loss": 1.0}, {"loss": 0.2}]
    assert "memorised train" in causes({"test": guesses}, chosen_step=50, history=falling)
    assert "does beat the baseline on validation" in causes(
        {"validation": perfect, "test": guesses}
    )


@pytest.mark.parametrize("task", ["classify", "multilabel", "regress"])
@pytest.mark.parametrize("examples", [3, 30, 300])
def test_guessing_seldom_passes_for_learning(task, examples):
    random, passed = np.random.default_rng(0), 0
    for _ in range(100):
        if task == "regress":  # skewed, with guesses between the median and the mean
            train, label = random.lognormal(size=1000), random.lognormal(size=examples)
            batch = label, random.normal(1.3, 0.1, examples)
        elif task == "classify":
            train, batch = (70, 30), np.eye(2)[(random.random((2, examples)) < 0.3).astype(int)]
        else:
            train, batch = (50, 20), random.random((2, examples, 2)) < (0.5, 0.2)
        passed += judged(task, train, {"test": batch})[1]["outcome"] == "better"
    assert passed <= 7
