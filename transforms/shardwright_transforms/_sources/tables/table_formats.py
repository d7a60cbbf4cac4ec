"""Delta, Iceberg and Hudi tables, whose folders keep rows that were deleted or replaced."""

import posixpath
from collections.abc import Iterator
from itertools import islice

from ... import _storage as storage
from ..._errors import DataError
from ..._model.source import Setting
from .files import format_of

# The folder that has each format's log, and how the name of one file in it ends.
_LOGS = {
    "a Delta Lake": ("_delta_log", ".json"),
    "an Iceberg": ("metadata", ".metadata.json"),
    "a Hudi": (".hoodie", "hoodie.properties"),
}
_MAX_FOLDERS = 16
_MAX_LOG_FILES = 2000


def check_no_table_format(setting: Setting, tables: list[str]) -> tuple[str, ...]:
    """Raise, or for a refresh give a warning. `tables` are some of the files in SOURCE."""
    if setting.recipe.source_type == "table":
        return ()
    for folder in islice(dict.fromkeys(_folders(setting, tables)), _MAX_FOLDERS):
        for name, (log, ending) in _LOGS.items():
            files = islice(storage.children(storage.join(folder, log)), _MAX_LOG_FILES)
            if any(file.name.endswith(ending) for file in files):
                problem = (
                    f"{folder} is {name} table, whose files also hold rows that were deleted or "
                    "replaced. Export its current rows as plain Parquet, and give that. "
                    "--source-type table reads every file, with those rows."
                )
                if setting.previous is None:
                    raise DataError(problem)
                return (problem,)
    return ()


def _folders(setting: Setting, tables: list[str]) -> Iterator[str]:
    """The folders that could be the root of such a table."""
    first, *added = (root.files for root in setting.roots)
    folders = [files.folder for files in added if files.kind != "file"]
    if first.kind != "file":
        parquet = {posixpath.dirname(name) for name in tables if format_of(name) == "parquet"}
        folders += [first.path(name) if name else first.folder for name in sorted(parquet)]
    for folder in folders:
        yield folder
        while _is_inner(folder, first.folder):
            folder = storage.parent(folder)
            yield folder


def _is_inner(folder: str, source: str) -> bool:
    name = storage.basename(folder)
    below_source = folder.startswith(source.rstrip("/") + "/") and len(folder) > len(source)
    return (below_source or name == "data" or "=" in name) and storage.parent(folder) != folder
