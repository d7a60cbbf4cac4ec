"""Decode with our own limits, whatever the program around us has set in Pillow.

Pillow's pixel limit and `LOAD_TRUNCATED_IMAGES` are global. Assigning to them would switch off the
program's own protection in its other threads. So while we decode, each is replaced by a stand-in
that gives our answer in our thread, and the program's answer in every other.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from PIL import Image, ImageFile

from .._runtime.process_state import SharedChange, replaced
from . import budget

# Pillow has no public way to give one image a limit. Without this name, its own limit applies too.
_SIZE_CHECK = "_decompression_bomb_check"


class _Decoding(threading.local):
    limit: tuple[str, int] | None = None  # the format, and the most pixels


class _TrueInOtherThreads:
    def __bool__(self) -> bool:
        return _thread.limit is None


@contextmanager
def _install_stand_ins() -> Iterator[None]:
    pillows_check: Any = getattr(Image, _SIZE_CHECK, None)

    def check(size: tuple[int, int], *args: Any, **kwargs: Any) -> None:
        if _thread.limit is None:
            pillows_check(size, *args, **kwargs)
        else:
            kind, max_pixels = _thread.limit
            budget.admit(kind, max(1, size[1]), max(1, size[0]), max_pixels)

    with ExitStack() as stack:
        if pillows_check:
            stack.enter_context(replaced(Image, _SIZE_CHECK, check))
        if ImageFile.LOAD_TRUNCATED_IMAGES:
            stack.enter_context(replaced(ImageFile, "LOAD_TRUNCATED_IMAGES", _TrueInOtherThreads()))
        yield


_thread = _Decoding()
_stand_ins = SharedChange(_install_stand_ins)


@contextmanager
def own_pillow_settings(kind: str, max_pixels: int) -> Iterator[None]:
    """In this thread Pillow refuses damaged data, and raises `BadInput` past `max_pixels`."""
    outer, _thread.limit = _thread.limit, (kind, max_pixels)
    try:
        with _stand_ins:
            yield
    finally:
        _thread.limit = outer
