"""The public names, keywords, flags and JSON keys.

A line of interface.txt is a promise to users. Add lines for what is new, and never remove one.
"""

import dataclasses
import inspect
import json
from pathlib import Path

import pydantic

import shardwright as sw
import shardwright_transforms
from building import photos
from shardwright._cli import COMMANDS, command_parser, main
from shardwright_transforms._model.recipe import FeatureOptions


def parameters(name, function):
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        place = f"#{position} " if each.kind is each.POSITIONAL_OR_KEYWORD else ""
        default = "" if each.default is each.empty else f"={each.default!r}"
        if each.name != "self":
            yield f"{name}({place}{each.name}{default})"


def members(name, value):
    yield name
    if inspect.isfunction(value):
        yield from parameters(name, value)
    elif inspect.isclass(value) and issubclass(value, pydantic.BaseModel):
        for key, field in value.model_fields.items():
            yield f"{name}({key}={field.get_default(call_default_factory=True)!r})"
    elif inspect.isclass(value):
        if dataclasses.is_dataclass(value):
            yield from (f"{name}.{field.name}" for field in dataclasses.fields(value))
        elif "__init__" in vars(value) and value is not sw.Dataset:
            yield from parameters(name, value.__init__)
        for key, member in vars(value).items():
            if not key.startswith("_") and key != "expand":
                yield from members(f"{name}.{key}", member)


def interface(folder, read_output):
    for module in (sw, shardwright_transforms):
        for name in module.__all__:
            yield from members(f"{module.__name__}.{name}", getattr(module, name))
    yield from members("[features.NAME]", FeatureOptions)
    for command in COMMANDS:
        for action in command_parser(command)._actions:
            yield from (
                f"shardwright {command} {w}" for w in action.option_strings or [action.dest]
            )
    source, out = str(photos(folder / "in", cat=5, dog=5)), str(folder / "out")
    runs = {
        "build --dry-run": [source, out],
        "build": [source, out],
        "refresh": [out],
        "validate": [out],
        "inspect": [out],
        "versions": [out],
        "prune --keep=1": [out],
    }
    for command, paths in runs.items():
        assert main([*command.split(), *paths, "--json"]) == 0
        value = json.loads(read_output())
        for key, inner in (value[0] if isinstance(value, list) else value).items():
            keys = (
                [f"{key}.{more}" for more in inner] if key in ("changes", "duplicates") else [key]
            )
            yield from (f"shardwright {command} --json: {each}" for each in keys)


def test_the_interface_is_the_promised_one(tmp_path, capsys):
    found = sorted(set(interface(tmp_path, lambda: capsys.readouterr().out)))
    (tmp_path / "interface.txt").write_text("\n".join(found) + "\n")
    promised = Path(__file__).with_name("interface.txt").read_text().splitlines()
    assert found == promised, f"today's is in {tmp_path}"


def test_nothing_else_looks_public():
    for package in (sw, shardwright_transforms):
        modules = [path.stem for path in Path(package.__file__).parent.iterdir()]
        assert [name for name in modules if not name.startswith("_")] == ["py"]  # py.typed
