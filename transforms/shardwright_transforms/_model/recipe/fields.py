"""Option types that take both their command-line text and their natural TOML or Python value."""

import os
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


class Options(BaseModel):
    """One group of options. Its docstring's first line is the heading in `--help`."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def option(default: Any, description: str, metavar: str | None = None, **limits: Any) -> Any:
    extra: dict[str, Any] = {"metavar": metavar}
    return Field(default, description=description, json_schema_extra=extra, **limits)


def as_text(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    value = value.item() if getattr(value, "shape", None) == () else value
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


def as_names(value: Any) -> Any:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


def as_pairs(value: Any) -> Any:
    """`a=1,b=2` as a dict. A list is the option given several times, one pair in each."""
    if not isinstance(value, str | list):
        return value
    pairs: dict[str, str] = {}
    for item in value.split(",") if isinstance(value, str) else value:
        name, equals, setting = str(item).partition("=")
        if not equals or not name.strip():
            raise ValueError(f"{item!r} is not NAME=VALUE")
        if name.strip() in pairs:
            raise ValueError(f"{name.strip()!r} is named twice")
        pairs[name.strip()] = setting.strip()
    return pairs


Text = Annotated[str, BeforeValidator(as_text)]
Names = Annotated[tuple[Text, ...], BeforeValidator(as_names)]
Pairs = Annotated[dict[str, Text], BeforeValidator(as_pairs)]
