"""Whether a refresh with `--append` may keep any of the previous version's shards."""

from dataclasses import replace

from .._model.manifest import MANIFEST, Manifest
from .._model.recipe import flag
from .._model.schema import ANNOTATED_TASKS
from .._model.source import Scanned
from .._runtime.flow import bucket_count
from .._splitting.appending import Appending, EarlierShard, is_due_for_shuffle
from .._splitting.census import Census
from .._splitting.plan import SplitPlan
from .._versions.draft import Parent
from .records import Conversion

# They decide which examples there are and where, but neither their records nor the shards' form.
_HARMLESS_OPTIONS = frozenset(
    {
        *("source", "source_function", "add_split", "classes", "keep_classes"),
        *("duplicates", "near_duplicates", "append", "max_rejects", "on_drift", "limit"),
    }
)
_ROWS_WORTH_A_BUCKET = 1 << 14


def changed_option(previous: Manifest, scanned: Scanned) -> str | None:
    """One that may give other records than the previous version's."""
    before, now = previous.recipe, scanned.declared
    names = sorted({*before, *now} - _HARMLESS_OPTIONS)
    return next((name for name in names if before.get(name) != now.get(name)), None)


def why_not_append(
    parent: Parent,
    manifest: Manifest,
    scanned: Scanned,
    conversion: Conversion,
    splitting: SplitPlan,
) -> str | None:
    """`manifest` has the new version's schema and classes."""
    previous, recipe, schema = parent.manifest, scanned.recipe, manifest.schema
    if recipe.reshuffle or recipe.resplit:
        return f"{flag('reshuffle' if recipe.reshuffle else 'resplit')} was given"
    if not (recipe.shuffle or splitting.rules.by_time) and len(splitting.shares) > 1:
        return "with --no-shuffle the borders between the splits move"
    if any(name == MANIFEST or name.startswith("index/") for name in parent.damage.files):
        return "the previous version's index or manifest is damaged"
    if name := changed_option(previous, scanned):
        return f"{flag(name)} has changed"
    if manifest.classes[: len(previous.classes)] != previous.classes:
        return "class ids have changed"
    if manifest.classes != previous.classes and "label_one_hot" in schema:
        return "a new class lengthens every one-hot label, which --no-one-hot would not store"
    if schema != previous.schema:
        return "the features have changed"
    if conversion.features and not conversion.reuses:
        return "the steps or the image libraries have changed"
    if not scanned.keys.has_ids and (schema.task in ANNOTATED_TASKS or "source_id" in schema):
        return "the examples have no ids of their own, and their records name one"
    return None


def plan_appending(
    parent: Parent,
    manifest: Manifest,
    scanned: Scanned,
    conversion: Conversion,
    splitting: SplitPlan,
) -> Appending:
    previous, shards = parent.manifest, []
    for name, split in previous.splits.items():
        written_in = previous.appended.get("written_in", {}).get(name)
        for number, files in enumerate(split._aligned()):
            version = written_in[number] if written_in else previous.version
            is_intact = not any(each.file in parent.damage.files for each in files)
            shards.append(EarlierShard(name, files[0].examples, version, is_intact))
    appended, converts = previous.appended.get("examples", {}), bool(conversion.features)
    return Appending(
        tuple(shards),
        appended,
        scanned.buckets,
        converts,
        not scanned.recipe.shuffle,
        len(splitting.shares) == 1,
        _may_keep_indexes(previous, manifest, scanned),
    )


def with_untouched_kept(
    splitting: SplitPlan, census: Census, previous: Manifest, manifest: Manifest, workers: int
) -> SplitPlan:
    """Settle that the untouched shards stay, if that is sure before anything has been dealt."""
    appending = splitting.appending
    if not (appending and appending.may_keep_indexes and census.untouched):
        return splitting
    appended = sum(appending.appended.values()) + manifest.changes["added"]
    # With other shares, some examples may have to leave their splits.
    if splitting.shares != previous.detected["split"] or is_due_for_shuffle(
        appended, census.usable
    ):
        return splitting
    # Each bucket of the final order has a cost, and only the other examples can end up in them.
    worthwhile = (census.usable - census.untouched) // _ROWS_WORTH_A_BUCKET
    buckets = bucket_count(census.shuffled_bytes, len(manifest.schema), worthwhile, workers)
    return replace(
        splitting,
        appending=replace(appending, keeps_untouched=True),
        buckets=min(buckets, splitting.buckets),
    )


def _may_keep_indexes(previous: Manifest, manifest: Manifest, scanned: Scanned) -> bool:
    """A table's index is large beside its records, so it is worth keeping. See `index_columns`.

    That is safe if examples were only added, and no group's validation depends on their `pinned`.
    """
    names_no_shard = "parsed" in previous.detected and previous.recipe.get("append")
    only_grew = manifest.changes["unchanged"] == previous.counts["written"]
    return bool(scanned.reading and names_no_shard and only_grew and not scanned.recipe.group_by)
