"""`shardwright prune`."""

import argparse

from .._console.terminal import note, plain, say, say_json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DATASET")
    parser.add_argument("--keep", type=int, required=True, metavar="N", help="Versions to keep.")
    parser.add_argument("--dry-run", action="store_true", help="Only say what would be removed.")
    parser.add_argument("--json", action="store_true", help="Print the result as JSON.")


def run(args: argparse.Namespace) -> int:
    from .._building.history import prune

    result = prune(args.dataset, keep=args.keep, dry_run=args.dry_run)
    if args.json:
        say_json(result)
        return 0
    removed, kept = (", ".join(f"v{n:04d}" for n in result[key]) for key in ("removed", "kept"))
    verb = "Would remove" if args.dry_run else "Removed"
    left = f", and {len(result['leftovers'])} folders of crashed runs" * bool(result["leftovers"])
    say(f"{verb} {removed or 'no version'}{left}. Kept {kept or 'none'}.")
    for path in result["foreign"]:
        note(f"Left in place, because no manifest lists it: {plain(path)}")
    return 0
