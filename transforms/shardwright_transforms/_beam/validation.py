"""Validation as a stage."""

import apache_beam as beam

from .._runtime.scratch import Scratch
from .._validation import folder, overlap, shards
from .steps import PCollection, Regroup, Stage, aside, every, one


class Validate(Stage):
    """From a collection of one `Version`, or of none, to its `Findings`."""

    def __init__(self, scratch: Scratch, deep: bool = False) -> None:
        super().__init__(scratch)
        self._deep = deep

    def expand(self, version: PCollection) -> PCollection:
        side = one(aside(version), default_value=None)
        tasks = self.spread("Spread", self.step(version, shards.shard_tasks).main)
        read = self.step(tasks, shards.check_shard, side, self._deep)
        met = self.step(read.main | Regroup(), overlap.check_overlap, side, self.scratch)
        return self.step(version, folder.conclude, every(read.tallies), every(met.tallies)).main


class ValidateFolder(Stage):
    """Validate a published version, and leave the findings for the driver."""

    def __init__(self, scratch: Scratch, path: str, deep: bool) -> None:
        super().__init__(scratch)
        self._path = path
        self._deep = deep

    def expand(self, begin: PCollection) -> PCollection:
        path = begin | beam.Create([self._path], reshuffle=False)
        findings = self.step(path, folder.open_version).main | Validate(self.scratch, self._deep)
        return self.step(findings, folder.tell_findings, self.scratch).main
