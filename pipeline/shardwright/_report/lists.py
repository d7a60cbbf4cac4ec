"""A version's first rejects, duplicates and the like. The manifest has the totals."""

from collections.abc import Iterator
from typing import Any

import pyarrow.compute as pc

from shardwright_transforms._model.labels import has_several, names_in
from shardwright_transforms._versions import Version
from shardwright_transforms._versions.index import (
    ANNOTATIONS,
    DUPLICATES,
    FILTERED,
    REJECTED,
    read_blocks,
)

from .census import Place
from .fetching import fetch
from .gallery import Thumbnails
from .statistics import row_text

Row = dict[str, Any]

_PER_REASON = 20
_REASONS = 20
_SETS = 12  # of each sort
_MEMBERS = 4
_ROWS = 2_000_000
# The worst first. A set is shown under the first sort that it is of.
_SORTS = (
    pc.field("leak") & (pc.field("kind") != "near"),
    pc.field("conflict"),
    pc.field("leak"),
    pc.scalar(True),
)


def rejects(version: Version) -> list[Row]:
    return _by_reason(version, REJECTED, version.manifest.rejects, "reason", "detail")


def filtered(version: Version) -> list[Row]:
    counts = version.manifest.filtered
    return _by_reason(version, FILTERED, counts, "filtered_by") if counts else []


def annotations(version: Version) -> list[Row]:
    """The boxes and masks that were dropped, and those that were mended."""
    columns = ("reason", "action", "object", "label", "detail")
    return [
        group | {"action": action}
        for action in ("dropped", "mended")
        if (counts := version.manifest.annotations.get(action))
        for group in _by_reason(version, ANNOTATIONS, counts, *columns, action=action)
    ]


def _by_reason(
    version: Version, name: str, counts: dict[str, int], column: str, *more: str, action: str = ""
) -> list[Row]:
    totals = sorted(counts.items(), key=lambda pair: -pair[1])[:_REASONS]
    found: dict[str, list[Row]] = {reason: [] for reason, _ in totals}
    for whole in _first_blocks(version, name, ["id", column, *more]):
        block = whole.filter(pc.equal(whole["action"], action)) if action else whole
        for reason, rows in found.items():
            if lacking := _PER_REASON - len(rows):
                rows += block.filter(pc.equal(block[column], reason))[:lacking].to_pylist()
    return [{"reason": reason, "count": count, "rows": found[reason]} for reason, count in totals]


def duplicates(version: Version, thumbnails: Thumbnails) -> list[Row]:
    chosen: list[dict[tuple[str, str], Row]] = [{} for _ in _SORTS]
    for whole in _first_blocks(version, DUPLICATES, None):
        rest = whole
        for sort, sets in zip(_SORTS, chosen, strict=True):
            block, rest = rest.filter(sort), rest.filter(~sort)
            names = [name for _, name in sets] + pc.unique(block["set"])[:_SETS].to_pylist()
            for name in list(dict.fromkeys(names))[:_SETS]:
                _add_members(sets, block.filter(pc.equal(block["set"], name)))
    result = [each for sets in chosen for each in sets.values()]
    members = [member for each in result for member in each["members"]]
    places = [Place(m["shard"], m["offset"], m["length"]) for m in members]
    made = thumbnails.of(version, places)
    schema, rows = version.manifest.schema, () if thumbnails.feature else fetch(version, places)
    texts = {place: row_text(schema, row) for place, row in rows}
    for member, place in zip(members, places, strict=True):
        member |= {"picture": made.get(place), "values": texts.get(place)}
        if member["label"] and has_several(schema.task):
            member["label"] = ", ".join(names_in(member["label"], True))
    return result


def _add_members(sets: dict[tuple[str, str], Row], rows: Any) -> None:
    if not len(rows):
        return
    first = rows[:1].to_pylist()[0]
    found = sets.setdefault((first["kind"], first["set"]), first | {"members": [], "count": 0})
    found["count"] += len(rows)
    # Members that differ in split or label come first, so that a large set shows its fault.
    seen: set[tuple[str, str | None]] = set()
    unlike: list[Row] = []
    alike: list[Row] = []
    for member in found["members"] + rows[:10_000].to_pylist():
        (alike if (member["split"], member["label"]) in seen else unlike).append(member)
        seen.add((member["split"], member["label"]))
    found["members"] = (unlike + alike)[:_MEMBERS]


def _first_blocks(version: Version, name: str, columns: list[str] | None) -> Iterator[Any]:
    rows = 0
    for block in read_blocks(version, name, columns):
        yield block
        if (rows := rows + len(block)) > _ROWS:
            return
