"""Reading records out of the previous version's shards."""

import shutil
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from .. import _storage as storage
from .._errors import DataError
from .._model.references import References
from .._records.files import inflate
from .._records.framing import is_whole_record
from .._runtime.arrays import numbers
from .._storage.spans import read_spans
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
