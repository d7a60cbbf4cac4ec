"""A draft's statistics, and what its new examples show beside the previous version's."""

import json
import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .._model.manifest import Manifest
from .._model.recipe import flag
from .._model.references import Change
from .._statistics.drift import Context, Novelty, compare, relabelling, since
from .._statistics.measuring import MOST_CATEGORIES
from .._statistics.sample import SAMPLE, Categories, Sample, read_sample, sample_bytes
from .._statistics.summary import STATISTICS, class_totals, summarise
from .plan import VersionPlan
from .sampling import Gathered, complete

# With these changed, the new examples are meant to be other ones.
_SELECTING = ("keep_classes", "classes", "add_split")
# Any other option may change the values or labels of examples that have not changed.
_NEUTRAL = frozenset(
    {
        *("source", "source_function", "limit", "one_hot", "duplicates", "near_duplicates"),
        *("split", "split_at", "folds", "seed", "shuffle", "group_by", "order_by", "repeated_ids"),
        *("shards", "shard_size", "compression", "sink", "append", "max_rejects", "on_drift"),
    }
)
_MOST_TOLD = 10


@dataclass(frozen=True)
class Watched:
    files: dict[str, bytes]
    drift: dict[str, Any]  # for the manifest

    @property
    def news(self) -> list[str]:
        """The findings that the previous version did not have."""
        texts = [f"{f['message']}." for f in self.drift.get("findings", ()) if not f["repeated"]]
        more = len(texts[_MOST_TOLD:])
        return [*texts[:_MOST_TOLD], *[f"There are {more:,} more findings."] * bool(more)]


def watch(gathered: Gathered, plan: VersionPlan, manifest: Manifest) -> Watched:
    assert plan.packing is not None
    parent, sampling = plan.draft.parent, plan.packing.sampling
    changed = set(_changed_options(parent.manifest, manifest)) - _NEUTRAL if parent else set()
    previous: Sample | None = None
    categories: Categories = {}
    # A manifest that --repair made up has no checksum for the sample.
    if (
        parent
        and SAMPLE in parent.manifest.files
        and parent.has(SAMPLE)
        and changed <= set(_SELECTING)
    ):
        previous, categories = read_sample(parent.version)
    old, new = complete(gathered, sampling, plan.packing.framer, previous)
    whole = Sample.joined([old, new.take(new.keys <= sampling.limit)])
    texts = sampling.measures.texts

    known = {
        name: _union(
            categories.get(name, ()),
            gathered.old_categories.get(name, ()),
            old.columns.get(name, ()),
        )
        for name in texts
    }
    drift: dict[str, Any] = {}
    if parent and plan.on_drift != "ignore":
        # Without a sample of the previous version, its examples that are still here stand for it.
        baseline = previous or old
        arrivals = plan.census.changes[Change.ADDED] + plan.census.changes[Change.CHANGED]
        drift = {"since": parent.manifest.version, "examples": arrivals}
        findings = []
        if selecting := sorted(changed.intersection(_SELECTING)):
            drift["not_compared"] = f"{flag(selecting[0])} has changed"
        elif arrivals and not len(baseline):
            cause = "the recipe or a step has changed" if changed else "it has no statistics"
            drift["not_compared"] = f"{cause}, and none of its examples is as it was"
        else:
            context = _context(plan, manifest, known, gathered, new)
            findings += compare(baseline, new, context)
        if not changed:
            counts = manifest.changes["relabelled"], parent.manifest.counts["written"]
            findings += relabelling(sampling.measures.label_name, *counts)
        drift["findings"] = since(findings, parent.manifest.drift.get("findings", ()))

    stored = {
        name: _union(known[name], gathered.new_categories.get(name, ()), new.columns.get(name, ()))
        for name in texts
    }
    statistics = json.dumps(summarise(whole, manifest), ensure_ascii=False)
    return Watched({SAMPLE: sample_bytes(whole, stored), STATISTICS: statistics.encode()}, drift)


def stop_message(watched: Watched, plan: VersionPlan, warnings: list[str]) -> str:
    assert plan.draft.parent is not None
    previous, recipe = plan.draft.parent.manifest, plan.manifest.recipe
    changed = set(_changed_options(previous, plan.manifest)) - {"steps"}
    if not (recipe.get("source") or recipe.get("source_function")):
        how = "run the same code with accept_drift=True."
    elif changed <= {"append", "on_drift"} and recipe.get("steps") == previous.recipe.get("steps"):
        words = ["shardwright", "refresh", plan.draft.dataset, *plan.run_flags]
        words += ["--append" if recipe.get("append") else "--no-append"] * ("append" in changed)
        words += ["--on-drift", "stop"] * ("on_drift" in changed)
        how = f"run:\n  {shlex.join([*words, '--accept-drift'])}"
    else:
        how = "run the same command with --accept-drift."
    lines = "".join(f"\n  {line}" for line in (*watched.news, *warnings))
    return (
        f"The data has drifted since version {previous.version}, so nothing was published:{lines}\n"
        f"Mend the source. Or, to accept the change, {how}"
    )


def _changed_options(previous: Manifest, manifest: Manifest) -> Iterator[str]:
    before, now = previous.recipe, manifest.recipe
    yield from (name for name in {*before, *now} if before.get(name) != now.get(name))
    steps = [(each.detected.get("steps") or {}).get("identity") for each in (previous, manifest)]
    if steps[0] != steps[1]:
        yield "steps"


def _union(*groups: Any) -> list[str] | None:
    """None stands for too many values, in a group and in the result."""
    if any(group is None for group in groups):
        return None
    values = set().union(*groups)
    return sorted(values) if len(values) <= MOST_CATEGORIES else None


def _context(
    plan: VersionPlan, manifest: Manifest, known: Categories, gathered: Gathered, new: Sample
) -> Context:
    assert plan.packing is not None
    assert plan.draft.parent is not None
    categories = {
        name: Novelty(values, gathered.new_categories.get(name) or Counter(new.columns[name]))
        for name, values in known.items()
        if values is not None and name in new.columns
    }
    # The exact counts show a new class that the sample has missed.
    before, now = class_totals(plan.draft.parent.manifest), class_totals(manifest)
    same_names = manifest.classes[: len(plan.draft.parent.manifest.classes)]
    classes = (
        Novelty(before, now - before) if same_names == plan.draft.parent.manifest.classes else None
    )
    moving = [manifest.recipe.get(name) for name in ("order_by", "group_by", "id_column")]
    moving += [feature.name for feature in manifest.schema if feature.date]
    label = plan.packing.sampling.measures.label_name
    return Context(label, plan.task, categories, classes, [name for name in moving if name])
