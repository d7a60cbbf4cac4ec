"""Records that are too large for the memory at hand."""

from collections.abc import Iterator
from contextlib import contextmanager

from .._errors import DataError


@contextmanager
def enough_memory(place: str) -> Iterator[None]:
    """Turn a `MemoryError` while reading the records at `place` into an error with the fix."""
    try:
        yield
    except MemoryError:
        raise DataError(
            f"There is not enough memory to read {place}. A record is held whole, and looking "
            "inside takes up to four times its uncompressed size. Give the process more memory, "
            "or write smaller records."
        ) from None
