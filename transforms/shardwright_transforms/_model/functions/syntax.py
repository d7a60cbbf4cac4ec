"""What a module's text shows about it, without running it."""

import ast
from collections.abc import Iterable, Iterator

from .ownership import OUR_PACKAGES, package_of

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_MARKS = {"step", "source"}
# The calls that a module may make while it is imported, since they write nothing.
_HARMLESS = {*_MARKS, "load", "open", "Dataset", "Recipe", "BadInput"}


def is_main_guard(node: ast.AST) -> bool:
    guards = ("__name__ == '__main__'", "'__main__' == __name__")
    return isinstance(node, ast.If) and any(
        ast.unparse(test) in guards for test in (node.test, *getattr(node.test, "values", ()))
    )


def run_on_import(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Every node, but for those inside functions and under the main guard."""
    for node in nodes:
        yield node
        if isinstance(node, ast.If) and is_main_guard(node):
            yield from run_on_import(node.orelse)
        elif not isinstance(node, _FUNCTIONS):
            yield from run_on_import(ast.iter_child_nodes(node))


def root_name(node: ast.AST) -> str | None:
    """The `a` of `a.b[0].c()`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def can_hold_marked(tree: ast.Module, name: str) -> bool:
    """Whether the module uses our decorators, and defines `name` when it is imported."""
    ours = _our_names(tree)
    return any(_our_name(node, ours) in _MARKS for node in ast.walk(tree)) and any(
        (isinstance(node, DEFINITIONS) and node.name == name)
        or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id == name)
        for node in run_on_import(tree.body)
    )


def unguarded_line(tree: ast.Module) -> int | None:
    """The line on which a script would start its work, if it were imported.

    Work is a call of Shardwright, made directly or through the script's own functions.
    """
    ours = _our_names(tree)
    defined = {node.name: node for node in tree.body if isinstance(node, DEFINITIONS)}

    def works(call: ast.Call) -> bool:
        if (name := _our_name(call.func, ours)) is not None:
            return name not in _HARMLESS
        definition = defined.pop(root_name(call) or "", None)
        return definition is not None and any(
            isinstance(node, ast.Call) and works(node) for node in ast.walk(definition)
        )

    calls = (node for node in run_on_import(tree.body) if isinstance(node, ast.Call))
    return next((call.lineno for call in calls if works(call)), None)


def _our_names(tree: ast.Module) -> dict[str, str]:
    """What the module imports from Shardwright: its name for each, and ours."""
    names = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                if package_of(alias.name) in OUR_PACKAGES:
                    names[alias.asname or package_of(alias.name)] = alias.name
        elif isinstance(node, ast.ImportFrom) and package_of(node.module) in OUR_PACKAGES:
            for alias in node.names:
                if alias.name == "*":
                    names.update({name: name for name in (*_MARKS, "build", "refresh", "train")})
                else:
                    names[alias.asname or alias.name] = alias.name
    return names


def _our_name(node: ast.AST, ours: dict[str, str]) -> str | None:
    if isinstance(node, ast.Attribute) and root_name(node) in ours:
        return node.attr
    return ours.get(node.id) if isinstance(node, ast.Name) else None


def normal_form(node: object) -> object:
    """A tree as nested lists, without formatting, docstrings and annotations.

    Empty fields are left out too, since each Python release adds some.
    """
    if isinstance(node, list):
        return [normal_form(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):  # Python 3.12 puts empty texts into format specs
        return ["f", *(form for form in map(normal_form, node.values) if form != "''")]
    if not isinstance(node, ast.AST):
        return node
    return [type(node).__name__] + [
        [field, normal_form(value)]
        for field, value in sorted(ast.iter_fields(node))
        if field not in ("ctx", "annotation", "returns") and value not in (None, [])
    ]


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
