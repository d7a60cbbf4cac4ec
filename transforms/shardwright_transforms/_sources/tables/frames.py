"""A pandas DataFrame as a Parquet file, which workers can read."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ... import _storage as storage
from ..._errors import DataError
from .arrow_tables import write_parquet
from .limits import check_width
from .names import check_distinct

_FAILURES = (pa.ArrowException, OverflowError, TypeError, ValueError)


def save(frame: Any, folder: str) -> str:
    """Write a DataFrame as Parquet. A named index becomes a column, and any other is left out."""
    if frame.empty:
        raise DataError(
            f"The DataFrame has the shape {frame.shape}. Give one with rows and columns."
        )
    levels = [n for n in frame.index.names if n is not None and n not in frame.columns]
    pairs = [(name, frame.index.get_level_values(name)) for name in levels] + list(frame.items())
    names = [".".join(filter(None, map(str, n))) if type(n) is tuple else str(n) for n, _ in pairs]
    check_width(len(names), "The DataFrame")
    check_distinct(names, "The DataFrame", "Rename one.")
    arrays = [_array(name, values) for name, (_, values) in zip(names, pairs, strict=True)]
    return write_parquet(pa.table(arrays, names), storage.join(folder, "DataFrame.parquet"))


def _array(name: str, values: Any) -> Any:
    kind = getattr(values.dtype, "categories", values).dtype
    if isinstance(kind, pd.PeriodDtype | pd.IntervalDtype):
        return pa.array([None if pd.isna(v) else str(v) for v in values], pa.large_string())
    try:
        return pa.array(values, from_pandas=True)
    except _FAILURES:
        cells = [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in values]
    try:
        if any(isinstance(cell, list | tuple | dict | set | complex) for cell in cells):
            return pa.array(cells, from_pandas=True)
        if all(pd.api.types.is_scalar(cell) or hasattr(cell, "__fspath__") for cell in cells):
            return pa.array([None if pd.isna(c) else str(c) for c in cells], pa.large_string())
        problem = "it holds Python objects"
    except _FAILURES as error:
        problem = str(error)
    raise DataError(
        f"The DataFrame's column {name!r} cannot be stored ({problem}). Make it numbers, text or "
        "lists of one of them, or drop it."
    )
