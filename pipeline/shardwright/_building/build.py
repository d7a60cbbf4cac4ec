"""The whole pipeline, in the order the data flows."""

import os
from collections.abc import Mapping
from typing import Any

from shardwright_transforms import Convert, Group, Pack, Publish, Scan, Split, Validate


def build_graph(
    pipeline: Any, source: Any, dataset: os.PathLike[str], options: Mapping[str, Mapping[str, Any]]
) -> None:
    """`options` has each stage's keywords, under its name."""
    _ = (
        pipeline
        | Scan(source, dataset, **options["Scan"])  # list the source, and settle its layout
        | Convert(**options["Convert"])  # read once: fingerprint, decode, steps, resize, encode
        | Group(**options["Group"])  # on references alone: what must share a split
        | Split(**options["Split"])  # exact shares of what survived, and the final order
        | Pack(**options["Pack"])  # label, one-hot, frame and shard
        | Validate()  # read every record back
        | Publish(**options["Publish"])  # all or nothing
    )
