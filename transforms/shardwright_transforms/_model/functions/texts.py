"""The source text of the code that is running, which may no longer be the text on disk."""

import __future__

import ast
import contextlib
import functools
import linecache
import marshal
import sys
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from .ownership import own_modules

_PYC_HEADER_BYTES = 16


class _Snapshot(NamedTuple):
    run: object
    text: bytes
    pyc: bytes


_snapshots: dict[str, _Snapshot] = {}


def remember_texts() -> None:
    """Keeps the text of the user's modules. Called on marking, which is close to their import."""
    for module in own_modules():
        _snapshot(vars(module))


def _snapshot(namespace: Mapping[str, Any]) -> _Snapshot | None:
    file, spec = namespace.get("__file__"), namespace.get("__spec__")
    if not isinstance(file, str):
        return None
    # A reload gives a module a new spec. A script has none, but each run has globals of its own.
    run = spec or namespace
    if file not in _snapshots or _snapshots[file].run is not run:
        _snapshots[file] = _Snapshot(run, _read(file), _read(getattr(spec, "cached", None)))
    return _snapshots[file]


def _read(file: str | None) -> bytes:
    try:
        return Path(file).read_bytes() if file else b""
    except OSError:
        return b""


@functools.lru_cache(maxsize=64)
def _parse(text: bytes | str) -> ast.Module | None:
    with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return ast.parse(text) if text else None
    return None


@functools.lru_cache(maxsize=256)
def _compile(statements: tuple[ast.stmt, ...], flags: int = 0) -> CodeType | None:
    with contextlib.suppress(SyntaxError), warnings.catch_warnings(action="ignore"):
        module = ast.Module(list(statements), [])
        code: CodeType = compile(module, "", "exec", flags, dont_inherit=True)
        return code
    return None


def module_tree(namespace: Mapping[str, Any]) -> ast.Module | None:
    """The module as it was imported, or None if it has no text or was edited before we read it."""
    snapshot = _snapshot(namespace)
    if snapshot is None or (tree := _parse(snapshot.text)) is None:
        return None
    with contextlib.suppress(EOFError, ValueError):  # There need not be a cached compilation.
        if marshal.loads(snapshot.pyc[_PYC_HEADER_BYTES:]) != _compile(tuple(tree.body)):
            return None
    return tree


def function_tree(
    code: CodeType, namespace: Mapping[str, Any]
) -> ast.FunctionDef | ast.Lambda | None:
    """The definition that compiles to exactly this code, if its text can be found."""
    snapshot = _snapshot(namespace)
    cell = "".join(linecache.getlines(code.co_filename))  # Notebooks put their cells there.
    flags = code.co_flags & __future__.annotations.compiler_flag
    for tree in filter(None, map(_parse, (snapshot.text if snapshot else "", cell))):
        found = [
            (statement, node)
            for statement in tree.body
            for node in ast.walk(statement)
            if isinstance(node, ast.FunctionDef | ast.Lambda)
            if getattr(node, "name", "<lambda>") == code.co_name
            if [*getattr(node, "decorator_list", ()), node][0].lineno == code.co_firstlineno
        ]
        if len(found) == 1:  # Two lambdas on one line cannot be told apart.
            statement, node = found[0]
            # A file is compiled as a whole, and a notebook's cell statement by statement.
            for statements in (tuple(tree.body), (statement,)):
                compiled = _compile(statements, flags)
                if compiled is not None and code in nested_code(compiled):
                    return node
    return None


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def globals_of(module_name: str) -> dict[str, Any]:
    return getattr(sys.modules.get(module_name), "__dict__", {})
