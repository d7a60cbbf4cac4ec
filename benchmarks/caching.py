"""Epochs of photos with and without a cache: python benchmarks/caching.py DATA"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import inputs

import shardwright as sw

BATCH = 32
LEAST_GAIN = 5


def epoch(batches: Any) -> tuple[float, float]:
    """Its seconds on the clock, and on the processors."""
    wall, processor = time.perf_counter(), time.process_time()
    for _ in batches:
        pass
    return time.perf_counter() - wall, time.process_time() - processor


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder with flowers/.")
    parser.add_argument("--photos", type=int, default=6000)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--rounds", type=int, default=3, help="Epochs after the first.")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        source, originals = Path(work, "photos"), sorted(args.data.glob("flowers/*/*.jpg"))
        inputs.copies(originals, source, count=args.photos)
        dataset = sw.build(source, Path(work, "out"), size=args.size, split="none")
        examples = dataset.splits["train"].examples
        epoch(dataset.load(batch_size=BATCH))  # TensorFlow starts, and the shards are read once
        readers = {
            "no cache": lambda: dataset.load(batch_size=BATCH),
            "cache=True": lambda: dataset.load(batch_size=BATCH, cache=True),
            "and balance=True": lambda: dataset.load(batch_size=BATCH, cache=True, balance=True),
            "tf.data by hand": lambda: (
                dataset.load(shuffle=False).cache().shuffle(examples).batch(BATCH).prefetch(2)
            ),
        }
        print(f"{examples:,} photos of {args.size} pixels. Seconds, and processor seconds:")
        gains = {}
        for name, reader in readers.items():
            batches = reader()
            first, *others = (epoch(batches) for _ in range(1 + args.rounds))
            later = [statistics.median(seconds) for seconds in zip(*others, strict=True)]
            gains[name] = first[0] / later[0]
            print(
                f"{name:<18}first epoch {first[0]:6.2f} ({first[1]:.2f})   later {later[0]:6.2f} "
                f"({later[1]:.2f})   {gains[name]:5.1f}x ({first[1] / later[1]:.1f}x)"
            )
    return int(gains["cache=True"] < LEAST_GAIN)


if __name__ == "__main__":
    raise SystemExit(main())
