"""Five-fold accuracy of frozen pretrained models on photos in class folders, at 224 pixels.

python benchmarks/pretrained.py FOLDER
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from huggingface_hub.constants import HF_HOME

import shardwright as sw

# The mean accuracy that each must reach on the 600 flowers.
TARGETS = {"hf://timm/resnet18.a1_in1k": 0.82, "hf://facebook/dinov2-small": 0.93}
FOLDS = 5


def cross_validate(dataset: Path, model: str, runs: Path) -> float:
    """The mean accuracy at the last step. The kept step's would flatter: the fold chose it."""
    accuracies = []
    for fold in range(1, FOLDS + 1):
        start, cpu = time.monotonic(), time.process_time()
        metrics = sw.train(dataset, runs / f"fold{fold}", model=model, freeze=True, fold=fold)
        accuracies.append(metrics["history"][-1]["validation"]["accuracy"])
        print(
            f"{model} fold {fold}: {accuracies[-1]:.1%} of {metrics['validation']['examples']} "
            f"({metrics['validation']['accuracy']:.1%} at the kept step), "
            f"{time.monotonic() - start:.0f} s, {time.process_time() - cpu:.0f} CPU s",
            flush=True,
        )
    return statistics.mean(accuracies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="Photos in class folders.")
    parser.add_argument("--model", action="append", help=f"Default: {' and '.join(TARGETS)}.")
    parser.add_argument("--cache", help="A folder to keep the features in. Default: none is kept.")
    args = parser.parse_args()
    missed = []
    with tempfile.TemporaryDirectory() as work:
        # With an empty cache, the first fold's time includes the features. Downloads stay put.
        os.environ |= {"HF_HOME": HF_HOME, "XDG_CACHE_HOME": args.cache or work}
        dataset = Path(work, "dataset")
        sw.build(args.folder, dataset, size=224, folds=FOLDS, split="none")
        for number, model in enumerate(args.model or TARGETS):
            mean = cross_validate(dataset, model, Path(work, f"runs{number}"))
            print(f"{model} mean: {mean:.1%}", flush=True)
            if mean < TARGETS.get(model, 0):
                missed.append(f"{model} is below its target of {TARGETS[model]:.0%}.")
    sys.exit("\n".join(missed) or 0)


if __name__ == "__main__":
    main()
