"""Batches of rows as Arrow chunks.

No type is inferred here, since that would depend on which rows share a batch. Rows whose cells
differ in type go to different chunks, and the survey of all the chunks then decides.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from ..._records.columns import offsets_of
from ..._runtime.blocks import ArrowTable
from ..tables.limits import check_width
from ..tables.names import check_distinct, numbered, tidy
from ..tables.rows import Rows
from ..tables.typed import simplified
from .cells import Cells, Unstorable, size_of

BATCH_BYTES = 8 << 20

_NONE = type(None)
# Below this, a whole number has the same value and the same text as a float.
_SMALL = 10**9
_FAILURES = (pa.ArrowException, OverflowError, TypeError, ValueError)


@dataclass
class Remarks:
    """What Arrow's arrays do not say about a chunk's rows."""

    positions: dict[str, int] = field(default_factory=dict)  # each column's first, in any row
    from_numpy: dict[str, str] = field(default_factory=dict)  # the dtypes of such columns
    unstorable: list[tuple[int, str, str]] = field(default_factory=list)  # row, column, problem
    not_rows: list[str] = field(default_factory=list)  # if the chunk holds nothing else

    @classmethod
    def on(cls, block: ArrowTable) -> "Remarks":
        return cls(**json.loads(block.schema.metadata[b"remarks"]))


def batches_of(rows: Iterable[Cells | Unstorable]) -> Iterator[list[Cells | Unstorable]]:
    batch, size = [], 0
    for cells in rows:
        batch.append(cells)
        size += size_of(cells)
        if size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def blocks_of(batch: Sequence[Cells | Unstorable], first_number: int = 1) -> Iterator[ArrowTable]:
    """An empty batch gives one empty block."""
    numbers = np.arange(len(batch)) + first_number
    is_row = np.array([type(each) is dict for each in batch], np.bool_)
    if not (is_row.all() and batch):
        problems = [each.problem for each in batch if isinstance(each, Unstorable)]
        yield _block(Rows({}, numbers[~is_row]), Remarks(not_rows=problems))
    rows, numbers = [each for each in batch if isinstance(each, dict)], numbers[is_row]
    if not rows:
        return
    positions: dict[Any, int] = {}
    for keys in set(map(tuple, rows)):
        for position, key in enumerate(keys):
            positions[key] = min(position, positions.get(key, position))
    check_width(len(positions), "The source")
    columns = {key: [row.get(key) for row in rows] for key in positions}
    mixed = [types for cells in columns.values() if (types := _differing_types(cells))]
    groups = defaultdict(list)
    for row, signature in enumerate(zip(*mixed, strict=True)):
        groups[signature].append(row)
    for members in groups.values():
        some = {key: [cells[row] for row in members] for key, cells in columns.items()}
        yield _uniform_block(some, positions, numbers[members])
    if not mixed:
        yield _uniform_block(columns, positions, numbers)


def _differing_types(cells: list[Any]) -> list[object] | None:
    """Each cell's type, if one Arrow array cannot hold them all. It turns NaN into None."""
    classes = set(map(type, cells)) - {_NONE}
    if float in classes:
        cells[:] = [None if type(cell) is float and cell != cell else cell for cell in cells]
    if classes in ({float}, {str}, {bool}, {bytes}, set()):
        return None
    if classes <= {int, float} and all(abs(cell) < _SMALL for cell in cells if type(cell) is int):
        return None
    types = list(map(_type_of, cells))
    if len(distinct := set(types) - {None}) < 2:
        return None
    usual = distinct.pop()
    return [usual if each is None else each for each in types]


def _type_of(cell: Any) -> object:
    """None for a cell that may stand beside any other."""
    if cell is None or type(cell) is Unstorable:
        return None
    if type(cell) is int:
        return int if -(2**63) <= cell < 2**63 else Decimal
    if isinstance(cell, np.ndarray | np.generic):
        return cell.dtype.str, cell.ndim
    if isinstance(cell, datetime):
        return datetime, cell.utcoffset(), bool(getattr(cell, "nanosecond", 0))
    if type(cell) is list:
        try:
            return list, pa.infer_type([cell])
        except _FAILURES:
            return list
    return type(cell)


def _uniform_block(
    columns: dict[Any, list[Any]], positions: dict[Any, int], numbers: Any
) -> ArrowTable:
    remarks, pairs = Remarks(), []
    for key, cells in columns.items():
        name = tidy(str(key)) or numbered(positions[key])
        try:
            array = _array(cells)
        except _FAILURES:
            problems = list(map(_problem_with, cells))
            remarks.unstorable += [(row, name, each) for row, each in enumerate(problems) if each]
            cells[:] = [None if each else cell for cell, each in zip(cells, problems, strict=True)]
            array = _array(cells)
        first = next((cell for cell in cells if cell is not None), None)
        if isinstance(first, np.ndarray | np.generic):
            remarks.from_numpy[name] = first.dtype.name
        for each, values in (
            [(name, array)] if array.type == pa.string() else simplified(name, array)
        ):
            remarks.positions[each] = positions[key]
            pairs.append((each, values))
    check_distinct([name for name, _ in pairs], "The source", "Rename one.")
    return _block(Rows(dict(pairs), numbers), remarks)


def _block(rows: Rows, remarks: Remarks) -> ArrowTable:
    block = rows.to_block()
    about = {b"remarks": json.dumps(vars(remarks))}
    return block.replace_schema_metadata(block.schema.metadata | about)


def _problem_with(cell: Any) -> str | None:
    if isinstance(cell, Unstorable):
        return cell.problem
    try:
        _array([cell])
    except _FAILURES as error:
        return f"a value that cannot be stored ({str(error)[:100]})"
    return None


def _array(cells: list[Any]) -> Any:
    """Cells of one type. Text is `large_string`, and `string` is digits, as in a CSV file."""
    if Unstorable in set(map(type, cells)):
        raise TypeError
    first = next((cell for cell in cells if cell is not None), None)
    if isinstance(first, np.ndarray):
        return _from_arrays(cells, first)
    if isinstance(first, np.generic):
        filled = np.array([first if cell is None else cell for cell in cells])
        return pa.array(filled, mask=np.array([cell is None for cell in cells]))
    if _type_of(first) is Decimal:
        return pa.array([None if c is None else f"{Decimal(c):f}" for c in cells], pa.string())
    if getattr(first, "nanosecond", 0):
        return pa.array(cells, pa.timestamp("ns", pa.scalar(first).type.tz))
    return pa.array(cells, pa.large_string() if type(first) is str else None, from_pandas=True)


def _from_arrays(cells: list[Any], first: Any) -> Any:
    """NumPy arrays as nested lists."""
    nothing = np.empty((0,) * first.ndim, first.dtype)
    arrays = [nothing if cell is None else cell for cell in cells]
    shapes = np.array([each.shape for each in arrays], np.int64)
    values = pa.array(np.concatenate([each.reshape(-1) for each in arrays]))
    for axis in reversed(range(first.ndim)):
        lengths = np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1))
        gaps = None if axis else pa.array([cell is None for cell in cells])
        values = pa.LargeListArray.from_arrays(pa.array(offsets_of(lengths)), values, mask=gaps)
    return values
