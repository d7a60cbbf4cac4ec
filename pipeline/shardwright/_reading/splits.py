"""Finding a split in a version, and what its files and index say about it."""

from collections.abc import Iterator, Sequence
from statistics import median_low
from typing import Any

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import DataError
from shardwright_transforms._model.manifest import Split
from shardwright_transforms._model.schema import ANNOTATED_TASKS
from shardwright_transforms._versions import Version
from shardwright_transforms._versions.reading import RESTORE, find_split, missing, streams_of

__all__ = [
    "RESTORE",
    "check_shards",
    "find_split",
    "median_size",
    "missing",
    "read_table",
    "streams_of",
    "uniform_size",
]


def check_shards(version: Version, split: Split) -> None:
    """Fail now rather than hours into training, when a shard is gone or has another size."""
    paths = [version.path(shard.file) for shard in split.shards]
    stats = storage.overlapped(storage.stat, paths, near=version.folder)
    for shard, path, found in zip(split.shards, paths, stats, strict=True):
        if found is None:
            raise missing(path)
        if found.size != shard.bytes:
            raise DataError(
                f"{path} has {found.size:,} bytes, but the manifest says {shard.bytes:,}. {RESTORE}"
            )


def read_table(version: Version, name: str, columns: Sequence[str] | None = None) -> Any:
    """One of the version's Parquet files, as an Arrow table."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    path = version.path(name)
    try:
        data = storage.read(path)
    except FileNotFoundError:
        raise missing(path) from None
    try:
        # Without threads, so that it also works in a forked worker.
        file = pq.ParquetFile(pa.BufferReader(data), pre_buffer=False)
        table = file.read(columns, use_threads=False)
        return table if columns is None else table.select(columns)
    except (pa.ArrowException, OSError, KeyError, ValueError) as error:
        raise DataError(f"{path} is damaged ({error}). {RESTORE}") from None


def uniform_size(version: Version, *splits: str) -> tuple[int, int] | None:
    """The height and width of these splits' images, if they kept their size and it is one."""
    sizes: set[tuple[int, int]] = set()
    for table in _kept_sizes(version, splits):
        heights, widths = (column.unique().to_pylist() for column in table.columns)
        sizes.update((height, width) for height in heights[:2] for width in widths[:2])
        if len(sizes) > 1:
            return None
    return next((size for size in sizes if None not in size), None)


def median_size(version: Version, split: str) -> tuple[int, int] | None:
    """The median height and width in a split's first shard, if its images kept their sizes."""
    for table in _kept_sizes(version, [split]):
        heights, widths = (column.drop_null().to_pylist() for column in table.columns)
        if heights:
            return median_low(heights), median_low(widths)
    return None


def _kept_sizes(version: Version, splits: Sequence[str]) -> Iterator[Any]:
    """A table of heights and widths for each shard. There is none if the images were resized."""
    manifest = version.manifest
    options = manifest.detected.get("image")
    if options is None or options["size"]:
        return
    is_noted = manifest.schema.task in ANNOTATED_TASKS and "steps" in manifest.detected
    kind = "stored" if is_noted else "source"
    for shards in (each for name in splits for each in manifest.splits[name]._aligned()):
        yield read_table(version, shards[0].index, [f"{kind}_height", f"{kind}_width"])
