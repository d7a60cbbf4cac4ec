"""Pickles a function together with the user's code, for workers that cannot import that code."""

import functools
import io
import marshal
import sys
import threading
from collections.abc import Sequence
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

from .marks import Function
from .ownership import is_own, own_modules
from .texts import globals_of

_CACHED_FUNCTION = type(functools.cache(len))
_lock = threading.Lock()


def dumps(function: Function, imported: Sequence[ModuleType]) -> bytes:
    """`imported` are the modules that the function imports in its body."""
    with _lock:
        registered = cloudpickle.list_registry_pickle_by_value()
        added = [module for module in own_modules() if module.__name__ not in registered]
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        try:
            payload = io.BytesIO()
            _Pickler(payload).dump((function, list(imported)))
            return payload.getvalue()
        finally:
            for module in added:
                cloudpickle.unregister_pickle_by_value(module)


def loads(payload: bytes) -> Function:
    function: Function
    function, imported = cloudpickle.loads(payload)
    for module in imported:
        # A module without a spec came with an earlier payload, and may be out of date.
        if globals_of(module.__name__).get("__spec__") is None:
            sys.modules[module.__name__] = module
    return function


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) is ModuleType and is_own(vars(value)):
            # Members are set after the module is made, so that modules may refer to each other.
            skipped = ("__builtins__", "__loader__", "__spec__")
            members = {name: each for name, each in vars(value).items() if name not in skipped}
            if "__path__" in members:
                members["__path__"] = list(members["__path__"])
            return ModuleType, (value.__name__,), members
        if type(value) is CodeType:  # cloudpickle leaves out the file's name, which tracebacks need
            return marshal.loads, (marshal.dumps(value),)
        if type(value) is _CACHED_FUNCTION and is_own(globals_of(value.__module__)):
            # Left to itself, it is pickled by name.
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _cached(function: Function, parameters: dict[str, Any]) -> Function:
    cached: Function = functools.lru_cache(**parameters)(function)
    return cached
