"""Run each workload beside its peers: python benchmarks/run.py DATA [WORKLOAD ...]"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from measuring import Entry, compare
from workloads import NAMES, PEERS, Workloads

PINNED = ["-r", PEERS / "requirements.txt", "-c", PEERS.parents[1] / "constraints.txt"]
DAFT = ["daft==0.7.26"]  # its requirements conflict with our pins


def environment(folder: Path, packages: list[Path | str]) -> Path:
    """The Python of a virtual environment for peers, without us."""
    python = folder / "bin/python"
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "uv"], check=True)
        install = [python, "-m", "uv", "pip", "install", "-q", "--compile-bytecode"]
        subprocess.run([*install, *packages], check=True)
        (folder / "ready").touch()
    return python


def run_by(checkout: Path, entry: Entry) -> Entry:
    """The same command with another commit of Shardwright, and this Python's libraries."""
    path = f"PYTHONPATH={checkout}/pipeline:{checkout}/transforms"
    return replace(entry, command=["env", path, *entry.command])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder with flowers/, camera/ and mnist/.")
    parser.add_argument("workloads", nargs="*", help=f"Any of {', '.join(NAMES)}. Default: all.")
    parser.add_argument("--skip", action="append", default=[], help="A peer to leave out.")
    parser.add_argument("--beside", type=Path, help="Also run this checkout, such as a release.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--work", type=Path, default=Path(tempfile.gettempdir(), "shardwright-bench")
    )
    args = parser.parse_intermixed_args()
    if unknown := set(args.workloads) - set(NAMES):
        parser.error(f"{min(unknown)} is not one of {', '.join(NAMES)}")
    work = args.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    pythons = environment(work / "peers", PINNED), environment(work / "daft", DAFT)
    workloads, saved = Workloads(args.data.resolve(), work, *pythons), work / "results.json"
    for name in args.workloads or NAMES:
        workload = getattr(workloads, name)
        print(f"\n{name}: {workload.__doc__}", flush=True)
        entries = {key: entry for key, entry in workload().items() if key not in args.skip}
        if args.beside and "shardwright" in entries:
            entries["other checkout"] = run_by(args.beside.resolve(), entries["shardwright"])
        figures = compare(entries, args.rounds)
        # `tf.data` sometimes runs on one core for a whole round, so its median would flatter us.
        ours = next(iter(figures.values()))["fastest"]
        for entry, found in figures.items():
            time = f"{found['fastest']:8.2f} s{found['fastest'] / ours:7.2f}x"
            time += f"  (median {found['seconds']:7.2f} s)"
            sizes = f"{found['megabytes']:7.0f} MB of memory{found['written']:7.0f} MB written"
            print(f"{entry:<24}{time}{sizes}", flush=True)
        results = json.loads(saved.read_text()) if saved.exists() else {}
        saved.write_text(json.dumps(results | {name: figures}, indent=1))


if __name__ == "__main__":
    main()
