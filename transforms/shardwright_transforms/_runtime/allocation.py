"""When the C allocator gives freed memory back to the system."""

import ctypes
import os
import sys
from contextlib import suppress

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's names for them


def keep_freed_memory() -> None:
    """Reuse the memory of one block for the next. Call it before Arrow is imported.

    Both allocators would hand it back at once, and then pay a page fault for every 4 kB of it.
    This is only for a process that is wholly ours: the command, or a local worker.

    Each thread keeps heaps of its own. One heap for all would save a table's build a seventh of its
    memory, but would make a build of photos a tenth slower.
    """
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if sys.platform == "linux":
        with suppress(AttributeError, OSError):
            library = ctypes.CDLL(None)
            library.mallopt(_MMAP_THRESHOLD, 32 << 20)
            library.mallopt(_TRIM_THRESHOLD, 128 << 20)


def return_freed_memory() -> None:
    """Give back what is free now. glibc would keep it for the thread that had it, and no other."""
    if sys.platform == "linux":
        with suppress(AttributeError, OSError):
            ctypes.CDLL(None).malloc_trim(0)
