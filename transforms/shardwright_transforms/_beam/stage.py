"""What the stages of one build share, and the named collections that pass between them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, TypeVar

import apache_beam as beam

from .._errors import ShardwrightError, UsageError
from .._model.recipe import Recipe
from .._model.recipe.making import make_recipe
from .._model.recipe.stages import STAGE_OPTIONS
from .._model.source import Source
from .._runtime.scratch import Scratch
from .._versions.draft import Draft
from .steps import PCollection, Steps

Several = tuple[PCollection, ...]


class Scanned(NamedTuple):
    plan: PCollection  # one `Scanned` of `_model.source`
    chunks: PCollection


class Converted(NamedTuple):
    plan: PCollection  # one `ConversionPlan`
    pieces: Several  # of buckets of `References`, by fingerprint
    totals: Several
    lists: Several


class Grouped(NamedTuple):
    plan: PCollection  # one `ConversionPlan`
    buckets: PCollection
    totals: Several
    lists: Several


class Ordered(NamedTuple):
    plan: PCollection  # one `VersionPlan`
    ranking: PCollection
    pieces: PCollection  # of buckets of `References`, in the final order
    totals: Several
    lists: Several


class Packed(NamedTuple):
    plan: PCollection  # one `VersionPlan`
    ranking: PCollection
    drafted: PCollection


class Validated(NamedTuple):
    plan: PCollection  # one `VersionPlan`
    ranking: PCollection
    drafted: PCollection
    findings: PCollection


_Collections = TypeVar("_Collections", Scanned, Converted, Grouped, Ordered, Packed, Validated)


@dataclass
class Build:
    """One build while its graph is put together. Each stage adds its options to the recipe.

    An early step may need a later stage's options, as when a wrong `split` stops a build before
    anything is decoded. So `Publish` leaves the whole recipe in the scratch folder for the workers.
    """

    recipe: Recipe
    source: Source
    draft: Draft
    steps: Steps
    # For data that was saved to be read: what to read in place of what the recipe declares.
    overrides: dict[str, Any] = field(default_factory=dict)
    # What is left to remove at the end, if no driver does that.
    leftovers: list[str] | None = None
    # Outputs whose scratch files are kept until every input has been grouped.
    inputs: list[PCollection] = field(default_factory=list)

    def attach(self, collections: _Collections) -> _Collections:
        """Beam passes only collections between transforms, so this travels on one of them."""
        collections.plan.shardwright_build = self
        return collections

    def tell_recipe(self) -> None:
        values = self.recipe.model_dump(mode="json", exclude_defaults=True)
        self.steps.scratch.tell("recipe", {"values": values, "overrides": self.overrides})


def ask_recipe(scratch: Scratch) -> tuple[Recipe, dict[str, Any]]:
    """The recipe to work by, and the one that the manifest stores."""
    told = scratch.ask("recipe")
    if told is None:
        raise ShardwrightError("These stages end without Publish, so they would publish nothing.")
    recipe = Recipe(**told["values"])
    return recipe.model_copy(update=told["overrides"]), recipe._declared()


class Stage(beam.PTransform):
    """A stage of a build. Its options are checked when it is made."""

    _follows: ClassVar[tuple[type, str]]  # what it takes, and the stage that gives that

    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__()
        for stage, names in STAGE_OPTIONS.items():
            for name in sorted(names & set(options)) if stage != type(self).__name__ else ():
                raise UsageError(f"{name!r} is an option of {stage}, not of {type(self).__name__}.")
        make_recipe(None, options)
        self._options = dict(options)

    def default_type_hints(self) -> None:
        return None  # Beam would warn that the named collections are not one collection

    def _join(self, given: Any) -> Build:
        kind, before = self._follows
        if not isinstance(given, kind):
            raise UsageError(f"{type(self).__name__} takes what {before} gives. Apply that first.")
        build: Build = given.plan.shardwright_build  # type: ignore[attr-defined]
        build.recipe = make_recipe(build.recipe, self._options)
        return build
