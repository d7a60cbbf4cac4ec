"""What a cluster's worker checks before it touches a job."""

import os
from functools import lru_cache

from .. import _storage as storage
from .._errors import ShardwrightError
from .._images import libraries
from .._model.job import Job
from .._release import RELEASE

# The same pixels could be compressed otherwise by another zlib, but no pin reaches that one.
_DECODERS = ("pillow", "simplejpeg", "pillow-heif")
_RESIZERS = ("resizer", "cykooz.resizer")


def check_worker(job: Job) -> None:
    _check_place(job.scratch.folder)
    try:
        _check_libraries(job)
    except ShardwrightError as error:
        job.scratch.fail(error)
        raise


def _check_place(folder: str) -> None:
    """The driver made the run's folder, so a worker that lacks it has another disk."""
    if not storage.is_remote(folder) and not os.path.isdir(folder):
        raise ShardwrightError(
            f"A worker cannot see {folder}. Mount it there at the same path, or use gs:// or "
            "s3:// URLs."
        )


def _check_libraries(job: Job) -> None:
    """The manifest will name the driver's libraries, so those must be the ones that run."""
    resizes = job.recipe.size is not None
    names = ["shardwright", *(_RESIZERS if resizes else ())]
    names += _DECODERS if resizes or job.source.has_image_files else ()
    heif = "pillow-heif"
    if job.source.has_image_files and _installed().get(heif) and heif not in job.libraries:
        raise ShardwrightError(
            f"A worker has {heif} and the driver does not, so the worker would accept HEIC files "
            "that the driver rejects. Run `pip install '.[heif]'` on the machine that submits the "
            "job, or remove it from the workers."
        )
    for name in names:
        wanted, found = job.libraries.get(name), _installed().get(name)
        if wanted is not None and wanted != found:
            raise ShardwrightError(
                f"A worker's {name} is {found or 'missing'}, and the driver's is {wanted}, so they "
                "would not write the same bytes. Give the workers the same packages and kind of "
                "processor as the machine that submits the job."
            )


@lru_cache(maxsize=1)
def _installed() -> dict[str, str]:
    return {"shardwright": RELEASE, **libraries()}
