"""Tells the user's own code from libraries and from Shardwright."""

import functools
import os
import sys
import sysconfig
import traceback
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

OUR_PACKAGES = ("shardwright", "shardwright_transforms")


@functools.cache
def is_installed(path: str) -> bool:
    """Whether a path lies in the standard library or among installed packages."""
    paths = Path(path), Path(path).resolve()
    return any(
        {"site-packages", "dist-packages"} & set(each.parts)
        or each.is_relative_to(sysconfig.get_path("stdlib"))
        for each in paths
    )


def package_of(module_name: object) -> str:
    return str(module_name).partition(".")[0]


def is_own(namespace: Mapping[str, Any]) -> bool:
    """Whether these are the globals of a module, script or notebook that the user wrote."""
    name, file = namespace.get("__name__"), namespace.get("__file__")
    if package_of(name) in OUR_PACKAGES:
        return False
    if isinstance(file, str):
        return not (file.endswith((".so", ".pyd")) or is_installed(file))
    if (spec := namespace.get("__spec__")) is not None:  # built in, or a namespace package
        return any(not is_installed(folder) for folder in spec.submodule_search_locations or ())
    return name == "__main__" or name not in sys.modules


def own_modules() -> list[ModuleType]:
    # Subclasses of `ModuleType` are left out: reading a lazy module's globals would import it.
    return [
        module
        for name, module in sys.modules.copy().items()
        if type(module) is ModuleType and vars(module).get("__name__") == name
        if is_own(vars(module))
    ]


def users_traceback(error: BaseException) -> str:
    """The traceback from the user's first frame on, without any frame of ours."""
    report = traceback.TracebackException.from_exception(error)
    _trim(report)
    return "".join(report.format()).rstrip()


def _trim(report: traceback.TracebackException) -> None:
    ours = tuple(
        folder + os.sep
        for name in OUR_PACKAGES
        for folder in getattr(sys.modules.get(name), "__path__", ())
    )
    frames = [
        frame
        for frame in report.stack
        if not frame.filename.startswith((*ours, "<frozen importlib"))
        # A marked function's wrapper is sent to workers with the path that it had on the driver.
        if not frame.filename.endswith(os.path.join("_model", "functions", "marks.py"))
    ]
    first = next((i for i, frame in enumerate(frames) if not is_installed(frame.filename)), 0)
    report.stack[:] = frames[first:]
    for linked in (report.__cause__, report.__context__, *(report.exceptions or ())):
        if linked is not None:
            _trim(linked)
