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
from typing import NamedTuple

import psutil


@dataclass(frozen=True)
class Entry:
    """A command. Before each run `output` is removed, and then `prepare` is called."""

    command: Sequence[object]
    output: Path | None = None
    prepare: Callable[[], object] | None = None
    # For a command whose last line is the seconds that count, such as a reader's epoch.
    reports_seconds: bool = False


class Figures(NamedTuple):
    seconds: float
    megabytes: float  # of memory
    written: float  # megabytes of output


def compare(entries: Mapping[str, Entry], rounds: int) -> dict[str, dict[str, float]]:
    """The medians of each entry's `Figures`, and the seconds of its `fastest` round."""
    runs: dict[str, list[Figures]] = {name: [] for name in entries}
    for _ in range(rounds):
        for name, entry in entries.items():
            runs[name].append(last := run_once(entry))
            print(f"  {name}: {last.seconds:.2f} s, {last.megabytes:.0f} MB", flush=True)
    return {
        name: {
            field: round(statistics.median(getattr(run, field) for run in found), 3)
            for field in Figures._fields
        }
        | {"fastest": round(min(run.seconds for run in found), 3)}
        for name, found in runs.items()
    }


def run_once(entry: Entry) -> Figures:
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
    written = 0
    if entry.output:
        written = sum(file.stat().st_size for file in entry.output.rglob("*") if file.is_file())
        shutil.rmtree(entry.output, ignore_errors=True)
    return Figures(seconds, peak / 1e6, written / 1e6)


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
