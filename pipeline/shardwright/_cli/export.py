"""`shardwright export`."""

import argparse

from .._console.terminal import say, say_json


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="The --out of a finished `shardwright train`.")
    add("folder", metavar="FOLDER", help="A new or empty folder.")
    add(
        "--format",
        choices=("saved-model", "tflite"),
        default="saved-model",
        help="Default: saved-model, which decodes and resizes images itself.",
    )
    add(
        "--without-steps",
        action="store_true",
        help="Export although the dataset has steps of your own, which the caller must then apply.",
    )
    add("--json", action="store_true", help="Print export.json instead of a summary.")


def run(args: argparse.Namespace) -> int:
    from .._training import export
    from .._training.exporting.usage import how_to_call

    description = export(
        args.run, args.folder, format=args.format, without_steps=args.without_steps
    )
    if args.json:
        say_json(description)
    else:
        say(how_to_call(description, args.folder))
    return 0
