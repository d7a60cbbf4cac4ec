"""Match column names, allowing for differences in case and spaces."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase

from ..._errors import DataError, UsageError
from ..._model.wording import some

LABEL_NAMES = ("label", "labels", "target", "class", "y")
SPLIT_NAMES = ("split", "subset", "set")


def tidy(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.replace("\ufeff", "").split()))


def fold(name: str) -> str:
    return tidy(name).casefold()


def numbered(position: int) -> str:
    """The name of a column that has none."""
    return f"column_{position + 1}"


def find(name: str, columns: Collection[str]) -> str | None:
    if name in columns:
        return name
    for key in (fold, lambda text: re.sub("[ _-]", "", fold(text))):
        found = [column for column in columns if key(column) == key(name)]
        if found:
            return found[0] if len(found) == 1 else None
    return None


def require(name: str, columns: Collection[str], option: str) -> str:
    found = find(name, columns)
    if found is None:
        close = difflib.get_close_matches(name, list(columns)[:2000], 1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        if numbered(0) in columns and numbered(1) in columns:
            hint = " The file was taken to have no header: see --header and --column-names."
        raise UsageError(
            f"{option} names {name!r}, but the columns are {some(list(columns), 20)}.{hint}"
        )
    return found


def select(patterns: Iterable[str], columns: Collection[str], option: str) -> list[str]:
    """The columns that some names and globs stand for, in that order."""
    chosen: list[str] = []
    for pattern in patterns:
        matches = []
        if re.search(r"[*?\[]", pattern) and find(pattern, columns) is None:
            matches = [name for name in columns if fnmatchcase(fold(name), fold(pattern))]
        elif pattern not in columns:  # a nested record stands for its fields
            matches = [name for name in columns if name.startswith(pattern + ".")]
        chosen += matches or [require(pattern, columns, option)]
    return list(dict.fromkeys(chosen))


def check_distinct(names: Sequence[str], file: str, fix: str) -> None:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise DataError(f"{file} has two columns called {name!r}. {fix}")
        seen.add(name)
