"""Around `beam.io.WriteToTFRecord`: what it is fed, and how its files become a version's shards.

That sink does not say where a record went. So its files are read back, and each record meets its
row of the index by a hash of its bytes. A graph is fixed before the splits are known, so it has a
number of sinks, the lanes, and the n-th split takes the n-th.
"""

import re
import shutil
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple, cast

import numpy as np
import pyarrow as pa

from .. import _storage as storage
from .._errors import DataError, UsageError
from .._model.hashing import FINGERPRINT, fingerprint, halves
from .._model.job import Job
from .._model.manifest import Shard
from .._records.files import read_file
from .._records.framing import FOOTER_BYTES, FRAMING_BYTES, HEADER_BYTES
from .._runtime import blocks
from .._runtime.blocks import Block, Numbers, column, numbers, with_columns
from .._runtime.flow import Bucket, Routed, Tally
from .._runtime.scratch import Handle
from .._splitting.blueprint import Blueprint
from .._versions import output
from .._versions.commits import unless_overtaken
from .._versions.index import index_columns, table_writer
from .duplicates import route_suspects
from .packing import Cutting, Place, Written, framed_records
from .parts import Encoded
from .reuse import Earlier

# For a column of split names, which may hold any.
_SPARE_LANES = 5
# A file's number in the job has its lane above this many bits, and the sink's number below.
_FILE_BITS = 24
# An index is put in order in pages of 2**16 rows, and a file may have 2**24 of those.
_ROW_BITS, _PAGE_BITS = 16, 24
_SINK_NAME = re.compile(r"([0-9]+)-([0-9]+)-of-[0-9]+")


class Payloads(NamedTuple):
    lane: int
    records: list[bytes]


class Sunk(NamedTuple):
    """A file of the sink's that holds examples."""

    number: int
    path: str
    examples: int


def lane_count(job: Job) -> int:
    recipe = job.recipe
    named = {"train", "validation", "test", *recipe.add_split}
    named.update(recipe.split if isinstance(recipe.split, dict) else ())
    return len(named) + (_SPARE_LANES if job.source.kind in ("table", "manifest") else 0)


def lane_prefix(job: Job, lane: int) -> str:
    if "[" in job.dataset:
        raise UsageError(
            f"Beam's sink would read the [ in {job.dataset} as a pattern. Choose another DATASET, "
            "or leave out --sink beam."
        )
    return job.scratch.path("sink", str(lane))


def idle_lanes(job: Job, cutting: Cutting) -> Iterator[Payloads]:
    """The sink cannot write an empty file to S3, so a lane without a split gets blank records."""
    splits, lanes = list(cutting.ranks), lane_count(job)
    if len(splits) > lanes:
        raise DataError(
            f"There are {len(splits)} splits, and --sink beam has sinks for {lanes}. Leave it out."
        )
    for lane in range(lanes):
        examples = cutting.ranks[splits[lane]][-1] if lane < len(splits) else 0
        files = job.recipe.shards or 1
        if not examples:
            yield Payloads(lane, [b""] * files)
        elif examples < files:
            raise DataError(
                f"{splits[lane]!r} has {examples:,} examples, too few for Beam's sink to fill "
                f"--shards {files}. Ask for fewer, or leave out --sink beam."
            )


def feed(
    part: Encoded | Payloads, job: Job, plan: Blueprint, cutting: Cutting
) -> Iterator[Payloads | Routed]:
    if isinstance(part, Payloads):
        yield part
        return
    lane, rows = list(cutting.ranks).index(part.split), job.scratch.get(part.rows)
    with unless_overtaken(job):
        framed = b"".join(framed_records(rows, part, 0, "", Earlier(job, plan)))
    stops = numbers(rows, "length").cumsum()
    starts = stops - numbers(rows, "length")
    bounds = map(slice, (starts + HEADER_BYTES).tolist(), (stops - FOOTER_BYTES).tolist())
    records = list(map(framed.__getitem__, bounds))
    yield Payloads(lane, records)
    yield _by_payload(with_columns(rows, lane=np.full(len(rows), lane)), records, plan, "rows")


