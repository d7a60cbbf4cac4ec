"""The names of the splits that `--folds` makes."""

import re
from collections.abc import Iterable


def fold_name(number: int) -> str:
    return f"fold{number}"


def folds_among(splits: Iterable[str]) -> list[str]:
    return [name for name in splits if re.fullmatch("fold[1-9][0-9]*", name)]
