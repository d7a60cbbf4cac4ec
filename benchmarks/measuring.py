"""Timing whole processes in turn, with the peak memory of each one's whole tree."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Entry:
    """A command. Before each run `output` is removed, and then `prepare` is called."""

    command: Sequence[object]
    output: Path | None = None
    prepare: Callable[[], object] | None = None
    # For a command whose last line is the seconds that count, such as a reader's epoch.
    reports_seconds: bool = False


def compare(entries: Mapping[str, Entry], rounds: int) -> dict[str, dict[str, float]]:
    """Each entry's median seconds and megabytes."""
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in entries}
    for _ in range(rounds):
        for name, entry in entries.items():
            runs[name].append(run_once(entry))
            print(f"  {name}: {runs[name][-1][0]:.2f} s, {runs[name][-1][1]:.0f} MB", flush=True)
    return {
        name: {
            "seconds": round(statistics.median(seconds for seconds, _ in found), 3),
            "megabytes": round(statistics.median(memory for _, memory in found)),
        }
        for name, found in runs.items()
    }


def run_once(entry: Entry) -> tuple[float, float]:
    if entry.output:
        shutil.rmtree(entry.output, ignore_errors=True)
    if entry.prepare:
        entry.prepare()
    _warm(entry)
    os.sync()  # so that nobody waits for the writes of the one before
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, entry.command)), stdout=out, stderr=errors)
        while process.poll() is None:
            peak = max(peak, _resident(process))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.1 if time.perf_counter() - started > 2 else 0.005)
        seconds = time.perf_counter() - started
        out.seek(0)
        errors.seek(0)
        if process.returncode:
            print(errors.read().decode()[-3000:])
            raise subprocess.CalledProcessError(process.returncode, process.args)
        if entry.reports_seconds:
            seconds = float(out.read().split()[-1])
    if entry.output:
        shutil.rmtree(entry.output, ignore_errors=True)
    return seconds, peak / 1e6


def _warm(entry: Entry) -> None:
    """Read the inputs once, so that the first in a round does not fill the cache for the rest."""
    for path in (word for word in entry.command[1:] if isinstance(word, Path)):
        for file in filter(Path.is_file, [path, *path.rglob("*")]):
            with file.open("rb", buffering=0) as stream:
                while stream.read(1 << 20):
                    pass


def _resident(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        return sum(each.memory_info().rss for each in [process, *process.children(recursive=True)])
    return 0
