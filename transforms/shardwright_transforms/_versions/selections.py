"""Parts of splits, as TFDS writes them: `fold1+fold2`, `train[:10%]`, `test[-100:]`, `all`."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._errors import UsageError
from .._model.manifest import Shard
from . import Version
from .reading import find_split, streams_of

_TERM = re.compile(r"([^\[\]]+?)(?:\[([^\[\]]*)\])?")
_BOUND = re.compile(r"(-?[0-9]+(?:_[0-9]+)*)(shard)?|(-?[0-9]*\.?[0-9]+)%|")


class Stretch(NamedTuple):
    """Consecutive examples of one group of `streams_of`."""

    split: str
    shards: tuple[Shard, ...]
    start: int
    stop: int

    @property
    def examples(self) -> int:
        return self.stop - self.start


def select(version: Version, text: str | None) -> list[Stretch]:
    """The examples that `text` names, in order. They are all labelled or all unlabelled."""
    splits = version.manifest.splits
    if not isinstance(text, str):
        text = find_split(version, text)
    terms = list(splits) if text == "all" else [term.strip() for term in text.split("+")]
    stretches = [each for term in terms for each in _stretches(version, term, text)]
    if not stretches:
        raise UsageError(f"The split {text!r} of {version.folder} has no examples. Widen it.")
    if len({splits[each.split].labelled for each in stretches}) > 1:
        raise UsageError(f"{text!r} joins labelled and unlabelled splits. Read them one by one.")
    return stretches


def _stretches(version: Version, term: str, text: str) -> Iterator[Stretch]:
    match = _TERM.fullmatch(term)
    if not match:
        raise _malformed(text)
    name = find_split(version, match[1])
    groups = streams_of(version, version.manifest.splits[name])
    sizes = [shards[0].examples for shards in groups]
    start, stop = (0, sum(sizes)) if match[2] is None else _range(match[2], sizes, text)
    for shards, size in zip(groups, sizes, strict=True):
        if max(start, 0) < min(stop, size):
            yield Stretch(name, shards, max(start, 0), min(stop, size))
        start, stop = start - size, stop - size


def _range(selector: str, sizes: Sequence[int], text: str) -> tuple[int, int]:
    """The first example that a slice takes, and the one after its last."""
    ends = [end.strip() for end in selector.split(":")]
    if len(ends) > 2 or not all(map(_BOUND.fullmatch, ends)) or not any(ends):
        raise _malformed(text)
    units = {unit for unit in ("%", "shard") for end in ends if end.endswith(unit)}
    if len(units) > 1 or (len(ends) == 1 and units != {"shard"}):
        raise _malformed(text)
    unit, total = min(units, default=""), sum(sizes)
    limit = {"%": 100, "shard": len(sizes), "": total}[unit]
    bounds = [float(end.removesuffix(unit)) if end else None for end in ends]
    if any(abs(bound or 0) > limit for bound in bounds):
        size = f"{len(sizes):,} shards" if unit == "shard" else f"{total:,} examples"
        raise UsageError(f"{text!r} reaches past the end of a split, which has {size}.")

    def position(bound: float) -> int:
        if unit == "shard":
            return sum(sizes[: int(bound)])
        count = round(bound * total / 100) if unit else int(bound)
        return count + total if count < 0 else count

    first, last = bounds[0] or 0, bounds[-1]
    if len(bounds) == 1:
        last = first + 1 or None
    return position(first), total if last is None else position(last)


def _malformed(text: str) -> UsageError:
    return UsageError(
        f"{text!r} names no split. Give a name such as 'train', a slice such as 'train[:10%]' or "
        "'train[100:200]', or several of those joined by +."
    )
