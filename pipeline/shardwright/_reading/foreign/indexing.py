"""The text index that DALI and the `tfrecord` package read: `offset size` for each record."""

from collections.abc import Iterator

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import DataError, UsageError
from shardwright_transforms._foreign.finding import INDEX_ENDING, File, Found, find
from shardwright_transforms._records.framing import FRAMING_BYTES
from shardwright_transforms._versions import is_ours, locate

from ..outputs import enclosing_version, output_path
from .published import file_of, shards_of


def files_to_index(path: str, version: int | str | None) -> Found:
    if is_ours(path):
        ours = locate(path, version)
        found = Found([file_of(ours, shard) for shard in shards_of(ours)])
    elif version is not None:
        raise UsageError(f"{path} is not a dataset, so it has no versions. Leave out --version.")
    else:
        found = find(path)
    for file in found.files:
        if file.compression:
            raise DataError(
                f"{file.path} is compressed with {file.compression}, and an index needs records "
                "that can be read in place. Decompress it, or build without --compression."
            )
    return found


def write_indexes(files: list[File], output: str | None) -> Iterator[tuple[File, str, int]]:
    """Each file, its index's path and its number of records. Every CRC is checked on the way."""
    folder = None if output is None else output_path(output, "-o", folder=True)
    versions = {
        parent: enclosing_version(parent) for parent in {storage.parent(f.path) for f in files}
    }
    for file in files:
        if folder is not None:
            target = storage.join(folder, file.name)
        elif version := versions[storage.parent(file.path)]:
            target = storage.join(version + INDEX_ENDING, storage.basename(file.path))
        else:
            target = file.path
        count = 0
        with storage.create(target + INDEX_ENDING) as index:
            for batch in file.batches():
                sizes = batch.stops - batch.starts + FRAMING_BYTES
                lines = map("{} {}\n".format, batch.offsets.tolist(), sizes.tolist())
                index.write("".join(lines).encode())
                count += len(batch)
        yield file, target + INDEX_ENDING, count
