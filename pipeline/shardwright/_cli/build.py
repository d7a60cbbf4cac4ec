"""`shardwright build`."""

import argparse
import gc
import time

from shardwright_transforms._model.recipe import Recipe
from shardwright_transforms._runtime.allocation import keep_freed_memory

from .._running.beam_import import hurry_local_runner, import_beam
from .recipe_flags import add_recipe_flags, recipe_options

TAKES_BEAM_OPTIONS = True


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s SOURCE DATASET [options] [Beam options]\n"
        "       %(prog)s --source-function MODULE:FUNCTION DATASET [options] [Beam options]"
    )
    parser.add_argument("source", nargs="?", metavar="SOURCE", help="A folder, file, glob or URL.")
    parser.add_argument(
        "dataset", nargs="?", metavar="DATASET", help="A new or empty folder, or a dataset."
    )
    parser.add_argument("--recipe", metavar="FILE", help="Options in TOML. Flags override them.")
    add_output_flags(parser)
    add_recipe_flags(parser)


def add_output_flags(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Beam's options, such as --runner=FlinkRunner, pass through: also after `--`."
    parser.add_argument("--json", action="store_true", help="Print the result as JSON.")
    parser.add_argument("--quiet", action="store_true", help="Show no progress.")
    parser.add_argument("--verbose", action="store_true", help="Show Beam's logs.")


def run(args: argparse.Namespace) -> int:
    from shardwright_transforms._model.recipe.making import make_recipe

    options = recipe_options(args)
    if args.source and not args.dataset:
        others = {name: value for name, value in options.items() if name != "source"}
        if make_recipe(args.recipe, others).source_function:
            options = others | {"dataset": args.source}
    return run_recipe(make_recipe(args.recipe, options), args, options.get("dataset"))


def run_recipe(recipe: Recipe, args: argparse.Namespace, typed: str | None) -> int:
    started = time.monotonic()
    keep_freed_memory()
    import_beam()
    hurry_local_runner()
    gc.freeze()  # so that no collection looks at the modules again, not even the one at exit
    from .._building.driver import run_build
    from .summary import print_outcome

    outcome = run_build(recipe, args.beam_args, not args.quiet, args.verbose)
    print_outcome(outcome, typed or str(recipe.dataset), time.monotonic() - started, args.json)
    return 0
