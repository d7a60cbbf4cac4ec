"""The Parquet tables in a version's `index/` folder."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from .. import _storage as storage
from .._errors import DataError
from .._model.schema import Schema
from . import Version

REJECTED = "index/_rejected.parquet"
DELETED = "index/_deleted.parquet"
DUPLICATES = "index/_duplicates.parquet"

_ROWS_AT_ONCE = 1 << 17
_COLUMNS = (
    "id", "fingerprint", "size", "time", "label", "split", "group", "shard", "offset", "length",
    "extra", "pinned", "source_format", "source_height", "source_width",
)  # fmt: skip
_REPETITIVE = ["label", "split", "group", "shard", "source_format", "reason", "kind"]


def stream_suffixes(schema: Schema) -> list[str]:
    """What follows `offset` and `length` in the names of each stream's columns."""
    return ["", *(f".{stream}" for stream in schema._streams[1:])]


def index_columns(schema: Schema) -> list[str]:
    more = [name + end for end in stream_suffixes(schema)[1:] for name in ("offset", "length")]
    return [*_COLUMNS, *more]


def table_writer(file: Any, schema: Any) -> Any:
    repetitive = [name for name in _REPETITIVE if name in schema.names]
    return pq.ParquetWriter(
        file, schema, compression="lz4", use_dictionary=repetitive, write_statistics=False
    )


def read_blocks(version: Version, name: str, columns: Sequence[str] | None = None) -> Iterator[Any]:
    path = version.path(name)
    try:
        with storage.open_read(path) as stream:
            file = pq.ParquetFile(stream, pre_buffer=False)
            for batch in file.iter_batches(_ROWS_AT_ONCE, columns=columns, use_threads=False):
                yield pa.Table.from_batches([batch])
    except (pa.ArrowException, OSError, KeyError) as error:
        if isinstance(error, OSError) and error.errno and not isinstance(error, FileNotFoundError):
            raise
        state = "is missing" if isinstance(error, FileNotFoundError) else f"is damaged ({error})"
        raise DataError(f"{path} {state}. Restore the version from a copy.") from None
