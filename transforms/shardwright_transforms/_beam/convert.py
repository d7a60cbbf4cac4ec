"""The stage that reads each input."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from .._errors import UsageError
from .._model.functions import UserFunction, resolve
from .._model.keys import Keys
from .._model.source import StoredChunk
from .._runtime.scratch import Scratch
from .._steps import converting, intake, limiting, plan, reuse, unchanged_files
from .._steps.pixel_choices import open_options
from .._versions.draft import Parent
from .._versions.history import EarlierTable, earlier_tables
from .._versions.index import PARSED
from .stage import Build, Converted, Scanned, Stage
from .steps import Outputs, PCollection, Side, Steps, regroup, spread


class Convert(Stage):
    """Read each input once: fingerprint it, decode it, apply the steps, resize and encode.

    In a refresh, what the previous version already holds is not converted again.

    Args:
        options: `steps`, `size`, `fit`, `filter`, `channels`, `encoding`, `quality`, `max_pixels`,
            `depth`, `pixel_range`, `srgb`.
    """

    _follows = Scanned, "Scan"

    def __init__(self, **options: Any) -> None:
        super().__init__(options)

    def expand(self, scanned: Scanned) -> Converted:
        build = self._join(scanned)
        steps, parent = build.steps, build.draft.parent
        steps.check = steps.check and replace(steps.check, resizes=bool(build.recipe.size))
        first = steps.derive(
            scanned.plan, plan.plan_conversion, draft=build.draft, steps=_resolved(build)
        )
        converts = plan.may_convert(build.recipe, build.source.may_have_files)

        # Each step sends its rows to the buckets in which the next one wants them.
        after_ids = Keys.by_order if converts and not parent else Keys.by_content
        key, side = Keys.by_id if build.source.has_ids else after_ids, Side(first.main)
        done = [
            steps.step(scanned.chunks, intake.read_references, side, key=key, converts=converts)
        ]
        tables = None
        if parent:
            listed = steps.start(scanned.plan.pipeline, list_earlier_tables, parent=parent).main
            tables = spread("Spread tables", listed)
        if build.recipe.limit:
            _limit(steps, tables, side, done, key=key, converts=converts)
        pieces, sides = [done[-1].pieces], [side]
        if parent and PARSED in parent.manifest.files and not (converts or build.recipe.limit):
            sides.append(_pass_by_unchanged_files(steps, parent, side, done, key=key))
            pieces.append(done[-1].pieces)
        if parent:
            done.append(steps.step(tables, intake.read_history, *sides, key=key))
            pieces.append(done[-1].pieces)
        if build.source.has_ids:
            done.append(
                steps.step(regroup("By id", *pieces), intake.match_ids, side, key=after_ids)
            )
            pieces = [done[-1].pieces]
        last = first
        if converts:
            last = _convert(build, pieces, first, done)
            pieces = [done[-1].pieces]
        build.inputs += [each.pieces for each in done]
        totals = (last.totals, *(each.totals for each in done))
        return build.attach(
            Converted(last.main, tuple(pieces), totals, (*(d.lists for d in done),))
        )


def _pass_by_unchanged_files(
    steps: Steps, parent: Parent, side: Side, done: list[Outputs], key: intake.Key
) -> Side:
    """Gives the files that stay unparsed. The last step that it adds to `done` reads the others."""
    scanned, read = side._replace(attribute="scanned"), done[0]
    seen = steps.plan([read.totals], unchanged_files.choose_unchanged, scanned, parent=parent).main
    passed = spread("Spread unchanged", read.main)
    done.append(steps.step(passed, unchanged_files.recall_or_cut, scanned, Side(seen)))
    chunks = spread("Spread outdated", done[-1].main)
    done.append(steps.step(chunks, read_outdated, side, key=key))
    return Side(seen)


def read_outdated(
    chunk: StoredChunk, scratch: Scratch, conversion: plan.ConversionPlan, *, key: intake.Key
) -> Iterator[Any]:
    return intake.read_references(chunk, scratch, conversion, key=key, converts=False)


def _limit(
    steps: Steps, tables: PCollection | None, side: Side, done: list[Outputs], **options: Any
) -> None:
    """Adds its steps to `done`, whose last one then gives the subset."""
    labels = Side(steps.plan([done[0].totals], limiting.count_classes).main)
    if tables is not None:
        done.append(steps.step(tables, limiting.read_members, side))
    inputs = regroup("With earlier members", *(each.pieces for each in done))
    done.append(drawn := steps.step(inputs, limiting.draw_lots, side, labels))
    cutoffs = Side(steps.plan([drawn.totals], limiting.set_cutoffs, side).main)
    lots = regroup("By lot", drawn.pieces)
    done.append(steps.step(lots, limiting.take_subset, side, cutoffs, **options))


def _convert(
    build: Build, pieces: Sequence[PCollection], first: Outputs, done: list[Outputs]
) -> Outputs:
    """Adds its steps to `done`, and gives the final plan."""
    steps, side, waiting = build.steps, Side(first.main), []
    taken_in = len(done)
    if build.draft.parent:
        done.append(steps.step(regroup("By fingerprint", *pieces), reuse.find_reusable, side))
        pieces, waiting = [done[-1].pieces], [done[-1].main]
    done.append(cut := steps.step(regroup("By order", *pieces), converting.cut_parts, side))
    parts = spread("Spread parts", cut.main)
    if open_options(build.recipe._declared()):
        done.append(steps.step(parts, converting.measure_part, side))
    checked = steps.plan([first.totals, *(each.totals for each in done)], plan.check_intake, side)
    done.append(converted := steps.step(parts, converting.convert_part, Side(checked.main)))
    if build.source.may_have_files and not build.draft.parent:
        done.append(
            steps.step(regroup("By file", converted.pieces), converting.count_distinct_formats)
        )
    totals = [checked.totals, *(each.totals for each in done[taken_in:])]
    settled = steps.plan(totals, plan.settle, Side(checked.main))
    finished = spread("Spread results", converted.main, *waiting)
    done.append(steps.step(finished, converting.collect, Side(settled.main)))
    return settled


def list_earlier_tables(_: None, __: Scratch, *, parent: Parent) -> Iterator[EarlierTable]:
    return earlier_tables(parent)


def _resolved(build: Build) -> tuple[UserFunction, ...]:
    dataset = [build.draft.dataset]
    steps = tuple(resolve(each, "step", never_from=dataset) for each in build.recipe.steps)
    by_name = [
        step.name
        for step, given in zip(steps, build.recipe.steps, strict=True)
        if isinstance(given, str)
    ]
    stored = (build.draft.parent and build.draft.parent.manifest.detected.get("steps")) or {}
    for name in by_name:
        if len({identity for each, identity in stored.get("functions", ()) if each == name}) > 1:
            raise UsageError(
                f"Several of this dataset's steps are called {name}, so that name cannot find "
                "them. Pass them again with steps=[...], or give each a name of its own."
            )
    return steps
