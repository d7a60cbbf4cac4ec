"""The manifest of what was written, before it is validated."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from .. import _storage as storage
from .._model.job import Job
from .._model.manifest import Manifest, Split
from .._model.wording import some
from .._runtime.flow import total
from .._splitting import guards
from .._splitting.blueprint import Blueprint
from .._versions import Version, output
from .._versions.index import REJECTED
from .packing import Cutting, Written
from .parts import PASSING_REASONS
from .tfds import tfds_files

_DUPLICATE_COUNTS = ("sets", "examples", "conflicts", "leaks", "group_leaks")


@dataclass(frozen=True)
class Draft:
    """A version to validate and publish, or the reason why there is none."""

    version: Version | None
    stop: str | None
    ignored: dict[str, int]


def draft(
    job: Job,
    plan: Blueprint,
    cutting: Cutting,
    duplicates: Iterable[Counter[str]],
    *tallies: Iterable[Written],
) -> Iterator[Draft]:
    written = total((each for several in tallies for each in several), Written())
    ignored = _by_reason(written, "ignored")
    if not plan.goes_on or job.recipe.dry_run:
        yield Draft(None, plan.stop, ignored)
        return
    receipts, inputs = cutting.receipts, plan.census.counts["inputs"]
    rejects = plan.census.rejects + receipts.rejects
    changes = guards.changes_of(job, plan.census, receipts.changes)
    stop = guards.too_many_rejects(job, rejects, inputs)
    if job.previous and not stop and REJECTED not in job.damage.files:
        new = Counter(_by_reason(written, "new"))
        arrived = changes["added"] + changes["changed"] + new.total()
        stop = guards.too_many_rejects(job, new, arrived, "new ")
    if stop:
        yield Draft(None, stop, ignored)
        return
    job.scratch.tell("validating", True)
    found = total(duplicates, Counter[str]())
    manifest = Manifest(
        version=job.previous.manifest.version + 1 if job.previous else 1,
        schema=plan.schema,
        classes=plan.vocabulary.classes,
        splits={name: _split(name, plan, cutting, written) for name in cutting.shards},
        created=job.created,
        compression=job.recipe.compression,
        recipe=job.declared,
        detected=plan.detected,
        libraries=job.libraries,
        counts={
            "inputs": inputs,
            "written": receipts.examples.total(),
            "rejected": rejects.total(),
            "ignored": sum(ignored.values()),
        },
        rejects=dict(sorted(rejects.items())),
        ignored=ignored,
        duplicates={name: found[name] for name in _DUPLICATE_COUNTS},
        changes=changes,
        # What was fingerprinted is not what was found later, so the next refresh has work to do.
        digest=None if set(receipts.rejects) & set(PASSING_REASONS) else plan.digest,
    )
    files = dict(written.files)
    for name, content in tfds_files(manifest).items():
        with output.create(storage.join(job.draft, name)) as file:
            file.write(content)
        files[name] = file.checksum
    warnings = (*plan.warnings, *_warnings(manifest, job, plan))
    manifest = replace(manifest, files=dict(sorted(files.items())), warnings=warnings)
    yield Draft(Version(job.draft, manifest), None, ignored)


def versions_in(_: Job, found: Draft) -> list[Version]:
    return [found.version] if found.version else []


def _by_reason(written: Written, name: str) -> dict[str, int]:
    return {reason: n for (kind, reason), n in sorted(written.counts.items()) if kind == name}


def _split(name: str, plan: Blueprint, cutting: Cutting, written: Written) -> Split:
    shards = sorted((s for split, s in written.shards if split == name), key=lambda s: s.index)
    classes = range(len(plan.vocabulary.classes))
    counts = tuple(cutting.receipts.classes[name, number] for number in classes)
    return Split(cutting.ranks[name][-1], tuple(shards), name not in plan.unlabelled, counts)


def _warnings(manifest: Manifest, job: Job, plan: Blueprint) -> Iterator[str]:
    found, splits = manifest.duplicates, manifest.splits
    if found["conflicts"]:
        yield f"{_sets(found['conflicts'])} conflicting labels. See duplicates.csv."
    if found["leaks"]:
        yield f"{_sets(found['leaks'])} members in several splits. See duplicates.csv."
    if found["group_leaks"]:
        subject = (
            "1 group has" if found["group_leaks"] == 1 else f"{found['group_leaks']:,} groups have"
        )
        yield f"{subject} members in several splits. See duplicates.csv."
    for name, share in plan.shares.items():
        if name not in splits and share and plan.census.counts["pool"]:
            yield f"There are too few examples or groups to fill {name!r}, so it is left out."
    for name, split in splits.items():
        if len(split._aligned()) < (job.recipe.shards or 0):
            yield f"{name!r} has fewer examples than --shards, so it has one shard for each."
    everywhere = [sum(n) for n in zip(*(s.class_counts for s in splits.values()), strict=True)]
    if empty := [name for name, n in zip(manifest.classes, everywhere, strict=True) if not n]:
        yield f"Classes without any example: {some(empty)}."
    if "train" in splits:
        counts = zip(manifest.classes, everywhere, splits["train"].class_counts, strict=True)
        if absent := [name for name, anywhere, here in counts if anywhere and not here]:
            yield f"Classes without an example in `train`: {some(absent)}."
    for name, split in splits.items() if not job.recipe.shuffle else ():
        held, classes = sum(map(bool, split.class_counts)), sum(map(bool, everywhere))
        if name != "train" and name in plan.shares and 0 < 2 * held <= min(classes, split.examples):
            yield (
                f"{name!r} has only {held:,} of the {classes:,} classes, because --no-shuffle "
                "keeps the source's order. If that is by class, leave the option out."
            )


def _sets(count: int) -> str:
    return (
        "1 set of identical inputs has"
        if count == 1
        else f"{count:,} sets of identical inputs have"
    )
