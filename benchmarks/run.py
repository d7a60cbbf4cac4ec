"""Run each workload beside its peers: python benchmarks/run.py DATA [WORKLOAD ...]"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import compare
from workloads import NAMES, PEERS, Workloads


def peers_python(work: Path) -> Path:
    """The peers have an environment of their own, without us and at the same pinned versions."""
    python = work / "peers/bin/python"
    if not (work / "peers/ready").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", work / "peers"], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "uv"], check=True)
        pins = ["-r", PEERS / "requirements.txt", "-c", PEERS.parents[1] / "constraints.txt"]
        subprocess.run(
            [python, "-m", "uv", "pip", "install", "-q", "--compile-bytecode", *pins], check=True
        )
        (work / "peers/ready").touch()
    return python


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder with flowers/, camera/ and mnist/.")
    parser.add_argument("workloads", nargs="*", help=f"Any of {', '.join(NAMES)}. Default: all.")
    parser.add_argument("--skip", action="append", default=[], help="A peer to leave out.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--work", type=Path, default=Path(tempfile.gettempdir(), "shardwright-bench")
    )
    args = parser.parse_intermixed_args()
    if unknown := set(args.workloads) - set(NAMES):
        parser.error(f"{min(unknown)} is not one of {', '.join(NAMES)}")
    args.work.mkdir(parents=True, exist_ok=True)
    workloads = Workloads(
        args.data.resolve(), args.work.resolve(), peers_python(args.work.resolve())
    )
    saved = args.work / "results.json"
    for name in args.workloads or NAMES:
        workload = getattr(workloads, name)
        print(f"\n{name}: {workload.__doc__}", flush=True)
        medians = compare({k: v for k, v in workload().items() if k not in args.skip}, args.rounds)
        ours = next(iter(medians.values()))["seconds"]
        for entry, found in medians.items():
            seconds, memory = found["seconds"], found["megabytes"]
            print(f"{entry:<22}{seconds:8.2f} s{seconds / ours:7.2f}x{memory:7.0f} MB", flush=True)
        results = json.loads(saved.read_text()) if saved.exists() else {}
        saved.write_text(json.dumps(results | {name: medians}, indent=1))


if __name__ == "__main__":
    main()
