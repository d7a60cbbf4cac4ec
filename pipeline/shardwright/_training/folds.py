"""Cross-validation: a dataset of folds, as the `train` and `validation` splits of one run."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from shardwright_transforms._errors import UsageError
from shardwright_transforms._model.folds import fold_name, folds_among
from shardwright_transforms._model.manifest import Split
from shardwright_transforms._versions import Version


def with_fold_held_out(version: Version, fold: int | None) -> Version:
    """The version as a run sees it: that fold is `validation`, and the others are `train`."""
    splits = dict(version.manifest.splits)
    folds = folds_among(splits)
    if fold is None:
        if folds and "train" not in splits:
            raise UsageError(
                f"{version.folder} has folds instead of a train split. Give --fold N, from 1 to "
                f"{len(folds)}, to validate on that fold and train on the others."
            )
        return version
    if len(folds) < 2:
        raise UsageError(
            f"--fold needs a dataset of folds, and {version.folder} has {', '.join(splits)}. "
            "Leave it out, or build the dataset with --folds K."
        )
    if fold_name(fold) not in folds:
        raise UsageError(f"--fold {fold} is not valid: {version.folder} has {', '.join(folds)}.")
    validation = splits.pop(fold_name(fold))
    names = [name for name in folds if name in splits]
    others = [splits.pop(name) for name in names]
    train = Split(
        sum(each.examples for each in others),
        tuple(shard for each in others for shard in each.shards),
        all(each.labelled for each in others),
        _summed(each.class_counts for each in others),
    )
    splits |= {"train": train, "validation": validation}
    annotations = dict(version.manifest.annotations)
    if pixels := annotations.get("pixels"):
        trained_on = list(_summed(pixels[name] for name in names))
        annotations["pixels"] = pixels | {
            "train": trained_on,
            "validation": pixels[fold_name(fold)],
        }
    manifest = replace(version.manifest, splits=splits, annotations=annotations)
    return Version(version.folder, manifest)


def _summed(counts: Iterable[Sequence[int]]) -> tuple[int, ...]:
    return tuple(map(sum, zip(*counts, strict=True)))
