"""The Flex Template's entry point. The launcher gives it the parameters, then Beam's options."""

import argparse
import shlex
import sys

from shardwright._cli import main as shardwright
from shardwright._running.options import beam_parser


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--command", choices=["build", "refresh"], default="build")
    for name in ("source", "dataset", "recipe", "options"):
        parser.add_argument(f"--{name}", default="")
    given, beam_options = parser.parse_known_args(argv)
    if given.command == "refresh" and (given.source or given.recipe or not given.dataset):
        parser.error("refresh takes a dataset, and no source or recipe")
    if given.command == "build" and given.dataset and not given.source:
        parser.error("give both source and dataset, or a recipe that names both")
    try:
        options = shlex.split(given.options)
    except ValueError as error:
        parser.error(f"options={given.options!r} cannot be split into words: {error}")
    # The service checks the user's parameters. What its launcher adds may be newer than our Beam.
    for word in beam_parser().parse_known_args(beam_options)[1]:
        print(f"Beam does not know {word}, so it is left out.", file=sys.stderr)
        beam_options.remove(word)
    places = [place for place in (given.source, given.dataset) if place]
    recipe = [f"--recipe={given.recipe}"] if given.recipe else []
    defaults = ["--quiet", "--runner=DataflowRunner", "--no_wait_until_finish"]
    return shardwright([given.command, *places, *recipe, *defaults, *beam_options, *options])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
