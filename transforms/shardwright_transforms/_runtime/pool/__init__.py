"""The workers of a local run, which take each step's elements as they become free.

Beam's local runner deals elements out in advance, and sets up every stage anew for each of its
workers, on one core. So it gets a single worker, whose steps hand out the work.
"""

from ..scratch import Scratch
from ..work import Function, Work
from .pool import POOLS, SharedWork, worker_pool

__all__ = ["start_work", "worker_pool"]


def start_work(function: Function, scratch: Scratch, movable: bool) -> Work | SharedWork:
    if movable and scratch.folder in POOLS:
        return SharedWork(function, scratch)
    return Work(function, scratch)
