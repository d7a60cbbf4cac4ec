"""Sizes, shares and limits, as people write them."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .fields import as_names, as_pairs

Shares = dict[str, int | float | str]  # a whole count, a fraction, or "rest"

_SPLIT_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_]{0,63}")
_SPLIT_ALIASES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}
# Words that say nothing beside a split's name, as in `Test Data`.
_FILLER = r"(?:data|set|split|subset|images?|imgs?|photos|pics|pictures|files|folder|dir|samples)"
_JOINED = re.compile(rf"{_FILLER}*({'|'.join(_SPLIT_ALIASES)}){_FILLER}*")
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


@dataclass(frozen=True)
class Limit:
    """`5%`, a fraction below 1, or a count."""

    value: float
    relative: bool

    @classmethod
    def parse(cls, text: str) -> "Limit":
        match = re.fullmatch(r"([0-9]*\.?[0-9]+) *(%?)", text.strip())
        if match and match[2] and float(match[1]) <= 100:
            return cls(float(match[1]) / 100, True)
        if match and not match[2] and (match[1].isdigit() or float(match[1]) <= 1):
            return cls(float(match[1]), not match[1].isdigit())
        raise ValueError("give a share such as 5%, or a whole count")

    def allows(self, count: int, total: int) -> bool:
        return count <= (self.value * total + 1e-9 if self.relative else self.value)


def standard_split(name: str) -> str | None:
    """`train`, `validation` or `test`, when the name is a usual spelling of one."""
    return _SPLIT_ALIASES.get(name.strip().lower())


def split_and_affix(name: str) -> tuple[str, str] | None:
    """The one split that a name mentions, and its other words: `seg_train` gives (train, seg).

    Numbers and words such as `set` are left out, so `Train Set 2017` has the affix "".
    """
    splits, others = [], []
    for word in map(str.lower, _WORDS.findall(name)):
        if joined := _JOINED.fullmatch(word):
            splits.append(_SPLIT_ALIASES[joined[1]])
        elif not re.fullmatch(f"{_FILLER}+", word):
            others.append(word)
    return (splits[0], " ".join(others)) if len(set(splits)) == 1 else None


def everyday_splits(names: Iterable[str]) -> dict[str, str]:
    """The split that each name stands for, among sibling folders or the values of a column.

    Names such as `training_set`, `val2017` and `seg_test` count only when they name different
    splits in the same way, one name each. So `train station` and `test tube` are no splits.
    """
    parts = {name: part for name in sorted(set(names)) if (part := split_and_affix(name))}
    standard = {name: split for name in parts if (split := standard_split(name))}
    by_affix: dict[str, dict[str, str]] = {}
    for name, (split, affix) in parts.items():
        by_affix.setdefault(affix, {})[name] = split
    families = [family for family in by_affix.values() if len(set(family.values())) > 1]
    if len(families) != 1:
        return standard
    found = standard | families[0]
    counts = Counter(found.values())
    return found if all(counts[found[n]] == 1 for n in found.keys() - standard) else standard


def split_name(name: str) -> str:
    """The name that a split goes by. It becomes part of file names."""
    if not _SPLIT_NAME.fullmatch(name) or name.lower() == "all":
        raise ValueError(f"{name!r} cannot name a split: use letters, digits and _, but not 'all'")
    return standard_split(name) or name


def fold_name(number: int) -> str:
    return f"fold{number}"


def folds_among(splits: Iterable[str]) -> list[str]:
    return [name for name in splits if re.fullmatch("fold[1-9][0-9]*", name)]


def as_size(value: Any) -> Any:
    if isinstance(value, str):
        if not re.fullmatch(r"[0-9]+([xX][0-9]+)?", value.strip()):
            raise ValueError("give one number such as 224, or HEIGHTxWIDTH such as 240x320")
        sides = [int(side) for side in value.lower().split("x")]
        return sides[0], sides[-1]
    return (value, value) if isinstance(value, int) else value


def as_range(value: Any) -> Any:
    if value is None or (isinstance(value, str) and value == "auto"):
        return value
    try:
        low, high = map(float, value.split(":") if isinstance(value, str) else value)
    except (TypeError, ValueError):
        raise ValueError("give LOW:HIGH such as 0:4095, or auto") from None
    if not (low < high and math.isfinite(high - low)):
        raise ValueError("give finite numbers, with LOW less than HIGH")
    return low, high


def as_bytes(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"([0-9]*\.?[0-9]+) *([kmgt]?)(i?)b?", value.strip().lower())
    if not match:
        raise ValueError("give a size such as 200MB or 1GiB")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** _UNITS[match[2]])


def as_shares(value: Any) -> Any:
    if value is None or (isinstance(value, str) and value.strip().lower() == "none"):
        return value and "none"
    pairs = as_pairs(value)
    if not isinstance(pairs, dict) or not pairs:
        raise ValueError("give shares such as train=0.8,validation=0.1,test=0.1, or none")
    shares = {split_name(str(name)): _share(share) for name, share in pairs.items()}
    if len(shares) < len(pairs):
        raise ValueError("two of these names mean the same split")
    if list(shares.values()).count("rest") > 1:
        raise ValueError("only one split can take the rest")
    fractions = sum(share for share in shares.values() if isinstance(share, float))
    open_ended = "rest" in shares.values() or "train" not in shares
    only_fractions = all(isinstance(share, float) for share in shares.values())
    whole = math.isclose(fractions, 1, abs_tol=1e-6)
    if (fractions > 1 and not whole) or (only_fractions and not open_ended and not whole):
        raise ValueError(f"the fractions add up to {fractions:g}; make it 1, or use train=rest")
    if whole and not only_fractions:
        raise ValueError("the fractions add up to 1, which leaves nothing for the other splits")
    return shares if whole or not open_ended or "rest" in shares.values() else _with_rest(shares)


def as_borders(value: Any) -> Any:
    """`validation=A,test=B` as a dict. Bare values are those of these two, or of `test`."""
    if value is None:
        return None
    if not isinstance(value, dict):
        items = as_names(value) if isinstance(value, str | list | tuple) else [value]
        texts = list(map(str, items))
        if 0 < len(texts) < 3 and not any("=" in text for text in texts):
            value = dict(zip(("validation", "test")[-len(texts) :], texts, strict=True))
        else:
            value = as_pairs(texts)
    borders = {split_name(str(name)): str(border) for name, border in value.items()}
    if not borders or "train" in borders or "" in borders.values() or len(borders) < len(value):
        raise ValueError("say where each split after train begins, as in test=2024-06-01")
    return borders


def _with_rest(shares: Shares) -> Shares:
    return {"train": "rest", **shares}


def _share(value: Any) -> int | float | str:
    text = str(value).strip().lower()
    if text == "rest":
        return text
    try:
        limit = Limit.parse(text)
    except ValueError:
        raise ValueError(f"{value!r} is not a fraction, a whole count or rest") from None
    return limit.value if limit.relative else int(limit.value)
