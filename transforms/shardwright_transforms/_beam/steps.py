"""Running a plain generator as a Beam step, and the few ways in which steps are connected."""

import random
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.transforms.window import GlobalWindows
from apache_beam.typehints.decorators import IOTypeHints

from .._flow import Bucket, Counted, Listed, Routed, Sorter, Tally
from .._scratch import Scratch, Stopped

PCollection = Any

_LISTS, _TALLIES = "lists", "tallies"
_CLUSTER_KEYS = 4096
_PATIENCE_SECONDS = 30
_RUNNING: set[tuple[str, object]] = set()

# Side inputs.
one = beam.pvalue.AsSingleton
every = beam.pvalue.AsIter


class Outputs(NamedTuple):
    main: PCollection  # `Routed` rows come here as pieces of buckets
    lists: PCollection
    tallies: PCollection


class Stage(beam.PTransform):
    """A composite whose steps are generators that may yield the types in `_flow`."""

    def __init__(self, scratch: Scratch) -> None:
        super().__init__()
        self.scratch = scratch

    def step(
        self, items: PCollection, function: Callable[..., Iterable[Any]], *sides: Any
    ) -> Outputs:
        label = function.__name__.replace("_", " ").strip().capitalize()
        run = beam.ParDo(_Step(function, self.scratch), *sides)
        outputs = items | label >> run.with_outputs(_LISTS, _TALLIES, main="main")
        return Outputs(outputs.main, outputs[_LISTS], outputs[_TALLIES])

    def spread(self, label: str, items: PCollection) -> PCollection:
        return items | label >> Spread(self.scratch)


class Regroup(beam.PTransform):
    """Pieces of buckets, from one step or several, to whole `Bucket`s."""

    def expand(self, pieces: PCollection | tuple[PCollection, ...]) -> PCollection:
        if isinstance(pieces, tuple):
            pieces = pieces | beam.Flatten()
        return pieces | beam.GroupByKey() | beam.ParDo(_AsBucket())


class Spread(beam.PTransform):
    """Break fusion, and deal the elements evenly among the workers."""

    def __init__(self, scratch: Scratch) -> None:
        super().__init__()
        self._keys = scratch.workers if scratch.spill else _CLUSTER_KEYS

    def expand(self, items: PCollection) -> PCollection:
        return items | beam.ParDo(_Deal(self._keys)) | beam.GroupByKey() | beam.ParDo(_Values())


class _Plain(beam.DoFn):
    def infer_output_type(self, input_type: Any) -> Any:
        # Beam would otherwise trace the bytecode of every step, which is slow.
        return Any

    def default_type_hints(self) -> Any:
        return IOTypeHints.empty()

    def __dir__(self) -> list[str]:
        # Beam reads the signature of all that is listed here many times over, looking for state.
        return ["start_bundle", "process", "finish_bundle"]


class _AsBucket(_Plain):
    def process(self, group: tuple[int, Iterable[Any]]) -> Iterator[Bucket]:
        yield Bucket(group[0], list(group[1]))


class _Values(_Plain):
    def process(self, group: tuple[Any, Iterable[Any]]) -> Iterator[Any]:
        yield from group[1]


class _Deal(_Plain):
    def __init__(self, keys: int) -> None:
        self._keys = keys

    def start_bundle(self) -> None:
        self._next = random.SystemRandom().randrange(self._keys)

    def process(self, item: Any) -> Iterator[tuple[int, Any]]:
        self._next = (self._next + 1) % self._keys
        yield self._next, item


class _Step(_Plain):
    def __init__(self, function: Callable[..., Iterable[Any]], scratch: Scratch) -> None:
        self._function = function
        self._scratch = scratch

    def start_bundle(self) -> None:
        self._sorter = Sorter(self._scratch)
        self._tallies: list[Any] = []

    def process(self, item: Any, *sides: Any) -> Iterator[Any]:
        yield from self._guarded(self._process(item, sides))

    def finish_bundle(self) -> Iterator[Any]:
        for piece in self._guarded(self._sorter.flush()):
            yield GlobalWindows.windowed_value(piece)
        for tally in self._tallies:
            yield beam.pvalue.TaggedOutput(_TALLIES, GlobalWindows.windowed_value(tally))

    def _process(self, item: Any, sides: tuple[Any, ...]) -> Iterator[Any]:
        self._scratch.check_running()
        for result in self._function(item, *sides):
            if isinstance(result, Routed):
                yield from self._sorter.add(result)
            elif isinstance(result, Listed):
                if len(result.block):
                    handle = self._scratch.put(result.block)
                    yield beam.pvalue.TaggedOutput(_LISTS, (result.name, handle))
            elif isinstance(result, Tally):
                self._tallies = [self._tallies[0] + result.value if self._tallies else result.value]
            elif isinstance(result, Counted):
                Metrics.counter("shardwright", result.name).inc(result.amount)
            else:
                yield result

    def _guarded(self, results: Iterator[Any]) -> Iterator[Any]:
        token = self._scratch.folder, object()
        _RUNNING.add(token)
        try:
            yield from results
        except Stopped:
            raise
        except Exception as error:
            self._scratch.fail(error)
            self._scratch.stop()
            raise
        finally:
            _RUNNING.discard(token)


def wait_for_steps(scratch: Scratch) -> None:
    """Beam reports the first failure while other threads of the same run are still writing."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline and scratch.folder in dict(_RUNNING.copy()):
        time.sleep(0.01)
