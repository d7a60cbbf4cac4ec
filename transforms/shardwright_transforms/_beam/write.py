"""All the stages of a build as one transform."""

import os
from typing import Any

import apache_beam as beam

from .._errors import UsageError
from .._model.recipe.making import RecipeLike, make_recipe, options_of
from .._model.recipe.stages import by_stage
from .convert import Convert
from .pack import Pack
from .publish import Publish
from .scan import Scan
from .split import Group, Split
from .steps import PCollection
from .validate import Validate
from .workspace import removing_on_error

_SOURCES = ("source", "source_function")


class WriteDataset(beam.PTransform):
    """Write a `PCollection` of rows as a dataset: split, validated, and published whole.

    Rows are dicts, Beam `Row`s, named tuples or dataclasses. If the dataset has a version, this
    is a refresh of it. The result is one element: the folder of the current version.

    Args:
        path: A new or empty folder, or an existing dataset.
        recipe: A `Recipe` or a TOML file. `options` override it.
        options: Those of `shardwright.build`, such as `label_column` or `size`.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, recipe: RecipeLike = None, **options: Any
    ) -> None:
        for name in options.keys() & {*_SOURCES, "dataset"}:
            raise UsageError(f"WriteDataset takes no {name!r}. It writes its input to `path`.")
        given = options_of(make_recipe(recipe, options | {"dataset": path}))
        self._path = given.pop("dataset")
        self._options = by_stage({n: value for n, value in given.items() if n not in _SOURCES})
        super().__init__(f"WriteDataset({self._path.replace('/', ' ').strip()})")

    def expand(self, rows: PCollection) -> PCollection:
        options = self._options
        scanned = rows | Scan(None, self._path, **options["Scan"])
        with removing_on_error(self._path, scanned.plan.shardwright_build.leftovers):
            return (
                scanned
                | Convert(**options["Convert"])
                | Group(**options["Group"])
                | Split(**options["Split"])
                | Pack(**options["Pack"])
                | Validate()
                | Publish(**options["Publish"])
            )
