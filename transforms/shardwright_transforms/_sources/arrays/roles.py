"""Give each array a role: `label`, `id`, `split`, `group`, or `input:NAME`."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from ..._errors import DataError, UsageError
from ..._model.recipe import flag
from ..._model.source import Setting
from .naming import label_names, without_split

LABEL = "label"
# The role of a sole input. It has no name, so that it matches across splits, files and refreshes
# that call the array differently.
ONLY_INPUT = "input:"
OPTIONS = {LABEL: "label_column", "id": "id_column", "split": "split_column", "group": "group_by"}

_MOST_ARRAYS = 1000


def is_input(role: str) -> bool:
    return role.startswith(ONLY_INPUT)


def assign(names: Collection[str], setting: Setting, place: str, per_file: bool) -> dict[str, str]:
    """Map roles to array names. An array that the recipe leaves out gets no role."""
    recipe = setting.recipe
    if len(names) > _MOST_ARRAYS:
        raise DataError(
            f"{place} has {len(names):,} arrays, and an example can have {_MOST_ARRAYS:,}. If each "
            "is an example, save them as files of their own, or pass a list to shardwright.build."
        )
    roles = {}
    for role, option in OPTIONS.items():
        wanted = None if per_file and role == "group" else getattr(recipe, option)
        if wanted and (found := matching(names, [wanted])):
            roles[role] = found[0]
    dropped = matching(names, recipe.drop_columns)
    rest = [name for name in sorted(names) if name not in (*roles.values(), *dropped)]
    chosen = matching(rest, recipe.columns or ())
    if not recipe.label_column:
        labels = label_names([name for name in rest if name not in chosen], masks=per_file)
        if len(labels) > 1 and not setting.predicting and not has_other_labels(setting):
            raise DataError(
                f"In {place}, {listed(labels)} could each be the label. Choose one with "
                "--label-column, and leave out any other with --drop-columns."
            )
        rest = [name for name in rest if name not in labels]
        if labels:
            roles[LABEL] = labels[0]
    inputs = chosen if recipe.columns else rest
    if setting.predicting:
        ids = {"id": roles["id"]} if "id" in roles else {}
        return _as_trained(rest, setting, place) | ids
    if len(inputs) == 1:
        return {ONLY_INPUT: inputs[0]} | roles
    by_role = {ONLY_INPUT + name.casefold(): name for name in inputs}
    if len(by_role) < len(inputs):
        raise DataError(f"In {place}, two of {listed(inputs)} differ only in case. Rename one.")
    return by_role | roles


def has_other_labels(setting: Setting) -> bool:
    """Whether the recipe says that no array is the label."""
    recipe = setting.recipe
    return bool(recipe.unlabelled or recipe.label_pattern or recipe.label_value is not None)


def check_asked(names: Collection[str], setting: Setting, per_file: bool) -> None:
    """Raise unless every array that the recipe names is somewhere in the source."""
    for option in (*OPTIONS.values(), "columns", "drop_columns"):
        value = None if per_file and option == "group_by" else getattr(setting.recipe, option)
        for wanted in [value] if isinstance(value, str) else value or ():
            if not matching(names, [wanted]):
                raise DataError(
                    f"{flag(option)} names {wanted!r}, but the arrays are {listed(names)}. Choose "
                    "one of those."
                )


def feature_name(name: str, setting: Setting, inputs: Sequence[str]) -> str:
    """An input keeps its array's name, unless a recipe's `columns` gives it another."""
    for feature, options in setting.recipe.features.items():
        found = matching(inputs, options.columns or ())
        if options.columns and len(found) != 1:
            raise UsageError(
                f"`columns` of [features.{feature}] has to choose one array, but it matches "
                f"{len(found)} of {listed(inputs)}. Name one."
            )
        if found == [name]:
            return feature
    return name


def matching(names: Collection[str], patterns: Sequence[str]) -> list[str]:
    """The names that match a pattern: a name in any case, with or without its split, or a glob."""
    found: set[str] = set()
    for pattern in patterns:
        loose = {pattern.casefold(), without_split(pattern)[1].casefold()}
        alike = (n for n in names if any(fnmatchcase(n.casefold(), each) for each in loose))
        found.update([pattern] if pattern in names else alike)
    return sorted(found)


def listed(names: Collection[str]) -> str:
    return ", ".join(map(repr, sorted(names)[:20])) + (", ..." if len(names) > 20 else "")


def _as_trained(names: Sequence[str], setting: Setting, place: str) -> dict[str, str]:
    assert setting.previous is not None
    inputs = setting.previous["inputs"]
    if ONLY_INPUT in inputs and len(names) == 1:
        return {ONLY_INPUT: names[0]}
    roles = {}
    for role, known in inputs.items():
        if not (found := matching(names, [known["array"], known["name"]])):
            raise DataError(
                f"The model needs the array {known['array']!r}, but {place} has "
                f"{listed(names) or 'no input'}. Add it."
            )
        roles[role] = found[0]
    return roles
