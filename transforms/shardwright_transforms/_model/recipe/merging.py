"""The options of a refresh, merged into the recipe that the dataset stores."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

from ..._errors import UsageError
from . import EXCLUSIVE, FOR_CLASSES, Recipe, flag
from .making import RecipeLike, checked, make_recipe, options_of

# What is given for these joins what is stored. An empty value clears it.
_TABLES = ("types", "add_split", "features")
_LISTS = ("drop_columns", "missing")


def merged(
    stored: Recipe, recipe: RecipeLike, options: Mapping[str, Any], unset: Iterable[str] = ()
) -> Recipe:
    """`options` override `recipe`. One that is None, or named in `unset`, returns to its default.

    A stored option gives way to a new one that excludes it, as `shards` does to `shard_size`.
    """
    cleared = {name for name, value in options.items() if value is None}
    new = options_of(make_recipe(recipe, {n: v for n, v in options.items() if n not in cleared}))
    gone = {*map(_field_name, [*unset, *cleared]), *_excluded_by(new)}
    kept = {name: value for name, value in options_of(stored).items() if name not in gone}
    for name in filter(new.get, kept.keys() & new.keys()):
        if name in _TABLES:
            # A later pattern of --types overrides an earlier one, so the new entries go last.
            new[name] = {k: v for k, v in kept[name].items() if k not in new[name]} | new[name]
        elif name == "rename_class":
            # A class that has been renamed goes by its new name.
            new[name] = {old: new[name].get(to, to) for old, to in kept[name].items()} | new[name]
        elif name in _LISTS:
            new[name] = tuple(dict.fromkeys([*kept[name], *new[name]]))
    return checked(kept | {name: value for name, value in new.items() if name not in cleared})


def _excluded_by(new: Mapping[str, Any]) -> set[str]:
    given = {name for name, value in new.items() if value}
    groups = (*EXCLUSIVE, ("source", "source_function"))
    excluded = {name for group in groups if given.intersection(group) for name in group}
    if new.get("task") == "regress" or "unlabelled" in given:
        excluded.update(FOR_CLASSES)
    return excluded - given


def _field_name(option: str) -> str:
    """`label-as-id`, `--label-as-id` and `label_as_id` are one option, as are `[no-]shuffle`."""
    names = {flag(name)[2:]: name for name in Recipe.model_fields} | {"steps": "steps"}
    spelled = option.strip().lstrip("-").replace("_", "-").removeprefix("no-")
    if spelled not in names:
        close = difflib.get_close_matches(spelled, names, 1)
        hint = f"Did you mean {close[0]!r}?" if close else "See `shardwright refresh --help`."
        raise UsageError(f"{option!r} is not an option. {hint}")
    return names[spelled]
