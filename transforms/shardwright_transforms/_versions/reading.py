"""Finding a split in a version, and reading its examples in order."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from numpy.typing import NDArray

from .._errors import DataError, UsageError
from .._model.manifest import Shard, Split
from .._model.recipe.amounts import folds_among
from .._records.files import read_file
from . import Version

RESTORE = "Restore the version from a copy, or build it again."


def find_split(version: Version, name: str | None) -> str:
    names = list(version.manifest.splits)
    if name is None:
        name = names[0] if len(names) == 1 else "train"
    if name not in names:
        listed = ", ".join(map(repr, names))
        folds = folds_among(names) if name == "train" else []
        hint = f" To train on some folds, name them as in {'+'.join(folds[1:])!r}." * bool(folds)
        raise UsageError(f"{version.folder} has no split {name!r}. It has {listed}.{hint}")
    return name


def streams_of(version: Version, split: Split) -> list[tuple[Shard, ...]]:
    """The split's aligned shards, each group in the order of the schema's streams."""
    order = {name: number for number, name in enumerate(version.manifest.schema._streams)}
    return [tuple(sorted(group, key=lambda s: order[s.stream])) for group in split._aligned()]


def missing(path: str) -> DataError:
    return DataError(f"{path} is missing. {RESTORE}")


def read_examples(
    version: Version, shards: Sequence[Shard], start: int = 0, stop: int | None = None
) -> Iterator[dict[str, NDArray[Any]]]:
    """The decoded examples of one group of `streams_of`."""
    streams = [shard_payloads(version, shard) for shard in shards]
    # Reading on to the end is what finds a file with too many records.
    stop = None if stop == shards[0].examples else stop
    for record, payloads in islice(enumerate(zip(*streams, strict=True)), start, stop):
        yield decode_example(version, payloads, shards[0], record)


def decode_example(
    version: Version, payloads: Sequence[bytes], shard: Shard, record: int
) -> dict[str, NDArray[Any]]:
    try:
        return version.manifest.schema._decode(payloads)
    except DataError as error:
        raise DataError(f"{version.path(shard.file)}, record {record}: {error}") from None


def shard_payloads(version: Version, shard: Shard) -> Iterator[bytes]:
    path, count = version.path(shard.file), 0
    try:
        for batch in read_file(path):
            count += len(batch)
            if count > shard.examples:
                break
            yield from batch
    except FileNotFoundError:
        raise missing(path) from None
    if count != shard.examples:
        found = "more" if count > shard.examples else f"{count:,}"
        raise DataError(
            f"{path} should hold {shard.examples:,} records, but holds {found}. {RESTORE}"
        )
