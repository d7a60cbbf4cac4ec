"""The files that go with YOLO's labels: a YAML file, or Darknet's lists of classes and images."""

import posixpath
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from ... import _storage as storage
from ..._errors import DataError
from ..._model.recipe import Recipe
from ..._model.recipe.amounts import standard_split
from ..tables.text import Text
from . import splits
from .catalogue import Catalogue
from .objects import class_name
from .reading import Classes, File, quoted, read_lines

ENDINGS = (".yaml", ".yml")

_NAMES_FILE = re.compile(r"_?(classes|labels|names|class_?names)\.txt|.*\.(names|labels)")
_NAMES_KEY = re.compile(r"(?<![^\r\n])(names|train) *:")
_MAX_BYTES = 1 << 20


class Config(NamedTuple):
    file: File
    classes: Classes
    path: str = ""  # the folder that the splits' paths start from
    splits: tuple[tuple[str, str], ...] = ()  # each split with a folder or a list of images


def load(file: File, recipe: Recipe) -> Config | None:
    """None for a YAML file about something else."""
    import yaml

    text = next(iter(Text(file.path, recipe.text_encoding, _MAX_BYTES))).decode(errors="replace")
    if not _NAMES_KEY.search(text):
        return None
    try:
        # The base loader keeps all text as it is written: a class may be called `no` or `007`.
        values = yaml.load(text, yaml.BaseLoader)
        names = values.get("names") or []
        if isinstance(names, str):
            names = _lines(storage.join(storage.parent(file.path), storage.basename(names)), recipe)
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        numbered = {int(number): class_name(name) for number, name in pairs if name}
    except (yaml.YAMLError, ValueError, TypeError, AttributeError, OSError) as error:
        raise DataError(
            f"{file.path} cannot be read as YOLO's YAML ({' '.join(str(error).split())}). Its "
            "`names` must be a list, or map numbers to names."
        ) from None
    places = tuple(
        (split, place)
        for key, value in values.items()
        if (split := standard_split(key))
        for place in (value if isinstance(value, list) else [value])
        if isinstance(place, str) and place not in ("", "null", "~")
    )
    classes = Classes(file.name, numbered, "kpt_shape" in values)
    return (
        Config(file, classes, str(values.get("path", "")), places) if numbered or places else None
    )


def folder_of(config: Config) -> str:
    """The folder with the images and labels, for a YAML file that the user named."""
    here = storage.parent(config.file.path)
    is_absolute = config.path.startswith("/") and not storage.is_remote(here)
    declared = config.path if is_absolute else _joined(here, config.path)
    for folder in (declared, here, storage.parent(here)):
        for path in (_joined(folder, e) for _, place in config.splits for e in _endings(place)):
            if storage.is_dir(path) or storage.stat(path):
                return folder
    return here


def read_all(catalogue: Catalogue) -> list[Classes]:
    """Take the splits that the files give, and return their lists of classes."""
    recipe, configs = catalogue.recipe, _yaml_files(catalogue)
    for config in configs:
        catalogue.account_for(config.file.path)
        for split, place in config.splits:
            _add_place(catalogue, config, split, place)
    found = [config.classes for config in configs if config.classes.names]
    if not catalogue.has_lists:
        splits.add_named_lists(catalogue)
    for file in catalogue.files(".txt", ".names", ".labels", offered=False):
        name = posixpath.basename(file.name).lower()
        if catalogue.reading.config or not _NAMES_FILE.fullmatch(name):
            continue
        lines = _lines(file.path, recipe)
        if lines and not catalogue.has_image(name.rpartition(".")[0]):
            names = {number: class_name(line) for number, line in enumerate(lines) if line}
            found.append(Classes(file.name, names))
            catalogue.account_for(file.path)
    return found


