"""Around `beam.io.WriteToTFRecord`: what it is fed, and how its files become a version's shards.

That sink does not say where a record went. So its files are read back, and each record meets its
row of the index by a hash of its bytes. A graph is fixed before the splits are known, so it has a
fixed number of sinks, and the nth split takes the nth.
"""

import re
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple, cast

import numpy as np
import pyarrow as pa

from .. import _storage as storage
from .._errors import DataError
from .._model.hashing import FINGERPRINT, fingerprint, halves
from .._model.manifest import Shard
from .._model.references import References
from .._records.files import read_file
from .._records.framing import FOOTER_BYTES, FRAMING_BYTES, HEADER_BYTES
from .._runtime.arrays import bucket_of, numbers
from .._runtime.blocks import Field
from .._runtime.flow import Bucket, Routed, Tally, Totals
from .._runtime.scratch import Handle, Scratch
from .._versions import output
from .._versions.commits import unless_overtaken
from .._versions.index import table_writer
from .batches import Batch, records_of
from .duplicates import route_suspects
from .packing import ShardName, ShardPlan, Written, count_by_file
from .plan import PackPlan

# A file's number in the job has its sink's number above this many bits, and its own below.
_FILE_BITS = 24
# An index is put in order in pages of 2**16 rows, and a file may have 2**24 of those.
_ROW_BITS, _PAGE_BITS = 16, 24
_SINK_NAME = re.compile(r"([0-9]+)-([0-9]+)-of-[0-9]+")


class _Rows(References):
    sink = Field(pa.int64(), required=True)
    payload_hash = Field(FINGERPRINT, required=True)
    sink_file = Field(pa.int64(), required=True)
    position = Field(pa.int64(), required=True)  # in that file


class Payloads(NamedTuple):
    sink: int
    records: list[bytes]


class SinkFile(NamedTuple):
    number: int
    path: str
    examples: int


@dataclass(frozen=True)
class SinkFiles:
    """Those that hold examples."""

    files: tuple[SinkFile, ...] = ()

    def __add__(self, other: "SinkFiles") -> "SinkFiles":
        return SinkFiles(tuple(sorted(self.files + other.files)))


def blank_records(
    _: object, __: Scratch, shard_plan: ShardPlan, *, sinks: int, shards: int | None
) -> Iterator[Payloads]:
    """Beam cannot write an empty file to S3, so a sink without a split gets blank records."""
    splits, files = list(shard_plan.ranks), shards or 1
    if len(splits) > sinks:
        raise DataError(
            f"There are {len(splits)} splits, and --sink beam has sinks for {sinks}. Leave it out."
        )
    for sink in range(sinks):
        examples = shard_plan.ranks[splits[sink]][-1] if sink < len(splits) else 0
        if not examples:
            yield Payloads(sink, [b""] * files)
        elif examples < files:
            raise DataError(
                f"{splits[sink]!r} has {examples:,} examples, too few for Beam's sink to fill "
                f"--shards {files}. Ask for fewer, or leave out --sink beam."
            )


def feed(
    batch: Batch | Payloads, scratch: Scratch, plan: PackPlan, shard_plan: ShardPlan
) -> Iterator[Payloads | Routed]:
    if isinstance(batch, Payloads):
        yield batch
        return
    sink, rows = list(shard_plan.ranks).index(batch.split), _Rows(scratch.get(batch.references))
    rows, start = rows.replace(sink=sink), 0
    with unless_overtaken(plan.draft):
        for [(runs, lengths)] in records_of(batch, rows, plan):
            framed, stops = b"".join(runs), lengths.cumsum()
            begins, ends = stops - lengths + HEADER_BYTES, stops - FOOTER_BYTES
            records = list(map(framed.__getitem__, map(slice, begins.tolist(), ends.tolist())))
            some, start = rows.slice(start, start + len(records)), start + len(records)
            yield Payloads(sink, records)
            yield _by_payload(some.without_carried(), records, plan, "rows")


