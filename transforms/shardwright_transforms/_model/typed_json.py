"""JSON for dataclasses, tuples, sets and counters, which come back as they were.

Unlike unpickling, reading builds only the classes that the reader names.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import chain
from typing import Any

import numpy as np

_PLAIN = frozenset({str, int, float, bool, type(None)})


def dumps(value: Any) -> bytes:
    return json.dumps(_tagged(value), separators=(",", ":")).encode()


def loads(data: bytes, classes: Iterable[type]) -> Any:
    builders: dict[str, Any] = {
        "tuple": tuple,
        "set": frozenset,
        "dict": lambda parts: dict(zip(*parts, strict=True)),
        "tuples": lambda parts: dict(zip(parts[0], map(tuple, parts[1]), strict=True)),
        "counter": lambda parts: Counter(dict(zip(*parts, strict=True))),
    }
    builders |= {kind.__name__: lambda fields, kind=kind: kind(*fields) for kind in classes}

    def build(tagged: dict[str, Any]) -> Any:
        [(tag, content)] = tagged.items()
        return builders[tag](content)

    return json.loads(data, object_hook=build)


def _tagged(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, np.generic):
        return value.item()
    if type(value) is dict and _are_plain_tuples(value.values()):  # most of a table's evidence
        return {"tuples": [_all(value), [*value.values()]]}
    if isinstance(value, dict):
        tag = "counter" if isinstance(value, Counter) else "dict"
        return {tag: [_all(value), _all(value.values())]}
    if isinstance(value, set | frozenset):
        return {"set": sorted(_all(value), key=repr)}
    if isinstance(value, list):
        return _all(value)
    return {type(value).__name__: _all(value if isinstance(value, tuple) else vars(value).values())}


def _are_plain_tuples(values: Collection[Any]) -> bool:
    are_tuples = {*map(type, values)} == {tuple}
    return are_tuples and _PLAIN.issuperset(map(type, chain.from_iterable(values)))


def _all(values: Iterable[Any]) -> list[Any]:
    return [each if type(each) in _PLAIN else _tagged(each) for each in values]
