"""`shardwright tag`."""

import argparse

from .._console.terminal import say, say_json, table


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("dataset", metavar="DATASET", help="Given alone, its tags are listed.")
    add("version", nargs="?", metavar="N", help="The version's number, or another tag of it.")
    add("name", nargs="?", metavar="NAME", help="The tag. One that exists is moved.")
    add("--remove", metavar="NAME", help="Remove this tag.")
    add("--json", action="store_true", help="Print the tags as JSON.")


def run(args: argparse.Namespace) -> int:
    from shardwright_transforms._versions import published

    from .._building.undoing import tag, whole_dataset

    tags = tag(args.dataset, args.version, args.name, remove=args.remove)
    if args.json:
        say_json(tags)
        return 0
    there = published(whole_dataset(args.dataset))
    rows = [[name, f"v{n:04d}" + " (gone)" * (n not in there)] for name, n in tags.items()]
    say(table([["tag", "version"], *rows]) if rows else "There are no tags.")
    return 0
