"""Before training: which version and settings the run has, and whether the data is all there."""

from typing import Any

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import DataError, UsageError
from shardwright_transforms._versions import Version, is_version, locate, published

from .._console.terminal import note
from .._reading.splits import check_shards
from .kinds import label_of
from .run_folder import Record, RunFolder
from .settings import DEFINING, Settings, flag


def pinned_version(dataset: str, number: int | None, run: RunFolder, begun: Record) -> Version:
    """The version that a run began with, wherever the dataset is now."""
    pinned = begun.manifest.version
    there = [locate(dataset).manifest.version] if is_version(dataset) else published(dataset)
    version = locate(dataset, pinned) if pinned in there else locate(dataset)
    if number not in (None, pinned) or _contents(version) != _contents(Version("", begun.manifest)):
        raise UsageError(
            f"{run.folder} was begun on {begun.dataset}, and {dataset} is not or no longer holds "
            "that version. Give that one, or give --out a new folder."
        )
    newest = max(published(storage.parent(version.folder)), default=pinned)
    if newest > pinned:
        note(
            f"The dataset has a newer version, {newest}. This run stays on version {pinned}; "
            "give --out a new folder to train on the newer one."
        )
    return version


def _contents(version: Version) -> tuple[object, ...]:
    manifest = version.manifest
    return manifest.version, manifest.schema, manifest.classes, manifest.splits


def check_trainable(version: Version) -> None:
    manifest = version.manifest
    if manifest.schema.task == "detect":
        raise UsageError(
            f"{version.folder} is a detection dataset, and there is no built-in detector. Train "
            "your own on shardwright.load: examples/train_detector.py in Shardwright's repository "
            "does so with a RetinaNet from KerasHub."
        )
    train = manifest.splits.get("train")
    if train is None or not train.examples:
        raise DataError(
            f"{version.folder} has no examples in a split called 'train'. Build it with one."
        )
    if not train.labelled or label_of(manifest.schema) is None:
        raise DataError(
            f"The train split of {version.folder} has no labels. Build it with class folders, "
            "--label-column or --label-pattern."
        )
    if manifest.schema.task in ("classify", "segment") and len(manifest.classes) < 2:
        raise DataError(
            f"{version.folder} has one class, {manifest.classes[0]!r}, so there is nothing to "
            "tell apart. Build it with two or more."
        )
    if manifest.schema.task == "segment" and not any(manifest.annotations["pixels"]["train"]):
        raise DataError(
            f'Every pixel of the training masks of {version.folder} is "ignore", so there is '
            "nothing to learn. Build it with --mask-values that give their values classes."
        )


def check_files(version: Version, everything: bool) -> None:
    for split in version.manifest.splits.values():
        check_shards(version, split)
    if everything:
        from .._reading.validating import validate

        if problems := validate(version.folder, deep=True).problems:
            raise DataError("\n".join([f"{version.folder} is not valid:", *map(str, problems)]))
        note("Every record is valid.")


def check_same_run(run: RunFolder, begun: Record, settings: dict[str, Any], finished: bool) -> None:
    """An unfinished run may take another learning rate: that is the way on after a NaN."""
    for name in (*DEFINING, "learning_rate"):
        before, now = begun.settings.get(name, getattr(Settings, name)), settings[name]
        if before == now:
            continue
        if name == "learning_rate" and not finished:
            note(f"The learning rate was {before:g}, and is {now:g} from here on.")
            continue
        raise UsageError(
            f"{run.folder} holds a run with {flag(name)} {before}, not {now}. Repeat that run's "
            "options, or give --out a new folder."
        )
