"""Telling rows from other data in memory, and calling a source function."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..._errors import ShardwrightError
from ..._model.functions import UserFunction
from .cells import fields_of

_SAMPLE = 100


def are_rows(value: Any) -> bool:
    """Whether it is an iterable of rows, rather than arrays or a whole table."""
    if isinstance(value, list | tuple):
        is_row = [fields_of(each) is not None for each in value[:_SAMPLE]]
        return any(is_row) if isinstance(value, list) else all(is_row) and bool(value)
    whole = ("__array__", "__arrow_c_stream__", "row_splits", "with_format")
    if isinstance(value, Mapping | range | bytes | str) or any(
        hasattr(type(value), n) for n in whole
    ):
        return False
    return isinstance(value, Iterable)


def call(function: UserFunction) -> Any:
    """What the function returns. An error in it, even while it yields, shows its own traceback."""
    try:
        result = function.load()()
    except Exception as error:
        raise function.failure(error, "") from None
    if result is None:
        raise ShardwrightError(f"The source {function.name} returned None. Return or yield rows.")
    return _guarded(result, function) if are_rows(result) or _is_empty(result) else result


def _is_empty(value: Any) -> bool:
    return isinstance(value, list) and not value


def _guarded(rows: Iterable[Any], function: UserFunction) -> Iterator[Any]:
    try:
        yield from rows
    except Exception as error:
        raise function.failure(error, "") from None
