"""Making a dataset's folder ours, and keeping other runs out of it."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .. import _storage as storage
from .._errors import DataError, UsageError
from .._storage.local import is_draft
from . import MARKER, STAGING, is_ours, is_version, published
from .commits import finish_commit
from .numbering import NOTE, highest_used, record_used

_HARMLESS = (".DS_Store", ".gitkeep", ".keep", "lost+found")


def check_target(dataset: str) -> None:
    if is_version(dataset) and is_ours(dataset):
        raise UsageError(
            f"{dataset} is one version, and versions never change. Give the dataset's folder, "
            f"{storage.parent(dataset)}."
        )
    if storage.stat(dataset) is not None:
        raise UsageError(f"{dataset} is a file. Give a new or empty folder as DATASET.")
    if not is_ours(dataset):
        names = (child.name for child in storage.children(dataset))
        if other := next((n for n in names if n not in _HARMLESS and not is_draft(n)), None):
            raise UsageError(
                f"{dataset} holds {other!r} and is not a Shardwright dataset, so nothing is "
                "written there. Give a new or empty folder as DATASET."
            )


@contextmanager
def holding(dataset: str) -> Iterator[bool]:
    """Whether this run is known to be alone: an object store has no lock that dies with its run."""
    marker = storage.join(dataset, MARKER)
    if storage.is_remote(dataset):
        if storage.stat(marker) is None:
            storage.write(marker, NOTE)
        finish_commit(dataset)
        _record_newest(dataset)
        yield False
        return
    made = not os.path.exists(dataset)
    try:
        os.makedirs(dataset, exist_ok=True)
        descriptor = os.open(marker, os.O_RDWR | os.O_CREAT, 0o666)
    except OSError as error:
        raise DataError(
            f"{dataset} cannot be written: {error.strerror}. Grant access, or use another folder."
        ) from None
    try:
        alone = _lock(descriptor, marker)
        try:
            if not os.fstat(descriptor).st_size:
                with suppress(OSError):  # `prune` has to work on a full disk
                    os.write(descriptor, NOTE)
            _record_newest(dataset)
            yield alone
        finally:
            tidy(dataset, made)
    finally:
        os.close(descriptor)


def _record_newest(dataset: str) -> None:
    """Its run may have been killed before it could, or be of a release that kept no record."""
    if numbers := published(dataset):
        record_used(dataset, numbers[-1])


def _lock(descriptor: int, marker: str) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # A first run that failed removes its marker, and a lock on that one would guard nothing.
        if os.path.samestat(os.fstat(descriptor), os.stat(marker)):
            return True
    except (BlockingIOError, FileNotFoundError):
        pass
    except OSError as error:
        if error.errno in (errno.ENOLCK, errno.ENOTSUP, errno.ENOSYS):
            return False  # publishing still lets only one run win
        raise
    raise DataError(
        f"Another run is working on {storage.parent(marker)}. Run this again when it has ended."
    )


def tidy(dataset: str, made: bool = False) -> None:
    """A first run that got nowhere leaves nothing behind."""
    with suppress(OSError):
        os.rmdir(os.path.join(dataset, STAGING))
    with suppress(OSError):
        if os.listdir(dataset) == [MARKER] and not highest_used(dataset):
            os.remove(os.path.join(dataset, MARKER))
            if made:
                os.rmdir(dataset)
