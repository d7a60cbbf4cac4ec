"""Calling the user's steps."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np

from .._errors import BadInput, DataError
from .._model.functions import UserFunction
from .._model.references import PIECE_MARK
from .examples import Example, Row
from .value_types import DATE

# A frame's index counts from here, so that one which was reset cannot pass for ours.
_FIRST_INDEX = 1_000_000_000


def run_steps(
    steps: Sequence[UserFunction], examples: list[Example], dtypes: Mapping[str, str]
) -> list[Example]:
    """What becomes of the examples, in order. Rejected and filtered ones stay in the list."""
    for step in steps:
        alive = [example for example in examples if example.is_alive]
        results = iter(
            _by_frame(step, alive, dtypes) if step.batched else [_by_row(step, e) for e in alive]
        )
        examples = [
            each
            for example in examples
            for each in (_outcomes(step, example, next(results)) if example.is_alive else [example])
        ]
    return examples


Result = Row | list[Row] | BadInput


def _outcomes(step: UserFunction, example: Example, result: Result) -> Iterator[Example]:
    if isinstance(result, BadInput):
        yield replace(example, reject=result)
    elif isinstance(result, dict):
        example.row = result
        yield example
    elif not result:
        yield replace(example, filtered_by=step.name)
    else:
        name, piece = (
            (f"{example.name}.", f"{example.piece}.")
            if example.piece
            else (example.name + PIECE_MARK, "")
        )
        for number, row in enumerate(result):
            yield replace(example, row=row, name=f"{name}{number}", piece=f"{piece}{number}")


def _by_row(step: UserFunction, example: Example) -> Result:
    function = step.load()
    try:
        result = function(dict(example.row))
        if isinstance(result, Mapping):
            return dict(result)
        if isinstance(result, list | tuple | Iterator):
            # Each is copied at once, since a generator may yield one dict over and over.
            result = [_copied(each) if isinstance(each, Mapping) else each for each in result]
    except BadInput as error:
        return BadInput(error.reason, error.detail)
    except (Exception, SystemExit) as error:
        raise step.failure(error, example.name) from None
    if result is None:
        return []
    if isinstance(result, list) and all(isinstance(each, dict) for each in result):
        return result
    found = next(r for r in result if not isinstance(r, dict)) if type(result) is list else result
    raise DataError(
        f"The step {step.name} gave {type(found).__name__!r} for {example.name}. Return the row "
        "as a dict, None to leave it out, or a list of rows."
    )


def _by_frame(
    step: UserFunction, examples: list[Example], dtypes: Mapping[str, str]
) -> list[Result]:
    import pandas as pd

    if not examples:
        return []
    function, index = step.load(), range(_FIRST_INDEX, _FIRST_INDEX + len(examples))
    rows = [_copied(each.row) for each in examples]  # since they may be given again, below
    columns = {
        name: _series([row.get(name) for row in rows], index, dtypes.get(name, ""))
        for name in dict.fromkeys(name for row in rows for name in row)
    }
    try:
        frame = function(pd.DataFrame(columns))
    except BadInput as error:
        if len(examples) == 1:
            return [BadInput(error.reason, error.detail)]
        half = len(examples) // 2  # find out which rows it meant
        return _by_frame(step, examples[:half], dtypes) + _by_frame(step, examples[half:], dtypes)
    except (Exception, SystemExit) as error:
        more = f" or one of {len(examples) - 1:,} others" if len(examples) > 1 else ""
        raise step.failure(error, examples[0].name + more) from None
    if not isinstance(frame, pd.DataFrame) or not frame.index.isin(index).all():
        raise DataError(
            f"The step {step.name} has to return a DataFrame with the index that it was given, "
            "which says what example each row is. Filter, assign, join or explode, but leave out "
            "reset_index and merge."
        )
    made = defaultdict(list)
    for key, row in zip(frame.index, _rows(frame), strict=True):
        made[key].append(row)
    return [made[key][0] if len(made[key]) == 1 else [*map(_copied, made[key])] for key in index]


def _copied(row: Mapping[str, Any]) -> Row:
    """Tiles may overlap in memory, and a later step may write to each."""
    return {k: copy(v) if isinstance(v, np.ndarray | list) else v for k, v in row.items()}


def _series(values: list[Any], index: range, dtype: str) -> Any:
    import pandas as pd

    kinds = set(map(type, values))
    if dtype == DATE and all(each is None or isinstance(each, datetime) for each in values):
        return pd.Series(values, index, "datetime64[us, UTC]")
    if kinds == {type(None)} and ("int" in dtype or "float" in dtype):
        return pd.Series(None, index, "float64")  # so that arithmetic works on a batch of gaps
    if kinds == {int, type(None)}:  # pandas would make floats of them, and round the large ones
        return pd.Series(pd.array(values), index)
    is_plain = kinds <= {int, float, bool, str, type(None)}
    return pd.Series(values, index, None if is_plain else object)


def _rows(frame: Any) -> Iterable[Row]:
    """With None for whatever pandas calls missing."""
    rows: list[Row] = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return rows if frame.shape[1] else [{} for _ in frame.index]
