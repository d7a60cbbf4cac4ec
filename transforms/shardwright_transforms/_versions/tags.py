"""Names for versions. Each is a file that holds a number, so that one write sets or moves it."""

import re
from contextlib import suppress

from .. import _storage as storage
from .._errors import DataError, UsageError

TAGS = ".tags"

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
_NUMBER = re.compile(r"v?([0-9]{1,18})")


def number_in(text: str) -> int | None:
    """The number that `3` or `v0003` spells."""
    match = _NUMBER.fullmatch(text)
    return int(match[1]) if match else None


def tag_path(dataset: str, name: object) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise UsageError(
            f"{name!r} cannot be a tag. Use up to 100 ASCII letters, digits, dots, hyphens and "
            "underscores, and start with a letter or a digit."
        )
    if number_in(name) is not None:
        raise UsageError(f"{name!r} cannot be a tag, since it reads as a version's number.")
    return storage.join(dataset, TAGS, name)


def tag_names(dataset: str) -> list[str]:
    found = storage.children(storage.join(dataset, TAGS))
    return sorted(name for name, is_dir in found if not is_dir and _NAME.fullmatch(name))


def read_tags(dataset: str) -> dict[str, int]:
    tags = {}
    for name in tag_names(dataset):
        with suppress(FileNotFoundError):  # it was removed just now
            tags[name] = _read(dataset, name)
    return tags


def write_tag(dataset: str, name: str, number: int) -> None:
    storage.write(tag_path(dataset, name), f"{number}\n".encode(), durable=True)


def tagged_number(dataset: str, name: str) -> int:
    tag_path(dataset, name)
    if name not in (names := tag_names(dataset)):
        raise no_such_tag(dataset, name, names)
    return _read(dataset, name)


def no_such_tag(dataset: str, name: str, names: list[str]) -> DataError:
    known = f"It has {', '.join(names)}." if names else "`shardwright tag` makes one."
    return DataError(f"{dataset} has no tag {name!r}. {known}")


def _read(dataset: str, name: str) -> int:
    path = storage.join(dataset, TAGS, name)
    number = number_in(storage.read(path).decode(errors="replace").strip())
    if number is None:
        raise DataError(
            f"{path} is damaged: it should hold a version's number. Set it again with "
            f"`shardwright tag DATASET N {name}`, or remove it with `--remove {name}`."
        )
    return number
