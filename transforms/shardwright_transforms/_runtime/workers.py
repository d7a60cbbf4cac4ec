"""One worker, in this process or in one of its own."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple, Protocol

from .._errors import ShardwrightError
from .._storage.remote import settings_to_inherit
from .scratch import Scratch, Stopped
from .work import Function, Work

_PACKAGE = __name__.partition(".")[0]
# Each worker has one core, and these libraries would start a thread for every core.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

Results = list[tuple[str, Any]]


class BundleSetup(NamedTuple):
    """What stays the same throughout a bundle."""

    function: Function
    scratch: Scratch
    sides: tuple[Any, ...]


class Worker(Protocol):
    """It may work on several bundles at once, because Beam fuses steps."""

    def process(self, bundle: int, setup: BundleSetup | None, item: Any) -> Results:
        """`setup` comes with the first element that this worker gets of a bundle."""

    def finish(self, bundle: int) -> Results:
        """The results that were held back until the bundle's end."""

    def stop(self) -> None: ...


class ThreadWorker:
    """Does the work in the thread that calls it."""

    def __init__(self) -> None:
        self._bundles: dict[int, tuple[Work, BundleSetup]] = {}
        self.most_rows = 0  # that it has routed in one bundle

    def process(self, bundle: int, setup: BundleSetup | None, item: Any) -> Results:
        if setup:
            self._bundles[bundle] = Work(setup.function, setup.scratch), setup
        work, setup = self._bundles[bundle]
        results = list(work.process(item, setup.sides))
        self.most_rows = max(self.most_rows, work.rows_routed)
        return results

    def finish(self, bundle: int) -> Results:
        return list(self._bundles.pop(bundle)[0].finish())

    def stop(self) -> None:
        """A thread cannot be made to stop. It gives up at its next look at the scratch folder."""


class ProcessWorker:
    """Does the work in a child process, for when threads would queue for the GIL.

    Beam's own worker processes each import Beam and listen on a port, and its runner waits for
    ever when one of them dies. These talk through pipes, and leave when the driver does.
    """

    def __init__(self) -> None:
        code = (
            f"from {_PACKAGE}._runtime.allocation import keep_freed_memory; keep_freed_memory(); "
            f"from {__name__} import serve; serve()"
        )
        path = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        self._pipes_lock = threading.Lock()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", code],
            env=os.environ | path | _ONE_THREAD | settings_to_inherit(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # it leaves Ctrl-C to the driver, which stops it in order
        )

    def process(self, bundle: int, setup: BundleSetup | None, item: Any) -> Results:
        return self._ask("process", bundle, setup, item)

    def finish(self, bundle: int) -> Results:
        return self._ask("finish", bundle)

    def stop(self) -> None:
        self._process.kill()
        with self._pipes_lock, suppress(BrokenPipeError), self._process:
            pass

    def _ask(self, *request: Any) -> Results:
        process = self._process
        assert process.stdin is not None
        assert process.stdout is not None
        with self._pipes_lock:
            try:
                process.stdin.write(pickle.dumps(request))
                process.stdin.flush()
                answer: Results | Exception = pickle.load(process.stdout)
            except (EOFError, BrokenPipeError, pickle.UnpicklingError):
                raise ShardwrightError(
                    f"A worker process ended with status {process.wait()}, perhaps for lack of "
                    "memory. Run the same command again, with fewer --workers."
                ) from None
        if isinstance(answer, Exception):
            raise answer
        return answer


def serve() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that a library's chatter cannot get into the answers
    # Arrow imports pandas on first use. All workers do so now, at once, and no stage waits for it.
    for name in ("pandas", f"{_PACKAGE}._steps.converting"):
        import_module(name)
    worker = ThreadWorker()
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        method, *arguments = pickle.load(sys.stdin.buffer)
        try:
            answer = pickle.dumps(getattr(worker, method)(*arguments))
        except (ShardwrightError, OSError, Stopped) as error:
            answer = pickle.dumps(error)
        except Exception as error:
            failure = RuntimeError(f"{type(error).__name__}: {error}")
            failure.add_note(traceback.format_exc())
            answer = pickle.dumps(failure)
        answers.write(answer)
        answers.flush()