def read_back(
    path: str, _: Scratch, plan: PackPlan, shard_plan: ShardPlan
) -> Iterator[Routed | Tally]:
    name = _SINK_NAME.fullmatch(storage.basename(path))
    assert name is not None
    sink, examples = int(name[1]), 0
    number = sink << _FILE_BITS | int(name[2])
    for batch in read_file(path) if sink < len(shard_plan.ranks) else ():
        places = _Rows.of(
            len(batch),
            sink=sink,
            sink_file=number,
            position=np.arange(len(batch)) + examples,
            offset=batch.offsets,
            length=batch.stops - batch.starts + FRAMING_BYTES,
        )
        yield _by_payload(places, batch, plan, "places")
        examples += len(batch)
    if examples:
        yield Tally(SinkFiles((SinkFile(number, path, examples),)))


def list_sink_files(totals: Totals, _: Scratch) -> SinkFiles:
    return totals[SinkFiles]


def locate_records(bucket: Bucket, scratch: Scratch) -> Iterator[Routed]:
    """Rows with the same bytes in one split are interchangeable, so any pairing will do."""
    rows, places = bucket.gather(scratch, _Rows, "rows", "places")
    rows = rows.take(rows.order_by("sink", "payload_hash", "id"))
    places = places.take(places.order_by("sink", "payload_hash"))
    if not (rows.sink.equals(places.sink) and rows.payload_hash.equals(places.payload_hash)):
        raise DataError(
            "Beam's sink did not write exactly the records that it was given, so nothing was "
            "published. Run the same command again, or leave out --sink beam."
        )
    rows = rows.replace(position=places.position, offset=places.offset, length=places.length)
    pages = numbers(places.sink_file) << _PAGE_BITS | numbers(places.position) >> _ROW_BITS
    yield Routed(rows.drop("sink", "payload_hash"), pages)


def order_page(bucket: Bucket, scratch: Scratch) -> Iterator[tuple[int, tuple[int, Handle]]]:
    [rows] = bucket.gather(scratch, _Rows, "new")
    handle = scratch.put(rows.take(rows.order_by("position")).table)
    yield bucket.number >> _PAGE_BITS, (bucket.number, handle)


def adopt(
    group: tuple[int, Iterable[tuple[int, Handle]]],
    scratch: Scratch,
    plan: PackPlan,
    shard_plan: ShardPlan,
    written: SinkFiles,
) -> Iterator[Routed | Tally]:
    """Give one of the sink's files, byte for byte, our name and an index."""
    number, pages = group
    sink = number >> _FILE_BITS
    files = [file for file in written.files if file.number >> _FILE_BITS == sink]
    position = [file.number for file in files].index(number)
    shard = ShardName(list(shard_plan.ranks)[sink], position, len(files))
    [name] = shard.files(plan)
    with (
        storage.open_read(files[position].path) as source,
        output.create(plan.draft.path(name)) as file,
    ):
        shutil.copyfileobj(source, cast(BinaryIO, file), 1 << 20)
    with (
        output.create(plan.draft.path(shard.index)) as index,
        table_writer(index, References, plan.index_columns) as write_index,
    ):
        for _, handle in sorted(pages, key=lambda page: page[0]):
            rows = References(scratch.get(handle)).replace(shard=name)
            write_index(rows)
            yield from route_suspects(rows, plan)
            yield from count_by_file(rows, plan)
    stored = Shard(name, files[position].examples, file.bytes, file.checksum, shard.index, None)
    yield Tally(Written([(shard.split, stored)], {shard.index: index.checksum}))


def _by_payload(rows: _Rows, records: Iterable[bytes], plan: PackPlan, side: str) -> Routed:
    marks = pa.array(map(fingerprint, records), FINGERPRINT)
    return Routed(rows.replace(payload_hash=marks), bucket_of(halves(marks)[0], plan.buckets), side)
