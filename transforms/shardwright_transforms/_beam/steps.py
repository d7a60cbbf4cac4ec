"""Running a plain generator as a Beam step, and the few ways in which steps are connected."""

import os
import pickle
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import is_dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple
from weakref import WeakValueDictionary

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.transforms.window import GlobalWindows

from .._runtime.flow import Bucket, Totals
from .._runtime.scratch import Scratch, Stopped
from .._runtime.work import COUNTS, EXECUTORS, HINTS, LISTS, MAIN, PIECES, TOTALS, Function, Work
from .worker_checks import WorkerCheck

PCollection = Any

_SPREAD_KEYS = 4096


class Side(NamedTuple):
    """A side input of one element, or with `attribute` that part of it.

    Its collection may not also be a step's main input. The local runner now and then takes the
    stage that reads such a collection for the one that makes it, and the side input is then empty.
    """

    collection: PCollection
    attribute: str | None = None


class Outputs(NamedTuple):
    """What a step yielded, by kind. See `_runtime.flow`."""

    main: PCollection
    pieces: PCollection  # of buckets
    lists: PCollection
    totals: PCollection


class Steps:
    """Adds the steps of one run to a pipeline."""

    def __init__(self, scratch: Scratch, check: WorkerCheck | None = None) -> None:
        self.scratch = scratch
        self.check = check
        self._shelves: dict[int, str] = {}  # by the id of a step's output

    def step(
        self, items: PCollection, function: Function, *sides: Side | PCollection, **options: Any
    ) -> Outputs:
        """Call `function(item, scratch, *sides, **options)` for each item.

        A side that is a plain collection is only waited for.
        """
        return self._add(items, function, partial(function, **options), sides, (), True)

    def start(self, pipeline: Any, function: Function, *sides: Side, **options: Any) -> Outputs:
        """A step that is called once, with None as its item."""
        begin = pipeline | f"{_label(function)}: start" >> beam.Impulse()
        return self._add(
            begin, function, partial(_from_nothing, partial(function, **options)), sides, (), False
        )

    def plan(
        self,
        totals: Sequence[PCollection],
        function: Callable[..., Any],
        *sides: Side,
        frees: Sequence[PCollection] = (),
        **options: Any,
    ) -> Outputs:
        """Call `function(totals, scratch, *sides, **options)` once, with the sum of some totals.

        It is not called if none of the steps that `totals` are from had an element, and its result
        is then None as a side input. To rule that out, include the totals of an earlier plan.
        With several totals, the local runner waits for every reader of those steps' inputs, so
        no later step may be one.

        `frees` are outputs that nothing reads any more, so their scratch files are removed.
        """
        name = _label(function)
        merged = (
            tuple(totals) | f"{name}: totals" >> beam.Flatten() if len(totals) > 1 else totals[0]
        )
        summed = merged | f"{name}: sum" >> beam.CombinePerKey(SumTotals())
        call = partial(_from_totals, partial(function, **options))
        shelves = [self._shelves[id(output)] for output in frees]
        return self._add(summed, function, call, sides, shelves, False)

    def derive(
        self, item: PCollection, function: Callable[..., Any], *sides: Side, **options: Any
    ) -> Outputs:
        """Like `plan`, from a collection of one element in place of totals."""
        return self._add(
            item, function, partial(_once, partial(function, **options)), sides, (), False
        )

    def _add(
        self,
        items: PCollection,
        named: Callable[..., Any],
        call: Function,
        sides: Sequence[Side | PCollection],
        frees: Sequence[str],
        movable: bool,
    ) -> Outputs:
        scratch = replace(self.scratch, shelf=os.urandom(4).hex())
        attributes = [side.attribute if isinstance(side, Side) else None for side in sides]
        views = [
            beam.pvalue.AsSingleton(side.collection, None)
            if isinstance(side, Side)
            else beam.pvalue.AsList(side)
            for side in sides
        ]
        run = _Step(call, scratch, self.check, attributes, frees, movable)
        tagged = beam.ParDo(run, *views).with_outputs(PIECES, LISTS, TOTALS, main=MAIN)
        found = items | _label(named) >> tagged
        outputs = Outputs(found[MAIN], found[PIECES], found[LISTS], found[TOTALS])
        self._shelves |= dict.fromkeys((id(outputs.main), id(outputs.pieces)), scratch.shelf)
        return outputs


def regroup(label: str, *pieces: PCollection) -> PCollection:
    """Pieces of buckets, from one step or several, to whole `Bucket`s."""
    grouped = together(label, *pieces) | label >> beam.GroupByKey()
    return grouped | f"{label}: buckets" >> beam.ParDo(_AsBucket())


