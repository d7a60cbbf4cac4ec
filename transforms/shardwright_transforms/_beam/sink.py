"""`--sink beam`: write the shards with `beam.io.WriteToTFRecord`, and index them afterwards."""

from typing import Any

import apache_beam as beam
from apache_beam.io.filesystem import CompressionTypes

from .._errors import UsageError
from .._sharding import beam_sink
from .._sharding.plan import SINK
from .stage import Build
from .steps import Outputs, PCollection, Side, regroup, spread

# For a column of split names, which may hold any.
_SPARE_SINKS = 5
_COMPRESSION = {
    None: CompressionTypes.UNCOMPRESSED,
    "gzip": CompressionTypes.GZIP,
    "zlib": CompressionTypes.DEFLATE,
}


def write_with_beam(build: Build, batches: PCollection, plan: Side, shard_plan: Side) -> Outputs:
    if "[" in build.draft.dataset:
        raise UsageError(
            f"Beam's sink would read the [ in {build.draft.dataset} as a pattern. Choose another "
            "DATASET, or leave out --sink beam."
        )
    steps, sinks = build.steps, _sink_count(build)
    options = {"sinks": sinks, "shards": build.recipe.shards}
    blanks = steps.start(batches.pipeline, beam_sink.blank_records, shard_plan, **options)
    fed = steps.step(spread("Spread", batches, blanks.main), beam_sink.feed, plan, shard_plan)
    payloads = fed.main | beam.Partition(_sink_of, sinks)
    files = [_written(build, sink, records) for sink, records in enumerate(payloads)]
    read = steps.step(spread("Spread files", *files), beam_sink.read_back, plan, shard_plan)
    listed = steps.plan([read.totals], beam_sink.list_sink_files)
    located = steps.step(regroup("By payload", fed.pieces, read.pieces), beam_sink.locate_records)
    pages = steps.step(regroup("By page", located.pieces), beam_sink.order_page).main
    by_file = pages | "By file" >> beam.GroupByKey()
    return steps.step(by_file, beam_sink.adopt, plan, shard_plan, Side(listed.main))


def _sink_count(build: Build) -> int:
    recipe = build.recipe
    named = {"train", "validation", "test", *recipe.add_split}
    named.update(recipe.split if isinstance(recipe.split, dict) else ())
    return len(named) + (0 if build.source.kind in ("images", "arrays", "idx") else _SPARE_SINKS)


def _written(build: Build, sink: int, payloads: PCollection) -> PCollection:
    write = beam.io.WriteToTFRecord(
        build.steps.scratch.path(SINK, str(sink)),
        num_shards=build.recipe.shards or 0,
        compression_type=_COMPRESSION[build.recipe.compression],
    )
    return payloads | f"Records {sink}" >> beam.FlatMap(_records) | f"Write {sink}" >> write


def _sink_of(payloads: Any, _: int) -> int:
    return int(payloads.sink)


def _records(payloads: Any) -> list[bytes]:
    return list(payloads.records)
