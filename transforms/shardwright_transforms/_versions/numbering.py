"""The record of the numbers that have been used, which outlasts the versions' folders.

It is in the marker file, as lines such as `v0003` after the note.
"""

import os
import re
from contextlib import suppress

from .. import _storage as storage
from . import MARKER

NOTE = b"This folder is a Shardwright dataset. Runs take their lock on this file.\n"

_LINE = re.compile(rb"^v([0-9]{4,18})$", re.MULTILINE)


def highest_used(dataset: str) -> int:
    try:
        data = storage.read(storage.join(dataset, MARKER))
    except (FileNotFoundError, NotADirectoryError, PermissionError):  # SMB bars a locked file
        return 0
    return max(map(int, _LINE.findall(data)), default=0)


def next_number(dataset: str, newest: int) -> int:
    return max(newest, highest_used(dataset)) + 1


def record_used(dataset: str, number: int) -> None:
    if number <= highest_used(dataset):
        return
    marker, line = storage.join(dataset, MARKER), b"v%04d\n" % number
    if storage.is_remote(dataset):
        storage.write(marker, NOTE + line)
        return
    # The lock is on this very file, so it is never replaced. After a full disk, the next run
    # records the number.
    with suppress(OSError), open(marker, "ab") as file:
        file.write(line)
        file.flush()
        os.fsync(file.fileno())
