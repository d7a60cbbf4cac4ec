"""What a cluster's worker checks before it touches a job."""

import os
from dataclasses import dataclass
from functools import lru_cache

from .. import _storage as storage
from .._errors import ShardwrightError
from .._images import libraries
from .._release import RELEASE
from .._runtime.scratch import Scratch

# The same pixels could be compressed otherwise by another zlib, but no pin reaches that one.
_HEIF = "pillow-heif"
_CODECS = ("pillow", "simplejpeg", "kornia-rs", _HEIF)
_RESIZERS = ("resizer", "cykooz.resizer")


@dataclass(frozen=True)
class WorkerCheck:
    """The manifest will name the driver's libraries, so those must be the ones that run."""

    libraries: dict[str, str]
    reads_files: bool = False
    resizes: bool = False

    def run(self, scratch: Scratch) -> None:
        _check_place(scratch.folder)
        if problem := self._difference():
            scratch.fail(error := ShardwrightError(problem))
            raise error

    def _difference(self) -> str | None:
        if self.reads_files and _installed().get(_HEIF) and _HEIF not in self.libraries:
            return (
                f"A worker has {_HEIF} and the driver does not, so the worker would accept HEIC "
                "files that the driver rejects. Run `pip install '.[heif]'` on the machine that "
                "submits the job, or remove it from the workers."
            )
        names = ["shardwright", *(_RESIZERS if self.resizes else ())]
        names += _CODECS if self.resizes or self.reads_files else ()
        for name in names:
            wanted, found = self.libraries.get(name), _installed().get(name)
            if wanted is not None and wanted != found:
                return (
                    f"A worker's {name} is {found or 'missing'}, and the driver's is {wanted}, so "
                    "they would not write the same bytes. Give the workers the same packages and "
                    "kind of processor as the machine that submits the job."
                )
        return None


def _check_place(folder: str) -> None:
    """The driver made the run's folder, so a worker that lacks it has another disk."""
    if not storage.is_remote(folder) and not os.path.isdir(folder):
        raise ShardwrightError(
            f"A worker cannot see {folder}. Mount it there at the same path, or use gs:// or "
            "s3:// URLs."
        )


def installed_libraries() -> dict[str, str]:
    return {"shardwright": RELEASE, **libraries()}


_installed = lru_cache(maxsize=1)(installed_libraries)
