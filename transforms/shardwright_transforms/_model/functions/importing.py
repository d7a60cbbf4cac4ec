"""Finds a function by its name, which may come from a stranger's dataset."""

import ast
import contextlib
import importlib
import importlib.util
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from ..._errors import UsageError
from .marks import Role, find_loaded, find_marked
from .ownership import is_installed, users_traceback
from .syntax import can_hold_marked, unguarded_line

_lock = threading.RLock()


@contextlib.contextmanager
def search_path(never_from: Sequence[str], folders: Sequence[str] = ()) -> Iterator[None]:
    """Adds the working directory and `folders` to the Python path, and takes `never_from` out."""
    with _lock:
        before = sys.path[:]
        # The interpreter's own libraries stay, even if its environment lies in such a folder.
        sys.path[:] = [
            entry
            for entry in (*before, *folders, os.getcwd())
            if (entry and entry in before and is_installed(entry)) or not _inside(entry, never_from)
        ]
        try:
            yield
        finally:
            sys.path[:] = before


def _inside(path: str, folders: Sequence[str]) -> bool:
    """Whether the path lies in one of the folders, or leads into or through one by a link."""
    absolute = Path(os.path.abspath(path))
    return any(
        Path(os.path.realpath(each)).is_relative_to(os.path.realpath(folder))
        for folder in folders
        for each in (Path(path), *absolute.parents)
    )


def how_to_mark(role: Role) -> str:
    return f"Put @sw.{role} above its definition, or wrap it: sw.{role}(function)."


def find(name: str, role: Role, never_from: Sequence[str]) -> object:
    """What the name stands for, marked or not. To be called under `search_path`."""
    if (found := find_marked(name) or find_loaded(name)) is not None:
        return found
    module, _, qualname = name.partition(":")
    argument = "steps=[...]" if role == "step" else "source=..."
    again = f"Pass it again ({argument} in sw.refresh), or move it to the top level of a module."
    if module == "__main__":
        raise UsageError(
            f"The {role} {name} cannot be imported: it was defined in a notebook, or in a script "
            f'without an `if __name__ == "__main__":` guard. {again}'
        )
    if "<" in qualname:
        raise UsageError(
            f"The {role} {name} cannot be imported: it was made inside a function, or was not "
            f"given a name. {again}"
        )
    if module not in sys.modules:
        _check_text(name, role, _find_file(name, role, never_from), again)
        try:
            importlib.import_module(module)
        except (Exception, SystemExit) as error:
            raise _import_failure(name, role, error) from None
    if (found := find_loaded(name)) is None:
        raise UsageError(f"The {role} {name} was not found: {module} has no {qualname}. {again}")
    return found


def _find_file(name: str, role: Role, never_from: Sequence[str]) -> str:
    """The module's file, found without importing the packages above it."""
    module = name.partition(":")[0]
    importlib.invalidate_caches()
    first, *rest = module.split(".")
    spec: ModuleSpec | None = None
    with contextlib.suppress(ValueError):  # a loaded module without a spec
        spec = importlib.util.find_spec(first)
    files = []
    for part in rest:
        if spec is not None:
            files.append(spec.origin)
            spec = PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    if spec is None or any(file and _inside(file, never_from) for file in (*files, spec.origin)):
        never = f" Code is never imported from {' or '.join(never_from)}." if never_from else ""
        raise UsageError(
            f"The {role} {name} was not found: there is no module {module} in the working "
            f"directory or on the Python path.{never} Run the command in the folder that holds "
            "your module, or add that folder to PYTHONPATH."
        )
    return spec.origin or ""


def _check_text(name: str, role: Role, file: str, again: str) -> None:
    qualname = name.partition(":")[2]
    try:
        tree = ast.parse(Path(file).read_bytes() if file.endswith(".py") else "", file)
    except (OSError, SyntaxError, ValueError) as error:
        raise _import_failure(name, role, error.with_traceback(None)) from None
    if not can_hold_marked(tree, qualname.partition(".")[0]):
        raise UsageError(
            f"The {role} {name} was not imported: {file or 'its module'} does not define a marked "
            f"{qualname} at its top level. {how_to_mark(role)} Name the module that does so."
        )
    if (line := unguarded_line(tree)) is not None:
        raise UsageError(
            f"The {role} {name} was not imported: that would run the script {file}, which starts "
            f'its work on line {line}. Put that code under `if __name__ == "__main__":`. '
            f"Or: {again}"
        )


def _import_failure(name: str, role: Role, error: BaseException) -> UsageError:
    return UsageError(f"The {role} {name} could not be imported:\n{users_traceback(error)}")
