"""A build's progress, from the receipts that its parts leave."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from typing import NamedTuple

from shardwright_transforms import _storage as storage
from shardwright_transforms._runtime.scratch import Scratch

_LINE_SECONDS = 5.0


class State(NamedTuple):
    stage: str
    done: int = 0
    total: int | None = None
    pace: str = ""


@contextmanager
def showing_progress(scratch: Scratch) -> Iterator[None]:
    """A live bar on a terminal, and plain lines anywhere else. Both go to standard error."""
    ended = threading.Event()
    pause = 5.0 if storage.is_remote(scratch.folder) else 0.25 if sys.stderr.isatty() else 1.0
    with ExitStack() as stack:
        show = stack.enter_context(_bar()) if sys.stderr.isatty() else _lines()

        def watch() -> None:
            look = _Watcher(scratch)
            while not ended.wait(pause):
                with suppress(OSError):
                    show(look())

        show(State("Reading the source"))
        thread = threading.Thread(target=watch, daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(ended.set)
        yield


class _Watcher:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._first: tuple[float, int] | None = None  # a resumed build does not start from 0
        self._done = 0

    def __call__(self) -> State:
        plan = self._scratch.ask("progress")
        if plan is None:
            return State("Reading the source")
        if self._scratch.ask("validating"):
            return State("Validating")
        self._done = done = max(self._done, _examples_done(plan["folder"], plan["ending"]))
        if done >= plan["examples"]:
            return State("Writing shards")
        since, start = self._first = self._first or (time.monotonic(), done)
        pace = ""
        if done > start:
            rate = (done - start) / (time.monotonic() - since)
            pace = (
                f"{rate:,.0f}/s, {timedelta(seconds=round((plan['examples'] - done) / rate))} left"
            )
        return State("Encoding", done, plan["examples"], pace)


def _examples_done(folder: str, ending: str) -> int:
    """Each finished part or batch leaves a file whose name ends in its number of examples."""
    names = (child.name for child in storage.children(folder) if child.name.endswith(ending))
    return sum(int(name.removesuffix(ending).rpartition("-")[2]) for name in names)


def _counts(state: State) -> str:
    counts = f"{state.done:,} of {state.total:,}" if state.total else ""
    return ", ".join(filter(None, [counts, state.pace]))


def _lines() -> Callable[[State], None]:
    last = ("", 0.0)

    def show(state: State) -> None:
        nonlocal last
        if state.stage != last[0] or (state.total and time.monotonic() - last[1] >= _LINE_SECONDS):
            last = state.stage, time.monotonic()
            print(
                ": ".join(filter(None, [state.stage, _counts(state)])), file=sys.stderr, flush=True
            )

    return show


@contextmanager
def _bar() -> Iterator[Callable[[State], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = TextColumn("{task.description}"), BarColumn(), TextColumn("{task.fields[counts]}")
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, refresh_per_second=5) as bar:
        tasks = {
            known: bar.add_task("", total=known or None, visible=False, counts="")
            for known in (0, 1)
        }

        def show(state: State) -> None:
            bar.update(tasks[not state.total], visible=False)
            bar.update(
                tasks[bool(state.total)],
                description=state.stage,
                completed=state.done / (state.total or 1),
                counts=_counts(state),
                visible=True,
            )

        yield show
