"""`shardwright predict`."""

import argparse
import csv
import json
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from shardwright_transforms._errors import UsageError
from shardwright_transforms._model.sheets import as_cell

from .._console.terminal import note, plain, say, table

Row = dict[str, Any]

_LONGEST_CELL = 100


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="The --out of a finished `shardwright train`.")
    add("inputs", nargs="*", metavar="INPUT", help="Image files or folders, tables, or a dataset.")
    add("--split", metavar="NAME", help="Of INPUT, or else of the run's dataset. Default: test.")
    add("--all-scores", action="store_true", help="Print every class's score.")
    add("--out", metavar="FOLDER", help="For a segmentation model's masks: new or empty.")
    add("--format", choices=("table", "csv", "json"), default="table", help="Default: table.")
    add("--json", dest="format", action="store_const", const="json", help="--format json.")


def run(args: argparse.Namespace) -> int:
    from .._training.api import finished_run, stream_predictions

    if args.out is None and finished_run(args.run)[1].manifest.schema.task == "segment":
        raise UsageError("This model makes masks. Give --out a new or empty folder for them.")
    failed = 0

    def watched(rows: Iterable[Row]) -> Iterator[Row]:
        nonlocal failed
        for row in rows:
            if "error" in row:
                failed += 1
                note(f"error: {plain(row['id'])}: {plain(row['error'])}")
            elif "filtered_by" in row:
                note(f"filtered: {plain(row['id'])}, by the step {plain(row['filtered_by'])}")
            yield row

    rows = stream_predictions(args.run, args.inputs, args.split, args.all_scores, out=args.out)
    {"table": _print_table, "csv": _print_csv, "json": _print_json}[args.format](watched(rows))
    return 1 if failed else 0


def _print_json(rows: Iterable[Row]) -> None:
    opening = "["
    for row in rows:
        print(f"{opening}\n  {json.dumps(row, allow_nan=False)}", end="")
        opening = ","
    print("[]" if opening == "[" else "\n]")


def _print_csv(rows: Iterable[Row]) -> None:
    # Text is always quoted, so that a spreadsheet which splits at semicolons finds no new cell.
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    safe = (lambda text: plain(as_cell(text))) if sys.stdout.isatty() else as_cell
    for cells in _cells(rows):
        flat = [json.dumps(c, ensure_ascii=False) if isinstance(c, list) else c for c in cells]
        writer.writerow(safe(cell) if isinstance(cell, str) else cell for cell in flat)


def _print_table(rows: Iterable[Row]) -> None:
    if lines := [[name, *map(_shown, rest)] for name, *rest in _cells(rows)]:
        say(table(lines))


def _cells(rows: Iterable[Row]) -> Iterator[list[Any]]:
    """The headings, and then the rows."""
    for number, row in enumerate(rows):
        flat: Row = {name: row[name] for name in ("id", "prediction", "score") if name in row}
        flat |= {f"score:{name}": score for name, score in row.get("scores", {}).items()}
        flat |= {f"share:{name}": share for name, share in row.get("shares", {}).items()}
        if not number:
            yield list(flat)
        yield list(flat.values())


def _shown(value: Any) -> str:
    if isinstance(value, list):
        text = ", ".join(f"[{_shown(v)}]" if isinstance(v, list) else _shown(v) for v in value)
        return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "..."
    return "-" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)
