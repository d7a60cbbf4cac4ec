"""Blocks: Arrow tables with declared columns. They are the elements that steps exchange."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .arrays import ArrowArray, Mask, Numbers

ArrowTable = Any

# Columns that only their writer understands have names that start with this.
_CARRIED = "."


class Field:
    """A column of a kind of block. Reading it as an attribute gives an Arrow array.

    An optional column that is null throughout is not stored, so it costs nothing to shuffle.
    Reading a `required` one that no step has added is an error.
    """

    def __init__(self, kind: Any, *, required: bool = False) -> None:
        self.kind = kind
        self.required = required

    def __set_name__(self, _: type, name: str) -> None:
        self.name = name

    def __get__(self, block: "Block | None", _: type) -> ArrowArray:
        return self if block is None else block.column(self.name)


class Block:
    """Rows with the columns that a subclass declares as `Field`s. A block never changes."""

    fields: ClassVar[dict[str, Field]] = {}

    def __init_subclass__(cls) -> None:
        cls.fields = cls.fields | {n: f for n, f in vars(cls).items() if isinstance(f, Field)}

    def __init__(self, table: ArrowTable) -> None:
        self.table = table

    def __len__(self) -> int:
        return len(self.table)

    @classmethod
    def of(cls, count: int, **columns: Any) -> Self:
        """A block of `count` rows. See `replace` for the forms of a column."""
        name, field = next(iter(cls.fields.items()))
        return cls(pa.table({name: pa.nulls(count, field.kind)})).replace(**columns)

    @classmethod
    def concat(cls, blocks: Sequence[Self]) -> Self:
        if not blocks:
            return cls.of(0)
        return cls(pa.concat_tables([each.table for each in blocks], promote_options="default"))

    def column(self, name: str) -> ArrowArray:
        """`name.suffix` is one more column of the same kind as `name`."""
        if (position := self.table.schema.get_field_index(name)) >= 0:
            return _whole(self.table.column(position))
        field = self._field(name)
        if field.required and len(self):
            raise KeyError(f"no step has added the column {name!r} to these rows")
        return pa.nulls(len(self), field.kind)

    def replace(self, **columns: Any) -> Self:
        """With these columns set. Each is an array, a list, one value for all rows, or None."""
        arrays = {n: _array(v, self._field(n).kind, len(self)) for n, v in columns.items()}
        return self._with(arrays)

    def select(self, names: Iterable[str]) -> Self:
        """Exactly these columns, in this order."""
        return type(self)(pa.table({name: self.column(name) for name in names}))

    def drop(self, *names: str) -> Self:
        kept = [name for name in self.table.schema.names if name not in names]
        return type(self)(self.table.select(kept))

    def filter(self, mask: Mask) -> Self:
        return self if mask.all() else type(self)(self.table.filter(mask))

    def take(self, positions: NDArray[Any]) -> Self:
        return type(self)(self.table.take(positions))

    def slice(self, start: int, stop: int) -> Self:
        return type(self)(self.table.slice(start, stop - start))

    def order_by(self, *names: str) -> Numbers:
        """The positions of the rows in ascending order, or descending for `-name`.

        Nulls come last.
        """
        keys = {n.lstrip("-"): "descending" if n[0] == "-" else "ascending" for n in names}
        order = pc.sort_indices(self.select(keys).table, list(keys.items()))
        return np.array(order.to_numpy(), np.int64)

    def contiguous(self) -> Self:
        """In one piece of memory, so that reading a column copies nothing."""
        return type(self)(self.table.combine_chunks())

    def compact(self) -> ArrowTable:
        """The table less the optional columns that are null throughout."""
        table = self.table
        kept = [
            position
            for position, (name, values) in enumerate(
                zip(table.schema.names, table.columns, strict=True)
            )
            if values.null_count < len(table) or name[0] == _CARRIED or self._field(name).required
        ]
        return table.select(kept or [0])

    def carried(self, name: str) -> ArrowArray:
        return _whole(self.table.column(_CARRIED + name))

    def carried_names(self) -> list[str]:
        return [name[1:] for name in self.table.schema.names if name[0] == _CARRIED]

    def carrying(self, columns: Mapping[str, ArrowArray]) -> Self:
        """With further columns, of any name and type, that travel with the rows."""
        return self._with({_CARRIED + name: values for name, values in columns.items()})

    def without_carried(self) -> Self:
        return self.drop(*(_CARRIED + name for name in self.carried_names()))

    def _with(self, arrays: dict[str, ArrowArray]) -> Self:
        own = dict(zip(self.table.schema.names, self.table.columns, strict=True))
        return type(self)(pa.table(own | arrays))

    @classmethod
    def _field(cls, name: str) -> Field:
        return cls.fields[name.partition(".")[0]]


def _whole(column: Any) -> ArrowArray:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _array(value: Any, kind: Any, count: int) -> ArrowArray:
    if value is None:
        return pa.nulls(count, kind)
    if isinstance(value, str | int | bytes):
        return pa.repeat(pa.scalar(value, kind), count)
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return value if value.type == kind else value.cast(kind)
    return pa.array(value, kind)
