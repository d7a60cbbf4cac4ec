"""A dataset as a notebook shows it: its counts, and a few examples."""

from collections import Counter
from typing import Any

from shardwright_transforms._versions import Version

from .._reading.splits import streams_of
from . import charts
from .census import main_split
from .entries import first_entries
from .examples import examples
from .overlays import Palette, is_annotated
from .page import name_of, template

_CLASSES = 20
_EXAMPLES, _SIDE = 8, 160
_ANNOTATED, _ANNOTATED_SIDE = 4, 320
_CANDIDATES = 256


def notebook_html(version: Version) -> str:
    manifest = version.manifest
    annotated, classes = charts.annotated_classes(manifest), charts.classes(manifest)
    counted = annotated or classes or {"rows": []}
    sections = {
        "name": name_of(version),
        "manifest": manifest,
        "palette": Palette(manifest),
        "splits": charts.splits(manifest),
        "unit": annotated and annotated["unit"],
        "classes": counted["rows"][:_CLASSES],
        "class_count": annotated["count"] if annotated else len(manifest.classes),
    }
    try:
        sections |= {"examples": _examples(version), "damage": None}
    except Exception as error:  # looking at a variable must not end a cell in a traceback
        sections |= {"examples": None, "damage": str(error)}
    return template("notebook.html").render(sections)


def _examples(version: Version) -> dict[str, Any]:
    """From the start of one shard, with as many different labels as that has."""
    manifest, split = version.manifest, main_split(version.manifest)
    count, side = (_ANNOTATED, _ANNOTATED_SIDE) if is_annotated(manifest) else (_EXAMPLES, _SIDE)
    groups = streams_of(version, manifest.splits[split])
    shard = max(groups, key=lambda group: min(group[0].examples, count))[0]
    # A compressed shard would have to be read as far as the last record chosen.
    reach = count if manifest.compression else _CANDIDATES
    turns, seen = {}, Counter[str | None]()
    for entry in first_entries(version, shard, reach):
        turns[entry] = seen[entry.label]
        seen[entry.label] += 1
    ids = {entry.place: entry.name for entry in sorted(turns, key=turns.__getitem__)[:count]}
    labelled = (
        manifest.splits[split].labelled and manifest.schema.task and not is_annotated(manifest)
    )
    about = {"ids": ids, "split": split, "labelled": labelled, "side": side * 3 // 4}
    return examples(version, list(ids), side) | about
