"""What `shardwright train` prints at the end."""

from collections.abc import Iterator, Mapping
from typing import Any

from shardwright_transforms._model.wording import counted

from .._console.terminal import plain, table
from .._report.figures import Metrics, baseline_rule, class_rows

_MOST_CLASSES = 30


def summary(metrics: Metrics) -> Iterator[str]:
    """The runs of earlier releases have neither a baseline nor a verdict."""
    how = "which validation chose" if metrics["validation"] else "the last"
    yield (
        f"Trained for {metrics['steps']:,} steps on version {metrics['dataset']['version']}. "
        f"Kept the weights of step {metrics['chosen_step']:,}, {how}."
    )
    for split in ("validation", "test"):
        if figures := metrics[split]:
            yield f"{split}: {_listed(figures)} ({counted(figures['examples'], 'example')})"
            if "baseline" in metrics:
                yield f"  baseline: {_listed(metrics['baseline'][split])}"
        else:
            yield f"{split}: not evaluated, as there is no such split with labels"
    per_class = (metrics["test"] or {}).get("per_class", {})
    if 0 < len(per_class) <= _MOST_CLASSES:
        yield table(class_rows(per_class), "  ")
    if verdict := metrics.get("verdict"):
        if verdict["outcome"] != "untested":
            yield plain(f"The baseline {baseline_rule(metrics)}.")
        yield verdict["message"] + " Likely causes:" * bool(verdict["causes"])
        yield from (f"  - {cause}" for cause in verdict["causes"])
        yield from (f"warning: {warning}" for warning in verdict["warnings"])


def _listed(figures: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {v:.4g}" for name, v in figures.items() if isinstance(v, float))
