"""Read a Parquet file in batches of bounded size, however large its row groups are."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ... import _storage as storage
from ..._errors import DataError
from ..._runtime.batching import batch_bytes
from .limits import check_width
from .names import check_distinct, numbered, tidy
from .rows import Rows
from .typed import simplified

_PANDAS_INDEX = re.compile(r"__index_level_\d+__|Unnamed: 0")


def schema_of(path: str) -> Any:
    """A file's Arrow schema. It is empty for a damaged file, whose error comes from `batches`."""
    with suppress(pa.ArrowException, OSError, UnicodeError), storage.open_read(path) as file:
        return pq.read_schema(file)
    return pa.schema([])


def batches(path: str, size: int) -> Iterator[Rows]:
    with storage.open_read(path) as file:
        try:
            reader = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            about = reader.metadata
            check_width(about.num_columns, path)
            groups = [about.row_group(number) for number in range(about.num_row_groups)]
            # The stated size is after dictionary encoding, so it may be far too small.
            sizes = [group.total_byte_size // group.num_rows for group in groups if group.num_rows]
            size = batch_bytes(size, about.num_columns)
            count = max(1, size // max(64, 8 * about.num_columns, *sizes))
            done = 0
            for batch in reader.iter_batches(count, use_threads=False):
                batch.validate(full=True)
                pairs = [
                    pair
                    for position, name in enumerate(batch.schema.names)
                    if not _PANDAS_INDEX.fullmatch(name)
                    for pair in simplified(tidy(name) or numbered(position), batch[position])
                ]
                check_distinct([name for name, _ in pairs], path, "Rename one.")
                yield Rows(dict(pairs), np.arange(done, done + len(batch), dtype=np.int64) + 1)
                done += len(batch)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            if getattr(error, "errno", None) or isinstance(error, MemoryError):
                raise
            raise DataError(
                f"{path} is cut off, damaged or not Parquet ({str(error).strip()}). Copy or "
                "download it again."
            ) from None
