"""The `tf.data` pipeline, whatever the records hold: read, shuffle, parse, batch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import UsageError
from shardwright_transforms._records.files import Compression, read_file

from .._running.tensorflow_import import import_tensorflow
from .options import LoadOptions

tf = import_tensorflow()

Tensors = dict[str, Any]

_SHUFFLE_BYTES = 256 << 20
_SHUFFLE_RECORDS = 1 << 16
_BLOCK_BYTES = 1 << 20
_BLOCK_RECORDS = 1024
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


@dataclass(frozen=True)
class Parser:
    """Records to elements, in three steps.

    Attributes:
        batch: From a vector of records for each aligned file to a dict of columns. What varies
            in length is a ragged tensor.
        each: From one row of those columns to dense tensors, for work that cannot be batched.
        finish: From that dict, batched or not, to what the user gets.
        padding: By name, what to pad with other than zero or the empty string.
    """

    batch: Callable[..., Tensors]
    each: Callable[[Tensors], Tensors] | None = None
    finish: Callable[[Tensors], Any] = dict
    padding: Mapping[str, int] = field(default_factory=dict)


class _Run(NamedTuple):
    """Consecutive records of one set of aligned files."""

    files: AlignedFiles
    skip: int
    take: int


def read_dataset(
    files: Sequence[AlignedFiles],
    compression: Compression | None,
    parser: Parser,
    options: LoadOptions,
) -> Any:
    """The `tf.data.Dataset` of these files. There is at least one set, though it may be empty."""
    runs = _share(files, *options.shard)
    examples = sum(run.take for run in runs)
    if not examples and options.epochs is None:
        raise UsageError(
            f"repeat=True has nothing to repeat: shard={options.shard} of "
            f"{sum(each.examples for each in files):,} examples is empty. Use fewer workers."
        )
    width = len(files[0].paths) if files else 1
    record_bytes = _record_bytes(files, compression)
    block = max(1, min(_BLOCK_RECORDS, _BLOCK_BYTES // record_bytes))
    records = _mixed_records(runs, width, compression, options)
    if options.shuffle:
        held = min(_SHUFFLE_RECORDS, _SHUFFLE_BYTES // record_bytes, examples)
        records = records.shuffle(max(1, held), options.seed)
    if options.epochs != 1:
        records = records.repeat(options.epochs)
    if parser.each or options.batch_size is None:
        dataset = _by_example(records, block, parser, options)
    else:
        dataset = _by_batch(records, parser, options)
    dataset = dataset.apply(tf.data.experimental.assert_cardinality(_elements(examples, options)))
    return dataset.prefetch(tf.data.AUTOTUNE)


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


def _elements(examples: int, options: LoadOptions) -> int:
    if options.epochs is None:
        return int(tf.data.INFINITE_CARDINALITY)
    whole, rest = divmod(examples * options.epochs, options.batch_size or 1)
    return whole + (rest > 0 and not options.drop_remainder)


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


def _mixed_records(
    runs: Sequence[_Run], width: int, compression: Compression | None, options: LoadOptions
) -> Any:
    """When shuffling, take from each generation at the pace that makes it last the epoch."""
    generations = [list(group) for _, group in groupby(runs, lambda run: run.files.generation)]
    if not options.shuffle or len(generations) < 2:
        return _records(runs, width, compression, options, _OPEN_FILES)
    sizes = np.array([sum(run.take for run in each) for each in generations], np.int64)
    steps = -(-int(sizes.sum()) // _MIXED_RECORDS)
    # Without these offsets, the smallest generations would all come at the same steps.
    phases = (2 * np.arange(len(sizes)) + 1) * steps // (2 * len(sizes))

    def choices(step: Any) -> Any:
        before, after = ((n * sizes + phases) // steps for n in (step, step + 1))
        return tf.repeat(tf.range(len(sizes), dtype=tf.int64), after - before)

    open_files = (-(-_OPEN_FILES * sizes // sizes.sum())).tolist()
    sources = [
        _records(each, width, compression, options, count)
        for each, count in zip(generations, open_files, strict=True)
    ]
    chosen = tf.data.Dataset.range(steps).map(_as_written(choices)).unbatch()
    return tf.data.Dataset.choose_from_datasets(sources, chosen)


def _records(
    runs: Sequence[_Run],
    width: int,
    compression: Compression | None,
    options: LoadOptions,
    open_files: int,
) -> Any:
    """Tuples of one record from each aligned file."""
    shape = (len(runs), width)
    paths = tf.constant([run.files.paths for run in runs], tf.string, shape)
    kinds = [run.files.compressions or [compression] * width for run in runs]
    types = tf.constant([[(k or "").upper() for k in each] for each in kinds], tf.string, shape)
    firsts = [[run.skip + start for start in run.files.starts or [0] * width] for run in runs]
    skips = tf.constant(firsts, tf.int64, shape)
    takes = tf.constant([run.take for run in runs], tf.int64)
    remote = any(storage.is_remote(path) for run in runs for path in run.files.paths)
    whole = options.shard[1] == 1 and not any(map(any, firsts))
    whole = whole and not any(run.files.stops_early for run in runs)

    def read(paths: Any, types: Any, skips: Any, take: Any) -> Any:
        streams = [_file(paths[stream], types[stream], remote) for stream in range(width)]
        if not whole:
            streams = [each.skip(skips[stream]).take(take) for stream, each in enumerate(streams)]
        return streams[0] if width == 1 else tf.data.Dataset.zip(*streams)

    work = tf.data.Dataset.from_tensor_slices((paths, types, skips, takes))
    if not options.shuffle or len(runs) < 2:
        return work.flat_map(_as_written(read))
    # A fixed cycle, so that the order does not follow the number of cores.
    return work.shuffle(len(runs), options.seed).interleave(
        _as_written(read),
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


def _by_batch(records: Any, parser: Parser, options: LoadOptions) -> Any:
    def parse(*streams: Any) -> Any:
        columns = parser.batch(*streams)
        if not options.ragged:
            columns = {name: _padded(v, parser.padding.get(name)) for name, v in columns.items()}
        return parser.finish(columns)

    return _map(records.batch(options.batch_size, options.drop_remainder), parse)


def _padded(column: Any, padding: int | None) -> Any:
    return column.to_tensor(padding) if isinstance(column, tf.RaggedTensor) else column


def _by_example(records: Any, block: int, parser: Parser, options: LoadOptions) -> Any:
    each = parser.each or dict
    rows = _map(records.batch(block), parser.batch).unbatch()
    if options.batch_size is None:
        return _map(rows, lambda row: parser.finish(each(row)))
    rows = _map(rows, each)
    specs = rows.element_spec
    if all(spec.shape.is_fully_defined() for spec in specs.values()):
        batches = rows.batch(options.batch_size, options.drop_remainder)
    elif options.ragged:
        batches = rows.ragged_batch(options.batch_size, options.drop_remainder)
    else:
        padding = {
            name: tf.constant(parser.padding[name], spec.dtype) if name in parser.padding else None
            for name, spec in specs.items()
        }
        batches = rows.padded_batch(options.batch_size, None, padding, options.drop_remainder)
    return _map(batches, parser.finish)


def _map(dataset: Any, function: Callable[..., Any]) -> Any:
    return dataset.map(
        _as_written(function), num_parallel_calls=tf.data.AUTOTUNE, deterministic=True
    )


def _as_written(function: Callable[..., Any]) -> Any:
    """No function here branches on a tensor, so AutoGraph would only cost time."""
    return tf.autograph.experimental.do_not_convert(lambda *values: function(*values))
