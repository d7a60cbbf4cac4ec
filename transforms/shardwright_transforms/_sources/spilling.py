"""Give images that a source holds as bytes a path, so that the shuffles need not carry them."""

from collections.abc import Sequence
from itertools import accumulate

from .. import _storage as storage
from .._model.hashing import fingerprint
from .._model.source import Setting
from .._storage.members import Location
from .archives import scratch_of


def spill(images: Sequence[bytes], setting: Setting) -> list[str]:
    """Write images into one scratch file, and return a path that reads each of them."""
    if not images:
        return []
    data = b"".join([*images, b"\n"])  # a store takes no empty file
    # With its content as its name, a step that the runner repeats writes the same file.
    file = storage.join(scratch_of(setting), f"images-{fingerprint(data).hex()}")
    storage.write(file, data)
    sizes = list(map(len, images))
    places = zip(accumulate(sizes, initial=0), sizes, strict=False)
    return [Location(file, offset, size, size).as_path() for offset, size in places]
