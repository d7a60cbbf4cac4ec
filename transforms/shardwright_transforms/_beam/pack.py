"""The stage that writes a draft version."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam

from .._runtime.scratch import Scratch
from .._sharding import batches, drafting, duplicates, keeping, lists, packing
from .._sharding.plan import RECORDS, PackPlan, VersionPlan
from .._splitting.ordering import Ranking
from .sink import write_with_beam
from .stage import Build, Ordered, Packed, Stage
from .steps import Outputs, PCollection, Side, Steps, regroup, spread, together


class Pack(Stage):
    """Add each label and its one-hot, and write the shards, their index and the version's lists.

    Args:
        options: `shards`, `shard_size`, `compression`, `sink`.
    """

    _follows = Ordered, "Split"

    def __init__(self, **options: Any) -> None:
        super().__init__(options)

    def expand(self, ordered: Ordered) -> Packed:
        build = self._join(ordered)
        steps, pipeline = build.steps, ordered.plan.pipeline
        plan, side = Side(ordered.plan), Side(ordered.plan, "packing")

        ranking = Side(ordered.ranking)
        appends = bool(build.draft.parent and build.recipe.append)

        prepared = steps.start(pipeline, prepare, plan, ranking)
        ready = prepared.main
        if build.draft.parent and build.draft.parent.manifest.compression:
            ready = steps.step(spread("Spread shards", ready), inflate_shard, side).main
        buckets = regroup("By order", ordered.pieces)
        if appends:
            kept = steps.step(buckets, keeping.key_by_kept_shard, side, ranking).main
            released = steps.step(buckets, keeping.release_examples, side, ranking)
            buckets = regroup("Not kept", released.main, released.pieces)
        cut = steps.step(buckets, batches.cut_batches, side, ranking, ready)
        measured = steps.step(spread("Spread batches", cut.main), batches.measure_batch, side)
        totals = [*ordered.totals, cut.totals, measured.totals]
        used = [released.pieces if appends else ordered.pieces]
        shard_plan = steps.plan(totals, packing.plan_shards, side, ranking, frees=used)

        write = (
            write_with_beam if build.recipe.sink == "beam" and not build.recipe.dry_run else _write
        )
        shards = [write(build, measured.main, side, Side(shard_plan.main))]
        if appends:
            by_shard = kept | "By kept shard" >> beam.GroupByKey()
            shards.append(
                steps.step(by_shard, keeping.keep_shard, side, ranking, Side(shard_plan.main))
            )

        sets = regroup("By set", *(each.pieces for each in shards))
        found = steps.step(sets, duplicates.list_duplicates)
        listed = _write_lists(steps, plan, build.recipe._may_filter, *ordered.lists, found.lists)
        totals = [*(each.totals for each in shards), found.totals, listed.totals]
        totals += [cut.totals, measured.totals]
        sides = plan, ranking, Side(shard_plan.main)
        drafted = steps.plan(totals, drafting.draft_manifest, *sides)
        return build.attach(Packed(ordered.plan, ordered.ranking, drafted.main))


def prepare(_: None, scratch: Scratch, plan: VersionPlan, ranking: Ranking | None) -> Iterator[str]:
    """Gives the previous version's compressed shards, if records will be taken from them."""
    if plan.packing is None or ranking is None or plan.dry_run:
        return
    framer, parent = plan.packing.framer, plan.draft.parent
    if not framer.conversion.features:
        kept = sum(map(plan.packing.examples_in, ranking.kept.shards.values()))
        folder, examples = scratch.path(RECORDS), plan.census.usable - kept
        scratch.tell("progress", {"folder": folder, "ending": ".0", "examples": examples})
    if framer.conversion.reuses and parent and parent.manifest.compression:
        for position, files in enumerate(parent.shards()):
            if not ranking.kept.has(position):  # a new copy of an image there is converted
                yield from (shard.file for shard in files)


def inflate_shard(name: str, _: Scratch, plan: PackPlan) -> Iterator[None]:
    assert plan.framer.earlier is not None
    plan.framer.earlier.inflate(name)
    yield from ()


def _write(build: Build, measured: PCollection, plan: Side, shard_plan: Side) -> Outputs:
    keyed = (
        build.steps.step(measured, packing.key_by_bucket).main | "By bucket" >> beam.GroupByKey()
    )
    slices = build.steps.step(keyed, packing.slice_batches, shard_plan).main
    shards = slices | "By shard" >> beam.GroupByKey()
    return build.steps.step(shards, packing.write_shard, plan, shard_plan)


def _write_lists(steps: Steps, plan: Side, may_filter: bool, *rows: PCollection) -> Outputs:
    names = plan.collection.pipeline | beam.Create(lists.list_names(may_filter), reshuffle=False)
    groups = together("Lists", names, *rows) | "By list" >> beam.GroupByKey()
    return steps.step(groups, lists.write_list, plan)
