"""`load`: from a path and keywords to a `tf.data.Dataset`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import UsageError
from shardwright_transforms._model.schema import Schema
from shardwright_transforms._versions import Version, is_ours, locate
from shardwright_transforms._versions.selections import Stretch, select

from . import options as checked
from .dataset import Dataset, as_path, as_version
from .options import Caching, LoadOptions, Size
from .splits import check_shards, uniform_size

Path = str | os.PathLike[str]


def load(
    path: Path | Sequence[Path] | Sequence[Sequence[Path]],
    split: str | None = None,
    *,
    batch_size: int | None = None,
    shuffle: bool | None = None,
    seed: int | None = 0,
    repeat: bool | int = False,
    drop_remainder: bool = False,
    one_hot: bool | None = None,
    scale: bool = False,
    size: Size | None = None,
    shard: tuple[int, int] | None = None,
    version: int | str | None = None,
    as_dict: bool = False,
    ragged: bool = False,
    schema: Any = None,
    box_format: str = checked.USUAL_BOX_FORMAT,
    cache: Caching = False,
    balance: bool = False,
) -> Any:
    """A split as a `tf.data.Dataset` of `(features, label)`, or of features if it has no labels.

    `features` is a tensor when there is one input, and a dict otherwise. With boxes, `label` is a
    dict of `boxes`, `labels` and any `masks`, and a batch's boxes and labels are padded with -1.
    With masks, it is height x width x 1 class ids, of which 255 is "ignore".

    Args:
        path: A dataset, one version, anyone's TFRecord files, or a pair of aligned sets of files.
        split: Its name, or as in TFDS "fold1+fold2", "train[:10%]" or "all". The default is
            `train`, or a dataset's only split.
        batch_size: Examples in a batch. Without it, they come one at a time.
        shuffle: Whether each epoch has a new order. By default, only for `train` and its slices.
        seed: Fixes those orders. With None, they differ from run to run.
        repeat: A number of epochs, or True for no end. Batches run on from one into the next.
        drop_remainder: Leave out a last batch that is not full.
        one_hot: True gives float32 rows, and False class ids. The default is ids for one class
            per example, and rows for `multilabel` or where only rows are stored.
        scale: Give pixels as floats in [0, 1].
        size: Resize images to one side, or to (height, width).
        shard: (index, count): this worker's share of the examples.
        version: The version's number or tag. The default is the newest.
        as_dict: Yield one dict of every feature, ids and labels included.
        ragged: Batch what varies in length as ragged tensors, instead of padding it.
        schema: What someone else's files hold. Without it, that is inferred.
        box_format: The form of a detection dataset's boxes, by Keras's name for it.
        cache: True decodes every example once, before the first is given, and keeps them in
            memory. The order stays as it would be without. Data that would not fit is refused.
            "auto" keeps them if they need decoding, and take at most a quarter of free memory.
        balance: Give each class equally often, by repeating the examples of rare ones. An epoch
            keeps its length, and a class repeats none of its examples before it has given all.
    """
    options = LoadOptions(
        split=split,
        batch_size=checked.as_batch_size(batch_size),
        shuffle=split == "train" if shuffle is None else checked.as_flag("shuffle", shuffle),
        seed=checked.as_seed(seed),
        epochs=checked.as_epochs(repeat),
        drop_remainder=checked.as_flag("drop_remainder", drop_remainder),
        one_hot=None if one_hot is None else checked.as_flag("one_hot", one_hot),
        scale=checked.as_flag("scale", scale),
        size=checked.as_size(size),
        shard=checked.as_shard(shard),
        as_dict=checked.as_flag("as_dict", as_dict),
        ragged=checked.as_flag("ragged", ragged),
        box_format=checked.as_box_format(box_format),
        cache=checked.as_caching(cache),
    )
    balance = checked.as_flag("balance", balance)
    if options.drop_remainder and options.batch_size is None:
        raise UsageError("drop_remainder=True is about batches. Give a batch_size too.")
    found = _our_version(path, as_version(version))
    if box_format != checked.USUAL_BOX_FORMAT and not (
        found and found.manifest.schema.task == "detect"
    ):
        raise UsageError(
            f"box_format= is for a detection dataset, and {path} is none. Leave it out, or build "
            "one with --task detect."
        )
    if found is None and balance:
        raise UsageError(
            f"balance=True finds the classes in a dataset's index, and {path} has none. Build a "
            "dataset from these files first."
        )
    if found is None:
        from .foreign.load import load_files

        return load_files(path, schema, options)
    if schema is not None and schema != found.manifest.schema:
        raise UsageError(f"{found.folder} has a schema of its own. Leave out schema=.")
    stretches = select(found, split)
    if shuffle is None:
        options = replace(options, shuffle=all(each.split == "train" for each in stretches))
    return _load_stretches(found, stretches, options, balance)


def _our_version(path: Any, version: int | str | None) -> Version | None:
    if isinstance(path, Dataset) and version in (None, path.version):
        return path._version
    if not isinstance(path, tuple | list) and is_ours(as_path(path)):
        return locate(path, version)
    if version is not None:
        raise UsageError(f"{path} is not a dataset, so it has no versions. Leave out version=.")
    return None


def _load_stretches(
    version: Version, stretches: list[Stretch], options: LoadOptions, balance: bool
) -> Any:
    from .balancing import BalancedRecords
    from .objects import detection_parser
    from .parsing import schema_parser
    from .pixels import has_photographs
    from .shares import AlignedFiles
    from .stream import read_dataset

    manifest = version.manifest
    names = list(dict.fromkeys(each.split for each in stretches))
    for name in names:
        check_shards(version, manifest.splits[name])
    schema = manifest.schema
    if (options.batch_size or 1) > 1 and options.size is None and not options.ragged:
        schema = _with_fixed_images(version, names, schema)
    labelled = manifest.splits[names[0]].labelled
    about = {"labelled": labelled, "photographs": has_photographs(manifest)}
    if schema.task == "detect":
        parser = detection_parser(schema, options, **about)
    else:
        parser = schema_parser(schema, options, classes=len(manifest.classes), **about)
    generations = {
        shards[0].index: number
        for name, numbers in manifest.appended.get("written_in", {}).items()
        for shards, number in zip(manifest.splits[name]._aligned(), numbers, strict=False)
    }
    files = [
        AlignedFiles(
            tuple(storage.join(version.folder, shard.file) for shard in shards),
            stop - start,
            sum(shard.bytes for shard in shards) * (stop - start) // shards[0].examples,
            starts=(start,) * len(shards),
            generation=generations.get(shards[0].index, 0),
            stops_early=stop < shards[0].examples,
        )
        for _, shards, start, stop in stretches
    ]
    balancer = BalancedRecords(version, stretches, options) if balance else None
    # All but the options of order and batching may change what is decoded.
    decoding = replace(
        options, batch_size=None, drop_remainder=False, shuffle=False, seed=0, epochs=1, cache=True
    )
    key = version.folder, tuple(stretches), schema, decoding, balance
    return read_dataset(
        files, manifest.compression, parser, options, balancer=balancer, cache_key=key
    )


def _with_fixed_images(version: Version, splits: list[str], schema: Schema) -> Schema:
    """Images that kept their own size can be batched as they are when that is one size."""
    from .pixels import is_picture

    features = list(schema)
    for position, feature in enumerate(features):
        if (
            is_picture(feature)
            and None in feature.shape
            and (size := uniform_size(version, *splits))
        ):
            features[position] = replace(feature, shape=(*size, *feature.shape[2:]))
    return replace(schema, features=tuple(features))
