"""A version as a whole: its files, and the sums of what its shards hold."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict

from .. import _storage as storage
from .._errors import DataError
from .._model.manifest import Manifest
from .._model.problems import Problem
from .._runtime.flow import Totals
from .._runtime.scratch import Scratch
from .._versions import Version, is_version
from .._versions.index import ANNOTATIONS, FILTERED, REJECTED, read_blocks
from .._versions.integrity import manifest_fault
from .._versions.output import checksum_of
from .findings import Findings

_SHARD_NAME = re.compile(r"(?!\.).*\.tfrecords?(\.gz|\.zz|-[0-9]+-of-[0-9]+)?")


def conclude(totals: Totals, _: Scratch, version: Version | None) -> Findings:
    findings = totals[Findings]
    if version is None:
        return findings
    whole = not findings.count
    findings += Findings.of(*_check_files(version), *_check_streams(version, findings))
    if whole:  # otherwise the sums are bound to differ, and would bury the cause
        findings += Findings.of(*_check_sums(version, findings))
    leaks = {"leaks": "sets of identical inputs", "group_leaks": "groups"}
    warnings = tuple(
        f"Leaks, reported in duplicates.csv: {count:,} {what} with members in several splits."
        for kind, what in leaks.items()
        if (count := version.manifest.duplicates[kind])
    )
    if count := version.manifest.near_duplicates.get("leaks", 0):
        warnings += (
            f"Leaks, reported in duplicates.csv: {count:,} sets of near-duplicates with members "
            "in several splits.",
        )
    # A draft has no manifest file yet.
    if is_version(version.folder) and (fault := manifest_fault(version)):
        warnings += (f"The manifest was edited or damaged: {fault}. A refresh needs --repair.",)
    return findings + Findings(warnings=warnings)


def _check_files(version: Version) -> Iterator[Problem]:
    manifest = version.manifest
    shards = [shard for split in manifest.splits.values() for shard in split.shards]
    known = {shard.file for shard in shards}
    for name, is_dir in sorted(storage.children(version.folder)):
        if not is_dir and name not in known and _SHARD_NAME.fullmatch(name):
            yield Problem("the manifest does not list this shard, yet a glob would read it", name)
    for name in sorted(set(manifest.files) - {shard.index for shard in shards}):
        try:
            if checksum_of(version.path(name)) != manifest.files[name]:
                yield Problem("its checksum is not the one in the manifest", name)
        except FileNotFoundError:
            yield Problem("it is missing", name)


def _check_streams(version: Version, findings: Findings) -> Iterator[Problem]:
    streams = version.manifest.schema._streams
    for name in version.manifest.splits:
        counts = [findings.seen["records", name, number] for number in range(len(streams))]
        if len(set(counts)) > 1:
            lengths = ", ".join(f"{s} has {n:,}" for s, n in zip(streams, counts, strict=True))
            yield Problem(f"the paired files of {name!r} differ in length: {lengths}")


def _check_sums(version: Version, findings: Findings) -> Iterator[Problem]:
    manifest, seen = version.manifest, findings.seen
    labelled = any(feature.role in ("label", "one_hot") for feature in manifest.schema)
    for name, split in manifest.splits.items():
        if (found := seen["records", name, 0]) != split.examples:
            yield Problem(
                f"{name!r} has {found:,} examples, but the manifest says {split.examples:,}"
            )
        for number, planned in enumerate(split.class_counts if labelled else ()):
            if (found := seen["class", name, number]) != planned:
                yield Problem(
                    f"{name!r} has {found:,} examples of {manifest.classes[number]!r}, but the "
                    f"manifest says {planned:,}"
                )
    written = sum(seen["records", name, 0] for name in manifest.splits)
    with suppress(DataError):  # a missing or damaged list has been named already
        yield from _check_account(version, written)
        if manifest.schema.task == "detect":
            yield from _check_objects(version, findings)
    for kind, what in (("leaks", "sets of identical inputs"), ("group_leaks", "groups")):
        if seen[kind,] > manifest.duplicates[kind]:
            yield Problem(
                f"{seen[kind,]:,} {what} have members in several splits, but the manifest reports "
                f"{manifest.duplicates[kind]:,}"
            )


def _check_account(version: Version, written: int) -> Iterator[Problem]:
    """Every input, and every further piece that a step made, was written, rejected or filtered."""
    counts = version.manifest.counts
    rejected, filtered = _rows_in(version, REJECTED), 0
    if "filtered" in counts:
        filtered = _rows_in(version, FILTERED)
    expected = counts["inputs"] + counts.get("added_by_steps", 0)
    if (written + rejected + filtered, written) != (expected, counts["written"]):
        found = f"{written:,} written{f', {filtered:,} filtered' if filtered else ''}"
        yield Problem(
            f"{found} and {rejected:,} rejected do not account for the manifest's "
            f"{expected:,} inputs, {counts['written']:,} of them written"
        )


def _check_objects(version: Version, findings: Findings) -> Iterator[Problem]:
    """Every object that was read, or that a step added, was written or is listed as dropped."""
    manifest, counts, written = version.manifest, version.manifest.annotations, 0
    for name in manifest.splits:
        for number, planned in enumerate(counts["objects"][name]):
            written += (found := findings.seen["objects", name, number])
            if found != planned:
                yield Problem(
                    f"{name!r} has {found:,} objects of {manifest.classes[number]!r}, but the "
                    f"manifest says {planned:,}"
                )
    listed = read_blocks(version, ANNOTATIONS, ["action"])
    dropped = sum(block["action"].to_pylist().count("dropped") for block in listed)
    if written + dropped != (expected := counts["read"] + counts.get("added_by_steps", 0)):
        yield Problem(
            f"{written:,} objects written and {dropped:,} dropped do not account for the "
            f"manifest's {expected:,}"
        )


def _rows_in(version: Version, name: str) -> int:
    return sum(len(block) for block in read_blocks(version, name, ["id"]))


def open_version(folder: str, _: Scratch) -> Version:
    return Version(folder, Manifest.read(folder))


def tell_findings(findings: Findings, scratch: Scratch) -> None:
    records = (n for key, n in findings.seen.items() if key[0] == "records" and not key[2])
    problems = [asdict(problem) for problem in findings.problems]
    told = {"problems": problems, "count": findings.count, "warnings": findings.warnings}
    scratch.tell("findings", told | {"examples": sum(records)})
