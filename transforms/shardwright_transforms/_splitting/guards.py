"""The reasons not to publish what a run has found."""

from collections import Counter

from .._errors import DataError
from .._model.job import Job
from .._model.recipe.amounts import Limit
from .._model.schema import Schema
from .._versions.history import Change
from .census import Census


def before_encoding(job: Job, census: Census) -> str | None:
    inputs = census.counts["inputs"]
    if not inputs:
        raise DataError(
            f"{job.recipe.source} holds no examples. Check the path, and that it is mounted."
        )
    if stop := too_many_rejects(job, census.rejects, inputs):
        return stop
    if job.previous:
        before = job.previous.manifest.counts["written"]
        lost = changes_of(job, census, census.changes)["deleted"]
        if not Limit.parse(job.recipe.max_loss).allows(lost, before):
            raise DataError(
                f"{lost:,} of the {before:,} examples of version {job.previous.manifest.version} "
                f"are gone from {job.recipe.source}, more than --max-loss {job.recipe.max_loss}. "
                "Check that it is mounted and complete. If that is meant, use --max-loss 100%."
            )
    return None


def too_many_rejects(job: Job, rejects: Counter[str], inputs: int, which: str = "") -> str | None:
    # The user asked for duplicates to be dropped, so they are no sign of bad data.
    faults = Counter({reason: count for reason, count in rejects.items() if reason != "duplicate"})
    reasons = ", ".join(f"{reason} {count:,}" for reason, count in sorted(faults.items()))
    if not which and rejects.total() == inputs:
        return f"All {inputs:,} inputs were rejected ({reasons})."
    if Limit.parse(job.recipe.max_rejects).allows(faults.total(), inputs):
        return None
    return (
        f"{faults.total():,} of {inputs:,} {which}inputs were rejected ({reasons}), more than "
        f"--max-rejects {job.recipe.max_rejects}. Mend them, or raise that limit."
    )


def changes_of(job: Job, census: Census, counts: Counter[int]) -> dict[str, int]:
    """What became of the previous version's examples, given the new ones' `Change`s."""
    replaced = min(counts[Change.CHANGED], census.counts["named_again"])
    kept = {
        "changed": replaced + counts[Change.ALTERED],
        "relabelled": counts[Change.RELABELLED],
        "moved": counts[Change.MOVED],
        "unchanged": counts[Change.UNCHANGED],
    }
    before = job.previous.manifest.counts["written"] if job.previous else 0
    survivors = sum(kept.values())
    return {"added": counts.total() - survivors, **kept, "deleted": before - survivors}


def check_same_features(job: Job, schema: Schema) -> None:
    """Readers of a dataset count on its features, so only a new recipe may change them."""
    if not job.previous or job.previous.manifest.recipe != job.declared:
        return
    for old in job.previous.manifest.schema:
        if old.role == "one_hot":
            continue
        if old.name not in schema:
            problem = "is gone from the source"
        elif (new := schema[old.name]).dtype != old.dtype or new.shape != old.shape:
            problem = f"was {old.dtype} {old.shape}, and is now {new.dtype} {new.shape}"
        else:
            continue
        raise DataError(
            f"The feature {old.name!r} {problem}. Mend the source, or build a new dataset."
        )
