"""Importing TensorFlow, which is optional and talkative."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from typing import Any

from shardwright_transforms._errors import ShardwrightError

_LOG_LEVEL = "TF_CPP_MIN_LOG_LEVEL"
_in_command = False


def configure_for_command() -> None:
    """Let the import silence TensorFlow, which affects the whole process."""
    global _in_command
    _in_command = True


def in_command() -> bool:
    return _in_command


def import_tensorflow(verbose: bool = False) -> Any:
    """The `tensorflow` module."""
    first = "tensorflow" not in sys.modules
    quiet = _in_command and first and not verbose and os.environ.get(_LOG_LEVEL) != "0"
    try:
        with _silenced() if quiet else nullcontext():
            tensorflow = import_module("tensorflow")
            if quiet:
                tensorflow.get_logger().setLevel(logging.ERROR)
    except ImportError as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == "tensorflow"
        state = "is not installed" if missing else f"does not start ({error})"
        raise ShardwrightError(
            f"This needs TensorFlow, which {state}. Install the `train` extra: "
            "pip install '.[train]' in Shardwright's folder."
        ) from (None if missing else error)
    return tensorflow


@contextmanager
def _silenced() -> Iterator[None]:
    # The level stays set, because TensorFlow's libraries read it as each of them starts.
    os.environ.setdefault(_LOG_LEVEL, "3")
    # Some lines are written before any level is read, straight to the descriptor.
    try:
        saved = os.dup(2)
    except OSError:
        yield  # there is no standard error to keep clean
        return
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
