"""One budget of decoded pixels for all the workers on a machine, threads and processes alike.

Each worker may decode one share of pixels without asking. For a larger image it takes more shares
from a common pool, and waits until they are free. A share is a lock file, so a worker that is
killed gives its shares back.
"""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import wraps
from typing import ParamSpec, TypeVar

from .._runtime.allocation import return_freed_memory
from .._runtime.temporary import machine_lock
from . import rejects

SHARE_PIXELS = 2**24
POOL_SHARES = 8
_POLL_SECONDS = 0.01

_P = ParamSpec("_P")
_T = TypeVar("_T")


class _Holding(threading.local):
    in_call = False
    shares = 0
    locks: ExitStack | None = None


_thread = _Holding()
_one_at_a_time = threading.Lock()


def budgeted(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """The shares that a decoder reserves within `function` are held until it returns."""

    @wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        outer, _thread.in_call = _thread.in_call, True
        try:
            return function(*args, **kwargs)
        finally:
            _thread.in_call = outer
            if not outer:
                _release()

    return call


def admit(kind: str, height: int, width: int, max_pixels: int) -> None:
    """Refuse an image that is too large, and wait until there is room for any other."""
    rejects.check_size(kind, height, width, max_pixels)
    reserve(height * width)


def reserve(pixels: int) -> None:
    """Wait for room to decode `pixels`. An image larger than the pool takes all of it."""
    shares = min((pixels - 1) // SHARE_PIXELS, POOL_SHARES)
    if shares <= _thread.shares or not _thread.in_call:
        return
    _release()  # two workers that each waited while holding shares could wait for ever
    try:
        _thread.locks = _take(shares)
    except OSError:  # the temporary folder is read-only, or has no locks
        _thread.locks = ExitStack()
        _thread.locks.enter_context(_one_at_a_time)
    _thread.shares = shares


def _take(shares: int) -> ExitStack:
    # Only the worker at the head of the queue collects shares, so the largest image gets its turn.
    queue = machine_lock("pixels", "queue", wait=True)
    try:
        with ExitStack() as locks:
            held: set[int] = set()
            while True:
                for share in set(range(POOL_SHARES)) - held:
                    with suppress(BlockingIOError):
                        locks.callback(machine_lock("pixels", str(share), wait=False).release)
                        held.add(share)
                    if len(held) == shares:
                        return locks.pop_all()
                time.sleep(_POLL_SECONDS)
    finally:
        queue.release()


def _release() -> None:
    if locks := _thread.locks:
        _thread.locks, _thread.shares = None, 0
        with locks:
            return_freed_memory()  # before the next worker takes the room
