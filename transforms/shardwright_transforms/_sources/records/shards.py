"""Which shards a source has, and what their folders say about them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

from ... import _storage as storage
from ..._errors import DataError
from ..._foreign.finding import File, find_in
from ..._model.manifest import Manifest
from ..._model.source import Root, Setting
from ..._model.wording import some
from ..._records.framing import DamagedRecord
from ..._records.protos import Example
from ..._versions import Version, is_ours, is_version, locate
from ..._versions.index import read_references
from ..._versions.reading import shard_payloads, streams_of
from ..listing import entries, printable
from ..tables.files import split_in
from . import our_datasets
from .tfds import Info, read_info


class Shard(NamedTuple):
    name: str  # as messages and rejects call it
    split: str | None
    file: File | None = None  # of somebody else's
    # Of ours: its version's folder, its split there, its position in that, and how its ids begin.
    place: tuple[str, str, int] | None = None
    prefix: str = ""


@dataclass
class Listing:
    shards: list[Shard] = field(default_factory=list)
    manifests: dict[str, Manifest] = field(default_factory=dict)  # by their version's folder
    infos: dict[str, Info] = field(default_factory=dict)  # by TFDS folder
    doubts: list[str] = field(default_factory=list)


def list_shards(setting: Setting) -> Listing:
    listing = Listing()
    for root in setting.roots:
        ours = our_datasets(root.files, setting)
        for name, folder in ours.items():
            _add_version(listing, root, locate(folder), name, None)
        if not ours:
            _add_files(listing, root, setting)
    if listing.manifests and any(shard.file for shard in listing.shards):
        raise DataError(
            f"{setting.recipe.source} mixes a Shardwright dataset with other TFRecord files. Build "
            "those into a dataset of their own first, and then merge the two."
        )
    return listing


def _add_version(
    listing: Listing, root: Root, version: Version, name: str, only: set[str] | None
) -> None:
    listing.manifests[version.folder] = version.manifest
    prefix = "".join(f"{part}/" for part in (root.split, name) if part)
    for split, about in version.manifest.splits.items():
        for number, (first, *_) in enumerate(streams_of(version, about)):
            if only is None or first.file in only:
                place = version.folder, split, number
                shard = Shard(prefix + first.file, root.split or split, None, place, prefix)
                listing.shards.append(shard)


def _add_files(listing: Listing, root: Root, setting: Setting) -> None:
    path = root.files.path(root.files.pattern).rstrip("/")
    listed = (each for each in entries(root, setting) if not each.name.endswith("/"))
    found = find_in(root.files, path, listed)
    for gap in found.gaps:
        listing.doubts.append(f"{gap}. Copy or download the whole series.")
    listing.doubts += [each for each in found.warnings if not each.startswith("Skipped")]
    added = {r.files.path(r.files.pattern) for r in setting.roots if r.split and not root.split}
    folders: dict[str, list[File]] = {}
    for file in (file for file in found.files if file.path not in added):
        folders.setdefault(storage.parent(file.path), []).append(file)

    infos, plain = dict[str, Info](), list[File]()
    for folder, files in folders.items():
        if is_version(folder) and is_ours(folder):
            name = files[0].name.rpartition("/")[0]
            only = {storage.basename(file.path) for file in files}
            if folder.startswith(f"{setting.dataset}/"):
                continue
            _add_version(listing, root, locate(folder), name, only)
        elif info := read_info(folder):
            infos[folder] = info
            # A lone training split is divided, as any source without splits is.
            splits = [info.split_of(f.name) if len(info.splits) > 1 else None for f in files]
            listing.shards += map(_shard, [root] * len(files), files, splits)
        else:
            plain += files
    if len(infos) > 1 and root.files.kind == "folder":
        raise DataError(
            f"{path} holds several TFDS datasets or versions: {some(list(infos))}. Give one of "
            f"them, or to merge them the glob '{path}/**/*.tfrecord*'."
        )
    listing.infos |= infos

    splits = [split_in(file.name) for file in plain]
    if "train" not in splits or len(set(filter(None, splits))) < 2:
        if len(set(splits)) > 1 and not root.split:
            listing.doubts.append(
                f"The files of {path} are not all named for one split, nor for `train` and "
                "another, so they were read as one set. To keep splits, give the training files "
                "as SOURCE, and the others with --add-split."
            )
        splits = [None] * len(plain)
    elif unnamed := [file.name for file, split in zip(plain, splits, strict=True) if not split]:
        raise DataError(
            f"Other files in {path} are named for splits, but not {some(unnamed)}. Give the "
            "training files as SOURCE, by a glob, and the others with --add-split."
        )
    listing.shards += map(_shard, [root] * len(plain), plain, splits)


def _shard(root: Root, file: File, split: str | None) -> Shard:
    name = printable(f"{root.split}/{file.name}" if root.split else file.name)
    return Shard(name, root.split or split, file)


def records_of(shard: Shard, listing: Listing) -> Iterator[dict[str, Any]]:
    """Each `record`. One of ours comes with the `id`, `label` and `group` of its index."""
    if shard.file:
        try:
            for record in chain.from_iterable(shard.file.batches()):
                yield {"record": record}
        except DamagedRecord as error:
            raise DataError(f"{error}. Copy or download the file again.") from None
        return
    assert shard.place is not None
    folder, split, number = shard.place
    version = Version(folder, listing.manifests[folder])
    schema, streams = version.manifest.schema, streams_of(version, version.manifest.splits[split])
    blocks = read_references(version, streams[number][0].index, ["id", "label", "group"])
    rows = chain.from_iterable(block.table.to_pylist() for block in blocks)
    payloads = [shard_payloads(version, stream) for stream in streams[number]]
    for row, *records in zip(rows, *payloads, strict=True):
        if schema.record == "tensor":
            example = Example()
            for feature, tensor in zip(schema, records, strict=True):
                example.features.feature[feature.key].bytes_list.value.append(tensor)
            records = [example.SerializeToString()]
        yield row | {"id": shard.prefix + row["id"], "record": records[0]}
