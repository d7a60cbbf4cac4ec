"""Importing Beam, which is slow and complains of clients that we never use, and tuning it."""

import gc
import inspect
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

from shardwright_transforms._runtime.process_state import ignoring_warnings

from .host_program import is_not_from_beam, preserving_host_state

_SAMPLING_MILLISECONDS = 5
# Only Beam's extras install these, so Beam does without them, and without all that needs them.
_CLOUD_CLIENTS = ("apitools", "boto3", "botocore", "google.api_core", "google.auth")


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


@contextmanager
def frozen_imports() -> Iterator[None]:
    """No garbage collection looks at what this block makes, not even the one at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def hiding_cloud_clients() -> Iterator[None]:
    """Beam imports all that are installed, which takes a second and 70 MB.

    Imported in this block, it has no cloud connectors for the rest of the process. Our own stores
    need none of them, and import their clients later.
    """
    hidden = _CLOUD_CLIENTS if sys.modules.keys().isdisjoint(_CLOUD_CLIENTS) else ()
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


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
