"""The stages that decide on references alone: grouping and splitting."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from .._errors import UsageError
from .._model.manifest import MANIFEST, Manifest
from .._model.recipe import Recipe, flag
from .._runtime.flow import Bucket, Totals
from .._runtime.scratch import Scratch
from .._sharding.plan import VersionPlan, plan_periods, plan_version
from .._splitting import dealing, grouping, ordering, periods
from .._splitting.census import Census
from .._splitting.groupers import GROUPERS
from .._splitting.near_duplicates import members, search, sets
from .._splitting.quotas import spelled
from .._splitting.rules import SplitRules
from .._steps.plan import ConversionPlan
from .stage import Converted, Grouped, Ordered, Stage
from .steps import Outputs, PCollection, Side, Steps, regroup


class Group(Stage):
    """Find the examples that must share a split: duplicates, and the pieces of one input.

    In a refresh, it also finds the split that each example had before.

    Args:
        options: `duplicates`, `near_duplicates`.
    """

    _follows = Converted, "Convert"

    def __init__(self, **options: Any) -> None:
        super().__init__(options)

    def expand(self, converted: Converted) -> Grouped:
        build = self._join(converted)
        buckets = regroup("By fingerprint", *converted.pieces)
        totals = converted.totals
        if build.source.may_have_files and build.recipe._near_duplicates != "ignore":
            steps, plan = build.steps, Side(converted.plan)
            found = steps.step(buckets, find_near_duplicates, plan)
            chosen = steps.plan([found.totals], sets.choose_sets)
            moved = steps.step(buckets, route_by_set, plan, Side(chosen.main))
            build.inputs.append(moved.pieces)
            buckets, totals = regroup("By near set", moved.pieces), (*totals, moved.totals)
        matched = build.steps.step(buckets, grouping.match, Side(converted.plan, "grouping"))
        totals, lists = (*totals, matched.totals), (*converted.lists, matched.lists)
        return build.attach(Grouped(converted.plan, matched.main, totals, lists))


class Split(Stage):
    """Deal the examples into exact, stratified splits, and put them in their final order.

    Args:
        options: `split`, `split_at`, `folds`, `seed`, `shuffle`.
    """

    _follows = Grouped, "Group"

    def __init__(self, **options: Any) -> None:
        super().__init__(options)

    def expand(self, grouped: Grouped) -> Ordered:
        build = self._join(grouped)
        steps, recipe, parent = build.steps, build.recipe, build.draft.parent
        if recipe.split_at and not recipe.order_by:
            raise UsageError("--split-at is about a column. Name it with --order-by.")
        if recipe.date_format and not (recipe.order_by or "date" in recipe.types.values()):
            raise UsageError(
                "--date-format is about a column. Name it with --order-by or --types NAME=date."
            )
        if parent and MANIFEST not in parent.damage.files and not recipe.resplit:
            _check_same_splits(parent.manifest, recipe)
        plan = steps.plan(grouped.totals, decide, Side(grouped.plan), frees=build.inputs)
        rules, buckets, used = SplitRules.of(recipe), grouped.buckets, [grouped.buckets]
        rules = replace(rules, has_groups=rules.has_groups or build.source.brings_groups)
        if rules.by_time:
            plan = _with_periods(steps, buckets, plan)
        side = Side(plan.main, "splitting")
        if rules.deals and any(each.crosses_inputs(rules) for each in GROUPERS):
            used.append(steps.step(buckets, dealing.route_by_unit, side).pieces)
            buckets = regroup("By group", used[-1])
        stock = steps.step(buckets, dealing.take_stock, side)
        deal = steps.plan([stock.totals], dealing.deal, side)
        sides = side, Side(deal.main)
        routed = steps.step(buckets, ordering.route_by_order, *sides, dry_run=recipe.dry_run)
        ranking = steps.plan([routed.totals], ordering.rank, *sides, frees=used)
        ordered = Ordered(plan.main, ranking.main, routed.pieces, (plan.totals,), grouped.lists)
        return build.attach(ordered)


def _with_periods(steps: Steps, buckets: PCollection, plan: Outputs) -> Outputs:
    side = Side(plan.main, "splitting")
    values = steps.step(buckets, periods.route_values, side)
    sizes = Side(steps.plan([values.totals], periods.sum_ranges).main)
    offers = steps.step(regroup("By value", values.pieces), periods.offer_borders, side, sizes)
    totals = [plan.totals, offers.totals]
    return steps.plan(totals, plan_periods, Side(plan.main), frees=[values.pieces])


def find_near_duplicates(bucket: Bucket, scratch: Scratch, plan: ConversionPlan) -> Iterator[Any]:
    return search.search(bucket, scratch, plan.search_buckets(scratch.workers))


def route_by_set(
    bucket: Bucket, scratch: Scratch, plan: ConversionPlan, found: sets.NearSets
) -> Iterator[Any]:
    grouping = plan.grouping
    return members.route_by_set(
        bucket, scratch, found, grouping.keys, grouping.buckets, grouping.rules
    )


def decide(totals: Totals, scratch: Scratch, plan: ConversionPlan) -> VersionPlan:
    return plan_version(totals[Census], plan.scanned, plan.conversion, plan.draft, scratch.workers)


def _check_same_splits(manifest: Manifest, recipe: Recipe) -> None:
    declared = recipe._declared()
    for name in ("split", "seed", "shuffle", "folds", "order_by", "split_at"):
        usual = Recipe.model_fields[name].default
        before, now = manifest.recipe.get(name, usual), declared.get(name, usual)
        spelled_out = name == "split" and before is None and now == manifest.detected["split"]
        if before != now and not spelled_out:
            raise UsageError(
                f"This dataset was built with {flag(name)} {_spelled(before)}, not "
                f"{_spelled(now)}, and its examples keep their splits. Give the same value again, "
                "or add --resplit to deal them anew: test examples may then move to `train`."
            )


def _spelled(value: Any) -> str:
    if isinstance(value, dict):
        return spelled(value)
    return "at its default" if value is None else str(value)
