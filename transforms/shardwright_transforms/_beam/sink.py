"""`--sink beam`: the stage that takes the place of `Pack`."""

from typing import Any

import apache_beam as beam
from apache_beam.io.filesystem import CompressionTypes

from .._model.job import Job
from .._sharding import beam_sink as stock
from .stages import BuildStage, Named
from .steps import PCollection, Regroup, every, one

_COMPRESSION = {
    None: CompressionTypes.UNCOMPRESSED,
    "gzip": CompressionTypes.GZIP,
    "zlib": CompressionTypes.DEFLATE,
}


class WriteWithBeam(BuildStage):
    """Write the shards with `beam.io.WriteToTFRecord`, and index them afterwards."""

    def __init__(self, job: PCollection, shape: Job) -> None:
        super().__init__(job, shape)
        self._prefixes = [stock.lane_prefix(shape, n) for n in range(stock.lane_count(shape))]
        self._shards = shape.recipe.shards or 0
        self._compression = _COMPRESSION[shape.recipe.compression]

    def expand(self, encoded: Named) -> Named:
        plan, cutting = one(encoded["plan"]), one(encoded["cutting"])
        idle = self.step(self._start, stock.idle_lanes, cutting).main
        # Fed straight from the job, a `Flatten` would wait locally for all that reads the job.
        both = encoded["parts"], self.spread("Spread blanks", idle)
        parts = self.spread("Spread parts", both | beam.Flatten())
        fed = self.step(parts, stock.feed, self._job, plan, cutting).main
        *lanes, rows = fed | beam.Partition(_lane_of, len(self._prefixes) + 1)
        files = list(map(self._sink, range(len(lanes)), lanes)) | "All files" >> beam.Flatten()
        read = self.step(self.spread("Spread files", files), stock.read_back, plan, cutting)
        met = (rows, read.main) | "By payload" >> Regroup()
        pages = self.step(met, stock.locate_records, self._job).main | "By page" >> Regroup()
        shards = self.step(pages, stock.order_page, self._job).main | beam.GroupByKey()
        adopted = self.step(shards, stock.adopt, self._job, plan, cutting, every(read.tallies))
        rest = {name: value for name, value in encoded.items() if name != "parts"}
        return rest | {"suspects": adopted.main, "written": adopted.tallies}

    def _sink(self, lane: int, batches: PCollection) -> PCollection:
        sink = beam.io.WriteToTFRecord(
            self._prefixes[lane], num_shards=self._shards, compression_type=self._compression
        )
        return batches | f"Records {lane}" >> beam.FlatMap(_records) | f"Write {lane}" >> sink


def _lane_of(item: Any, outputs: int) -> int:
    return item.lane if isinstance(item, stock.Payloads) else outputs - 1


def _records(batch: Any) -> list[bytes]:
    return list(batch.records)
