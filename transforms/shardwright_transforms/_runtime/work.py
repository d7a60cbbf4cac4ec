"""One step's work on a bundle of elements."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, Protocol

from .flow import Counted, Hint, Listed, Routed, Router, Tally, Totals
from .scratch import Scratch

MAIN, PIECES, LISTS, TOTALS, COUNTS = "main", "pieces", "lists", "totals", "counts"
HINTS = "hints"

# It is called with an element, the scratch space, and the values of the step's side inputs.
Function = Callable[..., Iterable[Any]]
Tagged = Iterator[tuple[str, Any]]


class Bundle(Protocol):
    def process(self, item: Any, sides: tuple[Any, ...]) -> Tagged: ...

    def finish(self) -> Tagged: ...


# A runner that has workers of its own registers them here, under the run's scratch folder.
EXECUTORS: dict[str, Callable[[Function, Scratch], Bundle]] = {}


class Work:
    """Calls the step, and sorts out what it yields. Blocks leave as handles."""

    def __init__(self, function: Function, scratch: Scratch) -> None:
        self._function = function
        self._scratch = scratch
        self._router = Router(scratch)
        self._totals: Totals | None = None
        self.rows_routed = 0

    def process(self, item: Any, sides: tuple[Any, ...]) -> Tagged:
        self._scratch.check_running()
        self._totals = self._totals or Totals()
        for result in self._function(item, self._scratch, *sides):
            if isinstance(result, Routed):
                self.rows_routed += 0 if result.is_light else len(result.block)
                yield from ((PIECES, piece) for piece in self._router.add(result))
            elif isinstance(result, Listed):
                if len(result.block):  # lists are written last, so they outlive the step's shelf
                    handle = replace(self._scratch, shelf=LISTS).put(result.block.compact())
                    yield LISTS, (result.name, handle)
            elif isinstance(result, Tally):
                self._totals.add(result.value)
            elif isinstance(result, Hint):
                yield HINTS, result
            else:
                yield COUNTS if isinstance(result, Counted) else MAIN, result

    def finish(self) -> Tagged:
        """A bundle with any element gives totals, even empty ones, so that their sum exists."""
        yield from ((PIECES, piece) for piece in self._router.flush())
        if self._totals:
            yield TOTALS, (0, self._totals)
