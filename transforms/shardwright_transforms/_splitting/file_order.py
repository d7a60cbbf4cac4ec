"""With `--no-shuffle`, files come in the order of their names as text: `day-10` before `day-2`."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePosixPath

import pyarrow as pa

from .._model.references import References
from .._runtime.arrays import categories, same

_MOST_NAMES = 2000
_DIGITS = re.compile(r"([0-9]+)")


@dataclass(frozen=True)
class FileNames:
    """All the files' names, or the same sample of them however the input was divided."""

    names: frozenset[str] = frozenset()

    @classmethod
    def of(cls, references: References) -> "FileNames":
        """Class folders follow each other whatever their files are called. That has a warning."""
        names, codes = categories(references.file)
        folders = pa.array(
            [name and PurePosixPath(name).parent.name for name in names], pa.string()
        )
        others = references.file.filter(~same(folders.take(codes), references.label))
        return cls() + cls(frozenset(others.drop_null().unique().to_pylist()))

    def __add__(self, other: "FileNames") -> "FileNames":
        if not other.names:
            return self
        names = sorted(self.names | other.names, key=lambda name: (zlib.crc32(name.encode()), name))
        return FileNames(frozenset(names[:_MOST_NAMES]))

    def warnings(self) -> Iterator[str]:
        """Of two names that differ only in their numbers, and sort otherwise than those."""
        series: dict[tuple[str, ...], list[tuple[str, list[int]]]] = {}
        for name in sorted(self.names):
            parts = _DIGITS.split(name)
            series.setdefault(tuple(parts[::2]), []).append((name, [*map(int, parts[1::2])]))
        for names in series.values():
            for (first, larger), (second, smaller) in pairwise(names):
                if larger > smaller:
                    yield (
                        f"--no-shuffle takes files in the order of their names as text, so {first} "
                        f"comes before {second}. Pad the numbers with zeros, or for a table, give "
                        "--order-by COLUMN."
                    )
                    return
