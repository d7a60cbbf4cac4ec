"""A hash of what a function does: its code, and the code and data that it refers to."""

import ast
import contextlib
import dataclasses
import dis
import enum
import functools
import hashlib
import importlib
import importlib.util
import inspect
import os
import re
import sys
from collections import deque
from collections.abc import Collection, Iterable, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from .marks import Function, Mark
from .ownership import OUR_PACKAGES, is_installed, is_own, package_of
from .syntax import DEFINITIONS, is_main_guard, normal_form, root_name
from .texts import function_tree, globals_of, module_tree, nested_code

Namespace = Mapping[str, Any]
_SCALARS = (type(None), type(...), bool, int, float, complex, str, bytes, range, slice)
_PRINTABLE_PACKAGES = ("datetime", "decimal", "fractions", "pathlib", "uuid")


def identify(function: Function, mark: Mark) -> tuple[str, list[ModuleType]]:
    """The identity, and the user's modules that are imported only when the function runs."""
    # The package that marks a function counts as the user's own, even when it is installed.
    package = package_of(mark.home)
    describer = _Describer(package if package == package_of(mark.name.split(":")[0]) else "")
    described = [mark.version, mark.resized, mark.batched, describer.value(function)]
    return hashlib.sha256(ascii(described).encode()).hexdigest()[:32], describer.imported