def classes_for(folder: File, lists: list[Classes], catalogue: Catalogue) -> Classes:
    """The list that is nearest to a folder of labels. A YAML file comes before any other."""

    def nearness(classes: Classes) -> int:
        pairs = zip(classes.file.split("/")[:-1], folder.name.split("/"), strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

    findings, given = catalogue.findings, catalogue.recipe.classes
    in_yaml = [each for each in lists if each.file.lower().endswith(ENDINGS)]
    chosen = max(in_yaml or lists, key=nearness, default=None)
    if chosen is None and given and not all(map(str.isdecimal, given)):
        chosen = Classes("--classes", dict(enumerate(given)))
    if chosen is None:
        findings.warnings.add(
            "No YAML file or classes.txt names the classes, so their numbers do. --classes A,B "
            "names them in order."
        )
        return Classes("", {})
    findings.declared.update(chosen.names.items())
    for other in lists if in_yaml else ():
        differs = any(chosen.names.get(number) != name for number, name in other.names.items())
        if differs and other not in in_yaml and nearness(other) >= nearness(chosen):
            path = catalogue.reading.images.path(chosen.file)
            findings.doubts.add(
                f"{chosen.file} and {other.file} name the classes differently, and the first was "
                f"read. If it is wrong, remove it. If it is right, give "
                f"{quoted('--annotations', path)}."
            )
    return chosen


def _yaml_files(catalogue: Catalogue) -> list[Config]:
    """One for each folder."""
    if path := catalogue.reading.config:
        name = path.removeprefix(catalogue.reading.images.path(""))
        files = [File(storage.basename(path) if name == path else name, path)]
    else:
        files = list(catalogue.files(*ENDINGS, offered=False))
    by_folder: dict[str, list[Config]] = {}
    for file in sorted(files, key=lambda file: ("data" not in file.name, len(file.name), file)):
        if config := load(file, catalogue.recipe):
            by_folder.setdefault(storage.parent(file.path), []).append(config)
    for first, *others in by_folder.values():
        own = first.classes.names, first.splits
        if unlike := [each.file for each in others if (each.classes.names, each.splits) != own]:
            catalogue.findings.doubts.add(
                f"{first.file.name} was read, and not {unlike[0].name}, which has other classes "
                f"or splits. Choose with {quoted('--annotations', first.file.path)} or "
                f"{quoted('--annotations', unlike[0].path)}."
            )
    return [first for first, *_ in by_folder.values()]


def _add_place(catalogue: Catalogue, config: Config, split: str, place: str) -> None:
    """The paths are often those of another computer, so their ends are tried too."""
    images, here = catalogue.reading.images, storage.parent(config.file.path)
    starts = (_joined(here, config.path), here, images.folder)
    for path in (_joined(start, ending) for ending in _endings(place) for start in starts):
        name = (path + "/").removeprefix(images.path("")).rstrip("/") if path != "/" else path
        is_inside = name != path or path.startswith(storage.join(here, ""))
        if place.lower().endswith(".txt") and is_inside and storage.stat(path):
            file = File(storage.basename(path) if name == path else name, path)
            splits.add_list(catalogue, file, split)
            return
        if name != path and storage.is_dir(path):
            splits.add_folder(catalogue, name, split)
            return
    catalogue.findings.warnings.add(
        f"{config.file.name} has {place!r} for {split}, which is not in the source."
    )


def _endings(place: str) -> Iterator[str]:
    """`../train/images`, then `train/images`. `images` alone would be another folder."""
    parts = [part for part in place.replace("\\", "/").split("/") if part not in ("", ".")]
    yield "/".join(parts)
    for start in range(1, len(parts)):
        if parts[start:] != ["images"] or parts[start - 1] == "..":
            yield "/".join(parts[start:])


def _joined(folder: str, relative: str) -> str:
    for part in relative.split("/"):
        if part not in ("", "."):
            folder = storage.parent(folder) if part == ".." else storage.join(folder, part)
    return folder


def _lines(path: str, recipe: Recipe) -> list[str]:
    lines = read_lines(path, recipe)
    while lines and not lines[-1]:
        lines.pop()
    return lines
