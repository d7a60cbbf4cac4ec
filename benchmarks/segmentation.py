"""Test mean IoU and time of a plain `train` on masks, beside always answering the commonest class.

python benchmarks/segmentation.py FOLDER    # images and their masks
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from mnist import shardwright


def mean_iou_of_always(answer: int, pixels: list[int]) -> float:
    """That class's IoU is its share of the pixels, and that of every other class present is 0."""
    classes = sum(count > 0 or number == answer for number, count in enumerate(pixels))
    return pixels[answer] / sum(pixels) / classes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="Images and their masks.")
    parser.add_argument("--seeds", type=int, default=3, help="How many runs. Default: 3.")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        dataset = Path(work, "dataset")
        shardwright("build", args.folder, dataset)
        manifest = json.loads((dataset / "v0001/manifest.json").read_text())
        commonest = int(np.argmax(manifest["annotations"]["pixels"]["train"]))
        for seed in range(args.seeds):
            run, start = Path(work, f"run-{seed}"), time.monotonic()
            printed = shardwright("train", dataset, "--out", run, "--seed", seed, "--json")
            seconds, test = time.monotonic() - start, json.loads(printed)["test"]
            classes = test["per_class"]
            each = [f"{name} {c['iou']:.3f}" for name, c in classes.items() if c["iou"] is not None]
            print(
                f"seed {seed}: mean IoU {test['mean_iou']:.3f} ({', '.join(each)}), "
                f"pixel accuracy {test['accuracy']:.1%}, {seconds:.0f} s",
                flush=True,
            )
    pixels = [each["pixels"] for each in classes.values()]
    print(
        f"always {list(classes)[commonest]!r}: "
        f"mean IoU {mean_iou_of_always(commonest, pixels):.3f}, "
        f"pixel accuracy {pixels[commonest] / sum(pixels):.1%}"
    )


if __name__ == "__main__":
    main()
