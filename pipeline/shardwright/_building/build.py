"""The whole pipeline, in the order the data flows."""

from typing import Any

from shardwright_transforms._beam.sink import WriteWithBeam
from shardwright_transforms._beam.stages import (
    Describe,
    Encode,
    Fingerprint,
    ListInputs,
    Pack,
    Publish,
    SplitAndShuffle,
    Start,
)
from shardwright_transforms._beam.validation import Validate
from shardwright_transforms._model.job import Job


def build_graph(pipeline: Any, job: Job) -> None:
    start = Start.of(pipeline, job)
    write = WriteWithBeam if job.recipe.sink == "beam" and not job.recipe.dry_run else Pack
    written = (
        start.main
        | ListInputs(start, job)  # chunks of the source, and what it holds
        | Fingerprint(start, job)  # buckets of references, and the blueprint
        | SplitAndShuffle(start, job)  # the same references, in buckets of the final order
        | Encode(start, job)  # small parts of finished records: only here is anything decoded
        | write(start, job)  # shards and their index
        | Describe(start, job)  # the lists, and a draft of the manifest
    )
    findings = written["version"] | Validate(job.scratch)
    _ = {**written, "findings": findings} | Publish(start, job)
