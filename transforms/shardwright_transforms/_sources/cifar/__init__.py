"""Recognising CIFAR's binary batches: records of one or two label bytes and 32x32 RGB pixels."""

import re

from ... import _storage as storage
from ..._errors import DataError
from ..._model.source import Setting, Source
from ..arrays import detect as detect_arrays
from ..arrays.naming import is_array_file
from ..listing import Glimpse

PIXEL_BYTES = 3 * 32 * 32

_PICKLED = re.compile(r"data_batch_\d+|test_batch|train|test")
_PICKLE_SIGN = re.compile(rb"\x80[\x02-\x05]")
_SAMPLE_RECORDS = 8
_MAX_FILES = 200


def detect(setting: Setting, seen: Glimpse) -> Source | None:
    files, names = setting.roots[0].files, [*seen.top_files, *seen.deeper_files]
    if setting.predicting and setting.previous and any(map(is_array_file, names)):
        return detect_arrays(setting, seen)
    batches = [name for name in names if is_batch(name)]
    declared = setting.recipe.source_type == "cifar" or bool(setting.previous)
    few = len(names) <= min(_MAX_FILES, 2 * len(batches) + 4)
    if declared or (few and batches and _are_batches([files.path(name) for name in batches])):
        from .source import CifarBatches

        return CifarBatches(setting)
    for name in names if len(names) <= 20 and not batches else ():
        is_named = _PICKLED.fullmatch(storage.basename(name))
        if is_named and _PICKLE_SIGN.match(storage.read(files.path(name), 0, 2)):
            raise DataError(
                f"{files.path(name)} is a pickle, as in CIFAR's Python version. Pickles are never "
                "loaded, because they can run code. Download the binary version, such as "
                "cifar-10-binary.tar.gz, and give that."
            )
    return None


def is_batch(name: str) -> bool:
    return name.lower().endswith(".bin")


def label_bytes(path: str) -> int | None:
    """1 in CIFAR-10 and 2 in CIFAR-100, by the file's size. None if neither fits."""
    found = storage.stat(path)
    for count, classes in ((1, 10), (2, 100)):
        record = count + PIXEL_BYTES
        if found and found.size and not found.size % record:
            labels = storage.read(path, 0, _SAMPLE_RECORDS * record)[count - 1 :: record]
            if max(labels) < classes:
                return count
    return None


def _are_batches(paths: list[str]) -> bool:
    """At least half, so that one which is cut off gets its own message."""
    return 2 * sum(label_bytes(path) is not None for path in paths) >= len(paths)
