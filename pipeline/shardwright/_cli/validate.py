"""`shardwright validate`."""

import argparse

from shardwright_transforms._model.wording import counted

from .._console.terminal import note, plain, say, say_json

TAKES_BEAM_OPTIONS = True


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="A dataset, a version, or TFRecord files.")
    parser.add_argument("--version", metavar="N", help="A number or a tag. Default: the newest.")
    parser.add_argument("--deep", action="store_true", help="Also decode every image.")
    parser.add_argument("--expect", type=int, metavar="N", help="The number of examples to find.")
    parser.add_argument("--workers", type=int, metavar="N", help="Default: all cores.")
    parser.add_argument("--json", action="store_true", help="Print the result as JSON.")
    parser.add_argument("--verbose", action="store_true", help="Show Beam's logs.")


def run(args: argparse.Namespace) -> int:
    from .._reading.validating import validate

    result = validate(
        args.path,
        version=args.version,
        deep=args.deep,
        expect=args.expect,
        workers=args.workers,
        beam_options=args.beam_args,
        verbose=args.verbose,
    )
    if args.json:
        say_json(result.to_json())
        return 0 if result else 1
    for problem in result.problems:
        say(plain(problem))
    for warning in result.warnings:
        note(f"warning: {plain(warning)}")
    read = f"{counted(result.examples, 'example')} in {counted(result.files, 'file')}"
    say(f"{plain(result.path)} is {'valid:' if result else 'NOT valid. Read'} {read}.")
    return 0 if result else 1
