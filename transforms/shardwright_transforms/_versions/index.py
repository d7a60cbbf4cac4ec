"""The Parquet tables in a version's `index/` folder."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .. import _storage as storage
from .._errors import DataError
from .._model.references import References
from .._model.schema import ANNOTATED_TASKS, Schema
from .._runtime.arrays import Numbers, numbers
from . import Version

REJECTED = "index/_rejected.parquet"
DELETED = "index/_deleted.parquet"
FILTERED = "index/_filtered.parquet"  # only with steps or a subset
DUPLICATES = "index/_duplicates.parquet"
PARSED = "index/_parsed.parquet"  # only for tables and arrays
ANNOTATIONS = "index/_annotations.parquet"  # only with boxes or masks

DELETED_COLUMNS = (
    "id", "fingerprint", "label", "split", "group", "metadata_hash", "deleted_in", "piece",
    "signature",
)  # fmt: skip

_ROWS_AT_ONCE = 1 << 17
_COLUMNS = (
    "id", "fingerprint", "size", "time", "label", "split", "group", "shard", "offset", "length",
    "metadata_hash", "pinned", "source_format", "source_height", "source_width", "piece", "pieces",
    "signature", "brightness",
)  # fmt: skip
_STORED_NAMES = {"metadata_hash": "extra"}
_REPETITIVE = [
    "label",
    "split",
    "group",
    "shard",
    "source_format",
    "reason",
    "kind",
    "file",
    "source_split",
]


def stored_names(columns: Sequence[str]) -> list[str]:
    return [_STORED_NAMES.get(name, name) for name in columns]


def stream_suffixes(schema: Schema) -> list[str]:
    """What follows `offset` and `length` in the names of each stream's columns."""
    return ["", *(f".{stream}" for stream in schema._streams[1:])]


def index_columns(schema: Schema) -> list[str]:
    more = [name + end for end in stream_suffixes(schema)[1:] for name in ("offset", "length")]
    if schema.task in ANNOTATED_TASKS:
        more += ["orientation", "stored_height", "stored_width"]
    more += ["mask_summary"] if schema.task == "segment" else []
    return [*_COLUMNS, *more, *(["placed"] if schema.task == "detect" else [])]


@contextmanager
def table_writer(
    file: Any, kind: type[References], columns: Sequence[str]
) -> Iterator[Callable[[References], None]]:
    """Gives the function that appends these columns of a block."""
    names = stored_names(columns)
    with pq.ParquetWriter(
        file,
        kind.of(0).select(columns).table.rename_columns(names).schema,
        compression="lz4",
        use_dictionary=[name for name in _REPETITIVE if name in names],
        write_statistics=False,
    ) as writer:
        yield lambda block: writer.write_table(block.select(columns).table.rename_columns(names))


def read_references(
    version: Version, name: str, columns: Sequence[str] | None = None
) -> Iterator[References]:
    """Columns that the file lacks are null, and those that a later release added are left out."""
    ours = {stored: own for own, stored in _STORED_NAMES.items()}
    for table in read_blocks(version, name, columns):
        names = [ours.get(each, each) for each in table.schema.names]
        known = [each for each in names if each.partition(".")[0] in References.fields]
        yield References(table.rename_columns(names).select(known))


def read_blocks(
    version: Version, name: str, columns: Sequence[str] | None = None, rows: int = _ROWS_AT_ONCE
) -> Iterator[Any]:
    path = version.path(name)
    try:
        with storage.open_read(path) as stream:
            file = pq.ParquetFile(stream, pre_buffer=False)
            for batch in file.iter_batches(rows, columns=columns, use_threads=False):
                yield pa.Table.from_batches([batch])
    except (pa.ArrowException, OSError, KeyError) as error:
        if isinstance(error, OSError) and error.errno and not isinstance(error, FileNotFoundError):
            raise
        state = "is missing" if isinstance(error, FileNotFoundError) else f"is damaged ({error})"
        raise DataError(f"{path} {state}. Restore the version from a copy.") from None


class IndexRows:
    """An index, handed out in step with the records."""

    def __init__(self, source: Iterator[References], names: list[str]) -> None:
        self._source = (block.select(names) for block in source)
        self._held: list[References] = []

    def ahead(self, name: str) -> Numbers:
        """A column of the next rows, as far as they have been read."""
        return numbers(self._held[0].column(name)) if self._held else np.zeros(0, np.int64)

    def take(self, count: int) -> References | None:
        try:
            while sum(map(len, self._held)) < count:
                self._held.append(next(self._source))
        except (StopIteration, DataError):
            self._held = []
            return None  # the shard has more records than its index, which the count will show
        rows = References.concat(self._held)
        self._held = [rows.slice(count, len(rows))]
        return rows.slice(0, count)
