"""Which stage of a build takes which option."""

from collections.abc import Mapping
from typing import Any

from . import PixelOptions, Recipe

_LATER = {
    "Convert": frozenset({*PixelOptions.model_fields, "steps"}),
    "Group": frozenset({"duplicates", "near_duplicates"}),
    "Split": frozenset({"split", "split_at", "folds", "seed", "shuffle"}),
    "Pack": frozenset({"shards", "shard_size", "compression", "sink"}),
    "Publish": frozenset({"max_rejects", "max_loss", "on_drift", "accept_drift"}),
}
STAGE_OPTIONS = {"Scan": frozenset(Recipe.model_fields).difference(*_LATER.values()), **_LATER}

# Options that leave the reading of the source as it was.
NOT_READING = frozenset(
    {"source", "source_function", "add_split", "classes", "keep_classes", "one_hot", "record"}
).union(
    {"rename_class", "repeated_ids", "limit", "order_by", "date_format", "append"}, *_LATER.values()
)


def by_stage(options: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """A build's options as each stage's keywords. Unknown ones go to `Scan`, to be refused."""
    later = {
        stage: {name: value for name, value in options.items() if name in names}
        for stage, names in _LATER.items()
    }
    taken = {name for each in later.values() for name in each}
    return {"Scan": {n: value for n, value in options.items() if n not in taken}, **later}
