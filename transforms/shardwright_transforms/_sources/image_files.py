"""What sources of loose image files share: their features, and reading a file by its path."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from .. import _storage as storage
from .._errors import BadInput, UsageError
from .._model.hashing import fingerprint
from .._model.recipe import Recipe
from .._model.references import References
from .._model.schema import Feature
from .._model.source import Files, Layout, Source
from .._storage.mounts import direct_path

_FORMATS = dict.fromkeys([".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"], "jpeg") | {"": None}


class LooseImages(Source):
    """A source whose references each have the `path` of one image file."""

    may_have_files = True

    def read_files(self, references: References, layout: Layout) -> Iterator[Files | BadInput]:
        paths = references.path.to_pylist()
        return storage.overlapped(_files_at, paths, near=paths[0])

    def with_direct_paths(self, references: References) -> References:
        if not (self.setting.mounts and len(references)):
            return references
        paths = references.path.to_pylist()
        direct = list(storage.overlapped(direct_path, paths, near=paths[0]))
        return self.with_stats(references).replace(path=direct)

    def with_stats(self, references: References) -> References:
        if not references.time.null_count:
            return references
        paths = references.path.to_pylist()
        stats = list(storage.overlapped(_stat, paths, near=paths[0]))
        return references.replace(
            size=[found and found.size for found in stats],
            time=[found and found.mtime for found in stats],
        )


def image_features(recipe: Recipe) -> tuple[Feature, ...]:
    image = Feature("image", "uint8", (None, None, 3), "original", image=True)
    if recipe.record == "tensor" and "source_id" not in recipe.features:
        return (image,)
    return image, Feature("source_id", "string", role="id")


def check_group_pattern(pattern: str | None) -> None:
    try:
        re.compile(pattern or "")
    except re.error as error:
        raise UsageError(f"--group-by {pattern!r} is not a regular expression ({error}).") from None


def group_in(name: str, pattern: str | None) -> str | None:
    """What `--group-by` finds in an image's path: its first group, or else the whole match."""
    match = pattern and re.search(pattern, name)
    return match[1 if match.re.groups else 0] if match else None


def formats_by_name(paths: Iterable[str | None]) -> list[str | None]:
    """A guess at which files are JPEG, for choosing an encoding before any is read."""
    return [_FORMATS.get(os.path.splitext(path or "")[1].lower(), "other") for path in paths]


def read_input(path: str) -> bytes:
    """A source file's bytes. Any error but its absence or its permissions fails the job."""
    try:
        return storage.read_patiently(path)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
        raise BadInput("missing", "there is no such file; restore it or correct its path") from None
    except PermissionError:
        if storage.is_remote(path):
            raise  # there it means the credentials, not this file
        raise BadInput("unreadable", "permission denied; grant read access") from None


def _files_at(path: str) -> Files | BadInput:
    try:
        data = read_input(path)
    except BadInput as error:
        return error
    return Files({"image": data}, fingerprint(data))


def _stat(path: str) -> storage.Stat | None:
    with suppress(PermissionError, ValueError):
        return storage.stat(path)
    return None
