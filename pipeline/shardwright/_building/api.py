"""`build` and `refresh`."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import ShardwrightError, UsageError
from shardwright_transforms._model.recipe import Recipe
from shardwright_transforms._model.recipe.making import RecipeLike, as_options, checked, make_recipe
from shardwright_transforms._model.recipe.merging import merged
from shardwright_transforms._versions import is_version, locate

from .._reading import Dataset
from .._running.beam_import import import_beam
from .._running.host_program import preserving_host_state
from .._running.options import BeamOptions
from .._running.stores import reach_stores_with
from .plan import Plan

if TYPE_CHECKING:
    from .driver import Outcome

__all__ = ["Plan", "build", "refresh"]


@preserving_host_state()
def build(
    source: Any = None,
    dataset: str | os.PathLike[str] | None = None,
    *,
    recipe: RecipeLike = None,
    beam_options: BeamOptions | None = None,
    progress: bool = False,
    verbose: bool = False,
    **options: Any,
) -> Any:
    """Build a new version of a dataset, and return it as a `Dataset`.

    When nothing has changed, that is the current version. With `dry_run=True` it is a `Plan`, and
    with a job that was submitted without waiting, None.

    Args:
        source: A folder, file, glob or URL; a DataFrame, an Arrow table or NumPy arrays; rows,
            as an iterable of dicts; or a function marked with `shardwright.source`.
        dataset: A new or empty folder, or an existing dataset.
        recipe: A `Recipe` or a TOML file. `options` override it.
        beam_options: Beam's flags, a dict of them, or its `PipelineOptions`.
        progress: Show progress on standard error.
        verbose: Show Beam's logs.
        options: Any field of `Recipe`, such as `size=224`.
    """
    import_beam()
    from .driver import run_build

    named, data = as_options(source)
    options |= named if dataset is None else named | {"dataset": dataset}
    outcome = run_build(make_recipe(recipe, options), beam_options, progress, verbose, data)
    return _result(outcome)


@preserving_host_state()
def refresh(
    dataset: str | os.PathLike[str],
    *,
    recipe: RecipeLike = None,
    beam_options: BeamOptions | None = None,
    progress: bool = False,
    verbose: bool = False,
    **options: Any,
) -> Any:
    """`build` with the recipe that the dataset stores.

    Any option of `build`, and those of `recipe`, are merged into it from now on. `types`,
    `add_split`, `rename_class`, `features`, `drop_columns` and `missing` add to what is stored.
    None removes an option.

    `source=` takes whatever `build` does, such as a notebook's function that cannot be imported.
    """
    import_beam()
    from .driver import run_build

    reach_stores_with(beam_options)
    named, data = as_options(options.pop("source", None))
    with advising_to_unset("OPTION=None"):
        whole = stored_recipe(dataset, options | named, data is not None, recipe)
        outcome = run_build(whole, beam_options, progress, verbose, data)
    return _result(outcome)


@contextmanager
def advising_to_unset(how: str) -> Iterator[None]:
    """An error may advise leaving an option out, which in a refresh keeps its stored value."""
    try:
        yield
    except ShardwrightError as error:
        if re.search(r"[Ll]eave (out --|out the option|(it|that option) out\.)", str(error)):
            error.args = (f"{error} To leave out an option that the dataset stores, give {how}.",)
        raise


def _result(outcome: "Outcome") -> Any:
    # A run that publishes nothing leaves no manifest to hold its warnings.
    for warning in outcome.warnings:
        warnings.warn(warning, stacklevel=4)  # the caller of the decorated `build` or `refresh`
    return outcome.plan or (outcome.version and Dataset(outcome.version))


def stored_recipe(
    dataset: str | os.PathLike[str],
    options: Mapping[str, Any],
    has_data: bool = False,
    recipe: RecipeLike = None,
    unset: Iterable[str] = (),
) -> Recipe:
    folder = storage.absolute(dataset)
    if is_version(folder):
        raise UsageError(f"{folder} is one version. Refresh its dataset, {storage.parent(folder)}.")
    version = locate(folder)
    stored = checked(version.manifest.recipe, f"In the manifest of {version.folder}: ")
    recipe = merged(stored, recipe, {**options, "dataset": folder}, unset)
    if not (recipe.source or recipe.source_function or has_data):
        raise UsageError(
            f"{folder} was built from data in memory or in a pipeline, so there is nothing to read "
            "again. Call shardwright.build with the new data and the same dataset, or run that "
            "pipeline again."
        )
    return recipe
