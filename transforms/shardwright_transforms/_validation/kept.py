"""A shard that `--append` kept: its size and its new index, without reading a record."""

from collections import Counter
from collections.abc import Iterator, Sequence

from .._model.labels import Vocabulary, has_several
from .._model.manifest import Shard
from .._model.objects.records import count_objects
from .._model.problems import Problem
from .._runtime.flow import Routed, Tally
from .._versions import Version
from .._versions.index import read_references
from .._versions.integrity import shard_fault
from .findings import Findings
from .overlap import COLUMNS, route_for_overlap


def check_kept_shards(
    shards: Sequence[tuple[int, Shard]], split: str, version: Version
) -> Iterator[Routed | Tally]:
    """`shards` have one index, and come with the numbers of their streams."""
    manifest, has_first = version.manifest, any(not stream for stream, _ in shards)
    vocabulary = Vocabulary(manifest.classes, has_several(manifest.schema.task))
    seen, examples = Counter[tuple[str | int, ...]](), 0
    has_objects = has_first and manifest.schema.task == "detect"
    columns = ["label", *COLUMNS, *["placed"] * has_objects]
    for rows in read_references(version, shards[0][1].index, columns):
        examples += len(rows)
        if has_first:
            yield from route_for_overlap(rows, split, version)
        if manifest.classes and has_first:
            counts = vocabulary.counts(vocabulary.ids(rows.label)).tolist()
            seen.update({("class", split, number): n for number, n in enumerate(counts) if n})
        if has_objects:
            objects = count_objects(rows.placed, manifest.classes).items()
            seen.update({("objects", split, number): n for number, n in objects})
    for stream, shard in shards:
        seen["records", split, stream] = examples
        if examples != shard.examples:
            message = f"its index has {examples:,} rows, but the manifest says {shard.examples:,}"
            yield Tally(Findings.of(Problem(message, shard.file)))
        if fault := shard_fault(version, shard, hashed=False):
            yield Tally(Findings.of(Problem(f"it {fault}", shard.file)))
    yield Tally(Findings(seen=seen))
