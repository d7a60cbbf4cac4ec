"""Importing Beam, which is slow and complains of clients that we never use."""

import gc
import logging
import sys
from importlib import import_module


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
