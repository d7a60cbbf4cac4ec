"""Changing a process-wide setting for the length of a call, and no longer."""

import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress


class SharedChange:
    """A change that overlapping calls share: the first makes it, and the last undoes it.

    If each call saved and restored the setting itself, one would save another's change and
    restore that for good.
    """

    def __init__(self, change: Callable[[], AbstractContextManager[object]]) -> None:
        self._change = change
        self._lock = threading.Lock()
        self._users = 0
        self._undo = ExitStack()
        os.register_at_fork(after_in_child=self._replace_lock)

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._undo.enter_context(self._change())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()

    def _replace_lock(self) -> None:
        self._lock = threading.Lock()  # the thread that held it does not exist after a fork


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Replace an attribute. If the program assigns to it meanwhile, the program's value stays."""
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if getattr(owner, name) is value:
            setattr(owner, name, original)


@contextmanager
def ignoring_warnings(*, message: str = "", module: str = "") -> Iterator[None]:
    """Add one filter and then remove it. `catch_warnings` would undo other threads' filters too."""
    # The comment in the pattern keeps this filter from replacing an equal one of the program's.
    warnings.filterwarnings("ignore", f"{message}(?#shardwright)", module=module)
    filters, added = warnings.filters, warnings.filters[0]
    try:
        yield
    finally:
        for each in (filters, warnings.filters):  # `catch_warnings` may have swapped in a copy
            with suppress(ValueError):
                each.remove(added)  # type: ignore[attr-defined]
