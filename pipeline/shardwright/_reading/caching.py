"""Examples kept in memory, and whether there is room for them."""

import gc
import math
from collections.abc import Callable, Hashable
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from .._running.memory import free_bytes
from .._running.tensorflow_import import import_tensorflow
from .mapping import as_written

tf = import_tensorflow()

_SAMPLE = 32
TENSOR_BYTES = 256  # what TensorFlow spends on a tensor besides its values


class Cache:
    """It is filled in whole when its first example is asked for.

    `tf.data` would discard a cache that an abandoned epoch left half full.
    """

    def __init__(self, examples: Any, count: int, at_random: bool) -> None:
        """`examples` are dicts of dense tensors, or records.

        With `at_random` they are read with `at`, which is slower than `replay` but takes any order.
        """
        self._specs, self._count, self.at_random = examples.element_spec, count, at_random
        self.is_decoded = isinstance(self._specs, dict)
        if at_random and self.is_decoded:
            examples = examples.map(as_written(self._packed))
        # With a known length, the cache is complete as soon as it has given its last element.
        examples = examples.apply(tf.data.experimental.assert_cardinality(count))
        self._kept = (examples.batch(count) if at_random else examples).cache()
        # Every dataset holds its inputs, so this stays in `in_use` while any of them reads it.
        self._kept.shardwright_cache = self

    def replay(self, arrange: Callable[[Any], Any]) -> Any:
        """What `arrange` makes of the dataset of the examples, which it may read in parts."""
        return self._kept.skip(self._count).concatenate(arrange(self._kept))

    def at(self, positions: Any) -> Any:
        """The examples at a dataset of vectors of positions, one by one."""

        def gathered(*vectors: Any) -> Any:
            def gather(some: Any) -> Any:
                entries = tuple(tf.gather(vector, some) for vector in vectors)
                return entries if isinstance(self._specs, tuple) else entries[0]

            return positions.map(as_written(gather))

        dataset = self._kept.flat_map(as_written(gathered)).unbatch()
        # Handing so little work to other threads would cost more than doing it.
        return dataset.map(as_written(self._unpacked)) if self.is_decoded else dataset

    def _unpacked(self, entry: Any) -> dict[str, Any]:
        specs = self._specs.values()
        values = tf.raw_ops.OptionalGetValue(
            optional=entry,
            output_types=[spec.dtype for spec in specs],
            output_shapes=[spec.shape for spec in specs],
        )
        return dict(zip(self._specs, values, strict=True))

    def _packed(self, example: dict[str, Any]) -> Any:
        """One scalar that refers to tensors of any shapes, without copying them."""
        return tf.raw_ops.OptionalFromValue(components=[example[name] for name in self._specs])


# Loads of the same examples share a cache, for as long as one of them is in use.
in_use: WeakValueDictionary[Hashable, Cache] = WeakValueDictionary()


def decoded_bytes(examples: Any) -> int:
    """About how much memory one takes. If that varies, it is the mean of the first few."""
    specs = list(examples.element_spec.values())
    overhead = TENSOR_BYTES * len(specs)
    if all(spec.shape.is_fully_defined() and spec.dtype != tf.string for spec in specs):
        return overhead + sum(math.prod(spec.shape) * spec.dtype.size for spec in specs)
    sample = examples.take(_SAMPLE).as_numpy_iterator()
    return overhead + int(np.mean([sum(map(_bytes_of, each.values())) for each in sample]))


def _bytes_of(value: Any) -> int:
    array = np.asarray(value)
    return array.nbytes + (sum(map(len, array.flat)) if array.dtype == object else 0)


def lack_of_room(size: int, share: float) -> str | None:
    """Why `size` bytes do not fit in a share of the free memory, if they do not."""
    if size > share * free_bytes():
        gc.collect()  # an earlier cache may be garbage by now
    if size <= share * (free := free_bytes()):
        return None
    return (
        f"about {size / 1e9:,.2f} GB, which is more than {share:.0%} of the {free / 1e9:,.2f} GB "
        "of memory that is free"
    )
