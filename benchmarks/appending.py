"""Refreshes beside full builds: python benchmarks/appending.py DATA [photos] [table]"""

import argparse
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import inputs
from measuring import Entry, compare
from workloads import OURS


def measure(source: Path, grow: Callable[[Path], None], options: list[str], rounds: int) -> None:
    """`grow` adds the new files to a copy of the source, whose other files keep their times."""
    work = source.parent
    grown = inputs.once(work / f"{source.name}-grown", lambda to: (_link(source, to), grow(to)))
    out, entries = work / "out", {}
    entries["full build"] = Entry([*OURS, "build", grown, out, *options], out)
    with tempfile.TemporaryDirectory(dir=work) as folder:
        built, probe = Path(folder, "built"), Path(folder, "probe")
        _run("build", source, built, *options, "--append")
        for name, flags in {"with --append": [], "with --no-append": ["--no-append"]}.items():
            command = [*OURS, "refresh", out, "--source", grown, *flags]
            entries[name] = Entry(command, out, partial(_link, built, out))
        medians = compare(entries, rounds)
        _link(built, probe)
        _run("refresh", probe, "--source", grown)
        files = [path.stat() for path in max(probe.glob("v*")).rglob("*") if path.is_file()]
    for name, found in medians.items():
        ratio = medians["full build"]["seconds"] / found["seconds"]
        print(f"{name:<18}{found['seconds']:8.2f} s{ratio:6.1f}x{found['megabytes']:7.0f} MB")
    written = sum(file.st_size for file in files if file.st_nlink == 1)
    whole = sum(file.st_size for file in files)
    print(f"--append wrote {written / 1e6:,.1f} of {whole / 1e6:,.1f} MB: {written / whole:.1%}")


def _link(source: Path, target: Path) -> None:
    subprocess.run(["cp", "-al", source, target], check=True)


def _run(*words: object) -> None:
    subprocess.run([*OURS, *map(str, words)], check=True, capture_output=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder with flowers/.")
    parser.add_argument("workloads", nargs="*", help="photos, table or both, the default.")
    parser.add_argument("--photos", type=int, default=36_000)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--work", type=Path, default=Path(tempfile.gettempdir(), "shardwright-bench")
    )
    args = parser.parse_intermixed_args()
    work, workloads = args.work.resolve(), args.workloads or ["photos", "table"]
    work.mkdir(parents=True, exist_ok=True)
    if "photos" in workloads:
        print(f"1% new files beside {args.photos:,} photos", flush=True)
        originals = sorted((args.data / "flowers").glob("*/*.jpg"), key=lambda path: path.name)
        make = partial(inputs.copies, originals, count=args.photos)
        grow = partial(inputs.copies, originals[::2], count=args.photos // 100, start=args.photos)
        source = inputs.once(work / f"flowers-{args.photos}", make)
        measure(source, grow, ["--size=224"], args.rounds)
    if "table" in workloads:
        print(f"One new daily file among a hundred, {args.rows:,} rows in all", flush=True)
        days = partial(inputs.daily_tables, rows=args.rows // 100)
        source = inputs.once(work / f"days-{args.rows}", partial(days, days=range(99)))
        measure(source, partial(days, days=range(99, 100)), [], args.rounds)


if __name__ == "__main__":
    main()
