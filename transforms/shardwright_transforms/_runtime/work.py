"""One step's work on a bundle of elements."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .flow import Counted, Listed, Routed, Sorter, Tally
from .scratch import Scratch

MAIN, LISTS, TALLIES, COUNTS = "main", "lists", "tallies", "counts"

Function = Callable[..., Iterable[Any]]
Tagged = Iterator[tuple[str, Any]]


class Work:
    """It sorts out what the step yields. Nothing bulky leaves it: blocks become handles."""

    def __init__(self, function: Function, scratch: Scratch) -> None:
        self._function = function
        self._scratch = scratch
        self._sorter = Sorter(scratch, function.__name__)
        self._tallies: list[Any] = []
        self.rows_routed = 0

    def process(self, item: Any, sides: tuple[Any, ...]) -> Tagged:
        self._scratch.check_running()
        for result in self._function(item, *sides):
            if isinstance(result, Routed):
                self.rows_routed += len(result.block)
                yield from ((MAIN, piece) for piece in self._sorter.add(result))
            elif isinstance(result, Listed):
                if len(result.block):
                    yield LISTS, (result.name, self._scratch.put(result.block))
            elif isinstance(result, Tally):
                self._tallies = [self._tallies[0] + result.value if self._tallies else result.value]
            else:
                yield COUNTS if isinstance(result, Counted) else MAIN, result

    def finish(self) -> Tagged:
        yield from ((MAIN, piece) for piece in self._sorter.flush())
        yield from ((TALLIES, tally) for tally in self._tallies)
