"""Raw images, tables and arrays in; validated, reproducible TFRecord datasets out."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from shardwright_transforms._errors import BadInput, DataError, ShardwrightError, UsageError
from shardwright_transforms._release import RELEASE as __version__

if _TYPE_CHECKING:
    from shardwright_transforms._model.functions import source, step
    from shardwright_transforms._model.problems import Problem
    from shardwright_transforms._model.recipe import Recipe
    from shardwright_transforms._model.schema import Feature, Schema

    from ._building.api import Plan, build, refresh
    from ._building.history import prune, versions
    from ._building.undoing import rollback, tag
    from ._reading import Dataset, load, open
    from ._reading.foreign import inspect
    from ._reading.validating import validate
    from ._reading.validation import Validation
    from ._report import diff, report
    from ._training import export, predict, train

__all__ = [
    "BadInput",
    "DataError",
    "Dataset",
    "Feature",
    "Plan",
    "Problem",
    "Recipe",
    "Schema",
    "ShardwrightError",
    "UsageError",
    "Validation",
    "__version__",
    "build",
    "diff",
    "export",
    "inspect",
    "load",
    "open",
    "predict",
    "prune",
    "refresh",
    "report",
    "rollback",
    "source",
    "step",
    "tag",
    "train",
    "validate",
    "versions",
]

# Names load on first use, so that a reader never waits for Beam nor a build for TensorFlow.
_HOMES = {
    "shardwright_transforms._model.functions": ("source", "step"),
    "shardwright_transforms._model.problems": ("Problem",),
    "shardwright_transforms._model.recipe": ("Recipe",),
    "shardwright_transforms._model.schema": ("Feature", "Schema"),
    "shardwright._building.api": ("Plan", "build", "refresh"),
    "shardwright._reading.foreign": ("inspect",),
    "shardwright._building.history": ("prune", "versions"),
    "shardwright._building.undoing": ("rollback", "tag"),
    "shardwright._reading": ("Dataset", "load", "open"),
    "shardwright._report": ("diff", "report"),
    "shardwright._training": ("export", "predict", "train"),
    "shardwright._reading.validating": ("validate",),
    "shardwright._reading.validation": ("Validation",),
}

if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(_import_module(home), name)
        raise AttributeError(f"module 'shardwright' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted(__all__)
