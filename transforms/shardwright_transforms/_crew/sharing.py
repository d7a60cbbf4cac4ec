"""Giving each element to the next worker that is free."""

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from queue import LifoQueue
from typing import Any

from .._scratch import Scratch
from .._work import Function, Tagged
from .members import Brief, Member, ProcessMember, Results

# The codecs release the GIL, and the Python between them keeps about this many threads busy.
_MOST_THREADS = 4
# Hashing and checking rows holds the GIL. Past this many for a thread, processes repay their start.
_MOST_ROWS = 400_000

CREWS: dict[str, "Crew"] = {}  # by run
_BUNDLES = itertools.count()


class Crew:
    """With `processes` None, it starts with threads if they are few, and changes when that pays."""

    def __init__(self, size: int, processes: bool | None) -> None:
        self.size = size
        self.threads = ThreadPoolExecutor(size, "shardwright")
        self._members: list[Member] = []
        self._may_change = processes is None and size <= _MOST_THREADS
        self._hire(Member if self._may_change or processes is False else ProcessMember)

    def submit(self, task: Callable[[Member], Results]) -> Future[Results]:
        if self._may_change and any(member.most_rows > _MOST_ROWS for member in self._members):
            self._may_change = False
            self._hire(ProcessMember)
        return self.threads.submit(self._with_member, task)

    def dismiss(self) -> None:
        """Afterwards nobody is writing, so the run's folders can go."""
        self.threads.shutdown(wait=False, cancel_futures=True)
        for member in self._members:
            member.dismiss()
        self.threads.shutdown()

    def _hire(self, kind: type[Member]) -> None:
        idle = LifoQueue[Member]()
        for _ in range(self.size):
            self._members.append(kind())
            idle.put(self._members[-1])
        self._idle = idle

    def _with_member(self, task: Callable[[Member], Results]) -> Results:
        idle = self._idle
        member = idle.get()
        try:
            return task(member)
        finally:
            idle.put(member)


@contextmanager
def crew(scratch: Scratch, processes: bool | None) -> Iterator[None]:
    if scratch.workers == 1 and not processes:
        yield
        return
    CREWS[scratch.folder] = Crew(scratch.workers, processes)
    try:
        yield
    finally:
        CREWS.pop(scratch.folder).dismiss()


class SharedWork:
    """Like `Work`, but an element's results may come with a later one's, or at the finish."""

    def __init__(self, function: Function, scratch: Scratch) -> None:
        self._function = function
        self._scratch = scratch
        self._crew = CREWS[scratch.folder]
        self._bundle = next(_BUNDLES)
        self._briefed: set[Member] = set()
        self._pending: set[Future[Results]] = set()

    def process(self, item: Any, sides: tuple[Any, ...]) -> Tagged:
        def task(member: Member) -> Results:
            brief = None if member in self._briefed else Brief(self._function, self._scratch, sides)
            self._briefed.add(member)
            return member.process(self._bundle, brief, item)

        self._pending.add(self._crew.submit(task))
        # With as many again waiting, nobody is idle while Beam takes the results.
        yield from self._collect(leave=2 * self._crew.size)

    def finish(self) -> Tagged:
        yield from self._collect(leave=0)
        threads = self._crew.threads
        self._pending = {threads.submit(member.finish, self._bundle) for member in self._briefed}
        yield from self._collect(leave=0)

    def _collect(self, leave: int) -> Tagged:
        while len(self._pending) > leave:
            done, self._pending = wait(self._pending, return_when=FIRST_COMPLETED)
            for future in done:
                yield from future.result()
