"""`shardwright report`."""

import argparse

from .._console.terminal import plain, say


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "dataset", metavar="DATASET", help="A dataset, one version, or a TFRecord file."
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="The page. Default: NAME-vNNNN-report.html in the working directory.",
    )
    parser.add_argument("--version", metavar="N", help="A number or a tag. Default: the newest.")


def run(args: argparse.Namespace) -> int:
    from .._report import report

    say(plain(report(args.dataset, args.output, version=args.version)))
    return 0
