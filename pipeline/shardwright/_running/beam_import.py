"""Importing Beam, which is slow and complains of clients that we never use, and tuning it."""

import gc
import logging
import sys
from importlib import import_module

_SAMPLING_MILLISECONDS = 5


def import_beam() -> None:
    if "apache_beam" in sys.modules:
        return
    root, collecting = logging.getLogger(), gc.isenabled()
    handlers = list(root.handlers)

    def not_beam(record: logging.LogRecord) -> bool:
        return "apache_beam" not in record.pathname

    root.addFilter(not_beam)
    gc.disable()  # it makes a million objects and no garbage
    try:
        import_module("apache_beam")
    finally:
        if collecting:
            gc.enable()
        root.removeFilter(not_beam)
        root.handlers[:] = handlers


def hurry_local_runner() -> None:
    """Take a second of waiting out of a run. It alters Beam, so it is for the command alone."""
    from apache_beam.runners.portability.fn_api_runner import worker_handlers
    from apache_beam.runners.worker.statesampler import StateSampler

    # Every stage ends by waiting for a thread that samples it, and sleeps for 200 ms at a time.
    if len(StateSampler.__init__.__defaults__ or ()) == 1:
        StateSampler.__init__.__defaults__ = (_SAMPLING_MILLISECONDS,)
    # To weigh a side input, this cache goes through every module. A bundle keeps its own anyway.
    worker_handlers.STATE_CACHE_SIZE_MB = 0
