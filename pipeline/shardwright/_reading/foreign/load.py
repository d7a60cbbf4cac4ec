"""`load` for anyone's files: one set of them, or several that are aligned."""

import os
import re
import warnings
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

from shardwright_transforms._errors import DataError, UsageError
from shardwright_transforms._foreign.finding import File, find, some
from shardwright_transforms._foreign.inference import infer
from shardwright_transforms._model.schema import Schema

from ..dataset import as_path
from ..options import LoadOptions
from ..shares import AlignedFiles
from ..stream import Parser, read_dataset
from .parsers import given_parser, layout_parser, pictured, zipped
from .scanning import scan

Counts = dict[File, int]


def load_files(path: Any, schema: Any, options: LoadOptions) -> Any:
    aligned = isinstance(path, tuple) or (
        isinstance(path, list) and any(isinstance(each, list | tuple) for each in path)
    )
    if aligned and not path:
        raise UsageError("() names no files. Give a file, a folder, a glob or a list of them.")
    sets = [_files(each, options.split) for each in (path if aligned else [path])]
    if isinstance(schema, Schema) and schema.record == "tensor":
        if len(schema) != len(sets):
            raise UsageError(
                f"The schema has {len(schema)} features, each in files of its own, but the path "
                f"has {len(sets)} sets of files. Give a tuple with one set for each feature."
            )
        counts, parser = [_count(files) for files in sets], given_parser(schema, options)
    else:
        schemas = _one_each(schema, len(sets))
        counts, parser = _read_sets(sets, schemas, options)
    totals = [sum(each.values()) for each in counts]
    if len(set(totals)) > 1:
        pairs = zip(sets, totals, strict=True)
        held = " and ".join(f"{n:,} in {some(f.name for f in files)}" for files, n in pairs)
        raise DataError(
            f"The sets of files are not aligned: their records number {held}. "
            "To read files one after another, give a list instead of a tuple."
        )
    return read_dataset(list(_segments(counts)), None, parser, options)


def _one_each(schema: Any, sets: int) -> Sequence[Any]:
    if sets == 1 or schema is None:
        return [schema] * sets
    if not isinstance(schema, tuple | list) or len(schema) != sets:
        raise UsageError(
            f"There are {sets} sets of files, so give schema= a tuple of {sets} schemas. "
            "None stands for one to infer."
        )
    return schema


def _read_sets(
    sets: list[list[File]], schemas: Sequence[Any], options: LoadOptions
) -> tuple[list[Counts], Parser]:
    counts, makers = [], []
    for files, schema in zip(sets, schemas, strict=True):
        if schema is not None:
            counts.append(_count(files))
            makers.append((given_parser, schema))
            continue
        found = scan(files)
        if found.problems:
            raise DataError(f"{found.problems[0]}. Restore the file, or leave it out.")
        if len(found.groups) > 1:
            raise UsageError(
                f"These files hold different things: {'; '.join(g.name for g in found.groups)}. "
                "Name one set with a glob, or give a tuple of sets to zip them."
            )
        group = found.groups[0]
        layout = infer(group.survey)
        if group.survey.record == "mixed" or layout.unreadable or group.survey.overflowed:
            raise DataError(f"{' '.join(group.warnings())} Give schema= with what to read.")
        if group.survey.records < group.examples:
            warnings.warn(
                f"The schema was inferred from {group.survey.records:,} of {group.examples:,} "
                "records, so a rare key may be missing. Give schema= to be sure.",
                stacklevel=4,
            )
        counts.append({file: group.counts[file] for file in files})
        makers.append((layout_parser, layout))  # type: ignore[arg-type]
    shares = pictured([what for _, what in makers], options)
    parsers = [make(what, share) for (make, what), share in zip(makers, shares, strict=True)]
    return counts, parsers[0] if len(parsers) == 1 else zipped(parsers)


def _files(paths: Any, split: str | None) -> list[File]:
    files = []
    for path in paths if isinstance(paths, list | tuple) else [paths]:
        found = find(as_path(path))
        if found.gaps and split is None:
            raise _incomplete(found.gaps[0])
        if split is not None:
            word = re.compile(rf"(?<![a-z]){re.escape(str(split))}(?![a-z])", re.IGNORECASE)
            if gap := next((gap for gap in found.gaps if word.search(gap.split("*")[0])), None):
                raise _incomplete(gap)
            names = some(dict.fromkeys(file.family for file in found.files))
            found.files = [file for file in found.files if word.search(file.name)]
            if not found.files:
                raise UsageError(
                    f"No file in {os.fspath(path)} has {split!r} in its name. It has {names}. "
                    "Leave out the split to read them all."
                )
        files += found.files
    if not files:
        raise UsageError("[] names no files. Give a file, a folder, a glob or a list of them.")
    if len({file.path for file in files}) < len(files):
        raise UsageError(f"{paths!r} names a file twice. Name each once, and use repeat=.")
    return files


def _incomplete(gap: str) -> DataError:
    return DataError(f"{gap}. Restore the series, or give a list of the files to read.")


def _count(files: list[File]) -> Counts:
    return {file: sum(map(len, file.batches())) for file in files}


def _segments(sets: list[Counts]) -> Iterator[AlignedFiles]:
    """The sets cut wherever any of them starts a file, so that they need not be sharded alike."""
    files = [list(counts) for counts in sets]
    starts = [[0, *accumulate(counts.values())] for counts in sets]
    cuts = sorted({start for each in starts for start in each})
    for first, stop in pairwise(cuts if len(cuts) > 1 else [0, 0]):
        places = [min(bisect_right(each, first), len(each) - 1) - 1 for each in starts]
        chosen = [each[place] for each, place in zip(files, places, strict=True)]
        pairs = zip(chosen, sets, strict=True)
        yield AlignedFiles(
            tuple(file.path for file in chosen),
            stop - first,
            sum(file.size * (stop - first) // max(1, counts[file]) for file, counts in pairs),
            tuple(first - each[place] for each, place in zip(starts, places, strict=True)),
            tuple(file.compression for file in chosen),
        )
