"""`shardwright build`."""

import argparse
import time
from contextlib import nullcontext

from shardwright_transforms._model.recipe import Recipe
from shardwright_transforms._runtime.allocation import keep_freed_memory

from .._running.beam_import import (
    frozen_imports,
    hiding_cloud_clients,
    hurry_local_runner,
    import_beam,
)
from .recipe_flags import add_common_flags, add_other_flags, recipe_options

TAKES_BEAM_OPTIONS = True


def configure(parser: argparse.ArgumentParser) -> None:
    configure_briefly(parser)
    add_flags_beyond_common(parser)


def configure_briefly(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s SOURCE DATASET [options] [Beam options]\n"
        "       %(prog)s --source-function MODULE:FUNCTION DATASET [options] [Beam options]"
    )
    parser.add_argument("source", nargs="?", metavar="SOURCE", help="A folder, file, glob or URL.")
    parser.add_argument(
        "dataset", nargs="?", metavar="DATASET", help="A new or empty folder, or a dataset."
    )
    add_common_flags(parser)
    parser.epilog = "What the source holds is detected. --help lists every option."


def add_flags_beyond_common(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("Recipe and messages").add_argument
    add("--recipe", metavar="FILE", help="Options in TOML. Flags override them.")
    add("--json", action="store_true", help="Print the result as JSON.")
    add("--quiet", action="store_true", help="Show no progress.")
    add("--verbose", action="store_true", help="Show Beam's logs.")
    add_other_flags(parser)
    parser.epilog = (
        "Beam's options, such as --runner=FlinkRunner, pass through: also after `--`. "
        "`shardwright build -h` shows only the common options."
    )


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
    may_use_connectors = (
        args.beam_args or recipe.steps or recipe.source_function or recipe.sink == "beam"
    )
    with frozen_imports():
        with nullcontext() if may_use_connectors else hiding_cloud_clients():
            import_beam()
            hurry_local_runner()
        from .._building.driver import run_build
        from .summary import print_outcome

    outcome = run_build(recipe, args.beam_args, not args.quiet, args.verbose)
    print_outcome(outcome, typed or str(recipe.dataset), time.monotonic() - started, args.json)
    return 0
