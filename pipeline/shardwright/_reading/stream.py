"""The `tf.data` pipeline, whatever the records hold: read, shuffle, parse, batch."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shardwright_transforms._errors import UsageError
from shardwright_transforms._records.files import Compression

from .._running.tensorflow_import import import_tensorflow
from .balancing import BalancedRecords, Positions
from .caching import TENSOR_BYTES, Cache, decoded_bytes, in_use, lack_of_room
from .mapping import as_written, mapped
from .options import LoadOptions
from .shares import SHUFFLE_BYTES, AlignedFiles, Share

tf = import_tensorflow()

Tensors = dict[str, Any]

_BLOCK_BYTES = 1 << 20
_BLOCK_RECORDS = 1024
_MOST_REPLAYED_FILES = 32
# Of the free memory. A cache that nobody insisted on leaves most of it to the model.
_ROOM_IF_ASKED, _ROOM_IF_AUTO = 0.8, 0.25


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


def read_dataset(
    files: Sequence[AlignedFiles],
    compression: Compression | None,
    parser: Parser,
    options: LoadOptions,
    *,
    balancer: BalancedRecords | None = None,
    cache_key: Hashable = None,
) -> Any:
    """The `tf.data.Dataset` of these files. There is at least one set, though it may be empty.

    Calls with one `cache_key` decode the same examples alike, and so can share a cache.
    """
    share = Share(files, compression, options.shard)
    if not share.examples and options.epochs is None:
        raise UsageError(
            f"repeat=True has nothing to repeat: shard={options.shard} of "
            f"{sum(each.examples for each in files):,} examples is empty. Use fewer workers."
        )
    block = max(1, min(_BLOCK_RECORDS, _BLOCK_BYTES // share.record_bytes))
    balancer = balancer if share.examples else None
    cache = in_use.get(cache_key) if options.cache else None
    if cache is None and share.examples and (options.cache or balancer):
        # A balancer deals the examples to the workers class by class, from all the files.
        pool = Share(files, compression, (0, 1)) if balancer else share
        cache = _new_cache(pool, balancer, block, parser, options, bool(compression))
        if cache and cache_key and cache.is_decoded:
            in_use[cache_key] = cache
    if balancer:
        elements = _balanced(balancer, share, block, cache)
    elif cache and cache.at_random:
        elements = cache.at(share.positions(options).batch(block))
    elif cache:
        elements = cache.replay(lambda stored: share.arranged(stored, options))
    else:
        elements = share.records(options)
    if cache and cache.is_decoded:
        dataset = _finished(elements, parser, options)
    elif parser.each or options.batch_size is None:
        dataset = _by_example(_rows(elements, block, parser), parser, options)
    else:
        dataset = _by_batch(elements, parser, options)
    cardinality = tf.data.experimental.assert_cardinality(_elements(share.examples, options))
    return dataset.apply(cardinality).prefetch(tf.data.AUTOTUNE)


def _new_cache(
    pool: Share,
    balancer: BalancedRecords | None,
    block: int,
    parser: Parser,
    options: LoadOptions,
    compressed: bool,
) -> Cache | None:
    """Of decoded examples, or of records where whole batches of them are parsed at once."""
    records, count = pool.records(LoadOptions()), pool.examples
    if balancer and len(balancer.chosen) < count:
        is_own = tf.constant(np.isin(np.arange(count), balancer.chosen))
        records = records.enumerate().filter(as_written(lambda number, _: is_own[number]))
        records, count = mapped(records, lambda _, record: record), len(balancer.chosen)
    examples, size = records, pool.record_bytes + TENSOR_BYTES * pool.width * (not balancer)
    at_random = bool(balancer) or pool.files > _MOST_REPLAYED_FILES
    if options.cache and parser.each:
        examples = mapped(_rows(records, block, parser), parser.each)
        size = decoded_bytes(examples)
    if options.cache is True:
        if lack := lack_of_room(count * size, _ROOM_IF_ASKED):
            raise UsageError(
                f"cache=True would keep {count:,} examples in {lack}. Leave it out, or keep less "
                "with size=, shard= or a slice such as 'train[:25%]'."
            )
        return Cache(examples, count, at_random)
    if options.cache and parser.each and not lack_of_room(count * size, _ROOM_IF_AUTO):
        return Cache(examples, count, at_random)
    # Balancing reads at random. That is slow for small records, and impossible for compressed ones.
    if not balancer or (not compressed and count * pool.record_bytes > SHUFFLE_BYTES):
        return None
    if lack := lack_of_room(count * pool.record_bytes, _ROOM_IF_ASKED):
        raise UsageError(
            f"balance=True has to keep compressed records in memory, and these take {lack}. "
            "Build the dataset without --compression."
        )
    return Cache(records, count, at_random)


def _balanced(balancer: BalancedRecords, share: Share, block: int, cache: Cache | None) -> Any:
    def blocks() -> Iterator[Positions]:
        for epoch in balancer.epochs(share.examples):
            yield from (epoch[start : start + block] for start in range(0, len(epoch), block))

    def records() -> Iterator[Any]:
        for rows in map(balancer.read, blocks()):
            yield tuple(rows.T) if share.width > 1 else rows[:, 0]

    generated = tf.data.Dataset.from_generator
    if cache:
        return cache.at(generated(blocks, output_signature=tf.TensorSpec([None], tf.int64)))
    spec = tf.TensorSpec([None], tf.string)
    signature = (spec,) * share.width if share.width > 1 else spec
    return generated(records, output_signature=signature).prefetch(1).unbatch()


def _elements(examples: int, options: LoadOptions) -> int:
    if options.epochs is None:
        return int(tf.data.INFINITE_CARDINALITY)
    whole, rest = divmod(examples * options.epochs, options.batch_size or 1)
    return whole + (rest > 0 and not options.drop_remainder)


def _by_batch(records: Any, parser: Parser, options: LoadOptions) -> Any:
    def parse(*streams: Any) -> Any:
        columns = parser.batch(*streams)
        if not options.ragged:
            columns = {name: _padded(v, parser.padding.get(name)) for name, v in columns.items()}
        return parser.finish(columns)

    return mapped(records.batch(options.batch_size, options.drop_remainder), parse)


def _padded(column: Any, padding: int | None) -> Any:
    return column.to_tensor(padding) if isinstance(column, tf.RaggedTensor) else column


def _rows(records: Any, block: int, parser: Parser) -> Any:
    return mapped(records.batch(block), parser.batch).unbatch()


def _by_example(rows: Any, parser: Parser, options: LoadOptions) -> Any:
    each = parser.each or dict
    if options.batch_size is None:
        return mapped(rows, lambda row: parser.finish(each(row)))
    return _finished(mapped(rows, each), parser, options)


def _finished(rows: Any, parser: Parser, options: LoadOptions) -> Any:
    """From decoded examples."""
    if options.batch_size is None:
        return rows.map(as_written(parser.finish))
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
    return mapped(batches, parser.finish)
