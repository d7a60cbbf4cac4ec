"""`rollback` and `tag`."""

import os

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import DataError, UsageError
from shardwright_transforms._versions import Version, is_version, locate, tags

from .._reading.dataset import Dataset, as_path, as_version


def rollback(dataset: str | os.PathLike[str], to: int | str, *, repair: bool = False) -> Dataset:
    """Publish an earlier version's content and recipe as the next version, and return that.

    If the current version already is that content, nothing is published. Examples that only the
    undone versions had return to their splits if they come back.

    Args:
        dataset: The dataset's folder.
        to: The version's number or tag.
        repair: Go on though the current version's record of the splits is damaged.
    """
    return Dataset(run_rollback(dataset, to, repair)[0])


def run_rollback(
    dataset: str | os.PathLike[str], to: int | str, repair: bool
) -> tuple[Version, bool]:
    """The current version, and whether it is new."""
    from shardwright_transforms._versions.leftovers import remove_dead_runs
    from shardwright_transforms._versions.rollback import roll_back
    from shardwright_transforms._versions.target import holding

    folder, wanted = whole_dataset(dataset), as_version(to)
    if wanted is None:
        raise UsageError("Give the version to roll back to, by its number or its tag.")
    locate(folder, wanted)  # before anything is written in what may be no dataset
    with holding(folder) as alone:
        if alone:
            remove_dead_runs(folder)
        made = roll_back(folder, locate(folder, wanted), repair)
        return locate(made or folder), made is not None


def tag(
    dataset: str | os.PathLike[str],
    version: int | str | None = None,
    name: str | None = None,
    *,
    remove: str | None = None,
) -> dict[str, int]:
    """Name a version, which keeps it from `prune`. It returns every tag with its number.

    With only the dataset, it changes nothing.

    Args:
        dataset: The dataset's folder.
        version: The version's number, or another tag of it.
        name: The tag. One that exists is moved.
        remove: A tag to remove. Its version stays until the next `prune`.
    """
    folder, wanted = whole_dataset(dataset), as_version(version)
    if (wanted is None) != (name is None) or (remove is not None and name is not None):
        raise UsageError(
            "Give a version and a name to set a tag, only a tag to remove, or neither to list them."
        )
    if name is not None:
        tags.tag_path(folder, name)
        _set(folder, name, locate(folder, wanted))
    elif remove is not None:
        path = tags.tag_path(folder, remove)
        if remove not in (names := tags.tag_names(folder)):
            raise tags.no_such_tag(folder, remove, names)
        storage.remove(path)
    elif not tags.tag_names(folder):
        locate(folder)  # it raises for what is no dataset
    return tags.read_tags(folder)


def _set(dataset: str, name: str, version: Version) -> None:
    """It takes no lock, so that it works during a refresh.

    `prune` withdraws a version and then looks for tags, while this writes a tag and then looks for
    the version. So at least one of them sees the other.
    """
    names = tags.tag_names(dataset)
    if alike := [other for other in names if other != name and other.lower() == name.lower()]:
        raise UsageError(
            f"{dataset} has the tag {alike[0]!r}, and some disks cannot tell {name!r} from it. "
            "Give that one, or another name."
        )
    path = tags.tag_path(dataset, name)
    before = storage.read(path) if name in names else None
    tags.write_tag(dataset, name, version.manifest.version)
    if is_version(version.folder):
        return
    if before is None:
        storage.remove(path)
    else:
        storage.write(path, before, durable=True)
    raise DataError(f"{version.folder} was pruned just now, so it was not tagged.")


def whole_dataset(path: str | os.PathLike[str]) -> str:
    folder = as_path(path)
    if is_version(folder):
        raise UsageError(f"{folder} is one version. Give its dataset, {storage.parent(folder)}.")
    return folder
