"""The text files beside masks: lists of a split's images, and the names of the classes."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress

from ... import _storage as storage
from ..._errors import DataError
from ..._model.masks.choosing import NameFile
from ..._model.recipe.value_names import as_value_names, names_in_table
from ..._model.text_encodings import detect_encoding

_NAME_FILE = re.compile(
    r"_?(?:class(?:es)?|labels?|colou?rs?|palette|id2label)"
    r"(?:[_ -]?(?:dict|names?|map|colou?rs?|list|ids?|seg|table))*\.(?:txt|csv|tsv|names|json)"
)
_MAX_BYTES = 1 << 16
_MAX_NAMES = 1000


def is_name_file(name: str) -> bool:
    """Whether a file is called like `class_dict.csv`, `labelmap.txt` or `classes.txt`."""
    return _NAME_FILE.fullmatch(name.rpartition("/")[2].lower()) is not None


def lines_of(path: str) -> list[str]:
    data = storage.read(path)
    if (encoding := detect_encoding(data)) is None:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    lines = data.decode(encoding.name).removeprefix("\ufeff").splitlines()
    return [line.strip() for line in lines if line.strip() and not line.startswith("# ")]


def read_names(files: Iterable[tuple[str, str]]) -> NameFile:
    """The first of some (name, path) that names classes. Names by value come before a list."""
    found = []
    for name, path in sorted(files, key=lambda file: (file[0].count("/"), file)):
        stat = storage.stat(path)
        lines = lines_of(path) if stat and stat.size <= _MAX_BYTES else []
        if name.lower().endswith(".json"):
            with suppress(ValueError):  # it is something other than {"0": "sky", ...}
                if isinstance(given := json.loads("".join(lines)), dict):
                    found.append(NameFile(name, as_value_names(given)))
            continue
        by_value = names_in_table("\n".join(lines))
        # `class 1` and `class 2` are two names, and not two values of one class.
        is_table = len(by_value) == 1 or len(set(by_value.values())) > 1
        if is_table and 2 * len(by_value) >= len(lines):
            found.append(NameFile(name, by_value))
        elif 0 < len(lines) <= _MAX_NAMES:
            is_list = not any("," in line for line in lines)
            found.append(NameFile(name, None, tuple(lines) if is_list else ()))
    return min(found, key=lambda file: (not file.by_value, not file.in_order), default=NameFile())
