"""One `Recipe` from a TOML file, keywords or flags, with paths that work from anywhere."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from ... import _storage as storage
from ..._errors import UsageError
from ..text_encodings import detect_encoding
from . import FeatureOptions, Recipe, flag
from .fields import as_pairs
from .value_names import names_in_table

RecipeLike = Recipe | str | os.PathLike[str] | None

_PATHS = ("source", "dataset", "image_root", "annotations", "masks")
_SECRET_IN_URL = re.compile(r"[a-z0-9+.-]+://[^/]*@", re.IGNORECASE)


def make_recipe(base: RecipeLike, options: Mapping[str, Any]) -> Recipe:
    """`options` override the base, and their relative paths start from the working directory."""
    if isinstance(base, Recipe):
        values = _anchored(options_of(base), os.curdir)
    else:
        values = {} if base is None else _read(storage.absolute(base))
    if options.get("source") or options.get("source_function"):  # either replaces the other
        values = {n: value for n, value in values.items() if n not in ("source", "source_function")}
    return checked(values | _anchored(options, os.curdir))


def options_of(recipe: Recipe) -> dict[str, Any]:
    """The options that were given, as keywords."""
    return {name: getattr(recipe, name) for name in recipe.model_fields_set}


def as_options(source: Any) -> tuple[dict[str, Any], Any]:
    """The options that name a source, and the source itself if it is data, which none can name."""
    if source is None:
        return {}, None
    if isinstance(source, str | os.PathLike):
        return {"source": source}, None
    if callable(source):
        return {"source_function": source}, None
    return {"source": None, "source_function": None}, source


def checked_paths(recipe: Recipe, has_data: bool) -> str:
    """The dataset. `has_data` says that the source is given as something other than a path."""
    if not recipe.dataset or not (recipe.source or recipe.source_function or has_data):
        raise UsageError("Give both SOURCE and DATASET, here or in the recipe.")
    if recipe.source and recipe.source_function:
        raise UsageError("SOURCE and --source-function exclude each other. Keep one.")
    if recipe.source == recipe.dataset:
        raise UsageError(f"{recipe.source} is both SOURCE and DATASET. Choose another DATASET.")
    return recipe.dataset


def checked(values: Mapping[str, Any], place: str = "") -> Recipe:
    try:
        return Recipe(**values)
    except ValidationError as error:
        raise UsageError(place + _explain(error.errors()[0], values, bool(place))) from None


def _read(path: str) -> dict[str, Any]:
    try:
        values = tomllib.loads(_text(path, "The recipe"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"The recipe {path} is not valid TOML: {error}.") from None
    values = _anchored({k.replace("-", "_"): v for k, v in values.items()}, storage.parent(path))
    checked(values, f"In {path}: ")
    return values


def _text(path: str, what: str) -> str:
    try:
        data = storage.read(path)
    except OSError as error:
        raise UsageError(f"{what} {path} cannot be read: {error.strerror}.") from None
    encoding = detect_encoding(data)
    # No option names these files' encoding, so a wrong guess could not be corrected.
    if encoding is None or encoding.guessed:
        raise UsageError(f"{what} {path} is not UTF-8 text. Save it as UTF-8.")
    return data.decode(encoding.name).removeprefix("\ufeff")


def _anchored(values: Mapping[str, Any], folder: str) -> dict[str, Any]:
    result = dict(values)
    for name in _PATHS:
        if isinstance(result.get(name), str | os.PathLike):
            result[name] = _path(result[name], folder)
    try:
        added = as_pairs([a] if isinstance(a := result.get("add_split"), str) else a)
    except ValueError as error:
        raise UsageError(f"--add-split is not valid: {error}.") from None
    if isinstance(added, Mapping):
        result["add_split"] = {
            name: _path(path, folder) if isinstance(path, str | os.PathLike) else path
            for name, path in added.items()
        }
    for name in ("classes", "keep_classes"):
        if isinstance(classes := result.get(name), str | os.PathLike):
            result[name] = _classes(os.fspath(classes), folder, isinstance(classes, os.PathLike))
    table = result.get("mask_values")
    if isinstance(table, os.PathLike) or (isinstance(table, str) and "=" not in table):
        path = _path(table, folder)
        result["mask_values"] = names_in_table(_text(path, "The table of mask values"))
        if not result["mask_values"]:
            raise UsageError(
                f"{path} has no line with a name and a value. Write them as `road,128,64,128`, "
                "`road,#804080` or `road,7`."
            )
    return result


def _path(path: str | os.PathLike[str], folder: str) -> str:
    text = os.path.expanduser(os.fspath(path)).removeprefix("file://")
    if not text:
        raise UsageError("A path is empty. Use . for the working directory.")
    if _SECRET_IN_URL.match(text):
        raise UsageError(
            "A URL holds credentials, which the dataset would store. Leave them out, and give them "
            "through the environment."
        )
    whole = storage.is_remote(text) or os.path.isabs(text)
    result = storage.absolute(text if whole else storage.join(folder, text))
    try:
        result.encode()
    except UnicodeEncodeError:
        raise UsageError(f"The path {result!r} is not valid UTF-8. Rename it.") from None
    return result


def _classes(text: str, folder: str, is_path: bool) -> str | list[str]:
    """A file has one class on each line."""
    looks_like_file = "," not in text and text.lower().endswith((".txt", ".names", ".csv"))
    named = text and len(text) < 250 and storage.stat(_path(text, folder)) is not None
    if not (is_path or looks_like_file or named):
        return text
    lines = re.split(r"\r\n|\r|\n", _text(_path(text, folder), "The class list"))
    return [line.strip() for line in lines if line.strip()]


def _explain(error: Any, values: Mapping[str, Any], in_file: bool) -> str:
    problem = error["msg"].removeprefix("Value error, ")
    place = error["loc"]
    if not place:
        return str(problem)
    in_feature = place[0] == "features" and len(place) > 2
    if error["type"] == "extra_forbidden":
        known = FeatureOptions.model_fields if in_feature else Recipe.model_fields
        close = difflib.get_close_matches(str(place[-1]), known, 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"They are: {', '.join(sorted(known))}."
        return f"{'.'.join(map(str, place))!r} is not an option. {hint}"
    name = ".".join(place[:3]) if in_feature else place[0] if in_file else flag(place[0])
    value = error["input"] if in_feature else values.get(place[0])
    return f"{name} {repr(value)[:200]} is not valid: {problem[0].lower()}{problem[1:]}."
