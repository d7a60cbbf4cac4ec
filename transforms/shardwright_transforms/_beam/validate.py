"""Validation as a stage: of a draft, or of a version that is published."""

from typing import Any

import apache_beam as beam

from .._runtime.scratch import Scratch
from .._validation import folder, overlap, shards
from .stage import Packed, Stage, Validated
from .steps import PCollection, Side, Steps, regroup, spread


class Validate(Stage):
    """Read back every record of the draft, and check it against the index and the manifest.

    Of a shard that `append` kept, it checks only the size and the index.

    Args:
        deep: Also read the kept shards, and decode every image.
    """

    _follows = Packed, "Pack"

    def __init__(self, *, deep: bool = False) -> None:
        super().__init__({})
        self._deep = deep

    def expand(self, packed: Packed) -> Validated:
        build = self._join(packed)
        findings = _findings(build.steps, Side(packed.drafted, "version"), self._deep, self._deep)
        return build.attach(Validated(*packed, findings))


class ValidateFolder(beam.PTransform):
    """Validate a published version, and leave the findings for the driver."""

    def __init__(self, scratch: Scratch, path: str, deep: bool) -> None:
        super().__init__()
        self._steps = Steps(scratch)
        self._path = path
        self._deep = deep

    def expand(self, begin: Any) -> PCollection:
        path = begin | beam.Create([self._path], reshuffle=False)
        version = Side(self._steps.derive(path, folder.open_version).main)
        findings = _findings(self._steps, version, self._deep, reads_kept=True)
        return self._steps.derive(findings, folder.tell_findings).main


def _findings(steps: Steps, version: Side, deep: bool, reads_kept: bool) -> PCollection:
    """One `Findings`, which is empty where the version is None."""
    tasks = steps.start(
        version.collection.pipeline, shards.list_shards, version, reads_kept=reads_kept
    )
    read = steps.step(spread("Spread shards", tasks.main), shards.check_shard, version, deep=deep)
    met = steps.step(regroup("By key", read.pieces), overlap.check_overlap, version)
    return steps.plan([tasks.totals, read.totals, met.totals], folder.conclude, version).main
