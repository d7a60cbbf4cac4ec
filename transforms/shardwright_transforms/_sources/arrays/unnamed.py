"""`numpy.savez(file, *examples)`: the way to save ragged arrays without a pickle."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import IO

import numpy as np
from numpy.typing import NDArray

from ..._errors import DataError
from .files import Array, ArrayPath, archive_of, parse_header, read_values, unpacked

# So few unnamed arrays are more likely x and y, perhaps of two splits, than examples.
_MOST_SEPARATE = 4
_UNNAMED = re.compile(r"arr_([0-9]{1,12})\.npy")


def examples_among(members: Sequence[str]) -> list[str]:
    """The members that are one example each, in order."""
    numbered = sorted((int(m[1]), name) for name in members if (m := _UNNAMED.fullmatch(name)))
    return [name for _, name in numbered] if len(numbered) > _MOST_SEPARATE else []


def scan(path: str) -> tuple[Array, NDArray[np.int64]]:
    """Describe the examples as one flat array, and return it with their shapes."""
    shapes: list[tuple[int, ...]] = []
    model: Array | None = None
    for array, _ in _examples(path):
        shapes.append(array.shape)
        if array.shape == (0,):  # an empty list has neither a type nor the other axes
            continue
        model = model or array
        text = model.dtype.kind == array.dtype.kind and array.dtype.kind in "SU"
        same = text or model.dtype.name == array.dtype.name
        if not same or not 0 < len(array.shape) == len(model.shape):
            raise DataError(
                f"The unnamed arrays of {path} were taken for examples, but {model.place.member} "
                f"is {model.dtype.name} {model.shape} and {array.place.member} is "
                f"{array.dtype.name} {array.shape}. Give them one type and one or more axes alike, "
                "or name them, as in numpy.savez(file, x=x, y=y)."
            )
        model = array if array.dtype.itemsize > model.dtype.itemsize else model
    empty = (0, *model.shape[1:]) if model else (0,)
    table = np.array([empty if shape == (0,) else shape for shape in shapes], np.int64)
    dtype = model.dtype if model else np.dtype(np.float64)
    return Array(ArrayPath(path), dtype, (sum(map(math.prod, shapes)),), False, 0, None), table


def stream_examples(flat: Array, cuts: Sequence[int]) -> Iterator[bytes]:
    """Yield the values of the examples between each two cuts."""
    examples = _examples(flat.place.path)
    for start, stop in pairwise(cuts):
        some = islice(examples, stop - start)
        yield b"".join(
            read_values(file, array).astype(flat.dtype).tobytes() for array, file in some
        )


def _examples(path: str) -> Iterator[tuple[Array, IO[bytes]]]:
    with archive_of(path) as archive:
        for member in examples_among(archive.namelist()):
            with unpacked(archive, ArrayPath(path, member)) as file:
                yield parse_header(file, ArrayPath(path, member)), file
