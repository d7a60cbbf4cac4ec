"""What finding near-duplicates costs: python benchmarks/near_duplicates.py DATA

It builds photos with and without signatures. Then it takes made-up signatures through the steps
that a build uses to group them, with two workers. A twentieth of those are noisy copies of others.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import inputs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measuring import Entry, compare

from shardwright_transforms._images import signatures
from shardwright_transforms._model.references import References
from shardwright_transforms._runtime.flow import Routed
from shardwright_transforms._runtime.scratch import Scratch
from shardwright_transforms._splitting.near_duplicates import search, sets

BLOCK, COPIES, WORKERS = 10_000, 500, 2


def write_signatures(path: Path, count: int) -> None:
    """Of random thumbnails, whose contrast falls with the frequency as that of photos does."""
    random, frequencies = np.random.default_rng(0), np.fft.fftfreq(24)
    falling = 1 / np.hypot(frequencies[:, None], frequencies[:13]).clip(1 / 24)
    schema = pa.schema({"fingerprint": pa.binary(16), "signature": pa.binary()})
    with pq.ParquetWriter(path, schema, compression="none") as writer:
        for _ in range(count // BLOCK):
            cells = np.fft.irfft2(np.fft.rfft2(random.normal(size=(BLOCK, 24, 24))) * falling)
            cells[-COPIES:] = cells[:COPIES] + random.normal(0, 0.5, (COPIES, 24, 24))
            thumbnails = list((2048 + 80 * cells).clip(0, 4080).astype(np.uint16)[..., None])
            marks = [random.bytes(16) for _ in range(BLOCK)]
            writer.write_table(pa.table([marks, signatures(thumbnails)], schema=schema))


def route_block(number: int, _: Scratch, *, path: Path, buckets: range) -> Iterator[Routed]:
    rows = References(pq.ParquetFile(path).read_row_group(number))
    return search.route_signatures(rows, buckets)


def tell_members(found: sets.NearSets, scratch: Scratch) -> None:
    scratch.tell("members", int(np.count_nonzero(found.sets)))


def group(path: Path) -> None:
    """Prints the seconds that it took, without the imports."""
    import apache_beam as beam

    from shardwright._running.runners import choose_runner
    from shardwright._running.workspace import workspace
    from shardwright_transforms._beam.steps import Steps, regroup

    count, runner = pq.read_metadata(path).num_rows, choose_runner([], WORKERS)
    buckets, started = range(search.count_buckets(count, WORKERS)), time.perf_counter()
    cpu = time.process_time()
    with workspace(runner, str(path.parent)) as scratch:

        def graph(pipeline: Any) -> None:
            steps, blocks = Steps(scratch), pipeline | beam.Create(range(count // BLOCK))
            routed = steps.step(blocks, route_block, path=path, buckets=buckets)
            found = steps.step(regroup("By key", routed.pieces), search.search, buckets=buckets)
            steps.derive(steps.plan([found.totals], sets.choose_sets).main, tell_members)

        runner.run(graph, scratch, "near-duplicates", verbose=False)
        seconds, members = time.perf_counter() - started, scratch.ask("members")
    planted = count // BLOCK * COPIES * 2
    if abs(members - planted) > planted / 100:
        sys.exit(f"{members:,} signatures are in sets, and {planted:,} should be.")
    print(f"CPU seconds: {time.process_time() - cpu:.1f}", file=sys.stderr)
    print(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder with flowers/.")
    parser.add_argument("--photos", type=int, default=36_000, help="0 leaves the builds out.")
    parser.add_argument("--signatures", type=int, default=1_000_000, help="A multiple of 100,000.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--work", type=Path, default=Path(tempfile.gettempdir(), "shardwright-bench")
    )
    parser.add_argument("--group", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.group:
        import near_duplicates  # worker processes find the steps under this name

        near_duplicates.group(args.data)
        return
    args.work.mkdir(parents=True, exist_ok=True)

    def build(mode: str) -> Entry:
        originals = sorted((args.data / "flowers").glob("*/*.jpg"), key=lambda path: path.name)
        make = partial(inputs.copies, originals, count=args.photos)
        source, out = inputs.once(args.work / f"flowers-{args.photos}", make), args.work / "out"
        command = [sys.executable, "-m", "shardwright", "build", source, out, "--size=224"]
        return Entry([*command, f"--near-duplicates={mode}"], out)

    def grouping(count: int) -> Entry:
        make = partial(write_signatures, count=count)
        path = inputs.once(args.work / f"signatures-{count}.parquet", make)
        return Entry([sys.executable, __file__, path, "--group"], reports_seconds=True)

    counts = (args.signatures // 10, args.signatures) if args.signatures else ()
    modes = ("ignore", "together") if args.photos else ()
    for entries in ({f"{n:,}": grouping(n) for n in counts}, {m: build(m) for m in modes}):
        medians = compare(entries, args.rounds)
        for name, found in medians.items():
            ratio = found["seconds"] / next(iter(medians.values()))["seconds"]
            print(f"{name:<12}{found['seconds']:8.2f} s{ratio:7.2f}x{found['megabytes']:7.0f} MB")


if __name__ == "__main__":
    main()
