"""The decorators that mark a user's function, and the name by which a dataset knows it."""

import functools
import inspect
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeVar, overload

from ..._errors import UsageError
from .syntax import is_main_guard, unguarded_line
from .texts import globals_of, module_tree, remember_texts

Role = Literal["step", "source"]
Function = Callable[..., Any]
_P = ParamSpec("_P")
_R = TypeVar("_R")

_ATTRIBUTE = "__shardwright_mark__"
_MODULE = r"[\w-]+(?:\.[\w-]+)*"
_PART = r"(?:[^\W\d]\w*|<\w+>)"


@dataclass(frozen=True)
class Mark:
    role: Role
    resized: bool
    batched: bool
    version: str | None
    name: str
    home: str  # The module whose top-level code was running, and may have bound it to a variable.


# By name: the function last marked, the module that defines it, and that module's spec then.
_marked: dict[str, tuple[Function, str, object]] = {}


@overload
def step(
    function: Callable[_P, _R],
    /,
    *,
    resized: bool = False,
    batched: bool = False,
    version: str | int | None = None,
) -> Callable[_P, _R]: ...
@overload
def step(
    function: None = None,
    /,
    *,
    resized: bool = False,
    batched: bool = False,
    version: str | int | None = None,
) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]: ...
def step(
    function: Function | None = None,
    /,
    *,
    resized: bool = False,
    batched: bool = False,
    version: str | int | None = None,
) -> Function:
    """Marks a function as a step, which a build applies to every example.

        @sw.step
        def drop_small(row):
            return row if min(row["image"].shape[:2]) >= 64 else None

        sw.build("photos", "out", steps=[drop_small])

    A step takes a row, which is a dict. It returns the row, None to filter it out, or a list of
    rows, which then share a split. Raising `sw.BadInput` makes the example a reject.

    A dataset stores the step's name, never its code. A refresh converts again when the code has
    changed, or the helpers and constants of your own that it refers to.

    Args:
        function: A function, lambda, `functools.partial` or callable object.
        resized: Run after images are resized, not on pixels at the source's size.
        batched: Take and return a pandas DataFrame of many rows. Keep its index, which says
            what example each row came from.
        version: Change it when something outside the code has changed, such as a file that the
            step reads, so that a refresh converts again.

    Returns:
        A marked function, which can be called as before.
    """
    for option, value in (("resized", resized), ("batched", batched)):
        if not isinstance(value, bool):
            raise UsageError(f"sw.step: {option} must be True or False, not {value!r}.")
    if not isinstance(version, str | int | float | None):
        raise UsageError(f"sw.step: version must be a text or a number, not {version!r}.")

    def mark(function: Function) -> Function:
        return _mark(function, "step", resized, batched, None if version is None else str(version))

    return mark if function is None else mark(function)


def source(function: Callable[[], _R]) -> Callable[[], _R]:
    """Marks a function without arguments as the source of a dataset's rows.

        @sw.source
        def orders():
            yield {"amount": 12.5, "churn": "no"}

        sw.build(orders, "out", label_column="churn")

    The function returns or yields rows, or returns a Beam `PTransform` that reads them. A dataset
    stores its name, never its code, and a refresh calls it again.

    Args:
        function: A function, lambda, `functools.partial` or callable object.

    Returns:
        A marked function, which can be called as before.
    """
    return _mark(function, "source", False, False, None)


