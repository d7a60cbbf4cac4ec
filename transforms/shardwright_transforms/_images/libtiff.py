"""Hear libtiff's errors. It prints them, and after some it hands Pillow a damaged picture."""

import atexit
import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import _imaging

_thread = threading.local()
# The reporting function's name, a format, and its arguments.
_Handler = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p)


@contextmanager
def decoding_errors() -> Iterator[list[bytes]]:
    """Collect this thread's errors about picture data, and drop those about tags."""
    errors: list[bytes] = []
    _thread.errors = errors
    try:
        yield errors
    finally:
        del _thread.errors


def _on_error(function: bytes | None, message: bytes | None, arguments: int | None) -> None:
    if not hasattr(_thread, "errors"):
        if _previous:  # someone else's use of Pillow
            _previous(function, message, arguments)
    elif function and b"Decode" in function:
        _thread.errors.append(function)


_handler = _Handler(_on_error)
_previous = None
try:
    # Looking through Pillow's extension finds the copy of libtiff that it is linked to.
    _set_handler = ctypes.CDLL(_imaging.__file__).TIFFSetErrorHandler
except (AttributeError, OSError):
    pass  # linked statically, as on Windows: libtiff goes on printing
else:
    _set_handler.argtypes, _set_handler.restype = [_Handler], _Handler
    _previous = _set_handler(_handler)
    atexit.register(_set_handler, _previous)
