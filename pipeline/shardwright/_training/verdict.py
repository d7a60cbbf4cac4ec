"""Whether a run learnt anything, in plain words, with the likely causes if it did not."""

from collections.abc import Iterator, Mapping
from typing import Any

from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._model.wording import counted, some

from .baseline import Comparison

Metrics = Mapping[str, Any]

_PROMISING_GAIN = 0.1  # from here on, a lead that is not clear may only lack examples
_UNEVEN = 0.7  # the commonest class's share of `train`
_SHORT_STEPS = 1000
_SCORES = {
    "classify": "accuracy",
    "multilabel": "accuracy",
    "regress": "rmse",
    "segment": "mean_iou",
}


def judge(
    metrics: Metrics, comparisons: Mapping[str, Comparison], manifest: Manifest
) -> dict[str, Any]:
    """`verdict` in `metrics.json`. It rests on `test`, or else on `validation`."""
    task = metrics["task"]
    # Masks of which every pixel is ignored give no figure.
    scored = [name for name in comparisons if metrics[name].get(_SCORES[task]) is not None]
    split = next((name for name in ("test", "validation") if name in scored), None)
    if split is None:
        message = (
            "Whether the model learnt anything is unknown, as there is no labelled validation or "
            "test split. Build the dataset with one."
        )
        return {"outcome": "untested", "message": message, "causes": [], "warnings": []}
    outcome = _outcome(metrics, split, comparisons[split])
    causes = [] if outcome == "better" else list(_causes(metrics, split, comparisons, manifest))
    return {
        "outcome": outcome,
        "message": _message(metrics, split, comparisons[split], outcome),
        "causes": causes,
        "warnings": list(_never_predicted(metrics, manifest)),
    }


def _outcome(metrics: Metrics, split: str, comparison: Comparison) -> str:
    leads, classes = comparison.leads, metrics[split].get("per_class", {}).values()
    if metrics["task"] == "regress":
        # On skewed targets any answer near the median has less absolute error than the mean.
        gain = leads[0].gain
        is_clear = leads[0].is_clear or (leads[1].is_clear and gain >= _PROMISING_GAIN)
    elif metrics["task"] != "multilabel" and sum(each["predicted"] > 0 for each in classes) < 2:
        return "no_better"  # another constant wins where the split's commonest class is another
    else:
        gain, is_clear = max(lead.gain for lead in leads), any(lead.is_clear for lead in leads)
    return "better" if is_clear else "unclear" if gain >= _PROMISING_GAIN else "no_better"


def _message(metrics: Metrics, split: str, comparison: Comparison, outcome: str) -> str:
    task, plain = metrics["task"], comparison.leads[0]
    name = _SCORES[task]
    ours, theirs = metrics[split][name], metrics["baseline"][split][name]
    if task == "multilabel":  # with many classes, hardly an example has all of them right
        name = "accuracy for each class"
        ours, theirs = (1 - e / plain.examples for e in (plain.model_error, plain.baseline_error))
    scores = f"On {split} its {name} is {ours:.4g}, and the baseline's is {theirs:.4g}."
    if outcome == "no_better":
        return f"The model learnt nothing useful: it does not beat the trivial baseline. {scores}"
    if outcome == "unclear":
        return (
            f"The model is not clearly better than the trivial baseline. {scores} With only "
            f"{counted(plain.examples, 'example')}, any lead may be chance."
        )
    if task in ("classify", "multilabel") and plain.gain <= 0:
        return (
            "The model beats the trivial baseline, but only when rare classes count as much as "
            f"common ones. {scores}"
        )
    return f"The model beats the trivial baseline. {scores}"


def _causes(
    metrics: Metrics, split: str, comparisons: Mapping[str, Comparison], manifest: Manifest
) -> Iterator[str]:
    outcomes = {name: _outcome(metrics, name, each) for name, each in comparisons.items()}
    if outcomes.get("validation") == "better":
        yield (
            "It does beat the baseline on validation, so test is too small to show that, or holds "
            "another kind of data. Compare the two in `shardwright report`."
        )
        return
    if outcomes[split] == "unclear":
        yield f"{split} may be too small to tell. Give it more with --split, or build with --folds."
    train, history, steps = manifest.splits["train"], metrics["history"], metrics["steps"]
    if metrics["chosen_step"] <= steps / 2 and history[-1]["loss"] < 0.9 * history[0]["loss"]:
        yield (
            f"It memorised train: the training loss fell, but validation was best at step "
            f"{metrics['chosen_step']:,}. {counted(train.examples, 'example')} may be too few."
        )
    elif steps < _SHORT_STEPS:
        yield f"{counted(steps, 'step')} may be too few. Give more --steps or --epochs."
    else:
        rate = metrics["settings"]["learning_rate"]
        yield f"The learning rate may not suit the model. Try --learning-rate {rate / 10:g}."
    if metrics["task"] == "classify" and max(train.class_counts) >= _UNEVEN * train.examples:
        share = max(train.class_counts) / train.examples
        yield f"The classes are uneven: {share:.0%} of train is one.{_weights_hint(metrics)}"
    yield (
        "The inputs may say nothing of the label, or the labels may be mixed up. See what is "
        "stored with `shardwright report`."
    )


def _never_predicted(metrics: Metrics, manifest: Manifest) -> Iterator[str]:
    """Classes that the evaluated splits have, and that no answer in any of them names."""
    splits = [name for name in ("validation", "test") if "per_class" in (metrics[name] or {})]
    rates = {c: [metrics[name]["per_class"][c] for name in splits] for c in manifest.classes}
    unit = "pixel" if metrics["task"] == "segment" else "example"
    missed = {
        name: count
        for name, each in rates.items()
        if (count := sum(r[f"{unit}s"] for r in each)) and not any(r["predicted"] for r in each)
    }
    if missed:
        largest = sorted(missed, key=missed.__getitem__, reverse=True)
        names = some(largest, shown=lambda name: f"{name[:60]!r} ({counted(missed[name], unit)})")
        yield (
            f"On {' and '.join(splits)}, the model never predicts {names}. train may have too "
            f"little of {'them' if len(missed) > 1 else 'it'}.{_weights_hint(metrics)}"
        )


def _weights_hint(metrics: Metrics) -> str:
    has_weights = metrics["settings"].get("class_weights") == "balanced"
    return "" if has_weights else " Try --class-weights balanced."
