"""`shardwright refresh`."""

import argparse

from .build import add_flags_beyond_common, run_recipe
from .recipe_flags import add_common_flags, recipe_options

TAKES_BEAM_OPTIONS = True


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DATASET")
    parser.add_argument("--source", metavar="PATH", help="Where the source is, if it has moved.")
    parser.add_argument(
        "--unset",
        metavar="OPTION",
        action="append",
        default=[],
        help="Remove an option, such as limit, from the stored recipe. Repeat for more.",
    )
    add_common_flags(parser)
    add_flags_beyond_common(parser)


def run(args: argparse.Namespace) -> int:
    from .._building.api import advising_to_unset, stored_recipe
    from .._running.stores import reach_stores_with

    reach_stores_with(args.beam_args)
    with advising_to_unset("--unset OPTION"):
        options = recipe_options(args)
        recipe = stored_recipe(args.dataset, options, recipe=args.recipe, unset=args.unset)
        return run_recipe(recipe, args, args.dataset)
