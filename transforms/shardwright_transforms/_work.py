"""One step's work on a bundle of elements, in this process or in a local worker process."""

import os
import pickle
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import Any

from ._errors import ShardwrightError
from ._flow import Counted, Listed, Routed, Sorter, Tally
from ._scratch import Scratch, Stopped
from ._storage.remote import settings_to_inherit

MAIN, LISTS, TALLIES, COUNTS = "main", "lists", "tallies", "counts"

Function = Callable[..., Iterable[Any]]
Tagged = Iterator[tuple[str, Any]]

_POOLS: dict[str, SimpleQueue["subprocess.Popen[bytes]"]] = {}  # idle workers, by run


class Work:
    """It sorts out what the step yields. Nothing bulky leaves it: blocks become handles."""

    def __init__(self, function: Function, scratch: Scratch) -> None:
        self._function = function
        self._scratch = scratch
        self._sorter = Sorter(scratch, function.__name__)
        self._tallies: list[Any] = []

    def process(self, item: Any, sides: tuple[Any, ...]) -> Tagged:
        self._scratch.check_running()
        for result in self._function(item, *sides):
            if isinstance(result, Routed):
                yield from ((MAIN, piece) for piece in self._sorter.add(result))
            elif isinstance(result, Listed):
                if len(result.block):
                    yield LISTS, (result.name, self._scratch.put(result.block))
            elif isinstance(result, Tally):
                self._tallies = [self._tallies[0] + result.value if self._tallies else result.value]
            else:
                yield COUNTS if isinstance(result, Counted) else MAIN, result

    def finish(self) -> Tagged:
        yield from ((MAIN, piece) for piece in self._sorter.flush())
        yield from ((TALLIES, tally) for tally in self._tallies)


class _Delegated(Work):
    """The same, element by element, in whichever worker process is idle."""

    def process(self, item: Any, sides: tuple[Any, ...]) -> Tagged:
        pool = _POOLS[self._scratch.folder]
        worker = pool.get()
        assert worker.stdin is not None
        assert worker.stdout is not None
        try:
            pickle.dump((self._function, self._scratch, item, sides), worker.stdin)
            worker.stdin.flush()
            results = pickle.load(worker.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise ShardwrightError(
                f"A worker process ended with status {worker.wait()}, perhaps for lack of memory. "
                "Run the same command again, with fewer --workers."
            ) from None
        finally:
            pool.put(worker)
        if isinstance(results, BaseException):
            raise results
        for tag, value in results:
            if tag == TALLIES:
                self._tallies = [self._tallies[0] + value if self._tallies else value]
            else:
                yield tag, value


def start_work(function: Function, scratch: Scratch, movable: bool) -> Work:
    delegated = movable and scratch.folder in _POOLS
    return (_Delegated if delegated else Work)(function, scratch)


@contextmanager
def worker_processes(scratch: Scratch) -> Iterator[None]:
    """Let a run's steps work in processes, for when threads would queue for the GIL.

    Beam's own worker processes each import Beam and listen on a port, and its runner waits for
    ever when one of them dies. These talk through pipes, and leave when the driver does.
    """
    code = (
        f"from {__package__}._allocation import keep_freed_memory; keep_freed_memory(); "
        f"from {__name__} import serve; serve()"
    )
    command = [sys.executable, "-P", "-c", code]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    environment |= settings_to_inherit()
    pool = _POOLS[scratch.folder] = SimpleQueue()
    workers = []
    try:
        for _ in range(scratch.workers):
            pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            # In a session of their own, they leave Ctrl-C to the driver, which stops them in order.
            workers.append(
                subprocess.Popen(command, env=environment, start_new_session=True, **pipes)
            )
            pool.put(workers[-1])
        yield
    finally:
        del _POOLS[scratch.folder]
        for worker in workers:
            with suppress(BrokenPipeError), worker:
                worker.kill()


def serve() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that a library's chatter cannot get into the answers
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        function, scratch, item, sides = pickle.load(sys.stdin.buffer)
        work = Work(function, scratch)
        try:
            answer = pickle.dumps([*work.process(item, sides), *work.finish()])
        except (ShardwrightError, OSError, Stopped) as error:
            answer = pickle.dumps(error)
        except Exception as error:
            failure = RuntimeError(f"{type(error).__name__}: {error}")
            failure.add_note(traceback.format_exc())
            answer = pickle.dumps(failure)
        answers.write(answer)
        answers.flush()
