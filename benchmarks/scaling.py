"""What more cores could give: python benchmarks/scaling.py SOURCE [build options]

For each number of workers it builds twice, on however few cores there are. With worker processes it
takes the driver's CPU time, which no further core shortens. With threads it takes each element's
CPU time, and deals the elements of each step in order to whichever worker would be free.
The sum is a forecast. It leaves out the disk, the memory bus and the workers' start.
"""

import heapq
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

WORKERS = (2, 16, 64)


def build(arguments: list[str]) -> None:
    """Run the command in this process, and print its CPU time and that of each element."""
    from shardwright._cli import main as command
    from shardwright_transforms._runtime.workers import ThreadWorker

    process, names, steps = ThreadWorker.process, {}, defaultdict(list)

    def timed(worker: ThreadWorker, bundle: int, setup: Any, item: Any) -> Any:
        name = names.setdefault(bundle, setup and setup.function.func.__name__)
        started = time.thread_time()
        results = process(worker, bundle, setup, item)
        steps[name].append(time.thread_time() - started)
        return results

    ThreadWorker.process = timed
    if status := command(["build", *arguments]):
        sys.exit(status)
    print(json.dumps({"cpu": time.process_time(), "steps": steps}))


def measure(source: str, options: list[str], workers: int, mode: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        flags = [*options, "--quiet", f"--workers={workers}", f"--direct_running_mode={mode}"]
        command = [sys.executable, __file__, "--build", source, Path(folder, "out"), *flags]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return json.loads(output.splitlines()[-1])


def spans(steps: dict[str, list[float]], workers: int) -> Iterator[tuple[float, str]]:
    for name, elements in steps.items():
        free = [0.0] * workers
        for seconds in elements:
            heapq.heapreplace(free, free[0] + seconds)
        yield max(free), name


def main(source: str, *options: str) -> None:
    print("workers  driver s  steps' CPU s  forecast s  longest steps")
    for workers in WORKERS:
        driver = measure(source, [*options], workers, "multi_processing")["cpu"]
        steps = measure(source, [*options], workers, "multi_threading")["steps"]
        taken = sorted(spans(steps, workers), reverse=True)
        work, forecast = sum(map(sum, steps.values())), driver + sum(s for s, _ in taken)
        longest = ", ".join(f"{name} {seconds:.1f}" for seconds, name in taken[:4])
        print(f"{workers:7}{driver:10.1f}{work:14.1f}{forecast:12.1f}  {longest}", flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "--build":
        build(sys.argv[2:])
    else:
        main(*sys.argv[1:])