def _mark(
    function: Function, role: Role, resized: bool, batched: bool, version: str | None
) -> Function:
    _check(function, role)
    remember_texts()

    # Without `updated=()`, a callable object's attributes would be copied onto the wrapper.
    @functools.wraps(function, updated=())
    def marked(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    home = frame.f_globals.get("__name__", "__main__") if frame else "__main__"
    module, qualname = _defined_as(function)
    name = f"{importable_name(module)}:{qualname}"
    setattr(marked, _ATTRIBUTE, Mark(role, resized, batched, version, name, home))
    _marked[name] = marked, module, globals_of(module).get("__spec__")
    return marked


def _check(function: object, role: Role) -> None:
    if isinstance(function, type):
        raise UsageError(
            f"sw.{role} cannot mark the class {function.__name__}. "
            f"Mark an instance: sw.{role}({function.__name__}(...))."
        )
    if not callable(function):
        fix = "Give options by name." if role == "step" else "Write a function that returns it."
        raise UsageError(f"sw.{role} marks a function, not a {type(function).__name__}. {fix}")
    name = _defined_as(function)[1]
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise UsageError(f"sw.{role} cannot mark {name}, which is async. Use a plain function.")
    try:
        inspect.signature(function, follow_wrapped=False).bind(*[None] * (role == "step"))
    except ValueError:  # Some built-in functions have no signature.
        pass
    except TypeError as error:
        arguments = "one argument, the row" if role == "step" else "no arguments"
        raise UsageError(
            f"A {role} is called with {arguments}, which does not suit {name}: {error}. "
            f"Give other arguments defaults, or use sw.{role}(functools.partial(...))."
        ) from None


def _defined_as(function: Any) -> tuple[str, str]:
    """The module and qualified name. A part in angle brackets says that it cannot be imported."""
    if isinstance(function, functools.partial):
        module, qualname = _defined_as(function.func)
        return module, f"{qualname}.<partial>"
    if mark_of(function) and hasattr(function, "__wrapped__"):
        return _defined_as(function.__wrapped__)
    if not hasattr(function, "__qualname__"):
        return type(function).__module__, f"{type(function).__qualname__}.<instance>"
    suffix = ".<method>" if inspect.ismethod(function) else ""
    return getattr(function, "__module__", None) or "__main__", function.__qualname__ + suffix


def mark_of(function: object) -> Mark | None:
    mark = inspect.getattr_static(function, _ATTRIBUTE, None)
    return mark if isinstance(mark, Mark) else None


def importable_name(module: str) -> str:
    """The name under which another process can import a module, which may be a script."""
    if module not in ("__main__", "__mp_main__"):
        return module
    namespace = globals_of(module)
    if (tree := module_tree(namespace)) is None:
        return "__main__"
    if not any(map(is_main_guard, tree.body)) and unguarded_line(tree) is None:
        # Its text would pass for a module's, so its name must keep it from being imported.
        return "__main__"
    if (spec := namespace.get("__spec__")) is not None:
        return str(spec.name)
    file = Path(namespace["__file__"])
    return file.stem if re.fullmatch(r"[\w-]+\.py", file.name) else "__main__"


def name_of(given: str | Function) -> str:
    """The "module:qualname" that a dataset stores for a function."""
    if isinstance(given, str) and re.fullmatch(rf"{_MODULE}:{_PART}(?:\.{_PART})*", given):
        return given
    if not callable(given):
        raise UsageError(
            f"{given!r} does not name a function. Expected module:function, "
            "such as my_steps:drop_small for drop_small in my_steps.py."
        )
    if (mark := mark_of(given)) is None:
        module, qualname = _defined_as(given)
        return f"{importable_name(module)}:{qualname}"
    if find_loaded(mark.name) is not given:
        # After `small = sw.step(partial(crop, size=64))`, only the variable can be imported.
        for variable, value in globals_of(mark.home).copy().items():
            if value is given and not re.fullmatch(r"_+\d*", variable):  # a notebook's outputs
                return f"{importable_name(mark.home)}:{variable}"
    return mark.name


def find_marked(name: str) -> Function | None:
    """The function last marked under this name, unless its module has since been replaced."""
    if name not in _marked:
        return None
    function, module, spec = _marked[name]
    return function if spec is None or globals_of(module).get("__spec__") is spec else None


def find_loaded(name: str) -> Any:
    """What the name stands for in a module that is already loaded, or None. Runs no code."""
    module, _, qualname = name.partition(":")
    namespace: Mapping[str, Any] = globals_of(module)
    if module not in sys.modules and importable_name("__main__") == module:
        namespace = globals_of("__main__")
    first, *rest = qualname.split(".")
    found = namespace.get(first)
    for part in rest:
        found = inspect.getattr_static(found, part, None)
    return found.__func__ if isinstance(found, staticmethod) else found
