"""Turns a function or its name into something that can be stored, compared and sent to workers."""

import os
import sys
import threading
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

from ..._errors import ShardwrightError, UsageError
from .identity import identify
from .importing import find, how_to_mark, search_path
from .marks import Function, Role, mark_of, name_of
from .ownership import is_installed, users_traceback

# The functions that this process has resolved or loaded, by the key of their `_Shipment`.
_loaded: dict[str, Function] = {}
_lock = threading.RLock()


@dataclass(frozen=True)
class _Shipment:
    """What another process needs in order to load a function."""

    key: str
    role: Role
    payload: bytes | None
    problem: str  # why there is no payload
    folders: tuple[str, ...]
    never_from: tuple[str, ...]


@dataclass(frozen=True)
class UserFunction:
    """A marked function. Unlike the function itself, this can always be pickled."""

    name: str
    identity: str
    resized: bool
    batched: bool
    _shipment: _Shipment = field(repr=False, compare=False)

    def load(self) -> Function:
        """The function itself where it was resolved, and one copy in each other process."""
        key = self._shipment.key
        if key not in _loaded:
            with _lock:
                if key not in _loaded:
                    _loaded[key] = self._unpack()
        return _loaded[key]

    def failure(self, error: BaseException, example: str) -> ShardwrightError:
        """The error to show when the function has raised `error` on an example."""
        place = f" on {example}" if example else ""
        return ShardwrightError(
            f"The {self._shipment.role} {self.name} failed{place}:\n{users_traceback(error)}"
        )

    def _unpack(self) -> Function:
        from . import pickling

        shipment = self._shipment
        problem = shipment.problem
        with search_path(shipment.never_from, shipment.folders):
            if shipment.payload is not None:
                try:
                    return pickling.loads(shipment.payload)
                except Exception as error:
                    problem = f"{type(error).__name__}: {error}"
            try:
                function = cast(Function, find(self.name, shipment.role, shipment.never_from))
                if (mark := mark_of(function)) and identify(function, mark)[0] == self.identity:
                    return function
                reason = "The code that the worker finds under that name is not the same."
            except UsageError as error:
                reason = str(error)
        raise ShardwrightError(
            f"A worker cannot load the {shipment.role} {self.name}. It could not be sent by "
            f"pickling ({problem}), nor imported there. Create what cannot be pickled inside the "
            f"function, or install its module on the workers.\n{reason}"
        )


def resolve(given: str | Function, role: Role, *, never_from: Sequence[str] = ()) -> UserFunction:
    """Checks that a function is marked for the role. A name is imported, but not `never_from`."""
    name = name_of(given)
    never_from = tuple(map(os.fspath, never_from))
    with search_path(never_from):
        from . import pickling

        function = cast(Function, find(name, role, never_from)) if isinstance(given, str) else given
        if (mark := mark_of(function)) is None:
            raise UsageError(f"{name} is not marked as a {role}. {how_to_mark(role)}")
        if mark.role != role:
            raise UsageError(
                f"{name} is marked as a {mark.role}, not a {role}. {how_to_mark(role)}"
            )
        identity, imported = identify(function, mark)
        folders = tuple(os.path.abspath(each) for each in sys.path if not is_installed(each))
        try:
            payload, problem = pickling.dumps(function, imported), ""
        except Exception as error:
            payload, problem = None, f"{type(error).__name__}: {error}"
    key = uuid.uuid4().hex
    _loaded[key] = function
    never_from = tuple(map(os.path.abspath, never_from))
    shipment = _Shipment(key, role, payload, problem, folders, never_from)
    return UserFunction(name, identity, mark.resized, mark.batched, shipment)