class _Describer:
    """Turns objects into nested lists of text that hold no address and no hash order."""

    def __init__(self, package: str) -> None:
        self.package = package
        self.imported: list[ModuleType] = []
        # The order of first visits, which ends cycles. The objects are kept, so ids stay unique.
        self.seen: dict[object, tuple[int, object]] = {}

    def value(self, value: Any) -> object:
        kind = type(value)
        if kind is bytes:
            return ["bytes", hashlib.sha256(value).hexdigest()]
        if kind in _SCALARS or package_of(kind.__module__) in _PRINTABLE_PACKAGES:
            return [kind.__name__, str(value)]
        if kind is tuple:
            return ["tuple", *map(self.value, value)]
        if kind is frozenset:
            return ["set", *map(self.value, self._sorted(value))]
        if isinstance(value, re.Pattern):
            return ["pattern", value.pattern, value.flags]
        if isinstance(value, CodeType):
            return self._bytecode(value)
        if isinstance(value, ModuleType):
            return ["module", "" if self._owns(vars(value)) else value.__name__]
        return self._repeated(id(value), value) or self._object(value)

    def _repeated(self, key: object, keep: object) -> object:
        if key in self.seen:
            return ["seen", self.seen[key][0]]
        self.seen[key] = len(self.seen), keep
        return None

    def _sorted(self, values: Iterable[Any]) -> list[Any]:
        def order(value: object) -> str:
            trial = _Describer(self.package)
            if type(value) not in _SCALARS:
                trial.seen = self.seen.copy()
            return ascii(trial.value(value))

        return sorted(values, key=order)

    def _owns(self, namespace: Namespace) -> bool:
        package = package_of(namespace.get("__name__"))
        return is_own(namespace) or (package == self.package and package not in OUR_PACKAGES)

    def _owns_class(self, kind: type) -> bool:
        return self._owns(globals_of(kind.__module__) or {"__name__": kind.__module__})

    def _object(self, value: Any) -> object:
        if isinstance(value, FunctionType) and self._owns(value.__globals__):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value) if self._owns_class(value) else _library_name(value)
        if isinstance(value, functools.partial | functools.partialmethod):
            return ["partial", self.value((value.func, value.args, value.keywords))]
        if isinstance(value, MethodType):
            return ["method", self.value((value.__func__, value.__self__))]
        if isinstance(value, property):
            return ["property", self.value((value.fget, value.fset))]
        if isinstance(value, functools.cached_property):
            return ["property", self.value(value.func)]
        if isinstance(value, staticmethod | classmethod):
            return [type(value).__name__, self.value(value.__func__)]
        if isinstance(value, enum.Enum):
            return ["member", self.value((type(value), value.name, value.value))]
        if self._owns_class(type(value)) or isinstance(value, SimpleNamespace):
            return [self.value((type(value), object.__getstate__(value))), self._contents(value)]
        if (wrapped := getattr(value, "__dict__", {}).get("__wrapped__")) is not None:
            return self.value(wrapped)  # our own wrapper, or a library's such as `functools.cache`
        if inspect.isbuiltin(value):  # It may be bound to data, as `{...}.get` is.
            owner = None if isinstance(value.__self__, ModuleType) else value.__self__
            return [_library_name(value), self.value(owner)]
        named = isinstance(getattr(value, "__name__", None), str)
        return [_library_name(value if named else type(value)), self._contents(value)]

    def _contents(self, value: Any) -> object:
        """The plain data in an object, if it is a kind of container, text, number or array."""
        if isinstance(value, Mapping) and value is not os.environ:
            return [self.value((key, value[key])) for key in self._sorted(value)]
        if isinstance(value, list | tuple | bytearray | deque):
            return [self.value(item) for item in value]
        if isinstance(value, set | frozenset):
            return self.value(frozenset(value))
        for kind in (str, int, float):
            if isinstance(value, kind):
                return self.value(kind(value))
        if (np := sys.modules.get("numpy")) and isinstance(value, np.ndarray | np.generic):
            data = value.tolist() if value.dtype.hasobject else value.tobytes()
            return [str(value.dtype), value.shape, self.value(data)]
        if np and isinstance(value, np.dtype):
            return str(value)
        if (pd := sys.modules.get("pandas")) and isinstance(value, pd.DataFrame | pd.Series):
            return [value.to_csv()]
        return None

    def _class(self, kind: type) -> object:
        members = {
            name: member
            for name, member in vars(kind).items()
            if not (name.startswith("_") and name.endswith("_")) or self._is_written(member)
            if name not in ("_abc_impl", "_is_protocol")
            if not (inspect.isdatadescriptor(member) and not isinstance(member, property))
        }
        fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
        defaults = [(field.name, field.default, field.default_factory) for field in fields]
        return ["class", kind.__name__, self.value((kind.__bases__, members, defaults))]

    def _is_written(self, member: Any) -> bool:
        """Whether the user wrote this special member, and not `dataclasses` or a metaclass."""
        function = inspect.unwrap(member) if callable(member) else None
        return (
            isinstance(function, FunctionType)
            and self._owns(function.__globals__)
            and not function.__code__.co_qualname.startswith(("__create_fn__", "<lambda>"))
            and function.__name__ not in ("__annotate__", "__annotate_func__")
        )

    def _bytecode(self, code: CodeType) -> object:
        arguments = code.co_argcount, code.co_kwonlyargcount, code.co_varnames, code.co_freevars
        flags = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
        tables = code.co_code, code.co_exceptiontable, code.co_names, code.co_consts
        return self.value((arguments, flags, tables))

    def _function(self, function: FunctionType) -> object:
        code, namespace = function.__code__, function.__globals__
        tree = function_tree(code, namespace)
        instructions = [each for part in nested_code(code) for each in dis.get_instructions(part)]

        def names(*operations: str) -> list[str]:
            return sorted({each.argval for each in instructions if each.opname in operations})

        attributes = names("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
        cells = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # not assigned yet
                cells[name] = cell.cell_contents
        assigned = names("STORE_GLOBAL")
        return [
            normal_form([tree.args, tree.body]) if tree else self._bytecode(code),
            self.value((function.__defaults__, function.__kwdefaults__)),
            [self._reference(cells[name], attributes) for name in sorted(cells)],
            [
                self._global(namespace, name, attributes, is_state=name in assigned)
                for name in names("LOAD_GLOBAL", "LOAD_NAME")
                if name in namespace and not name.startswith("__")
            ],
            [
                self._reference(module, attributes)
                for module in self._import_inner(instructions, namespace)
            ],
        ]

    def _reference(self, value: object, attributes: Collection[str]) -> object:
        """A value. Of the user's own module, those members that the code may ask it for."""
        if not (isinstance(value, ModuleType) and self._owns(vars(value))):
            return self.value(value)
        return [
            [name, self._global(vars(value), name, attributes)]
            for name in attributes
            if name in vars(value) and not name.startswith("__")
        ]

    def _global(
        self, namespace: Namespace, name: str, attributes: Collection[str], is_state: bool = False
    ) -> object:
        """A module's variable. One that running code can change counts by the text that sets it."""
        value = namespace[name]
        if isinstance(value, ModuleType):
            key = id(namespace), name, tuple(attributes)
            return self._repeated(key, namespace) or self._reference(value, attributes)
        tree = module_tree(namespace) if is_state or not _is_constant(value) else None
        statements = [each for each in tree.body if _sets(each, name, namespace)] if tree else []
        # What a script sets under its main guard can come from the command line.
        if not statements or any(map(is_main_guard, statements)):
            return self.value(value)
        if repeated := self._repeated((id(namespace), name), namespace):
            return repeated
        described = [self._statement(each, namespace, name) for each in statements]
        if isinstance(value, dict | list):  # Decorators may have put functions into it.
            items = value.values() if isinstance(value, dict) else value
            described.append(self.value({item for item in items if inspect.isfunction(item)}))
        return described

    def _statement(self, statement: ast.stmt, namespace: Namespace, name: str) -> object:
        if isinstance(statement, ast.ImportFrom):
            origin = globals_of(_absolute(statement.module, statement.level, namespace))
            original = next((each.name for each in statement.names if each.asname == name), name)
            if original not in origin:
                return None
            if self._owns(origin):
                return self._global(origin, original, ())
            return [package_of(statement.module), original]
        nodes = list(ast.walk(statement))
        attributes = sorted({node.attr for node in nodes if isinstance(node, ast.Attribute)})
        used = {node.id for node in nodes if isinstance(node, ast.Name)}
        # A loop's variables are not inputs, and what they were left at can follow hash order.
        used -= {
            node.id
            for node in nodes
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }
        return [normal_form(statement)] + [
            self._global(namespace, each, attributes)
            for each in sorted(used - {name})
            if each in namespace and not each.startswith("__")
        ]

    def _import_inner(
        self, instructions: list[dis.Instruction], namespace: Namespace
    ) -> list[ModuleType]:
        """Imports those of the user's modules that a function imports in its body."""
        steps = [each for each in instructions if each.opname != "EXTENDED_ARG"]
        modules = []
        for level, members, each in zip(steps, steps[1:], steps[2:], strict=False):
            if each.opname != "IMPORT_NAME":
                continue
            # An import that fails here fails again in the function, which may expect that.
            with contextlib.suppress(Exception):
                name = _absolute(each.argval, level.argval, namespace)
                spec = importlib.util.find_spec(package_of(name))
                if spec is None or spec.name in (*OUR_PACKAGES, *sys.stdlib_module_names):
                    continue
                if is_installed(spec.origin or next(iter(spec.submodule_search_locations or ()))):
                    continue
                __import__(name, fromlist=members.argval or ())
                parts = name.split(".")
                wanted = [".".join(parts[: end + 1]) for end in range(len(parts))]
                wanted += [f"{name}.{member}" for member in members.argval or ()]
                modules += [sys.modules[one] for one in wanted if one in sys.modules]
        self.imported += modules
        return modules


def _absolute(module: str | None, level: int, namespace: Namespace) -> str:
    try:
        return importlib.util.resolve_name("." * level + (module or ""), namespace["__package__"])
    except (ImportError, KeyError):
        return module or ""


def _library_name(value: Any) -> str:
    # Only the top package, since libraries move things between their inner modules.
    return f"{package_of(getattr(value, '__module__', ''))}.{value.__name__}"


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(_is_constant, value))
    parameters = getattr(type(value), "__dataclass_params__", None)
    if parameters and parameters.frozen:
        return all(_is_constant(getattr(value, each.name)) for each in dataclasses.fields(value))
    return (
        isinstance(value, (*_SCALARS, re.Pattern, enum.Enum, type, FunctionType))
        or package_of(type(value).__module__) in _PRINTABLE_PACKAGES
        or isinstance(value, getattr(sys.modules.get("numpy"), "generic", ()))
    )


def _sets(statement: ast.AST, name: str, namespace: Namespace) -> bool:
    """Whether a top-level statement binds the name, or changes the object that it stands for."""
    match statement:
        case _ if isinstance(statement, (*DEFINITIONS, ast.Lambda, ast.comprehension)):
            return False
        case ast.ImportFrom(module, [ast.alias("*")], level):
            return name in globals_of(_absolute(module, level, namespace))
        case ast.ImportFrom(names=aliases):
            return any((alias.asname or alias.name) == name for alias in aliases)
        case ast.Name(ctx=ast.Store() | ast.Del()):
            return statement.id == name
        case ast.Attribute() | ast.Subscript() if not isinstance(statement.ctx, ast.Load):
            return root_name(statement) == name
        case ast.Expr(value=ast.Call(func=ast.Attribute() as method)) if root_name(method) == name:
            return True
    return any(_sets(child, name, namespace) for child in ast.iter_child_nodes(statement))
