"""Write docs/api.md from the public docstrings: python scripts/api_reference.py"""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import docstring_parser

import shardwright
import shardwright_transforms
from shardwright_transforms._model.recipe import GROUPS

PAGE = Path(__file__).resolve().parents[1] / "docs/api.md"
_HEAD = """\
# API reference

`python scripts/api_reference.py` writes this page from the docstrings. Everything here keeps
working in later releases. `shardwright COMMAND --help` describes each command.
"""
_WIDTH = 100


def page() -> str:
    modules = {"sw": shardwright, "swt": shardwright_transforms}
    parts = [part for alias, module in modules.items() for part in _module(alias, module)]
    return "\n\n".join([_HEAD.strip(), *parts]) + "\n"


def _module(alias: str, module: ModuleType) -> Iterator[str]:
    named = {name: getattr(module, name) for name in module.__all__ if not name.startswith("_")}
    functions_first = sorted(named, key=lambda name: (name[0].isupper(), name))
    yield f"## {module.__name__}"
    yield f"`import {module.__name__} as {alias}`"
    yield ", ".join(f"[`{name}`](#{alias}{name.lower()})" for name in functions_first)
    for name in functions_first:
        yield f"### {alias}.{name}"
        if named[name] is shardwright.Recipe:
            yield from _recipe()
        else:
            yield from _described(f"{alias}.{name}", named[name])
            yield from _members(name, named[name])


def _described(name: str, value: Any) -> Iterator[str]:
    if inspect.isfunction(value) or _is_made_by_users(value):
        yield f"```text\n{_signature(name, value)}\n```"
    if not value.__doc__:
        raise ValueError(f"{name} has no docstring")
    parsed = docstring_parser.parse(value.__doc__, docstring_parser.Style.GOOGLE)
    # The parser would take the indent off an example that follows the first line.
    yield re.split(r"\n+(?:Args|Attributes|Returns):\n", inspect.cleandoc(value.__doc__))[0]
    if parsed.params:
        yield _table("Name", {each.arg_name: each.description or "" for each in parsed.params})
    if parsed.returns:
        yield f"Returns: {parsed.returns.description}"


def _is_made_by_users(value: Any) -> bool:
    is_transform = hasattr(value, "expand") and inspect.isclass(value)
    return is_transform or value in (shardwright.Feature, shardwright.Schema)


def _signature(name: str, value: Any) -> str:
    """Without the types, which an editor shows and the descriptions say in words."""
    is_bare = inspect.isclass(value) and "shardwright" not in value.__init__.__module__
    found = {} if is_bare and hasattr(value, "expand") else inspect.signature(value).parameters
    plain = [each.replace(annotation=each.empty) for key, each in found.items() if key != "self"]
    line = f"{name}{inspect.Signature(plain)}"
    lines = [""]
    for piece in re.split(r"(?<=,) ", line):
        if len(lines[-1]) + len(piece) >= _WIDTH:
            lines.append("   ")
        lines[-1] += f" {piece}" if lines[-1] else piece
    return "\n".join(lines)


def _members(owner: str, value: Any) -> Iterator[str]:
    if not inspect.isclass(value):
        return
    public = {name: getattr(value, name) for name in vars(value) if not name.startswith("_")}
    if dataclasses.is_dataclass(value) and "Attributes:" not in (value.__doc__ or ""):
        yield "Fields: " + ", ".join(f"`{field.name}`" for field in dataclasses.fields(value))
    properties = {name: each for name, each in public.items() if isinstance(each, property)}
    if undocumented := [name for name, each in properties.items() if not each.__doc__]:
        raise ValueError(f"{owner}.{undocumented[0]} has no docstring")
    if properties:
        yield _table("Property", {name: str(each.__doc__) for name, each in properties.items()})
    for name, each in public.items():
        if name != "expand" and (inspect.isfunction(each) or inspect.ismethod(each)):
            yield f"#### {owner}.{name}"
            yield from _described(name, getattr(each, "__func__", each))


def _recipe() -> Iterator[str]:
    yield inspect.cleandoc(shardwright.Recipe.__doc__ or "")
    yield "It also takes `source`, `dataset` and [`features`](layouts.md#features)."
    for group in GROUPS:
        rows = {}
        for name, field in group.model_fields.items():
            has_default = field.default not in (None, (), {}, False)
            if field.description:
                rows[name] = field.description + f" Default: `{field.default!r}`." * has_default
        yield _table(str(group.__doc__), rows)


def _table(heading: str, rows: dict[str, str]) -> str:
    cells = {name: " ".join(text.split()).replace("|", "\\|") for name, text in rows.items()}
    lines = [f"| `{name}` | {text} |" for name, text in cells.items()]
    return "\n".join([f"| {heading} | Meaning |", "| --- | --- |", *lines])


if __name__ == "__main__":
    PAGE.write_text(page())
