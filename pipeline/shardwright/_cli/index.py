"""`shardwright index`."""

import argparse

from shardwright_transforms import _storage as storage

from .._console.terminal import note, plain, say, say_json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="A dataset, a version, or TFRecord files.")
    parser.add_argument(
        "-o",
        "--output",
        metavar="DIR",
        help="Where to write. Default: beside each file, or for DATASET/v0001, DATASET/v0001.idx.",
    )
    parser.add_argument("--version", metavar="N", help="A number or a tag. Default: the newest.")
    parser.add_argument("--json", action="store_true", help="Print the result as JSON.")


def run(args: argparse.Namespace) -> int:
    from .._reading.foreign.indexing import files_to_index, write_indexes

    found = files_to_index(storage.absolute(args.path), args.version)
    written = []
    for file, index, examples in write_indexes(found.files, args.output):
        written.append({"file": file.path, "index": index, "examples": examples})
        if not args.json:
            say(plain(index))
    if args.json:
        say_json(written)
    for gap in found.gaps:
        note(f"warning: {plain(gap)}.")
    return 0
