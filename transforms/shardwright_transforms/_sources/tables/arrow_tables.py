"""An Arrow table as a Parquet file, which workers can read."""

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ... import _storage as storage
from ..._errors import DataError
from .limits import check_width
from .names import check_distinct

_ROW_GROUP = 65_536


def save_table(value: Any, folder: str) -> str:
    """Write anything that gives an Arrow stream of rows into a folder, and return its path."""
    table = pa.table(value)
    if 0 in table.shape:
        raise DataError(f"The table has the shape {table.shape}. Give one with rows and columns.")
    check_width(table.num_columns, "The table")
    check_distinct(table.column_names, "The table", "Rename one.")
    try:
        return write_parquet(table, storage.join(folder, "Table.parquet"))
    except pa.ArrowNotImplementedError as error:
        raise DataError(
            f"A column of the table cannot be stored ({error}). Make it numbers, text or lists of "
            "one of them, or drop it."
        ) from None


def write_parquet(table: Any, path: str) -> str:
    with storage.create(path) as file:
        pq.write_table(table, file, _ROW_GROUP, compression="none")
    return path
