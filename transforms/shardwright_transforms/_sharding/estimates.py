"""What a dry run reports."""

from typing import Any

import numpy as np

from .._runtime.arrays import is_set
from .._splitting.ordering import Ranking
from .plan import VersionPlan


def estimate(plan: VersionPlan, ranking: Ranking | None, ignored: dict[str, int]) -> dict[str, Any]:
    """The fields of a `Plan`."""
    manifest = plan.manifest
    if ranking and plan.packing:
        sizes, each = ranking.sizes, _bytes_per_example(plan)
        shards = {}
        for name, examples in sizes.items():
            kept = ranking.kept.shards.get(name, ())
            rest = examples - plan.packing.examples_in(kept)
            shards[name] = len(kept) + plan.packing.shard_count(rest, rest * each, kept)
        size = round(each * sum(sizes.values()))
    else:
        assert plan.draft.parent is not None
        splits = plan.draft.parent.manifest.splits
        sizes = {name: split.examples for name, split in splits.items()}
        shards = {name: len(split._aligned()) for name, split in splits.items()}
        size = sum(shard.bytes for split in splits.values() for shard in split.shards)
    in_sample = plan.packing.framer.conversion.filtered_in_sample if plan.packing else {}
    return {
        "description": manifest.detected["description"],
        "classes": list(manifest.classes),
        "schema": manifest.schema.to_json(),
        "splits": sizes,
        "shards": shards,
        "estimated_bytes": size,
        "inputs": plan.census.inputs,
        "rejects": manifest.rejects,
        "ignored": ignored,
        "annotations": manifest.annotations,
        "changes": manifest.changes,
        "unchanged": plan.packing is None,
        "warnings": [*manifest.warnings, *(ranking.warnings if ranking else ())],
        "steps": manifest.recipe.get("steps", []),
        "filtered": {**plan.census.skipped, **in_sample},
    }


def _bytes_per_example(plan: VersionPlan) -> float:
    sample = plan.census.examples.rows
    assert sample is not None
    assert plan.packing is not None
    framer, is_earlier = plan.packing.framer, is_set(sample.previous_shard)
    fresh = sample.filter(~is_earlier)
    if framer.conversion.convert and len(fresh) and not plan.packing.remembers_files:
        fresh = framer.conversion.convert(fresh)
    # One at a time, since the sample may hold both labelled and unlabelled examples.
    blocks = fresh, sample.filter(is_earlier)
    rows = (block.take(np.array([row])) for block in blocks for row in range(len(block)))
    return sum(map(framer.measure, rows)) / len(sample)
