"""`shardwright diff`."""

import argparse

from .._console.terminal import plain, say, say_json, table

_LISTED_IN_TEXT = 10


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("dataset", metavar="DATASET")
    add("before", nargs="?", metavar="A", help="A number or a tag. Default: the one before B.")
    add("after", nargs="?", metavar="B", help="A number or a tag. Default: the newest.")
    add(
        "--limit",
        type=int,
        metavar="N",
        help="Ids to list for each kind of change. Default: 10 in text, 1000 in JSON or a page.",
    )
    add("-o", "--output", metavar="FILE", help="Write an HTML page.")
    add("--csv", metavar="FILE", help="Write every example that differs.")
    add("--json", action="store_true", help="Print the result as JSON.")


def run(args: argparse.Namespace) -> int:
    from .._report.comparing import diff, sections

    options = {"output": args.output, "csv": args.csv}
    if args.limit is not None:
        options["limit"] = args.limit
    elif not args.json and args.output is None:
        options["limit"] = _LISTED_IN_TEXT
    result = diff(args.dataset, args.before, args.after, **options)
    if args.json:
        say_json(result)
        return 0
    counts = [f"{n:,} {kind.replace('_', ' ')}" for kind, n in result["changes"].items() if n]
    old, new = (result[side]["version"] for side in ("before", "after"))
    say(f"From v{old:04d} to v{new:04d}: {', '.join(counts)}.")
    if args.output is not None:
        say(f"The page is {plain(args.output)}")
        return 0
    for section in sections(result):
        lines = [section.rows and table(section.rows, "  "), section.note and f"  {section.note}"]
        say("\n".join(["", section.title, *(str(line) for line in lines if line)]))
    return 0
