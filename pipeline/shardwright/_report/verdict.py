"""What the reader should know first."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shardwright_transforms._model.manifest import DRIFT, Manifest
from shardwright_transforms._model.wording import counted
from shardwright_transforms._splitting.objects import EXPECTED_DROPS

_IMBALANCE = 10
_MOST_WARNINGS = 50


class Verdict(NamedTuple):
    level: str  # "good", "warn" or "bad"
    headline: str
    warnings: list[str]
    damaged: bool = False
    doubts: Sequence[str] = ()  # that the dataset is what its maker meant


def judge(manifest: Manifest, damage: Sequence[str]) -> Verdict:
    doubts = manifest.detected.get("doubts", ())
    warnings = [
        each for each in manifest.warnings if each not in doubts and not each.startswith(DRIFT)
    ]
    warnings += _further_warnings(manifest)
    shown = [*damage, *warnings][:_MOST_WARNINGS]
    if damage:
        return Verdict("bad", "Damaged: do not train on this copy", shown, True, doubts)
    found, near = manifest.duplicates, manifest.near_duplicates
    if found.get("leaks") or found.get("group_leaks") or near.get("leaks"):
        return Verdict("bad", "Valid, but examples leak between splits", shown, doubts=doubts)
    if manifest.drift.get("findings"):
        headline = f"Valid, but the data has drifted since version {manifest.drift['since']}"
        return Verdict("warn", headline, shown, doubts=doubts)
    if doubts:
        return Verdict("warn", "Valid, but it may not be what you meant", shown, doubts=doubts)
    if warnings:
        count = counted(len(warnings), "warning")
        return Verdict("warn", f"Ready to train, with {count}", shown)
    return Verdict("good", "Ready to train", [])


def _further_warnings(manifest: Manifest) -> Iterator[str]:
    if rejected := manifest.counts["rejected"]:
        inputs, verb = manifest.counts["inputs"], "was" if rejected == 1 else "were"
        yield f"{rejected:,} of {inputs:,} inputs {verb} rejected. See rejects.csv."
    if manifest.schema.task and "train" not in manifest.splits:
        yield "There is no split called 'train'."
    dropped = manifest.annotations.get("dropped", {})
    if unasked := sum(n for reason, n in dropped.items() if reason not in EXPECTED_DROPS):
        verb = "was" if unasked == 1 else "were"
        yield f"{counted(unasked, 'annotation')} {verb} dropped. See annotations.csv."
    labelled = {name: split for name, split in manifest.splits.items() if split.labelled}
    totals = [sum(n) for n in zip(*(s.class_counts for s in labelled.values()), strict=True)]
    if not any(totals):
        return
    filled = [(total, name) for total, name in zip(totals, manifest.classes, strict=True) if total]
    (fewest, rare), (most, common) = min(filled), max(filled)
    if most >= _IMBALANCE * fewest:
        yield (
            f"The classes are uneven: {common[:60]!r} has {most:,} examples, "
            f"and {rare[:60]!r} has {fewest:,}."
        )
    for name, split in labelled.items():
        pairs = zip(totals, split.class_counts, strict=True)
        # The build warns of `train` itself.
        if name != "train" and (absent := sum(1 for total, here in pairs if total and not here)):
            yield f"{name!r} has no example of {absent:,} of the {len(filled):,} classes."


def leak_checks(manifest: Manifest) -> str:
    """What a count of no leaks does and does not rule out."""
    near, has_files = manifest.near_duplicates, bool(manifest.detected.get("image"))
    checks = {
        "identical inputs": manifest.detected.get("twins_together") or has_files,
        "near-duplicate pictures": near,
        "groups": manifest.recipe.get("group_by"),
    }
    done = [name for name, is_done in checks.items() if is_done]
    text = f"Checked for leaks: {', '.join(done) or 'nothing'}."
    if not near:
        return text + " Pictures that are only alike were not compared." * has_files
    if plain := manifest.counts["written"] - near["compared"]:
        text += f" Too small or plain to compare: {counted(plain, 'picture')}."
    if crowded := near["crowded"]:
        text += (
            f" Among {counted(crowded, 'picture')} that look alike, only almost exact copies count."
        )
    return text
