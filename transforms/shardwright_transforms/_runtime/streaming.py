"""Working on a bucket that may be too large to hold, as when most rows share one key."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from . import flow
from .arrays import ArrowArray, Mask
from .batching import batch_bytes
from .blocks import Block
from .scratch import Scratch

_B = TypeVar("_B", bound=Block)


class Blocks(Generic[_B]):
    """Rows in one or more blocks, which come in the same order in every pass.

    A bucket of the usual size is one block, and is `held` in memory. A larger one is read again for
    each pass, so that only the arrays that its user makes have to fit.
    """

    def __init__(self, read: Callable[[], Iterable[_B]], held: bool = True) -> None:
        self._read = list(read()).__iter__ if held else read
        self._held = held

    def __iter__(self) -> Iterator[_B]:
        return iter(self._read())

    @classmethod
    def of(
        cls, bucket: flow.Bucket, scratch: Scratch, kind: type[_B], side: str = "new"
    ) -> "Blocks[_B]":
        handles = [handle for name, handle in bucket.pieces if name == side]
        sizes = [len(each) if isinstance(each, bytes) else each.length for each in handles]
        held = sum(sizes) <= 2 * flow.BUCKET_BYTES

        def read() -> Iterator[_B]:
            pieces, total = list[_B](), 0
            for handle, size in zip(handles, sizes, strict=True):
                columns = pieces[0].table.num_columns if pieces else 0
                if not held and total > batch_bytes(flow.BUCKET_BYTES // 4, columns):
                    scratch.check_running()
                    yield kind.concat(pieces).contiguous()
                    pieces, total = [], 0
                pieces.append(kind(scratch.get(handle)))
                total += size
            yield kind.concat(pieces).contiguous()

        return cls(read, held)

    def map(self, function: Callable[..., _B], *columns: NDArray[Any]) -> "Blocks[_B]":
        """Calls `function` with each block, and with that block's part of each of `columns`."""

        def read() -> Iterator[_B]:
            stop = 0
            for block in self:
                start, stop = stop, stop + len(block)
                yield function(block, *(values[start:stop] for values in columns))

        return Blocks(read, self._held)

    def filter(self, mask: Mask) -> "Blocks[_B]":
        return self.map(Block.filter, mask)

    def array(self, function: Callable[[_B], NDArray[Any]]) -> NDArray[Any]:
        """What `function` gives for each block, end to end."""
        return np.concatenate([np.array(function(block)) for block in self])

    def select(self, names: Iterable[str]) -> _B:
        """Some columns of all the rows. They are copied, since a view keeps its block in memory."""
        blocks = [block.select(names).take(np.arange(len(block))) for block in self]
        return blocks[0].concat(blocks).contiguous()

    def order_by(self, keys: Callable[[_B], list[ArrowArray]]) -> NDArray[np.uint32]:
        """Like `Block.order_by`, for keys that are computed. The first may have no nulls."""
        tables = []
        for block in self:
            used = {n: key for n, key in enumerate(keys(block)) if key.null_count < len(key)}
            tables.append(pa.table({str(n): pa.concat_arrays([key]) for n, key in used.items()}))
        table = pa.concat_tables(tables, promote_options="default")
        names = sorted(table.schema.names, key=int)
        order = pc.sort_indices(table, [(name, "ascending") for name in names])
        return np.array(order.to_numpy(), np.uint32)
