"""One pass over the index: the sources' sizes, and which records the page will read."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from shardwright_transforms._model.labels import label_text, names_in
from shardwright_transforms._model.manifest import Manifest, Split
from shardwright_transforms._model.schema import ANNOTATED_TASKS
from shardwright_transforms._versions import Version
from shardwright_transforms._versions.index import read_blocks

MOST_CLASSES = 1000

_ROWS = 4_000_000
_SHARDS = 256  # of one split
_SAMPLE_RECORDS = 20_000
_SAMPLE_VALUES = 300_000  # records times features
_SAMPLE_BYTES = 256 << 20
_WITHOUT_OBJECTS = 8
_ASSUMED_UPRIGHT = 3
_COLUMNS = ("label", "offset", "length", "size", "source_format", "source_height", "source_width")


class Place(NamedTuple):
    """A record of the first stream."""

    shard: str
    offset: int
    length: int


@dataclass
class Census:
    rows: int = 0
    formats: Counter[str] = field(default_factory=Counter)
    sizes: Counter[tuple[int, int]] = field(default_factory=Counter)
    source_bytes: int = 0
    first: list[Place] = field(default_factory=list)  # of the main split
    sample: list[Place] = field(default_factory=list)  # from all over the main split
    by_label: dict[str, list[Place]] = field(default_factory=dict)
    without_objects: list[Place] = field(default_factory=list)
    assumed_upright: list[Place] = field(default_factory=list)  # their boxes may be misplaced


def main_split(manifest: Manifest) -> str:
    return "train" if "train" in manifest.splits else next(iter(manifest.splits))


def per_class(manifest: Manifest) -> int:
    """How many pictures each class gets."""
    classes = len(manifest.classes)
    return 8 if classes <= 40 else 3 if classes <= 300 else 1


def images_by_class(manifest: Manifest) -> Counter[str]:
    """How many examples of all splits have each class."""
    images = Counter[str]()
    for split in manifest.splits.values():
        images.update(dict(zip(manifest.classes, split.class_counts, strict=False)))
    return images


def take_census(version: Version) -> Census:
    manifest, census = version.manifest, Census()
    main, total = main_split(manifest), sum(s.examples for s in manifest.splits.values())
    random = np.random.default_rng(0)
    lacking = dict.fromkeys(manifest.classes[:MOST_CLASSES], per_class(manifest))
    if is_annotated := manifest.schema.task in ANNOTATED_TASKS:
        images = images_by_class(manifest)
        lacking = {name: 1 for name in lacking if images[name]}
    has_assumed = manifest.annotations.get("assumed_upright")
    columns = [*_COLUMNS, *(["placed.assumed_upright"] if has_assumed else [])]
    for name in sorted(manifest.splits, key=lambda name: name != main):
        split = manifest.splits[name]
        groups = split._aligned()
        groups = groups[:: max(1, -(-len(groups) // _SHARDS))]
        share = min(
            1.0, _ROWS / max(1, total) * split.examples / max(1, sum(g[0].examples for g in groups))
        )
        quotas = [int(np.ceil(group[0].examples * share)) for group in groups]
        chance = _sample_size(manifest, split) / max(1, sum(quotas))
        for group, quota in zip(groups, quotas, strict=True):
            shard = next(s for s in group if s.stream == manifest.schema._streams[0])
            for whole in read_blocks(version, shard.index, columns):
                block = whole.slice(0, quota)
                _count_sources(census, block)
                _pick_by_label(census, block, shard.file, lacking, several=is_annotated)
                if manifest.schema.task == "detect":
                    _pick_by_objects(census, block, shard.file)
                if name == main:
                    census.first += _places(block.slice(0, 48 - len(census.first)), shard.file)
                    chosen = block.filter(random.random(len(block)) < chance)
                    census.sample += _places(chosen, shard.file)
                if (quota := quota - len(block)) <= 0:
                    break
    # Reading may stop early, and what was read by then should still be a fair sample.
    census.sample = [census.sample[n] for n in random.permutation(len(census.sample))]
    return census


def _sample_size(manifest: Manifest, split: Split) -> int:
    record_bytes = max(1, sum(shard.bytes for shard in split.shards) // max(1, split.examples))
    most = min(_SAMPLE_VALUES // len(manifest.schema), _SAMPLE_BYTES // record_bytes)
    return max(32, min(_SAMPLE_RECORDS, most))


def _places(block: Any, shard: str) -> list[Place]:
    pairs = zip(block["offset"].to_pylist(), block["length"].to_pylist(), strict=True)
    return [Place(shard, offset, length) for offset, length in pairs]


def _count_sources(census: Census, block: Any) -> None:
    census.rows += len(block)
    pictures = block.filter(pc.is_valid(block["source_format"]))
    if not len(pictures):
        return
    census.source_bytes += pc.sum(pictures["size"]).as_py() or 0
    for each in pc.value_counts(pictures["source_format"]).to_pylist():
        census.formats[each["values"]] += each["counts"]
    sides = pictures.group_by(["source_height", "source_width"]).aggregate([([], "count_all")])
    heights, widths = sides["source_height"].to_pylist(), sides["source_width"].to_pylist()
    pairs = zip(heights, widths, strict=True)
    census.sizes.update(dict(zip(pairs, sides["count_all"].to_pylist(), strict=True)))


def _pick_by_objects(census: Census, block: Any, shard: str) -> None:
    empty = block.filter(pc.equal(block["label"], label_text([])))
    census.without_objects += _places(
        empty[: _WITHOUT_OBJECTS - len(census.without_objects)], shard
    )
    if "placed" in block.column_names:
        turned = block.filter(pc.struct_field(block["placed"], "assumed_upright"))
        census.assumed_upright += _places(
            turned[: _ASSUMED_UPRIGHT - len(census.assumed_upright)], shard
        )


def _pick_by_label(
    census: Census, block: Any, shard: str, lacking: dict[str, int], several: bool
) -> None:
    if not lacking:
        return
    coded = pc.dictionary_encode(block["label"].combine_chunks())
    codes = coded.indices.fill_null(-1).to_numpy()
    for code, text in enumerate(coded.dictionary.to_pylist()):
        for label in [name for name in names_in(text, several) if name in lacking]:
            rows = np.flatnonzero(codes == code)[: lacking[label]]
            census.by_label.setdefault(label, []).extend(_places(block.take(rows), shard))
            lacking[label] -= len(rows)
            if not lacking[label]:
                del lacking[label]
