"""CPU time against a table's width: python benchmarks/columns.py [COLUMNS ...]

Each table has 1,000 rows of integers, floats and words in turn. Everything runs in this process,
with one worker, after a small table has paid for the imports.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

import shardwright as sw

ROWS = 1000
WORDS = pa.array(["red", "green", "blue"])


def write_table(path: Path, width: int) -> None:
    random = np.random.default_rng(0)
    makers = (
        lambda: random.integers(0, 1000, ROWS),
        lambda: random.integers(0, 1000, ROWS) / 8,
        lambda: WORDS.take(random.integers(0, len(WORDS), ROWS)),
    )
    table = pa.table({f"c{n}": makers[n % 3]() for n in range(width)})
    table = table.append_column("label", pa.array(np.arange(ROWS) % 2))
    (csv.write_csv if path.suffix == ".csv" else pq.write_table)(table, path)


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def measure(width: int, ending: str, load: bool, record: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, f"table.{ending}"), Path(folder, "out")
        write_table(source, width)
        steps: dict[str, Callable[[], object]] = {
            "build": lambda: sw.build(source, out, workers=1, record=record),
            "validate": lambda: sw.validate(out, workers=1),
        }
        if load:
            steps["load"] = lambda: sum(1 for _ in sw.load(out, "train", batch_size=256))
        return {name: cpu_seconds(work) for name, work in steps.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("widths", nargs="*", type=int, default=[2500, 5000, 20_000])
    parser.add_argument("--format", choices=["csv", "parquet"], default="csv")
    parser.add_argument("--load", action="store_true", help="Also read an epoch with TensorFlow.")
    parser.add_argument("--record", choices=["example", "tensor"], default="example")
    args = parser.parse_args()
    measure(3, args.format, args.load, args.record)
    for width in args.widths:
        seconds = measure(width, args.format, args.load, args.record)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        times = ", ".join(f"{name} {value:.1f} s" for name, value in seconds.items())
        print(f"{width:,} columns: {times}, peak so far {peak:,.0f} MB", flush=True)


if __name__ == "__main__":
    main()
