"""What boxes cost: python benchmarks/boxes.py DATA [speed|memory ...]

speed builds the same photos with class labels and with 7.5 boxes each, beside the usual loop.
memory builds from one large COCO file, whose annotations are shuffled and come before its images.
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

import box_inputs
import inputs
from measuring import Entry, compare
from workloads import OURS, PEERS


def speed(args: argparse.Namespace, out: Path) -> dict[str, Entry]:
    originals = sorted((args.data / "flowers").glob("*/*.jpg"), key=lambda path: path.name)
    make = partial(inputs.copies, originals, count=args.images)
    photos = inputs.once(args.work / f"flowers-{args.images}", make)
    sources = {"class labels": photos}
    for name in args.formats:
        make = partial(box_inputs.annotated, photos, name)
        sources[name] = inputs.once(args.work / f"{name}-{args.images}", make)
    entries = {n: Entry([*OURS, "build", s, out, "--size=224"], out) for n, s in sources.items()}
    if "coco" in sources:
        loop = [sys.executable, PEERS / "loops.py", "coco", sources["coco"], out]
        entries["usual loop"] = Entry(loop, out)
    return entries


def memory(args: argparse.Namespace, out: Path) -> dict[str, Entry]:
    make = partial(box_inputs.large_coco, megabytes=args.megabytes)
    source = inputs.once(args.work / f"coco-{args.megabytes}MB", make)
    build = [*OURS, "build", source, out, "--size=32"]
    return {"boxes": Entry(build, out), "with masks": Entry([*build, "--instance-masks"], out)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder with flowers/.")
    parser.add_argument("parts", nargs="*", default=["speed", "memory"])
    parser.add_argument("--images", type=int, default=20_000)
    parser.add_argument("--formats", nargs="+", default=["coco"], choices=box_inputs.FORMATS)
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--skip", action="append", default=[], help="An entry to leave out.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--work", type=Path, default=Path(tempfile.gettempdir(), "shardwright-bench")
    )
    args = parser.parse_intermixed_args()
    args.work.mkdir(parents=True, exist_ok=True)
    for part in args.parts:
        entries = {"speed": speed, "memory": memory}[part](args, args.work / "out")
        medians = compare({n: e for n, e in entries.items() if n not in args.skip}, args.rounds)
        first = next(iter(medians.values()))["seconds"]
        for name, found in medians.items():
            seconds, megabytes = found["seconds"], found["megabytes"]
            print(f"{name:<14}{seconds:8.2f} s{seconds / first:7.2f}x{megabytes:7.0f} MB")


if __name__ == "__main__":
    main()
