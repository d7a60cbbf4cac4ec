"""The limit of a build: our own `convert` in a thread for each core, and nothing else.

python bare_loop.py SOURCE [SIZE]

It reads and converts each file, and keeps nothing. There is no Beam, fingerprint, signature,
record, validation or writing.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from shardwright_transforms._images.conversion import convert
from shardwright_transforms._images.options import ImageOptions
from shardwright_transforms._runtime.allocation import keep_freed_memory


def main(source: str, side: str | None = None) -> None:
    keep_freed_memory()
    paths, threads = sorted(Path(source).glob("*/*")), os.cpu_count() or 1
    options = ImageOptions(
        size=(int(side), int(side)) if side else None,
        encoding="png" if paths[0].suffix == ".png" else "jpeg",
    )

    def work(first: int) -> None:
        for path in paths[first::threads]:
            convert(path.read_bytes(), options)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, range(threads)))


if __name__ == "__main__":
    main(*sys.argv[1:])
