"""What to say when a refresh reads the source with other options than the previous version."""

from collections.abc import Iterator, Mapping

from .._model.manifest import Manifest
from .._model.recipe import flag
from .._model.recipe.stages import NOT_READING
from .._model.schema import Schema
from .._model.wording import counted, some


def changed_reading(declared: Mapping[str, object], previous: Manifest) -> str:
    """The options that may give an input other values or another id than it had, as flags."""
    names = sorted({*declared, *previous.recipe} - NOT_READING)
    return ", ".join(flag(n) for n in names if declared.get(n) != previous.recipe.get(n))


def unrecognised(changes: Mapping[str, int], options: str) -> int:
    """How many examples may be earlier ones that are now read in another way."""
    return min(changes["added"], changes["deleted"]) + mistaken(changes, options)


def mistaken(changes: Mapping[str, int], options: str) -> int:
    """Examples that were matched by their id alone, though ids now come from another column."""
    return changes["changed"] if flag("id_column") in options else 0


def rereading_warnings(options: str, previous: Manifest, now: Manifest) -> Iterator[str]:
    """`options` is the result of `changed_reading`."""
    if (count := unrecognised(now.changes, options)) and len(previous.splits) > 1:
        yield (
            f"After the change of {options}, up to {counted(count, 'example')} could not be "
            "recognised and took a split anew, so held-out examples may now be in `train`. "
            "Figures from before and after cannot be compared."
        )
    before, after = _dtypes(previous.schema), _dtypes(now.schema)
    differences = [
        f"{name!r} was {before.get(name, 'absent')} and is {after.get(name, 'gone')}"
        for name in before | after
        if before.get(name) != after.get(name)
    ]
    if differences:
        yield f"The change of {options} changed the features: {some(differences, 10, shown=str)}."


def _dtypes(schema: Schema) -> dict[str, str]:
    return {feature.name: feature.dtype for feature in schema if feature.role != "one_hot"}
