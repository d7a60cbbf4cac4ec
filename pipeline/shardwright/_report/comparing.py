"""`diff`, and the sections that its text and its page share."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import DataError, UsageError
from shardwright_transforms._model.sheets import csv_bytes
from shardwright_transforms._versions import Version, locate, published

from .._building.differences import FIELDS, LISTS, differences
from .._building.undoing import whole_dataset
from .._reading.dataset import as_version
from .._reading.outputs import output_path
from .page import template

_SETTINGS = {
    "splits": ("Examples in each split", "split"),
    "classes": ("Class ids", "class"),
    "schema": ("Schema", "part"),
    "recipe": ("Recipe", "option"),
}


class Section(NamedTuple):
    title: str
    rows: list[list[Any]]  # the first has the headings, unless there is only one column
    note: str = ""


def diff(
    dataset: str | os.PathLike[str],
    before: int | str | None = None,
    after: int | str | None = None,
    *,
    limit: int = 1000,
    output: str | os.PathLike[str] | None = None,
    csv: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """How two versions differ in examples, schema, recipe and statistics: `diff --json` as a dict.

    Args:
        dataset: The dataset's folder.
        before: A version's number or tag. The default is the one before `after`.
        after: Likewise. The default is the newest.
        limit: The most examples to list for each kind of change. `changes` counts them all.
        output: Also write this self-contained HTML page.
        csv: Also write every example that differs to this file.
    """
    if isinstance(limit, bool) or not isinstance(limit, int) or limit < 0:
        raise UsageError(f"--limit {limit!r} is not valid. Give 0 or more, or --csv for every id.")
    folder = whole_dataset(dataset)
    old, new = _versions(folder, as_version(before), as_version(after))
    page = None if output is None else output_path(output, "-o", folder=False)
    with ExitStack() as stack:
        if csv is None:
            result = differences(old, new, limit)
        else:
            file = stack.enter_context(storage.create(output_path(csv, "--csv", folder=False)))
            file.write(csv_bytes([("change", *FIELDS)]))

            def write(kind: str, rows: Any) -> None:
                cells = zip(*rows.to_pydict().values(), strict=True)
                file.write(csv_bytes((kind, *row) for row in cells))

            result = differences(old, new, limit, write)
    if page:
        shown = {"name": storage.basename(folder), "diff": result, "sections": sections(result)}
        storage.write(page, template("diff.html").render(shown).encode())
    return result


def _versions(
    dataset: str, before: int | str | None, after: int | str | None
) -> tuple[Version, Version]:
    new = locate(dataset, after)
    if before is None:
        before = max((n for n in published(dataset) if n < new.manifest.version), default=None)
    if before is None:
        raise DataError(
            f"{dataset} has no version before {new.manifest.version}, so there is nothing to "
            "compare. `shardwright inspect` describes one version."
        )
    return locate(dataset, before), new


def sections(result: dict[str, Any]) -> Iterator[Section]:
    for key, (title, heading) in _SETTINGS.items():
        if rows := list(_settings(result[key])):
            yield Section(title, [[heading, "before", "after"], *rows])
    if result["statistics"] is None:
        yield Section("Statistics", [], "One of these versions has none to compare.")
    elif result["statistics"]:
        yield Section("Statistics", [[line] for line in result["statistics"]])
    if moves := result["relabellings"]:
        rows = [
            [_or_dash(each["before"]), _or_dash(each["after"]), each["examples"]] for each in moves
        ]
        yield Section("Commonest changes of label", [["before", "after", "examples"], *rows])
    for kind in LISTS:
        if total := result["changes"][kind]:
            rows = [[_field(row, name) for name in FIELDS[:3]] for row in result[kind]]
            more = total - len(rows)
            yield Section(
                f"{kind.replace('_', ' ').capitalize()}: {total:,}",
                [list(FIELDS[:3]), *rows] if rows else [],
                f"{more:,} more are not shown. --csv lists them all." if more else "",
            )


def _settings(unequal: dict[str, Any]) -> Iterator[list[str]]:
    for name, sides in unequal.items():
        old, new = sides["before"], sides["after"]
        if isinstance(old, dict) and isinstance(new, dict) and name.startswith("features."):
            for key in {**old, **new}:
                if old.get(key) != new.get(key):
                    yield [f"{name}.{key}", _value(old.get(key)), _value(new.get(key))]
        elif name.startswith("features."):
            yield [name, *(f"{f['dtype']} {f['shape']}" if f else "-" for f in (old, new))]
        else:
            yield [name, _value(old), _value(new)]


def _value(value: Any) -> str:
    if value is None or isinstance(value, str):
        return _or_dash(value)
    return json.dumps(value, ensure_ascii=False)


def _field(row: dict[str, Any], name: str) -> str:
    earlier, now = row[f"previous_{name}"], row[name]
    if row["previous_id"] is None or earlier == now:
        return _or_dash(now)
    return f"{_or_dash(earlier)} -> {_or_dash(now)}"


def _or_dash(text: str | None) -> str:
    return "-" if text is None else text
