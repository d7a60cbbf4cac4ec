"""Flags made from the fields of `Recipe`, so that the two cannot differ."""

import argparse
from collections.abc import Callable, Iterator
from typing import Any, Literal, get_args, get_origin

from shardwright_transforms._model.recipe import GROUPS, Recipe, flag

_REPEATED = ("add_split", "steps", "rename_class")
# What a first build is likely to need. The help lists these first, in this order.
_COMMON = (
    "size", "fit", "label_column", "drop_columns", "split", "group_by", "order_by", "steps",
    "limit", "dry_run",
)  # fmt: skip


def add_common_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("Common options")
    for name in _COMMON:
        _add_flag(group.add_argument, name)


def add_other_flags(parser: argparse.ArgumentParser) -> None:
    for options in GROUPS:
        group = parser.add_argument_group(options.__doc__)
        for name, field in options.model_fields.items():
            if field.description and name not in _COMMON:
                _add_flag(group.add_argument, name)


def _add_flag(add: Callable[..., Any], name: str) -> None:
    field = Recipe.model_fields[name]
    text = field.description or ""
    settings: dict[str, Any] = {"dest": name, "default": argparse.SUPPRESS}
    if field.annotation in (bool, bool | None):
        either = field.default is not False
        settings["action"] = argparse.BooleanOptionalAction if either else "store_true"
    else:
        assert isinstance(field.json_schema_extra, dict)
        choices = "|".join(map(str, _choices(field.annotation)))
        settings["metavar"] = field.json_schema_extra["metavar"] or choices
        settings["action"] = "append" if name in _REPEATED else "store"
        if field.default not in (None, (), {}):
            text += f" Default: {field.default}."
    add(flag(name), help=text.replace("%", "%%"), **settings)


def recipe_options(args: argparse.Namespace) -> dict[str, Any]:
    given = vars(args).items()
    return {
        name: value for name, value in given if name in Recipe.model_fields and value is not None
    }


def _choices(annotation: Any) -> Iterator[Any]:
    if get_origin(annotation) is Literal:
        yield from get_args(annotation)
    else:
        for part in get_args(annotation):
            yield from _choices(part)
