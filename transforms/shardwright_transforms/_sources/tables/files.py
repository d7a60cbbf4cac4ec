"""Which files are tables, and what their names say about splits."""

import os
import re
from collections.abc import Iterable
from typing import Literal

from ... import _storage as storage
from ..._errors import DataError
from ..._images import EXTENSIONS, sniff
from ..._model.observations import suggests_labels
from ..._model.recipe import Recipe
from ..._model.recipe.amounts import split_and_affix, standard_split
from ..._model.recipe.tables import TableOptions
from ..._model.source import Root
from ..listing import Glimpse

Format = Literal["delimited", "jsonl", "parquet", "workbook", "web page"]

_FORMATS: dict[str, Format] = {
    ".csv": "delimited",
    ".tsv": "delimited",
    ".tab": "delimited",
    ".psv": "delimited",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
}
# Files with these extensions may be anything, so they are tables only if a glob selects them.
_PLAIN = (".txt", ".data", ".dat", ".json")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_COMPRESSED = re.compile(r"\.(gz|gzip|bz2|xz)$")


def ending(name: str) -> str:
    return os.path.splitext(_COMPRESSED.sub("", name.lower()))[1]


def format_of(name: str) -> Format | None:
    return _FORMATS.get(ending(name))


def is_table(root: Root, name: str) -> bool:
    if root.files.kind == "file" or format_of(name):
        return not is_image(name)
    picked = ending(name) == ending(root.files.pattern)
    return picked and (ending(name) in _PLAIN or is_workbook(name))


def is_workbook(name: str) -> bool:
    """Whether a file is a workbook, and not the lock file `~$NAME` that Excel keeps beside one."""
    return name.lower().endswith(_WORKBOOKS) and not name.rpartition("/")[2].startswith("~$")


def may_be_list(path: str) -> bool:
    """Whether a file is called like `train.txt` or `labels.txt`, which may list images."""
    file = path.rpartition("/")[2].lower()
    if not file.endswith((".txt", ".lst", ".list")):
        return False
    return suggests_labels(file) or bool(split_in(file)) or "list" in file


def is_image(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in EXTENSIONS


def has_images(seen: Glimpse) -> bool:
    """Whether the source is mainly images, and not just tables with a plot or two."""
    names = (*seen.top_files, *seen.deeper_files)
    tables = sum(format_of(name) is not None for name in names)
    folders = [name.rpartition("/")[0] for name in names if is_image(name)]
    return len(folders) > tables or len(set(folders)) > 1


def tables_in(root: Root, seen: Glimpse) -> list[str]:
    """The tables among the files that were seen. Workbooks count only if there are no others."""
    files = (*seen.top_files, *seen.deeper_files)
    names = [name for name in files if is_table(root, name)] or list(filter(is_workbook, files))
    if root.files.kind != "file" or not names or format_of(names[0]) or is_workbook(names[0]):
        return names
    path = root.files.path(names[0])
    if ending(path) == ".numbers":
        raise DataError(f"{path} is a Numbers file. Export it as Excel or CSV, and give that.")
    head = storage.read(path, 0, 1024)
    marked = head.startswith((b"PAR1", b"\xff\xfe", b"\xfe\xff"))
    text = bool(head) and not re.search(rb"[\0-\x08]", head) and sniff(head) is None
    return names if marked or text or ending(path) in _PLAIN else []


def asks_for_table(recipe: Recipe) -> bool:
    return bool({"label_column", *TableOptions.model_fields} & set(recipe._declared()))


def split_in(name: str) -> str | None:
    """The split in a path such as `test.csv`, `mnist_train.csv` or `val/part-0.parquet`."""
    for part in reversed(name.split("/")):
        if found := set(filter(None, map(standard_split, re.split(r"[\W\d_]+", part)))):
            return found.pop() if len(found) == 1 else None
        if joined := split_and_affix(part):  # as in `trainset.csv` or `MnistTest.csv`
            return joined[0]
    return None


def table_split(name: str) -> str | None:
    """The split that a table's name gives. `labels.csv` counts as train."""
    return split_in(name) or ("train" if name.lower().startswith("labels.") else None)


def split_by_name(root: Root, names: Iterable[str]) -> bool:
    splits = set(filter(None, map(table_split, names)))
    return root.files.kind != "file" and "train" in splits and len(splits) > 1
