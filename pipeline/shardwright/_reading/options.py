"""The keywords of `load`, checked."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from shardwright_transforms._errors import UsageError
from shardwright_transforms._model.box_formats import BoxFormat

USUAL_BOX_FORMAT = "rel_yxyx"

Size = int | str | Sequence[int]
Caching = bool | Literal["auto"]


@dataclass(frozen=True)
class LoadOptions:
    """What `load` was asked for. `epochs` is None for ever, and `shard` is (index, count)."""

    split: str | None = None
    batch_size: int | None = None
    shuffle: bool = False
    seed: int | None = 0
    epochs: int | None = 1
    drop_remainder: bool = False
    one_hot: bool | None = None
    scale: bool = False
    size: tuple[int, int] | None = None
    shard: tuple[int, int] = (0, 1)
    as_dict: bool = False
    ragged: bool = False
    box_format: str = USUAL_BOX_FORMAT
    cache: Caching = False


def as_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise UsageError(f"{name}={value!r} is not valid. Give True or False.")
    return bool(value)


def as_caching(value: Any) -> Caching:
    if isinstance(value, str) and value == "auto":
        return "auto"
    if not isinstance(value, bool | np.bool_):
        raise UsageError(f"cache={value!r} is not valid. Give True, False or 'auto'.")
    return bool(value)


def as_batch_size(value: Any) -> int | None:
    if value is not None and not _is_whole(value, 1):
        raise UsageError(
            f"batch_size={value!r} is not valid. Give a whole number from 1, "
            "or None for single examples."
        )
    return None if value is None else int(value)


def as_seed(value: Any) -> int | None:
    if value is not None and not _is_whole(value, -(2**63)):
        raise UsageError(
            f"seed={value!r} is not valid. Give a whole number of 64 bits, "
            "or None for a new order in each run."
        )
    return None if value is None else int(value)


def as_epochs(value: Any) -> int | None:
    if isinstance(value, bool | np.bool_):
        return None if value else 1
    if not _is_whole(value, 1):
        raise UsageError(
            f"repeat={value!r} is not valid. Give a number of epochs from 1, or True for no end."
        )
    return int(value)


def as_size(value: Any) -> tuple[int, int] | None:
    if value is None:
        return None
    sides = [value, value]
    if isinstance(value, str) and (match := re.fullmatch(r"([0-9]{1,9})(?:x([0-9]{1,9}))?", value)):
        sides = [int(match[1]), int(match[2] or match[1])]
    elif isinstance(value, tuple | list):
        sides = list(value)
    if len(sides) != 2 or not all(_is_whole(side, 1, 65500) for side in sides):
        raise UsageError(
            f"size={value!r} is not valid. Give one side or (height, width), from 1 to 65,500."
        )
    return int(sides[0]), int(sides[1])


def as_box_format(value: Any) -> str:
    if not isinstance(value, str) or value not in get_args(BoxFormat):
        names = ", ".join(get_args(BoxFormat))
        raise UsageError(f"box_format={value!r} is not valid. Give one of: {names}.")
    return value


def as_shard(value: Any) -> tuple[int, int]:
    if value is None:
        return 0, 1
    pair = isinstance(value, tuple | list) and len(value) == 2
    if not (pair and _is_whole(value[1], 1) and _is_whole(value[0], 0, value[1] - 1)):
        raise UsageError(
            f"shard={value!r} is not valid. Give (index, count), with the index from 0 to "
            "count - 1: the first of four workers is (0, 4)."
        )
    return int(value[0]), int(value[1])


def _is_whole(value: Any, least: int, most: int = 2**63 - 1) -> bool:
    try:
        return not isinstance(value, bool) and least <= operator.index(value) <= most
    except TypeError:
        return False
