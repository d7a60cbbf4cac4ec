"""Progress on standard error, and TensorBoard's logs."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import tensorflow as tf
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from .._console.terminal import note
from .run_folder import EVENTS, LOGS, RunFolder

_LINE_SECONDS = 15.0


@contextmanager
def showing_steps(start: int, steps: int) -> Iterator[Callable[[int, float], None]]:
    """A live bar on a terminal, and a line now and then anywhere else."""
    live = sys.stderr.isatty()
    columns = BarColumn(), TextColumn("{task.description}")
    began = shown = time.monotonic()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, disable=not live)
    task = bar.add_task("Starting", total=steps, completed=start)

    def show(step: int, loss: float) -> None:
        nonlocal began, shown
        if step == start + 1:  # the first step also compiles, so it says nothing about the pace
            began = shown = time.monotonic()
        if (now := time.monotonic()) - shown < (0.2 if live else _LINE_SECONDS):
            return
        shown, rate = now, (step - start - 1) / (now - began)
        left = timedelta(seconds=round((steps - step) / rate))
        text = f"step {step:,} of {steps:,}: loss {loss:.4g}, {rate:,.1f} steps/s, {left} left"
        if live:
            bar.update(task, completed=step, description=text)
        else:
            note(text)

    if live:
        with bar:
            yield show
    else:
        yield show


def log_entry(run: RunFolder, entry: dict[str, Any], steps: int) -> None:
    """One entry of the history, to the terminal and to TensorBoard."""
    scalars = {name: entry[name] for name in ("loss", "learning_rate")}
    told = [f"loss {entry['loss']:.4g}"]
    for split in ("train", "validation"):
        figures = {name: v for name, v in (entry[split] or {}).items() if name != "examples"}
        scalars |= {f"{split}/{name}": value for name, value in figures.items()}
        if figures:
            told.append(f"{split} " + ", ".join(f"{n} {v:.4g}" for n, v in [*figures.items()][:2]))
    note(f"step {entry['step']:,} of {steps:,}: {'; '.join(told)}")

    # A file for each entry: object stores cannot append, and a step that is repeated after a kill
    # replaces its own file.
    with tempfile.TemporaryDirectory() as folder:
        writer = tf.summary.create_file_writer(folder)
        with writer.as_default(entry["step"]):
            for name, value in scalars.items():
                tf.summary.scalar(name, value)
        writer.close()
        (events,) = Path(folder).iterdir()
        run.write(f"{LOGS}/{EVENTS}{entry['step']:010d}", events.read_bytes())
