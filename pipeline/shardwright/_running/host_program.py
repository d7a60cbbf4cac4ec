"""Running Beam inside someone else's program, and leaving that program's settings as they were."""

import logging
import random
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from shardwright_transforms._runtime.process_state import SharedChange, ignoring_warnings, replaced
from shardwright_transforms._storage.remote import beams_store_options

_showing_logs = threading.Event()


@contextmanager
def preserving_host_state() -> Iterator[None]:
    """For any call that touches Beam. It may be nested, and used as a decorator."""
    with _preserved:
        yield


@contextmanager
def running_beam(verbose: bool) -> Iterator[None]:
    """For a pipeline's construction and run. `verbose` shows Beam's logs."""
    with ExitStack() as stack:
        stack.enter_context(_preserved)
        stack.enter_context(_own_random_numbers)
        if verbose:
            stack.enter_context(_verbose)
        yield


def is_not_from_beam(record: logging.LogRecord) -> bool:
    return "apache_beam" not in record.pathname  # some of its modules use the root logger


@contextmanager
def _preserve() -> Iterator[None]:
    # Beam and its dependencies add warning filters as they are imported, some of them mid-run.
    with warnings.catch_warnings(), ignoring_warnings(module="apache_beam"), _root_handler():
        store_options = beams_store_options()
        try:
            yield
        finally:  # making a pipeline replaces them
            if filesystems := sys.modules.get("apache_beam.io.filesystems"):
                filesystems.FileSystems.set_options(store_options)


@contextmanager
def _root_handler() -> Iterator[None]:
    """Beam calls `logging.basicConfig()`, which would make the program's later call do nothing.

    That call has no effect while the root logger has a handler, so it gets one if it has none.
    A program with handlers of its own receives Beam's logs at the levels that it has set.
    """
    root, handler = logging.getLogger(), logging.StreamHandler()
    handler.setFormatter(logging.Formatter(logging.BASIC_FORMAT))
    handler.addFilter(lambda record: _showing_logs.is_set() or is_not_from_beam(record))
    if not root.handlers:
        root.addHandler(handler)
    try:
        yield
    finally:
        root.removeHandler(handler)


@contextmanager
def _show_logs() -> Iterator[None]:
    logger = logging.getLogger("apache_beam")
    level = logger.level
    logger.setLevel(logging.INFO)
    _showing_logs.set()
    try:
        yield
    finally:
        _showing_logs.clear()
        logger.setLevel(level)


@contextmanager
def _keep_random_state() -> Iterator[None]:
    """Beam draws from `random` to choose the elements that it measures."""
    with ExitStack() as stack:
        counters = sys.modules.get("apache_beam.runners.worker.opcounters")
        if getattr(counters, "random", None) is random:
            stack.enter_context(replaced(counters, "random", random.Random()))
        # This covers any other draw. With more threads, it could make theirs repeat numbers.
        if threading.active_count() == 1:
            stack.callback(random.setstate, random.getstate())
        yield


_preserved = SharedChange(_preserve)
_verbose = SharedChange(_show_logs)
_own_random_numbers = SharedChange(_keep_random_state)
