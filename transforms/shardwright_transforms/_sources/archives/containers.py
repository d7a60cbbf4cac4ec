"""Kinds of archive. Each is a module with `members(path, copy) -> Iterator[Member]`.

`copy` is a path in scratch space for what cannot be read in place. The locations may be used once
the listing has ended. Without a `copy`, only the names are of use.
"""

import re
from collections.abc import Iterator
from importlib import import_module
from itertools import islice, takewhile

from ... import _storage as storage
from ..._errors import DataError
from ..._storage.members import DAMAGE
from ..._storage.mounts import Member
from ..tables.files import is_image

_CONTAINERS = {
    "zip": re.compile(r"\.zip$", re.IGNORECASE),
    "tar": re.compile(r"\.(tar(\.(gz|bz2|xz|zstd?))?|tgz|tbz2?|txz|tzst)$", re.IGNORECASE),
}

MAX_MEMBERS = 20_000_000
MAX_IMAGE_BYTES = 1 << 30
MAX_MEMBER_BYTES = 1 << 40
# How many times its archive's size a member may have, if it is larger than an image may be.
MAX_EXPANSION = 500

_SAMPLE_MEMBERS = 64
_SAMPLE_BYTES = 16 << 20

UNPACK = "Unpack it, and give the folder."


def container_of(name: str) -> str | None:
    return next((kind for kind, ending in _CONTAINERS.items() if ending.search(name)), None)


def stem(name: str) -> str:
    """`train` for `downloads/train.tar.gz`."""
    return _CONTAINERS[container_of(name) or "zip"].sub("", storage.basename(name))


def members(path: str, copy: str | None) -> Iterator[Member]:
    """In the archive's order. A folder is no member."""
    container = import_module(f".{container_of(path)}", __package__)
    found = storage.stat(path)
    try:
        for count, member in enumerate(container.members(path, copy), 1):
            if count > MAX_MEMBERS:
                raise DataError(f"{path} has over {MAX_MEMBERS:,} members, the limit. {UNPACK}")
            if member.location and found:
                check_size(path, found.size, member.name, member.location.size)
            parts = member.name.split("/")
            if not parts[0] or ".." in parts:
                yield Member(member.name, problem="its name leads out of the archive")
            else:
                yield member._replace(name="/".join(p for p in parts if p not in ("", ".")))
    except PermissionError:
        raise DataError(f"{path} cannot be read: permission denied. Grant access.") from None
    except (*DAMAGE, OSError) as error:
        if getattr(error, "errno", None):  # the disk or the store failed, not the data
            raise
        raise damaged(path, error) from None


def first_members(path: str) -> list[Member]:
    """A bounded look, for their names. It ends at a large one, which may take long to pass."""
    some = islice(members(path, None), _SAMPLE_MEMBERS)
    return list(takewhile(lambda m: not m.location or m.location.size < _SAMPLE_BYTES, some))


def check_size(path: str, archive_bytes: int, name: str, size: int) -> None:
    if size <= MAX_IMAGE_BYTES:
        return
    limit = max(MAX_IMAGE_BYTES, min(MAX_MEMBER_BYTES, MAX_EXPANSION * archive_bytes))
    if size > (limit := MAX_IMAGE_BYTES if is_image(name) else limit):
        raise DataError(
            f"{name} in {path} unpacks to {size:,} bytes, and its limit is {limit:,}. Leave it "
            "out of the archive, or unpack the archive and give the folder."
        )


def damaged(path: str, cause: object) -> DataError:
    return DataError(f"{path} is cut off or damaged ({cause}). Copy or download it again.")
