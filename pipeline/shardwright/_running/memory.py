"""How much more memory this process may take."""

from contextlib import suppress
from pathlib import Path

# A container's limit under cgroups 2 and 1. psutil reports the whole machine.
_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def free_bytes() -> int:
    import psutil

    free: int = psutil.virtual_memory().available
    for path in _LIMITS:
        with suppress(OSError, ValueError):  # without a limit, the file is absent or says "max"
            free = min(free, int(Path(path).read_text()) - psutil.Process().memory_info().rss)
    return max(0, free)
