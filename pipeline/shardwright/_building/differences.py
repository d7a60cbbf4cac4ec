"""How two versions differ, as a JSON value of bounded size."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shardwright_transforms._errors import DataError
from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._statistics.summary import describe_differences, read_statistics
from shardwright_transforms._versions import Version
from shardwright_transforms._versions.comparison import Changes, Indexes, Pairs, compare
from shardwright_transforms._versions.integrity import checksum_fault

LISTS = ("added", "deleted", "changed", "relabelled", "moved", "changed_split")
FIELDS = ("id", "label", "split", "previous_id", "previous_label", "previous_split")

_MOST_RELABELLINGS = 100


def differences(
    before: Version, after: Version, limit: int, each: Callable[[str, Any], None] | None = None
) -> dict[str, Any]:
    """Each list has the first `limit` ids. `each` is given all of them, in tables of `FIELDS`."""
    changes, relabellings = Changes(), Counter[tuple[str, str]]()
    firsts = dict.fromkeys(LISTS, pa.schema([(name, pa.string()) for name in FIELDS]).empty_table())
    is_classified = before.manifest.schema.task == after.manifest.schema.task == "classify"
    for kind, rows in _listed(compare(_checked(before), _checked(after), changes)):
        if each:
            each(kind, rows)
        if kind == "relabelled" and is_classified:
            totals = rows.group_by(["previous_label", "label"]).aggregate([([], "count_all")])
            for row in totals.to_pylist():
                relabellings[row["previous_label"], row["label"]] += row["count_all"]
        rows = pa.concat_tables([firsts[kind], rows])
        firsts[kind] = rows.take(pc.sort_indices(rows["id"])[: min(limit, len(rows))])
    commonest = sorted(relabellings.items(), key=lambda item: (-item[1], str(item[0])))
    old, new = before.manifest, after.manifest
    statistics = read_statistics(before), read_statistics(after)
    return {
        "before": _summary(before),
        "after": _summary(after),
        "changes": changes.by_kind | {"changed_split": changes.by_splits.total()},
        "split_changes": dict(sorted(changes.by_splits.items())),
        "relabellings": [
            {"before": was, "after": now, "examples": count}
            for (was, now), count in commonest[:_MOST_RELABELLINGS]
        ],
        **{kind: rows.to_pylist() for kind, rows in firsts.items()},
        "splits": _unequal(*({n: s.examples for n, s in m.splits.items()} for m in (old, new))),
        "classes": _unequal(*({name: n for n, name in enumerate(m.classes)} for m in (old, new))),
        "schema": _unequal(_schema(old), _schema(new)),
        "recipe": _unequal(old.recipe, new.recipe),
        "statistics": (
            describe_differences(statistics[0], statistics[1])
            if statistics[0] and statistics[1]
            else None
        ),
    }


def _checked(version: Version) -> Indexes:
    indexes, files = Indexes.of(version), version.manifest.files
    for name in indexes.sizes:
        if fault := name in files and checksum_fault(version.path(name), files[name]):
            raise DataError(f"{version.path(name)} {fault}. Restore the version from a copy.")
    return indexes


def _listed(found: Iterator[Pairs]) -> Iterator[tuple[str, Any]]:
    for pairs in found:
        for each in filter(None, (pairs, pairs.in_other_split())):
            if each.kind in LISTS and len(rows := each.rows):
                earlier = None if each.after is None else each.before
                columns = [rows.column(name) for name in FIELDS[:3]]
                columns += [
                    pa.nulls(len(rows), pa.string()) if earlier is None else earlier.column(name)
                    for name in FIELDS[:3]
                ]
                yield each.kind, pa.table(columns, names=FIELDS)


def _summary(version: Version) -> dict[str, Any]:
    manifest = version.manifest
    return {
        "version": manifest.version,
        "path": version.folder,
        "created": manifest.created,
        "examples": sum(split.examples for split in manifest.splits.values()),
    }


def _schema(manifest: Manifest) -> dict[str, Any]:
    value = manifest.schema.to_json()
    features = {f"features.{feature.pop('name')}": feature for feature in value.pop("features")}
    return value | features


def _unequal(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """What a side lacks is None there."""
    return {
        name: {"before": before.get(name), "after": after.get(name)}
        for name in {**before, **after}
        if before.get(name) != after.get(name)
    }
