"""Importing Beam, which is slow and complains of clients that we never use, and tuning it."""

import gc
import inspect
import logging
import sys
from contextlib import suppress
from importlib import import_module

from shardwright_transforms._runtime.process_state import ignoring_warnings

from .host_program import is_not_from_beam, preserving_host_state

_SAMPLING_MILLISECONDS = 5


def import_beam() -> None:
    if "apache_beam" in sys.modules:
        import_module("apache_beam")  # which waits, if another thread is still importing it
        return
    root, collecting = logging.getLogger(), gc.isenabled()
    root.addFilter(is_not_from_beam)
    gc.disable()  # it makes a million objects and no garbage
    try:
        with preserving_host_state(), ignoring_warnings():
            import_module("apache_beam")
    finally:
        if collecting:
            gc.enable()
        root.removeFilter(is_not_from_beam)


def hurry_local_runner() -> None:
    """Take a second of waiting out of a run. It alters Beam, so it is for the command alone.

    Beam has no options for these. In a release that has changed them, the run is only slower.
    """
    with suppress(ImportError, AttributeError, ValueError):
        from apache_beam.runners.worker.statesampler import StateSampler

        # Every stage ends by waiting for a thread that samples it, and sleeps 200 ms at a time.
        parameters = inspect.signature(StateSampler.__init__).parameters.values()
        if [p.name for p in parameters if p.default is not p.empty] == ["sampling_period_ms"]:
            StateSampler.__init__.__defaults__ = (_SAMPLING_MILLISECONDS,)
    with suppress(ImportError):
        from apache_beam.runners.portability.fn_api_runner import worker_handlers

        # To weigh a side input, this cache goes through every module. Each bundle keeps its own.
        worker_handlers.STATE_CACHE_SIZE_MB = 0
