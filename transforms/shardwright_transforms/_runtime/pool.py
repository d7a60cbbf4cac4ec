"""The workers of a local run. Each element of a step goes to the next one that is free.

Beam's local runner deals elements out in advance, and sets up every stage anew for each of its
workers, on one core. So it gets a single worker, whose steps hand out the work to these.
"""

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from .allocation import return_freed_memory
from .flow import Hint
from .scratch import Scratch, Stopped
from .work import EXECUTORS, HINTS, Function, Tagged
from .workers import BundleSetup, ProcessWorker, Results, ThreadWorker, Worker

# The codecs release the GIL, and the Python between them keeps about this many threads busy.
_MOST_THREADS = 4
# Between codecs a thread waits for the GIL or the disk, and a spare one then uses its core.
_SPARE_THREADS = 1
# More threads than that give way to processes once they have used this much CPU time between
# them. A process takes about a second and 130 MB to start, which a smaller job does not repay.
_SMALL_JOB_SECONDS = 5.0
# Hashing and checking rows holds the GIL. Past this many for a thread, processes repay their start.
_MOST_ROWS = 400_000
# It is a small part of the work, though, so this many threads seldom wait for each other.
_MOST_THREADS_FOR_ROWS = 2
# After a longer step, freed memory is given back, or the next one's peak would come on top of it.
# That is for images. A table's steps all use the same memory, and would only fault it in again.
_LONG_STEP_SECONDS = 0.25

_BUNDLES = itertools.count()


class WorkerPool:
    """Up to `size` workers. One is started only when a task finds no other free.

    With `processes` None, the pool begins with threads and changes to processes when that pays.
    `may_add_thread` says that `size` is only the number of cores, and no limit that the user set.
    """

    def __init__(self, size: int, processes: bool | None, may_add_thread: bool = False) -> None:
        self.size = size
        self.executor = ThreadPoolExecutor(size + _SPARE_THREADS * may_add_thread, "shardwright")
        self._places = threading.Semaphore(size)
        self._kind: type[Worker] = ProcessWorker if processes else ThreadWorker
        self._may_change = processes is None
        self._lock = threading.RLock()
        self._started: list[Worker] = []
        self._idle: list[Worker] = []
        self._cpu_seconds = 0.0
        self._stopped = False
        self.has_run_codecs = False

    def submit(
        self, task: Callable[[Worker], Results], may_use_spare: bool = False
    ) -> Future[Results]:
        def run() -> Results:
            with nullcontext() if may_use_spare and self._kind is ThreadWorker else self._places:
                return self._run(task)

        return self.executor.submit(run)

    def change_to_processes(self) -> None:
        """Unless the user chose threads. Tasks that are running finish where they are."""
        with self._lock:
            if self._may_change:
                self._kind, self._may_change = ProcessWorker, False
                self._idle.clear()

    def stop(self) -> None:
        """Afterwards no worker is writing, so the run's folders can be removed."""
        self.executor.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._stopped = True
        for worker in self._started:
            worker.stop()
        self.executor.shutdown()

    def _run(self, task: Callable[[Worker], Results]) -> Results:
        worker, started = self._free_worker(), time.thread_time()
        try:
            return task(worker)
        finally:
            with self._lock:
                self._cpu_seconds += time.thread_time() - started
                if self._processes_would_pay(worker):
                    self.change_to_processes()
                if isinstance(worker, self._kind):
                    self._idle.append(worker)

    def _free_worker(self) -> Worker:
        with self._lock:
            if self._stopped:
                raise Stopped
            if self._idle:
                return self._idle.pop()
            self._started.append(self._kind())
            return self._started[-1]

    def _processes_would_pay(self, worker: Worker) -> bool:
        if isinstance(worker, ThreadWorker) and worker.most_rows > _MOST_ROWS:
            return self.size > _MOST_THREADS_FOR_ROWS
        return self.size > _MOST_THREADS and self._cpu_seconds > _SMALL_JOB_SECONDS


@contextmanager
def worker_pool(
    scratch: Scratch, processes: bool | None, may_add_thread: bool = False
) -> Iterator[WorkerPool | None]:
    """While this lasts, the steps of the run that has this scratch space use the pool."""
    if scratch.workers == 1 and not processes:
        yield None
        return
    pool = WorkerPool(scratch.workers, processes, may_add_thread)
    EXECUTORS[scratch.folder] = partial(SharedWork, pool)
    try:
        yield pool
    finally:
        del EXECUTORS[scratch.folder]
        pool.stop()


class SharedWork:
    """Like `Work`, but an element's results may come with a later one's, or at the finish."""

    def __init__(self, pool: WorkerPool, function: Function, scratch: Scratch) -> None:
        self._function = function
        self._scratch = scratch
        self._pool = pool
        self._bundle = next(_BUNDLES)
        self._workers: set[Worker] = set()  # those that have had an element of this bundle
        self._pending: set[Future[Results]] = set()
        self._is_mostly_codecs = False
        self._started = time.monotonic()

    def process(self, item: Any, sides: tuple[Any, ...]) -> Tagged:
        def task(worker: Worker) -> Results:
            is_new = worker not in self._workers
            self._workers.add(worker)
            setup = BundleSetup(self._function, self._scratch, sides) if is_new else None
            return worker.process(self._bundle, setup, item)

        self._pending.add(self._pool.submit(task, self._is_mostly_codecs))
        # With as many again waiting, no worker is idle while Beam takes the results.
        yield from self._collect(leave=2 * self._pool.size)

    def finish(self) -> Tagged:
        yield from self._collect(leave=0)
        executor = self._pool.executor
        self._pending = {executor.submit(worker.finish, self._bundle) for worker in self._workers}
        yield from self._collect(leave=0)
        if self._pool.has_run_codecs and time.monotonic() - self._started > _LONG_STEP_SECONDS:
            return_freed_memory()

    def _collect(self, leave: int) -> Tagged:
        while len(self._pending) > leave:
            done, self._pending = wait(self._pending, return_when=FIRST_COMPLETED)
            for future in done:
                for tag, value in future.result():
                    if tag != HINTS:
                        yield tag, value
                    elif value is Hint.MOSTLY_PYTHON:
                        self._pool.change_to_processes()
                    else:
                        self._is_mostly_codecs = self._pool.has_run_codecs = True
