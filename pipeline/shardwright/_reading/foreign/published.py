"""One of our own versions, seen as files."""

from collections.abc import Iterator
from itertools import islice

from shardwright_transforms._errors import DataError
from shardwright_transforms._foreign.finding import File
from shardwright_transforms._foreign.inference import Layout
from shardwright_transforms._foreign.survey import Survey
from shardwright_transforms._model.manifest import Shard
from shardwright_transforms._records.framing import DamagedRecord
from shardwright_transforms._versions import Version

from ..splits import check_shards, streams_of
from .code import Reading
from .scanning import Group, Sample, Scan, as_problem

_DESCRIBED = 100  # the schema says the rest


def file_of(version: Version, shard: Shard) -> File:
    return File(version.path(shard.file), shard.file, shard.bytes, version.manifest.compression)


def shards_of(version: Version) -> Iterator[Shard]:
    for split in version.manifest.splits.values():
        yield from split.shards


def reading_of(version: Version) -> Reading:
    sets = {
        name: [
            [file_of(version, shard) for shard in stream]
            for stream in zip(*streams_of(version, split), strict=True)
        ]
        for name, split in version.manifest.splits.items()
        if split.shards
    }
    return Reading(Layout.of(version.manifest.schema), sets)


def scan_version(version: Version, head: int, everything: bool) -> Scan:
    """A group for each stream. The counts are the manifest's, so only the start is read."""
    result = Scan()
    for split in version.manifest.splits.values():
        check_shards(version, split)
    for stream in version.manifest.schema._streams:
        counts = {file_of(version, s): s.examples for s in shards_of(version) if s.stream == stream}
        group = Group(Survey(stream or "record"), counts)
        samples = (
            Sample(file, number, payload)
            for file in counts
            for batch in file.batches()
            for number, payload in enumerate(batch, batch.first_record)
        )
        try:
            for sample in islice(samples, None if everything else max(head, _DESCRIBED)):
                group.survey.add(sample.payload)
                if len(group.head) < head:
                    group.head.append(sample)
        except DamagedRecord as error:
            result.problems.append(as_problem(error))
        if everything and not result.problems and group.survey.records != group.examples:
            raise DataError(
                f"{version.folder} holds {group.survey.records:,} records, but its manifest says "
                f"{group.examples:,}. `shardwright validate` names the shard."
            )
        result.groups.append(group)
    return result
