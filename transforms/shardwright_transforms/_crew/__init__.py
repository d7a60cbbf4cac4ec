"""The workers of a local run, which take each step's elements as they become free.

Beam's local runner deals elements out in advance, and sets up every stage anew for each of its
workers, on one core. So it gets a single worker, whose steps hand out the work.
"""

from .._scratch import Scratch
from .._work import Function, Work
from .sharing import CREWS, SharedWork, crew

__all__ = ["crew", "start_work"]


def start_work(function: Function, scratch: Scratch, movable: bool) -> Work | SharedWork:
    if movable and scratch.folder in CREWS:
        return SharedWork(function, scratch)
    return Work(function, scratch)
