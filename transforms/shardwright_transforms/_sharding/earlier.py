"""Reading records out of the previous version's shards."""

import shutil
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from .. import _storage as storage
from .._errors import DataError
from .._model.references import References
from .._records.columns import offsets_of, spans
from .._records.files import inflate
from .._records.framing import are_whole_records, is_whole_record
from .._runtime.arrays import ArrowArray, Numbers, numbers
from .._storage.spans import read_around, read_spans
from .._versions.draft import Parent
from .._versions.index import stream_suffixes


@dataclass(frozen=True)
class EarlierRecords:
    parent: Parent
    inflated: str  # the folder for plain copies of compressed shards

    def read(self, references: References) -> list[list[memoryview] | None]:
        """Each row's framed record in every stream, or None if one of them is damaged."""
        manifest, shards = self.parent.manifest, self.parent.shards()
        folder = self.inflated if manifest.compression else self.parent.folder
        places = [references.record_spans(end) for end in stream_suffixes(manifest.schema)]
        positions = numbers(references.previous_shard)
        found: list[list[memoryview] | None] = [None] * len(references)
        for position in np.unique(positions).tolist():
            rows = np.flatnonzero(positions == position)
            with suppress(FileNotFoundError):
                streams = [
                    read_spans(storage.join(folder, shard.file), offsets[rows], lengths[rows])
                    for shard, (offsets, lengths) in zip(shards[position], places, strict=True)
                ]
                for row, *records in zip(rows.tolist(), *streams, strict=True):
                    found[row] = records if all(map(is_whole_record, records)) else None
        return found

    def read_columns(self, references: References) -> list[ArrowArray] | None:
        """Like `read` for many small records: each stream's as an array. None if any is damaged."""
        manifest, shards = self.parent.manifest, self.parent.shards()
        folder = self.inflated if manifest.compression else self.parent.folder
        positions, columns = numbers(references.previous_shard), []
        members = {n: np.flatnonzero(positions == n) for n in np.unique(positions).tolist()}
        order = np.argsort(np.concatenate([*members.values()]))
        for stream, end in enumerate(stream_suffixes(manifest.schema)):
            (offsets, lengths), found = references.record_spans(end), []
            for position, rows in members.items():
                path = storage.join(folder, shards[position][stream].file)
                found.append(_records_at(path, offsets[rows], lengths[rows]))
                if found[-1] is None:
                    return None
            columns.append(pa.concat_arrays(found).take(order))
        return columns

    def inflate(self, name: str) -> None:
        """Records are taken by offset, which a compressed shard does not allow."""
        compression = self.parent.manifest.compression
        assert compression is not None
        with (
            suppress(FileNotFoundError, DataError),  # its examples are then converted again
            storage.open_read(self.parent.version.path(name)) as source,
            storage.create(storage.join(self.inflated, name)) as target,
        ):
            shutil.copyfileobj(inflate(source, compression), target, 1 << 20)


def _records_at(path: str, offsets: Numbers, lengths: Numbers) -> ArrowArray | None:
    offsets, firsts, inverse = np.unique(offsets, return_index=True, return_inverse=True)
    lengths = lengths[firsts]
    try:
        reads, which, starts = read_around(path, offsets, lengths)
    except FileNotFoundError:
        return None
    data, starts = b"".join(reads), offsets_of(np.array([*map(len, reads)]))[which] + starts
    if not are_whole_records(data, starts, lengths):
        return None
    # Every second value of this array is the gap between two records.
    bounds = np.stack([starts, starts + lengths], axis=1).reshape(-1)
    return spans(np.frombuffer(data, np.uint8), bounds).take(2 * inverse)
