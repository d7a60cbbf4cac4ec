"""A path as users give it: a file, a folder or a glob."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from .. import _storage as storage
from .base import Entry

_WILD = re.compile(r"[*?\[]")
_TOKEN = re.compile(r"\*\*/|\*\*|\*|\?|\[!?\]?[^\]/]*\]|.", re.DOTALL)
_MEANING = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


@dataclass(frozen=True)
class Selection:
    """Some files under `folder`, which their names are relative to."""

    kind: Literal["file", "folder", "glob"]
    folder: str
    pattern: str = ""  # the file's name, or the glob

    def entries(self, skip: Callable[[str], str | None] = lambda _: None) -> Iterator[Entry]:
        if self.kind == "folder":
            yield from storage.walk(self.folder, skip)
        elif self.kind == "glob":
            yield from self._matches(skip)
        elif found := storage.stat(self.path(self.pattern)):
            yield Entry(self.pattern, *found)

    def path(self, name: str) -> str:
        return storage.join(self.folder, name)

    def names(self, name: str) -> bool:
        """Whether it takes in a file or folder of this relative name."""
        return self.kind == "folder" or _compile(self.pattern).fullmatch(name) is not None

    def _matches(self, skip: Callable[[str], str | None]) -> Iterator[Entry]:
        wanted = _compile(self.pattern)
        steps = self.pattern.split("/")

        def leads_nowhere(folder: str) -> bool:
            for depth, name in enumerate(folder.split("/")):
                if "**" in steps[depth]:
                    return False
                if depth == len(steps) - 1 or not _compile(steps[depth]).fullmatch(name):
                    return True
            return False

        for entry in storage.walk(self.folder, lambda f: "-" if leads_nowhere(f) else skip(f)):
            if not entry.name.endswith("/") and wanted.fullmatch(entry.name):
                yield entry


def select(path: str) -> Selection | None:
    """What an absolute path names, or None. A name that exists is never read as a glob."""
    if storage.stat(path) is not None:
        return Selection("file", storage.parent(path), storage.basename(path))
    if storage.is_dir(path):
        return Selection("folder", path)
    if not _WILD.search(path):
        return None
    folder = storage.parent(path)
    while _WILD.search(folder) and not storage.is_dir(folder):
        folder = storage.parent(folder)
    if not storage.is_dir(folder):
        return None
    return Selection("glob", folder, path[len(folder) :].lstrip("/"))


def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile("".join(map(_translate, _TOKEN.findall(pattern))), re.DOTALL)


def _translate(token: str) -> str:
    if token in _MEANING:
        return _MEANING[token]
    members = token[1:-1].removeprefix("!")
    if not members:
        return re.escape(token)
    group = f"[{'^/' if token[1] == '!' else ''}{'-'.join(map(re.escape, members.split('-')))}]"
    try:
        re.compile(group)
    except re.error:
        return re.escape(token)
    return group