def spread(label: str, *items: PCollection) -> PCollection:
    """Break fusion, and deal the elements evenly among the workers."""
    keyed = together(label, *items) | f"{label}: keys" >> beam.ParDo(_WithKey())
    return keyed | label >> beam.GroupByKey() | f"{label}: values" >> beam.ParDo(_Values())


def together(label: str, *collections: PCollection) -> PCollection:
    return (
        collections[0] if len(collections) == 1 else collections | f"{label}: all" >> beam.Flatten()
    )


class SumTotals(beam.CombineFn):
    def create_accumulator(self) -> Totals:
        return Totals()

    def add_input(self, accumulator: Totals, element: Totals) -> Totals:
        accumulator.merge(element)
        return accumulator

    def merge_accumulators(self, accumulators: Iterable[Totals]) -> Totals:
        total = Totals()
        for each in accumulators:
            total.merge(each)
        return total

    def extract_output(self, accumulator: Totals) -> Totals:
        return accumulator

    def default_type_hints(self) -> None:
        return None


def _label(function: Callable[..., Any]) -> str:
    return function.__name__.replace("_", " ").strip().capitalize()


def _once(function: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
    result = function(*arguments)
    yield _Pickled(result) if is_dataclass(result) else result


def _from_nothing(function: Function, _: bytes, *rest: Any) -> Iterable[Any]:
    return function(None, *rest)


def _from_totals(
    function: Callable[..., Any], keyed: tuple[int, Totals], *rest: Any
) -> Iterator[Any]:
    return _once(function, keyed[1], *rest)


class _Pickled:
    """A plan on its way to other steps. Those that run in one process share one copy of it.

    Beam unpickles a side input for each step, and then walks all its objects to weigh it. The plan
    of a wide table has several for each column.
    """

    _loaded: ClassVar[WeakValueDictionary[bytes, Any]] = WeakValueDictionary()

    def __init__(self, plan: Any) -> None:
        self._key, self._data = os.urandom(16), pickle.dumps(plan)

    @cached_property
    def plan(self) -> Any:
        if (plan := self._loaded.get(self._key)) is None:
            plan = self._loaded[self._key] = pickle.loads(self._data)
        return plan


class _Plain(beam.DoFn):
    def infer_output_type(self, input_type: Any) -> Any:
        # Beam would otherwise trace the bytecode of every step, which is slow.
        return beam.typehints.Any

    def default_type_hints(self) -> None:
        return None

    def __dir__(self) -> list[str]:
        # Beam reads the signature of all that is listed here many times over, looking for state
        # and timers. Ours have none.
        return []


class _AsBucket(_Plain):
    def process(self, group: tuple[int, Iterable[Any]]) -> Iterator[Bucket]:
        yield Bucket(group[0], list(group[1]))


class _Values(_Plain):
    def process(self, group: tuple[Any, Iterable[Any]]) -> Iterator[Any]:
        yield from group[1]


class _WithKey(_Plain):
    def start_bundle(self) -> None:
        self._next = random.SystemRandom().randrange(_SPREAD_KEYS)

    def process(self, item: Any) -> Iterator[tuple[int, Any]]:
        self._next = (self._next + 1) % _SPREAD_KEYS
        yield self._next, item


class _Step(_Plain):
    def __init__(
        self,
        function: Function,
        scratch: Scratch,
        check: WorkerCheck | None,
        attributes: Sequence[str | None],
        frees: Sequence[str],
        movable: bool,
    ) -> None:
        self._function = function
        self._scratch = scratch
        self._check = check
        self._attributes = attributes
        self._frees = frees
        self._movable = movable

    def start_bundle(self) -> None:
        executor = EXECUTORS.get(self._scratch.folder) if self._movable else None
        self._work = (executor or Work)(self._function, self._scratch)

    def process(self, item: Any, *sides: Any) -> Iterator[Any]:
        if self._check and self._scratch.spill is None:
            self._check.run(self._scratch)
        self._scratch.free(self._frees)
        item, *given = (x.plan if isinstance(x, _Pickled) else x for x in (item, *sides))
        values = tuple(
            getattr(side, name) if name else side
            for side, name in zip(given, self._attributes, strict=True)
        )
        for tag, value in self._guarded(self._work.process(item, values)):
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
                elif tag != HINTS:
                    yield tag, value
        except Stopped:
            raise
        except Exception as error:
            self._scratch.fail(error)
            self._scratch.stop()
            raise
