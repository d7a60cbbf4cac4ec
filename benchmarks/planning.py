"""Plan many synthetic file references: python benchmarks/planning.py [COUNT]

It runs the real stages from the listing to the final order. No file exists, so a path's own bytes
stand for its content.
"""

import json
import pickle
import resource
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from typing import Any

from shardwright_transforms._model.job import Job

from shardwright._running.runners import choose_runner
from shardwright._running.workspace import workspace
from shardwright_transforms import _storage as storage
from shardwright_transforms._beam import stages
from shardwright_transforms._beam.steps import Stage, one
from shardwright_transforms._model.recipe import Recipe
from shardwright_transforms._model.source import Root, Setting
from shardwright_transforms._runtime import work as _work
from shardwright_transforms._runtime.flow import Bucket
from shardwright_transforms._sources import images
from shardwright_transforms._splitting.ordering import in_order
from shardwright_transforms._storage.patterns import Selection

CLASSES = 1000
THREADS = ["--direct_running_mode=multi_threading"]  # no other process sees the made-up files
FOLDER = "/a/folder/with/a/path/of/the/usual/length"


class Count(Stage):
    def expand(self, ordered: Any) -> Any:
        sides = [one(ordered[name]) for name in ("job", "plan", "filling")]
        return self.step(ordered["buckets"], count_splits, *sides).main


def count_splits(bucket: Bucket, job: Job, plan: Any, filling: Any) -> Iterator[None]:
    sizes = {split: len(rows) for split, rows in in_order(bucket, job, plan, filling)}
    job.scratch.tell(f"sizes/{bucket.number}", sizes)
    yield from ()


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


def main(count: int) -> None:
    names = (f"class{n % CLASSES:04d}/photo_{n:010d}.jpg" for n in range(count))
    images.entries = lambda *_: (storage.Entry(name, 100_000, 1) for name in names)
    storage.read_patiently = lambda path: b"\xff\xd8\xff" + path.encode()
    seen = Counter(classes=CLASSES)
    watch(seen)
    recipe, runner = Recipe(source=FOLDER), choose_runner(THREADS, 2)
    source = images.ImageFiles(Setting((Root(Selection("folder", FOLDER)),), recipe))
    with tempfile.TemporaryDirectory() as dataset, workspace(runner, dataset) as scratch:
        job = Job(recipe, {}, source, dataset, None, scratch, "", {})

        def graph(pipeline: Any) -> None:
            start = stages.Start.of(pipeline, job)
            listed = start.main | stages.ListInputs(start, job)
            ordered = listed | stages.Fingerprint(start, job) | stages.SplitAndShuffle(start, job)
            _ = {**ordered, "job": start.side} | Count(scratch)

        runner.run(graph, scratch, "planning", verbose=False)
        sizes = sum((Counter(scratch.ask(f"sizes/{n}")) for n in range(seen["buckets"])), Counter())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(json.dumps({**seen, "splits": sizes, "peak_memory_bytes": peak}, indent=1))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5_000_000)
