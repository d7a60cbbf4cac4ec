"""Whether a run learnt anything, in plain words, with the likely causes if it did not."""

from collections.abc import Iterator, Mapping
from typing import Any

from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._model.wording import counted, some

from .baseline import Comparison

Metrics = Mapping[str, Any]

_PROMISING_GAIN = 0.1  # from here on, a lead that is not clear may only lack examples
_FEW_EXAMPLES = 20  # on fewer, a good model may well fail to lead
_FEW_OF_A_CLASS = 5
_UNEVEN = 0.7  # the commonest class's share of `train`
_SHIFTED_R2 = -1  # the baseline's, where train's mean is a standard deviation from the split's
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
    task, leads = metrics["task"], comparison.leads
    gain, is_clear = max(lead.gain for lead in leads), any(lead.is_clear for lead in leads)
    if task == "regress":
        # On skewed targets, any answer near the median is usually closer than the mean. No
        # answer that ignores the input has an r2 above 0.
        gain = leads[0].gain
        is_clear = leads[0].is_clear or (leads[1].is_clear and gain >= _PROMISING_GAIN)
        is_clear &= (metrics[split]["r2"] or 0) > 0
    elif task != "multilabel":
        # One answer for everything wins too, where the split's commonest class is not train's.
        if _count_classes(metrics[split], _size_of(metrics)) < 2:
            return "unclear"
        if _count_classes(metrics[split], "predicted") < 2:
            return "no_better"
    if is_clear:
        return "better"
    is_tiny = leads[0].examples < _FEW_EXAMPLES and task != "segment"
    return "unclear" if is_tiny or gain >= _PROMISING_GAIN else "no_better"


def _count_classes(figures: Mapping[str, Any], count: str) -> int:
    return sum(rates[count] > 0 for rates in figures["per_class"].values())


def _size_of(metrics: Metrics) -> str:
    """The key of a class's size in `per_class`."""
    return "pixels" if metrics["task"] == "segment" else "examples"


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
            f"The model is not clearly better than the trivial baseline. {scores} On "
            f"{counted(plain.examples, 'example')}, that could be chance."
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
    has_one_each = metrics["task"] in ("classify", "segment")
    if has_one_each and _count_classes(metrics[split], _size_of(metrics)) < 2:
        yield f"{split} has only one class, so it cannot tell. Build it with examples of each."
        return
    outcomes = {name: _outcome(metrics, name, each) for name, each in comparisons.items()}
    if outcomes.get("validation") == "better":
        yield (
            "It does beat the baseline on validation, so test is too small to show that, or holds "
            "another kind of data. Compare the two in `shardwright report`."
        )
        return
    if outcomes[split] == "unclear":
        yield f"{split} may be too small to tell. Give it more with --split, or build with --folds."
    if metrics["task"] == "regress" and (metrics["baseline"][split]["r2"] or 0) < _SHIFTED_R2:
        yield f"The targets of {split} lie far from those of train, and models extrapolate badly."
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
    size = _size_of(metrics)
    missed = {
        name: count
        for name, each in rates.items()
        if (count := sum(r[size] for r in each)) and not any(r["predicted"] for r in each)
    }
    if missed:
        largest = sorted(missed, key=missed.__getitem__, reverse=True)
        names = some(
            largest, shown=lambda name: f"{name[:60]!r} ({counted(missed[name], size[:-1])})"
        )
        cause = f"Such a class is often too rare in train.{_weights_hint(metrics)}"
        if missed[largest[0]] < _FEW_OF_A_CLASS:
            cause = "On so few, that could be chance."
        yield f"On {' and '.join(splits)}, the model never predicts {names}. {cause}"


def _weights_hint(metrics: Metrics) -> str:
    has_weights = metrics["settings"].get("class_weights") == "balanced"
    return "" if has_weights else " Try --class-weights balanced."
