"""The end of a run: its last evaluations, the verdict, and the files for people to look at."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from shardwright_transforms._versions import Version

from .._console.terminal import note
from .._running.tensorflow_import import in_command
from . import pictures
from .baseline import Baseline, Comparison
from .evaluation import Evaluator, Figures
from .objectives import Objective
from .run_folder import METRICS, RunFolder
from .verdict import judge


class Results:
    """Of the kept weights. `version` has the splits as the run sees them."""

    def __init__(self, version: Version, objective: Objective, evaluate: Evaluator) -> None:
        self._version, self._objective, self._evaluate = version, objective, evaluate
        self._baseline = Baseline(version.manifest, objective)
        self._comparisons: dict[str, Comparison] = {}
        self.figures: dict[str, Figures] = {}
        for name in ("validation", "test"):
            split = version.manifest.splits.get(name)
            if split and split.labelled and split.examples:
                self._comparisons[name] = Comparison(self._baseline)
                self.figures[name] = evaluate(name, self._comparisons[name])

    def finish(self, run: RunFolder, metrics: dict[str, Any]) -> None:
        """Add the baseline and the verdict to `metrics`, and write the run's last files."""
        metrics["baseline"] = {
            "prediction": self._baseline.prediction,
            **dict.fromkeys(("validation", "test")),
            **{name: each.figures() for name, each in self._comparisons.items()},
        }
        metrics["verdict"] = verdict = judge(metrics, self._comparisons, self._version.manifest)
        drawn: dict[str, bytes] = {}
        with _optional("The pictures"):
            for name, drawn[name] in pictures.draw(metrics):
                run.write(name, drawn[name])
        run.write_json(METRICS, metrics)
        if not in_command():  # the command's summary says all this
            doubts = [verdict["message"]] if verdict["outcome"] in ("unclear", "no_better") else []
            for warning in [*doubts, *verdict["warnings"]]:
                note(f"warning: {warning}")


@contextmanager
def _optional(what: str) -> Iterator[None]:
    """Hours of training must not end in a failure for want of a picture, whatever the cause."""
    try:
        yield
    except Exception as error:
        note(
            f"warning: {what} could not be made ({type(error).__name__}: {error}). The model and "
            f"{METRICS} are complete."
        )
