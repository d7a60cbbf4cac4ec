"""`statistics.json`: what a version's sample shows, and how two versions differ in that."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .. import _storage as storage
from .._model.manifest import Manifest
from .._model.order_values import time_text
from .._versions import Version
from .._versions.integrity import checksum_fault
from .sample import Sample, Values, is_text, without_gaps
from .wording import number, percent, was_and_is

STATISTICS = "statistics.json"

_QUANTILES = {
    "least": 0,
    "5%": 0.05,
    "25%": 0.25,
    "median": 0.5,
    "75%": 0.75,
    "95%": 0.95,
    "most": 1,
}
_COMMONEST = 5


def summarise(sample: Sample, manifest: Manifest) -> dict[str, Any]:
    labelled = sum(split.examples for split in manifest.splits.values() if split.labelled)
    columns = {name: _column(values) for name, values in sample.columns.items()}
    for name in (each.name for each in manifest.schema if each.date and each.name in columns):
        columns[name]["date"] = True
    return {
        "examples": manifest.counts["written"],
        "sampled": len(sample),
        "classes": {name: n / max(1, labelled) for name, n in class_totals(manifest).items()},
        "columns": columns,
        "images": {n: _column(v) for n, v in sample.images.items() if len(without_gaps(v))},
    }


def class_totals(manifest: Manifest) -> Counter[str]:
    """Of the classes that have examples."""
    totals = Counter[str]()
    for split in manifest.splits.values():
        totals.update(dict(zip(manifest.classes, split.class_counts, strict=False)))
    return +totals


def commonest(counts: Counter[Any], most: int) -> list[Any]:
    return sorted(counts, key=lambda value: (-counts[value], value))[:most]


def _column(values: Values) -> dict[str, Any]:
    known = without_gaps(values)
    result: dict[str, Any] = {"gaps": 1 - len(known) / len(values) if len(values) else 0}
    if is_text(values):
        counts = Counter(known.tolist())
        top = [(text, counts[text]) for text in commonest(counts, _COMMONEST)]
        result["distinct"] = len(counts)
    else:
        distinct, times = np.unique(known, return_counts=True)
        top = [
            (distinct[n].item(), int(times[n]))
            for n in np.argsort(-times, kind="stable")[:_COMMONEST]
        ]
        result["distinct"] = len(distinct)
        if len(known):
            places = np.round(np.array([*_QUANTILES.values()]) * (len(known) - 1)).astype(int)
            result["quantiles"] = dict(
                zip(_QUANTILES, np.sort(known)[places].tolist(), strict=True)
            )
    return result | {"commonest": [[value, n / len(values)] for value, n in top if n > 1]}


def read_statistics(version: Version) -> dict[str, Any] | None:
    """None if the version is from before there were any, or their file is damaged."""
    checksum, path = version.manifest.files.get(STATISTICS), version.path(STATISTICS)
    if checksum is None or checksum_fault(path, checksum):
        return None
    result: dict[str, Any] = json.loads(storage.read(path))
    return result


def describe_differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """Every figure that reads differently in two versions' statistics, however little it means."""
    lines = list(
        _shares(
            "class", before["classes"], after["classes"], {*before["classes"], *after["classes"]}
        )
    )
    for group, prefix in (("columns", ""), ("images", "image ")):
        for name, now in after[group].items():
            if name in before[group]:
                lines += (f"{prefix}{name}: {text}" for text in _changes(before[group][name], now))
    return lines


def _changes(before: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    if percent(before["gaps"]) != percent(now["gaps"]):
        yield f"gaps were {percent(before['gaps'])}, and are {percent(now['gaps'])}"
    if "quantiles" in before and "quantiles" in now:
        for key, name in (("median", "median"), ("least", "least"), ("most", "greatest")):
            pair = before["quantiles"][key], now["quantiles"][key]
            if now.get("date"):
                if pair[0] != pair[1] and before.get("date"):
                    yield f"the {name} was {time_text(pair[0])}, and is {time_text(pair[1])}"
            elif number(pair[0]) != number(pair[1]):
                yield f"the {name} {was_and_is(*pair)}"
    elif "quantiles" not in before and "quantiles" not in now:
        old, new = dict(before["commonest"]), dict(now["commonest"])
        # A value that one list lacks has no known share there, unless that list is complete.
        known = {
            value
            for value in {*old, *new}
            if all(
                value in shares or len(shares) == each["distinct"]
                for shares, each in ((old, before), (new, now))
            )
        }
        yield from _shares("the value", old, new, known)


def _shares(
    noun: str, before: Mapping[str, float], now: Mapping[str, float], names: set[str]
) -> Iterator[str]:
    for name in sorted(names):
        old, new = percent(before.get(name, 0)), percent(now.get(name, 0))
        if old != new:
            yield f"{noun} {name!r} was {old}, and is {new}"
