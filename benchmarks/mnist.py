"""Test accuracy and time of the default model on MNIST, for a few seeds.

python benchmarks/mnist.py FOLDER    # the folder with MNIST's four idx files
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZES = {"train": 55000, "validation": 5000, "test": 10000}


def shardwright(*words: object) -> str:
    command = [sys.executable, "-m", "shardwright", *map(str, words)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        sys.exit(done.returncode)
    return done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="The folder with MNIST's four idx files.")
    parser.add_argument("--steps", type=int, default=10000, help="Default: 10000.")
    parser.add_argument("--seeds", type=int, default=3, help="Default: 3.")
    args = parser.parse_args()
    accuracies, times = [], []
    with tempfile.TemporaryDirectory() as work:
        dataset = Path(work, "dataset")
        shardwright("build", args.folder, dataset, "--split", "validation=5000")
        splits = json.loads((dataset / "v0001/manifest.json").read_text())["splits"]
        if (sizes := {name: split["examples"] for name, split in splits.items()}) != SIZES:
            sys.exit(f"{args.folder} gives {sizes}, so it is not the whole of MNIST.")
        for seed in range(args.seeds):
            options = ["--steps", args.steps, "--batch-size", 128, "--seed", seed, "--json"]
            start = time.monotonic()
            printed = shardwright("train", dataset, "--out", Path(work, f"run-{seed}"), *options)
            times.append(time.monotonic() - start)
            metrics = json.loads(printed)
            accuracies.append(metrics["test"]["accuracy"])
            print(
                f"seed {seed}: test accuracy {accuracies[-1]:.2%}, {times[-1]:.0f} s "
                f"(validation {metrics['validation']['accuracy']:.2%} "
                f"at step {metrics['chosen_step']:,})",
                flush=True,
            )
    print(
        f"median: test accuracy {statistics.median(accuracies):.2%}, "
        f"{statistics.median(times):.0f} s"
    )


if __name__ == "__main__":
    main()