def read_back(path: str, plan: Blueprint, cutting: Cutting) -> Iterator[Routed | Tally]:
    name = _SINK_NAME.fullmatch(storage.basename(path))
    assert name is not None
    lane, examples = int(name[1]), 0
    number = lane << _FILE_BITS | int(name[2])
    for batch in read_file(path) if lane < len(cutting.ranks) else ():
        places = {
            "lane": np.full(len(batch), lane),
            "sunk": np.full(len(batch), number),
            "record": np.arange(len(batch)) + examples,
            "offset": batch.offsets,
            "length": batch.stops - batch.starts + FRAMING_BYTES,
        }
        yield _by_payload(pa.table(places), batch, plan, "places")
        examples += len(batch)
    if examples:
        yield Tally([Sunk(number, path, examples)])


def locate_records(bucket: Bucket, job: Job) -> Iterator[Routed]:
    """Rows with the same bytes in one split are interchangeable, so any pairing will do."""
    rows, places = bucket.gather(job.scratch, "rows", "places")
    if len(rows) == len(places):
        rows = rows.sort_by([(name, "ascending") for name in ("lane", "payload", "id")])
        places = places.sort_by([(name, "ascending") for name in ("lane", "payload")])
    if len(rows) != len(places) or not all(rows[n].equals(places[n]) for n in ("lane", "payload")):
        raise DataError(
            "Beam's sink did not write exactly the records that it was given, so nothing was "
            "published. Run the same command again, or leave out --sink beam."
        )
    found = {name: column(places, name) for name in ("record", "offset", "length")}
    pages: Numbers = numbers(places, "sunk") << _PAGE_BITS | numbers(places, "record") >> _ROW_BITS
    yield Routed(blocks.without(with_columns(rows, **found), "lane", "payload"), pages)


def order_page(bucket: Bucket, job: Job) -> Iterator[tuple[int, tuple[int, Handle]]]:
    [rows] = bucket.gather(job.scratch, "new")
    yield bucket.number >> _PAGE_BITS, (bucket.number, job.scratch.put(rows.sort_by("record")))


def adopt(
    group: tuple[int, Iterable[tuple[int, Handle]]],
    job: Job,
    plan: Blueprint,
    cutting: Cutting,
    tallies: Iterable[list[Sunk]],
) -> Iterator[Routed | Tally]:
    """Give one of the sink's files, byte for byte, our name and an index."""
    number, pages = group
    lane = number >> _FILE_BITS
    files = sorted(f for some in tallies for f in some if f.number >> _FILE_BITS == lane)
    position = [file.number for file in files].index(number)
    place, sunk = Place(list(cutting.ranks)[lane], position, len(files)), files[position]
    [name], columns = place.files(plan.schema, job), index_columns(plan.schema)
    with (
        storage.open_read(sunk.path) as source,
        output.create(storage.join(job.draft, name)) as file,
    ):
        shutil.copyfileobj(source, cast(BinaryIO, file), 1 << 20)
    with (
        output.create(storage.join(job.draft, place.index)) as index,
        table_writer(index, blocks.only(blocks.concat([]), columns).schema) as writer,
    ):
        for _, handle in sorted(pages, key=lambda page: page[0]):
            rows = with_columns(job.scratch.get(handle), shard=name)
            writer.write_table(blocks.only(rows, columns))
            yield from route_suspects(rows, job, plan)
    shard = Shard(name, sunk.examples, file.bytes, file.checksum, place.index, None)
    yield Tally(Written([(place.split, shard)], {place.index: index.checksum}))


def _by_payload(rows: Block, records: Iterable[bytes], plan: Blueprint, side: str) -> Routed:
    marks = pa.array(map(fingerprint, records), FINGERPRINT)
    buckets = blocks.bucket_of(halves(marks)[0], plan.buckets)
    return Routed(with_columns(rows, payload=marks), buckets, side)
