"""Peak memory when most rows share a key: python benchmarks/skew.py [ROWS] [--workers N]

Each table is built, gets 1% more rows, and is refreshed. Memory is that of the whole process tree.
"""

import argparse
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from measuring import Entry, run_once
from pyarrow import csv

# The share of rows that are in one group, the share that are one row, and the build's options.
TABLES = {
    "ordinary": (0, 0, []),
    "one-group": (0.95, 0, ["--group-by=user"]),
    "duplicates": (0, 0.95, []),
    "duplicates-together": (0, 0.75, []),  # few enough to fit into `train`
}


def append_rows(path: Path, rows: int, grouped: float, identical: float) -> None:
    """Ten floats, a user and a label."""
    with path.open("ab") as file:
        for start in range(0, rows, 250_000):
            random, count = np.random.default_rng(file.tell()), min(250_000, rows - start)
            distinct, draw = random.random(count) >= identical, random.random(count)
            columns = {f"f{n}": random.integers(1, 10**6, count) * distinct / 8 for n in range(10)}
            columns["user"] = random.integers(1, 10**5, count) * distinct * (draw >= grouped)
            columns["label"] = random.integers(0, 5, count)
            csv.write_csv(pa.table(columns), file, csv.WriteOptions(include_header=not file.tell()))


def measure(*arguments: object) -> str:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    megabytes = run_once(Entry([sys.executable, "-m", "shardwright", *arguments])).megabytes
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return f"{arguments[0]} {megabytes:,.0f} MB, {seconds:.1f} CPU s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="?", type=int, default=3_000_000)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    args = parser.parse_args()
    for name in args.tables:
        grouped, identical, options = TABLES[name]
        with tempfile.TemporaryDirectory() as folder:
            source, out = Path(folder, "table.csv"), Path(folder, "out")
            append_rows(source, args.rows, grouped, identical)
            built = measure("build", source, out, f"--workers={args.workers}", *options)
            append_rows(source, args.rows // 100, grouped, identical)
            refreshed = measure("refresh", out, f"--workers={args.workers}")
        print(f"{name}: {built}; {refreshed}", flush=True)


if __name__ == "__main__":
    main()
