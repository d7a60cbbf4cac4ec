"""Some rows of one file, as every format gives them.

A column's Arrow type says how far to trust it. `string` is text as somebody typed it, which may
stand for anything. Every other type, `large_string` among them, was declared by the file.
"""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .numbers import plain

NOT_UTF8 = "it is not valid UTF-8; mend it, or name the file's encoding with --text-encoding"
# In a block, this begins the names of `Rows.file_stats`. No column has a name with a line break.
FILE_STATS = "\n"


class Fault(NamedTuple):
    """A row that could not be read. It is a reject, or without a `detail` it is ignored."""

    line: int
    reason: str
    detail: str | None = None


@dataclass
class Rows:
    cells: dict[str, Any]
    lines: NDArray[np.int64]  # in a Parquet file, row numbers from 1
    faults: list[Fault] = field(default_factory=list)
    # For a column of paths, the size and time of each file that has been found, or else null.
    file_stats: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def numbers(self) -> dict[str, Any]:
        """The text columns that hold only plain numbers, parsed."""
        found = {n: plain(c) for n, c in self.cells.items() if c.type == pa.string()}
        return {name: values for name, values in found.items() if values is not None}

    def __len__(self) -> int:
        return len(self.lines)

    def without(self, mask: NDArray[np.bool_]) -> "Rows":
        if not mask.any():
            return self
        keep = pa.array(~mask)
        cells = {name: column.filter(keep) for name, column in self.cells.items()}
        return Rows(cells, self.lines[~mask], self.faults)

    def to_block(self) -> Any:
        arrays = [pa.array(self.lines), *self.cells.values(), *self.file_stats.values()]
        names = ["", *self.cells, *(FILE_STATS + name for name in self.file_stats)]
        about = {"faults": json.dumps(self.faults)}
        return pa.Table.from_arrays(arrays, names, metadata=about)

    @classmethod
    def from_block(cls, block: Any) -> "Rows":
        lines, *columns = map(whole, block.columns)
        faults = [Fault(*fault) for fault in json.loads(block.schema.metadata[b"faults"])]
        cells = dict(zip(block.schema.names[1:], columns, strict=True))
        hidden = [name for name in cells if name.startswith(FILE_STATS)]
        file_stats = {name.removeprefix(FILE_STATS): cells.pop(name) for name in hidden}
        return cls(cells, lines.to_numpy(), faults, file_stats)


def whole(column: Any) -> Any:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def mask_of(booleans: Any) -> NDArray[np.bool_]:
    """Arrow booleans as a NumPy mask, with False for null."""
    filled = booleans.fill_null(False) if booleans.null_count else booleans
    result: NDArray[np.bool_] = filled.to_numpy(zero_copy_only=False, writable=True)
    return result


def nulls_of(column: Any) -> NDArray[np.bool_]:
    return mask_of(column.is_null()) if column.null_count else np.zeros(len(column), np.bool_)


def is_text(column: Any) -> bool:
    return column.type in (pa.string(), pa.large_string())
