"""`shardwright refresh`."""

import argparse

from shardwright_transforms._model.recipe import RunOptions

from .build import add_output_flags, run_recipe
from .recipe_flags import add_recipe_flags, recipe_options

TAKES_BEAM_OPTIONS = True


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DATASET")
    parser.add_argument("--source", metavar="PATH", help="Where the source is, if it has moved.")
    add_output_flags(parser)
    add_recipe_flags(
        parser,
        {
            *RunOptions.model_fields,
            "append",
            "max_rejects",
            "on_drift",
            "split",
            "split_at",
            "date_format",
            "folds",
            "seed",
            "classes",
            "keep_classes",
            "limit",
            "steps",
            "source_function",
        },
    )


def run(args: argparse.Namespace) -> int:
    from .._building.api import stored_recipe
    from .._running.stores import reach_stores_with

    reach_stores_with(args.beam_args)
    return run_recipe(stored_recipe(args.dataset, recipe_options(args)), args, args.dataset)
