"""Running a plain generator as a Beam step, and the few ways in which steps are connected."""

import random
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.transforms.window import GlobalWindows

from .._model.job import Job
from .._runtime.flow import Bucket
from .._runtime.pool import start_work
from .._runtime.scratch import Scratch, Stopped
from .._runtime.work import COUNTS, LISTS, MAIN, TALLIES, Function
from .worker_checks import check_worker

PCollection = Any

_KEYS = 4096

# Side inputs.
one = beam.pvalue.AsSingleton
every = beam.pvalue.AsIter


def aside(items: PCollection) -> PCollection:
    """A copy to use as a side input, for a collection that is also some step's main input.

    The local runner now and then takes a stage that reads such a collection for the one that
    makes it, and the side input is then empty.
    """
    return items | "Aside" >> beam.ParDo(_Same())


class Outputs(NamedTuple):
    main: PCollection  # `Routed` rows come here as pieces of buckets
    lists: PCollection
    tallies: PCollection


class Stage(beam.PTransform):
    """A composite whose steps are generators that may yield the types in `_flow`."""

    def __init__(self, scratch: Scratch) -> None:
        super().__init__()
        self.scratch = scratch

    def step(self, items: PCollection, function: Function, *sides: Any) -> Outputs:
        label = function.__name__.replace("_", " ").strip().capitalize()
        # A side input that is read as it arrives cannot follow the work to another process.
        movable = not any(isinstance(side, every) for side in sides)
        run = beam.ParDo(_Step(function, self.scratch, movable), *sides)
        outputs = items | label >> run.with_outputs(LISTS, TALLIES, main=MAIN)
        return Outputs(outputs.main, outputs[LISTS], outputs[TALLIES])

    def spread(self, label: str, items: PCollection) -> PCollection:
        return items | label >> Spread()


class Regroup(beam.PTransform):
    """Pieces of buckets, from one step or several, to whole `Bucket`s."""

    def expand(self, pieces: PCollection | tuple[PCollection, ...]) -> PCollection:
        if isinstance(pieces, tuple):
            pieces = pieces | beam.Flatten()
        return pieces | beam.GroupByKey() | beam.ParDo(_AsBucket())


class Spread(beam.PTransform):
    """Break fusion, and deal the elements evenly among the workers."""

    def expand(self, items: PCollection) -> PCollection:
        return items | beam.ParDo(_Deal()) | beam.GroupByKey() | beam.ParDo(_Values())


class _Plain(beam.DoFn):
    def infer_output_type(self, input_type: Any) -> Any:
        # Beam would otherwise trace the bytecode of every step, which is slow.
        return beam.typehints.Any

    def default_type_hints(self) -> None:
        return None

    def __dir__(self) -> list[str]:
        # Beam reads the signature of all that is listed here many times over, looking for state.
        return ["start_bundle", "process", "finish_bundle"]


class _Same(_Plain):
    def process(self, item: Any) -> Iterator[Any]:
        yield item


class _AsBucket(_Plain):
    def process(self, group: tuple[int, Iterable[Any]]) -> Iterator[Bucket]:
        yield Bucket(group[0], list(group[1]))


class _Values(_Plain):
    def process(self, group: tuple[Any, Iterable[Any]]) -> Iterator[Any]:
        yield from group[1]


class _Deal(_Plain):
    def start_bundle(self) -> None:
        self._next = random.SystemRandom().randrange(_KEYS)

    def process(self, item: Any) -> Iterator[tuple[int, Any]]:
        self._next = (self._next + 1) % _KEYS
        yield self._next, item


class _Step(_Plain):
    def __init__(self, function: Function, scratch: Scratch, movable: bool) -> None:
        self._function = function
        self._scratch = scratch
        self._movable = movable

    def start_bundle(self) -> None:
        self._work = start_work(self._function, self._scratch, self._movable)

    def process(self, item: Any, *sides: Any) -> Iterator[Any]:
        if self._scratch.spill is None:
            for job in (each for each in (item, *sides) if isinstance(each, Job)):
                check_worker(job)
        for tag, value in self._guarded(self._work.process(item, sides)):
            yield value if tag == MAIN else beam.pvalue.TaggedOutput(tag, value)

    def finish_bundle(self) -> Iterator[Any]:
        for tag, value in self._guarded(self._work.finish()):
            windowed = GlobalWindows.windowed_value(value)
            yield windowed if tag == MAIN else beam.pvalue.TaggedOutput(tag, windowed)

    def _guarded(self, results: Iterator[Any]) -> Iterator[Any]:
        """The results that are outputs. A failure stops the run, and is left for the driver."""
        try:
            for tag, value in results:
                if tag == COUNTS:
                    Metrics.counter("shardwright", value.name).inc(value.amount)
                else:
                    yield tag, value
        except Stopped:
            raise
        except Exception as error:
            self._scratch.fail(error)
            self._scratch.stop()
            raise
