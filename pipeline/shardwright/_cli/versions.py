"""`shardwright versions`."""

import argparse
from typing import Any

from .._console.terminal import say, say_json, size_text, table

_CHANGES = ("added", "changed", "relabelled", "moved", "deleted")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DATASET")
    parser.add_argument("--json", action="store_true", help="Print the result as JSON.")


def run(args: argparse.Namespace) -> int:
    from .._building.history import versions

    found = versions(args.dataset)
    if args.json:
        say_json(found)
        return 0
    rows = [
        [f"v{each['version']:04d}", each["created"], each["examples"], size_text(each["bytes"])]
        + [each["changes"][name] for name in _CHANGES]
        if each["changes"]
        else [f"v{each['version']:04d}", "damaged", *[""] * (2 + len(_CHANGES))]
        for each in found
    ]
    rows = [["version", "created", "examples", "size", *_CHANGES], *rows]
    if any(notes := [_notes(each) for each in found]):
        rows = [[*row, text] for row, text in zip(rows, ["notes", *notes], strict=True)]
    say(table(rows))
    return 0


def _notes(version: dict[str, Any]) -> str:
    restored = version["rolled_back_to"]
    rollback = [f"rollback to v{restored:04d}"] if restored else []
    return ", ".join([*rollback, *(f"tag {name}" for name in version["tags"])])
