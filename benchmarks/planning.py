"""Plan the splits of many examples: python benchmarks/planning.py [COUNT] [BUCKET_MIB]

It runs the real stages from the scan to the final order, and packs nothing. The source is a table
of made-up file names, so that its references are about as large as those of files.
"""

import json
import pickle
import resource
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shardwright._running.runners import choose_runner
from shardwright._running.workspace import workspace
from shardwright_transforms import Convert, Group, Scan, Split
from shardwright_transforms._beam.stage import Ordered, Stage
from shardwright_transforms._beam.steps import Side, regroup
from shardwright_transforms._beam.workspace import Workspace
from shardwright_transforms._runtime import flow
from shardwright_transforms._runtime import work as _work
from shardwright_transforms._runtime.flow import Bucket
from shardwright_transforms._runtime.scratch import Scratch
from shardwright_transforms._splitting.ordering import Ranking, in_order

CLASSES = 1000
THREADS = ["--direct_running_mode=multi_threading"]  # `watch` sees no other process
FOLDER = "/a/folder/with/a/path/of/the/usual/length/for/a/large/set/of/photos/on/a/shared/disk"


class Count(Stage):
    _follows = Ordered, "Split"

    def expand(self, ordered: Ordered) -> Any:
        build = self._join(ordered)
        build.tell_recipe()
        buckets = regroup("By order", ordered.pieces)
        return build.steps.step(buckets, count_splits, Side(ordered.ranking)).main


def count_splits(bucket: Bucket, scratch: Scratch, ranking: Ranking) -> Iterator[None]:
    sizes = {split: len(rows) for split, rows in in_order(bucket, scratch, ranking)}
    scratch.tell(f"sizes/{bucket.number}", sizes)
    yield from ()


def write_listing(path: Path, count: int) -> None:
    with path.open("w") as file:
        file.write("name,location,label\n")
        for number in range(count):
            label = f"class{number % CLASSES:04d}"
            name = f"{label}/photo_{number:010d}"
            file.write(f"{name},{FOLDER}/{name},{label}\n")


def watch(seen: dict[str, int]) -> None:
    process, measured = _work.Work.process, set()

    def measuring(work: Any, item: Any, sides: tuple[Any, ...]) -> Any:
        if isinstance(item, Bucket):
            size = sum(handle.length for _, handle in item.pieces)
            seen["largest_bucket_bytes"] = max(seen["largest_bucket_bytes"], size)
            seen["buckets"] = max(seen["buckets"], item.number + 1)
        for side in sides if work._function not in measured else ():
            size = len(pickle.dumps(list(side) if hasattr(side, "__iter__") else side))
            seen["largest_side_input_bytes"] = max(seen["largest_side_input_bytes"], size)
        measured.add(work._function)
        return process(work, item, sides)

    _work.Work.process = measuring


def main(count: int = 5_000_000, bucket_mib: int = flow.BUCKET_BYTES >> 20) -> None:
    flow.BUCKET_BYTES = bucket_mib << 20
    seen, runner = Counter(classes=CLASSES), choose_runner(THREADS, 2)
    watch(seen)
    with tempfile.TemporaryDirectory() as folder, workspace(runner, folder) as scratch:
        write_listing(source := Path(folder, "listing.csv"), count)
        dataset = Workspace(f"{folder}/out", scratch)

        def graph(pipeline: Any) -> None:
            scanned = pipeline | Scan(source, dataset, id_column="name")
            _ = scanned | Convert() | Group() | Split() | Count({})

        runner.run(graph, scratch, "planning", verbose=False)
        sizes = sum((Counter(scratch.ask(f"sizes/{n}")) for n in range(seen["buckets"])), Counter())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(json.dumps({**seen, "splits": sizes, "peak_memory_bytes": peak}, indent=1))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
