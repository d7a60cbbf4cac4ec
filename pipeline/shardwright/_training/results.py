"""The end of a run: its last evaluations, the verdict, and the files for people to look at."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from shardwright_transforms import _storage as storage
from shardwright_transforms._versions import Version

from .._console.terminal import note
from .._report.mistakes import as_csv, located
from .._report.run_page import Search, run_page
from .._running.tensorflow_import import in_command
from . import pictures
from .baseline import Baseline, Comparison
from .evaluation import Evaluator, Figures
from .mistakes import WorstMistakes
from .objectives import Objective
from .run_folder import METRICS, MISTAKES, PAGE, RunFolder
from .verdict import judge


class Results:
    """Of the kept weights. `version` has the splits as the run sees them."""

    def __init__(self, version: Version, objective: Objective, evaluate: Evaluator) -> None:
        self._version, self._objective, self._evaluate = version, objective, evaluate
        self._baseline = Baseline(version.manifest, objective)
        self._comparisons: dict[str, Comparison] = {}
        self._searches: list[WorstMistakes] = []
        self.figures: dict[str, Figures] = {}
        for name in ("validation", "test"):
            split = version.manifest.splits.get(name)
            if split and split.labelled and split.examples:
                self._comparisons[name] = Comparison(self._baseline)
                self._searches.append(WorstMistakes(objective, name))
                self.figures[name] = evaluate(name, self._comparisons[name], self._searches[-1])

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
        with _optional(PAGE):
            self._write_page(run, metrics, drawn.get(pictures.CURVES))
        run.write_json(METRICS, metrics)
        if not in_command():  # the command's summary says all this
            doubts = [verdict["message"]] if verdict["outcome"] in ("unclear", "no_better") else []
            for warning in [*doubts, *verdict["warnings"]]:
                note(f"warning: {warning}")

    def _write_page(self, run: RunFolder, metrics: dict[str, Any], curves: bytes | None) -> None:
        searches = [self._search_train(metrics), *self._searches]
        found = [mistake for search in searches for mistake in search.found]
        mistakes = located(self._version, sorted(found, key=lambda mistake: -mistake.score))
        run.write(MISTAKES, as_csv(mistakes, self._objective.task))
        searched = [Search(each.split, each.examples, each.wrong) for each in searches]
        name = storage.basename(run.folder)
        run.write(PAGE, run_page(name, self._version, metrics, curves, mistakes, searched))

    def _search_train(self, metrics: dict[str, Any]) -> WorstMistakes:
        """Most wrong labels are in `train`, as most labels are.

        Evaluating an example costs about a third of learning from it, so stopping at half of the
        examples that training saw adds a sixth to a run at most.
        """
        search = WorstMistakes(self._objective, "train")
        most = metrics["steps"] * metrics["settings"]["batch_size"] / 2
        with np.errstate(all="ignore"):
            for label, output, mask, _ in self._evaluate.outputs("train"):
                search.add(label, output, mask)
                if search.examples >= most:
                    break
        return search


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
