"""Two checkouts side by side: python benchmarks/checkouts.py DATA OTHER [WORKLOAD] [ROUNDS]

OTHER is a folder with another commit of Shardwright, such as the last release. Both run with the
libraries of this Python.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from measuring import compare
from workloads import Workloads


def main(data: str, other: str, workload: str = "photos", rounds: str = "3") -> None:
    work = Path(tempfile.gettempdir(), "shardwright-bench")
    work.mkdir(exist_ok=True)
    entries = getattr(Workloads(Path(data).resolve(), work, Path(sys.executable)), workload)()
    ours = next(iter(entries.values()))
    roots = {"this": Path(__file__).resolve().parents[1], "other": Path(other).resolve()}
    paths = {name: f"PYTHONPATH={root}/pipeline:{root}/transforms" for name, root in roots.items()}
    runs = {n: replace(ours, command=["env", path, *ours.command]) for n, path in paths.items()}
    medians = compare(runs, int(rounds))
    for name, found in medians.items():
        ratio = found["seconds"] / medians["this"]["seconds"]
        print(f"{name:<6}{found['seconds']:8.2f} s{ratio:7.2f}x{found['megabytes']:7.0f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
