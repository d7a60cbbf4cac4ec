"""Hear libtiff's errors. It prints them, and after some it hands Pillow a damaged picture."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from PIL import _imaging

from .._runtime.process_state import SharedChange

_thread = threading.local()
# The reporting function's name, a format, and its arguments.
_Handler = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p)
_previous: Any = None


@contextmanager
def decoding_errors() -> Iterator[list[bytes]]:
    """Collect this thread's errors about picture data, and drop those about tags."""
    errors: list[bytes] = []
    _thread.errors = errors
    try:
        with _listening:
            yield errors
    finally:
        del _thread.errors


def _on_error(function: bytes | None, message: bytes | None, arguments: int | None) -> None:
    if not hasattr(_thread, "errors"):
        if _previous:  # someone else's use of Pillow
            _previous(function, message, arguments)
    elif function and b"Decode" in function:
        _thread.errors.append(function)


@contextmanager
def _install_handler() -> Iterator[None]:
    """libtiff has one handler for the whole process, so ours is there only while we decode."""
    global _previous
    if _set_handler is None:
        yield
        return
    _previous = _set_handler(_handler)
    try:
        yield
    finally:
        _set_handler(_previous)


def _find_setter() -> Any:
    try:
        # Looking through Pillow's extension finds the copy of libtiff that it is linked to.
        setter = ctypes.CDLL(_imaging.__file__).TIFFSetErrorHandler
    except (AttributeError, OSError):
        return None  # linked statically, as on Windows: libtiff goes on printing
    setter.argtypes, setter.restype = [_Handler], _Handler
    return setter


_handler = _Handler(_on_error)
_set_handler = _find_setter()
_listening = SharedChange(_install_handler)
