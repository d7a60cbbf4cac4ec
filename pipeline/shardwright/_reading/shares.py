"""A worker's share of the records in some files, in stored order or shuffled."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardwright_transforms import _storage as storage
from shardwright_transforms._records.files import Compression, read_file

from .._running.tensorflow_import import import_tensorflow
from .mapping import as_written
from .options import LoadOptions

tf = import_tensorflow()

SHUFFLE_BYTES = 256 << 20
_SHUFFLE_RECORDS = 1 << 16
_OPEN_FILES = 8
_MIXED_RECORDS = 64  # every stretch of so many has each generation's share


class AlignedFiles(NamedTuple):
    """Files whose records belong together by position: one file, unless records are tensors."""

    paths: tuple[str, ...]
    examples: int
    bytes: int  # of all the files, as stored
    # Other people's sets may be sharded and compressed unlike each other.
    starts: tuple[int, ...] = ()  # the first of these records in each file
    compressions: tuple[Compression | None, ...] = ()
    generation: int = 0  # with --append, files of one generation were shuffled together
    stops_early: bool = False  # the files hold further records, which are not wanted


class _Run(NamedTuple):
    """Consecutive records of one set of aligned files."""

    files: AlignedFiles
    skip: int
    take: int
    first: int = 0  # its position in the worker's share


# For some runs: tensors with a row for each, and a function from such a row to a dataset.
_Opener = Callable[[Sequence[_Run]], tuple[tuple[Any, ...], Callable[..., Any]]]


class Share:
    """One worker's records. An element is a record, or a tuple of one from each aligned file."""

    def __init__(
        self, files: Sequence[AlignedFiles], compression: Compression | None, shard: tuple[int, int]
    ) -> None:
        runs = _share(files, *shard)
        *firsts, self.examples = 0, *accumulate(run.take for run in runs)
        self._runs = [run._replace(first=first) for run, first in zip(runs, firsts, strict=True)]
        self.files = len(runs)
        self.width = len(files[0].paths) if files else 1
        self.record_bytes = _record_bytes(files, compression)
        self._open = partial(_open_files, self.width, compression, shard[1] == 1)

    def records(self, options: LoadOptions) -> Any:
        """All the epochs."""
        return self._epochs(_mixed(self._runs, self._open, options), options)

    def positions(self, options: LoadOptions) -> Any:
        """Where each of `records` stands in the stored order. No file is read."""
        return self._epochs(_mixed(self._runs, _open_ranges, options), options)

    def arranged(self, stored: Any, options: LoadOptions) -> Any:
        """A dataset that is in the stored order, in the order of `records`.

        It is skipped through once for each file.
        """
        if options.shuffle and self.files > 1:
            stored = _mixed(self._runs, partial(_open_parts, stored), options)
        return self._epochs(stored, options)

    def _epochs(self, elements: Any, options: LoadOptions) -> Any:
        if options.shuffle:
            held = min(_SHUFFLE_RECORDS, SHUFFLE_BYTES // self.record_bytes, self.examples)
            elements = elements.shuffle(max(1, held), options.seed)
        return elements if options.epochs == 1 else elements.repeat(options.epochs)


def _share(files: Sequence[AlignedFiles], index: int, count: int) -> list[_Run]:
    """One of `count` shares of the examples, which differ in length by one at most.

    It is a consecutive range of each generation.
    """
    generations = [list(group) for _, group in groupby(files, lambda each: each.generation)]
    sizes = [sum(each.examples for each in generation) for generation in generations]
    if len(sizes) == 1:
        return _range(files, sizes[0] * index // count, sizes[0] * (index + 1) // count)

    def dealt(examples: int, workers: int) -> int:
        """How many of so many examples the first workers get, if they are dealt in turn."""
        return examples // count * workers + min(examples % count, workers)

    runs = []
    for generation, (first, end) in zip(
        generations, pairwise([0, *accumulate(sizes)]), strict=True
    ):
        start, stop = (dealt(end, n) - dealt(first, n) for n in (index, index + 1))
        runs += _range(generation, start, stop)
    return runs


def _range(files: Sequence[AlignedFiles], start: int, stop: int) -> list[_Run]:
    runs, first = [], 0
    for each in files:
        skip, end = max(0, start - first), min(each.examples, stop - first)
        if skip < end:
            runs.append(_Run(each, skip, end - skip))
        first += each.examples
    return runs


def _record_bytes(files: Sequence[AlignedFiles], compression: Compression | None) -> int:
    """About how much memory one example's records take."""
    stored = sum(each.bytes for each in files) // max(1, sum(each.examples for each in files))
    sampled = 0
    if compression or any(any(each.compressions) for each in files):
        for path in next((each.paths for each in files if each.examples), ()):
            for batch in read_file(path):
                sampled += int((batch.stops - batch.starts).mean())
                break
    return max(1, stored, sampled)


def _mixed(runs: Sequence[_Run], opener: _Opener, options: LoadOptions) -> Any:
    """When shuffling, take from each generation at the pace that makes it last the epoch."""
    generations = [list(group) for _, group in groupby(runs, lambda run: run.files.generation)]
    if not options.shuffle or len(generations) < 2:
        return _interleaved(runs, opener, options, _OPEN_FILES)
    sizes = np.array([sum(run.take for run in each) for each in generations], np.int64)
    steps = -(-int(sizes.sum()) // _MIXED_RECORDS)
    # Without these offsets, the smallest generations would all come at the same steps.
    phases = (2 * np.arange(len(sizes)) + 1) * steps // (2 * len(sizes))

    def choices(step: Any) -> Any:
        before, after = ((n * sizes + phases) // steps for n in (step, step + 1))
        return tf.repeat(tf.range(len(sizes), dtype=tf.int64), after - before)

    open_files = (-(-_OPEN_FILES * sizes // sizes.sum())).tolist()
    sources = [
        _interleaved(each, opener, options, count)
        for each, count in zip(generations, open_files, strict=True)
    ]
    chosen = tf.data.Dataset.range(steps).map(as_written(choices)).unbatch()
    return tf.data.Dataset.choose_from_datasets(sources, chosen)


def _open_ranges(runs: Sequence[_Run]) -> tuple[tuple[Any, ...], Callable[..., Any]]:
    starts = tf.constant([run.first for run in runs], tf.int64)
    return (starts, starts + [run.take for run in runs]), tf.data.Dataset.range


def _open_parts(stored: Any, runs: Sequence[_Run]) -> tuple[tuple[Any, ...], Callable[..., Any]]:
    return _open_ranges(runs)[0], lambda start, stop: stored.take(stop).skip(start)


def _open_files(
    width: int, compression: Compression | None, unshared: bool, runs: Sequence[_Run]
) -> tuple[tuple[Any, ...], Callable[..., Any]]:
    shape = (len(runs), width)
    paths = tf.constant([run.files.paths for run in runs], tf.string, shape)
    kinds = [run.files.compressions or [compression] * width for run in runs]
    types = tf.constant([[(k or "").upper() for k in each] for each in kinds], tf.string, shape)
    firsts = [[run.skip + start for start in run.files.starts or [0] * width] for run in runs]
    skips = tf.constant(firsts, tf.int64, shape)
    takes = tf.constant([run.take for run in runs], tf.int64)
    remote = any(storage.is_remote(path) for run in runs for path in run.files.paths)
    whole = unshared and not any(map(any, firsts))
    whole = whole and not any(run.files.stops_early for run in runs)

    def read(paths: Any, types: Any, skips: Any, take: Any) -> Any:
        streams = [_file(paths[stream], types[stream], remote) for stream in range(width)]
        if not whole:
            streams = [each.skip(skips[stream]).take(take) for stream, each in enumerate(streams)]
        return streams[0] if width == 1 else tf.data.Dataset.zip(*streams)

    return (paths, types, skips, takes), read


def _interleaved(
    runs: Sequence[_Run], opener: _Opener, options: LoadOptions, open_files: int
) -> Any:
    rows, read = opener(runs)
    work = tf.data.Dataset.from_tensor_slices(rows)
    if not options.shuffle or len(runs) < 2:
        return work.flat_map(as_written(read))
    # A fixed cycle, so that the order does not follow the number of cores.
    return work.shuffle(len(runs), options.seed).interleave(
        as_written(read),
        cycle_length=min(open_files, len(runs)),
        block_length=16,
        num_parallel_calls=tf.data.AUTOTUNE,
        deterministic=True,
    )


def _file(path: Any, compression: Any, remote: bool) -> Any:
    if not remote:
        return tf.data.TFRecordDataset(path, compression)
    blocks = tf.data.Dataset.from_generator(
        _fetch, args=(path,), output_signature=tf.TensorSpec([None], tf.string)
    )
    return blocks.prefetch(1).unbatch()


def _fetch(path: bytes) -> Iterator[NDArray[Any]]:
    for batch in read_file(path.decode()):
        yield np.array(list(batch), object)
