"""The stages of a build. Each takes and gives a dict of named collections."""

from typing import Any, NamedTuple

import apache_beam as beam

from .._model.job import Job
from .._sharding import drafting, duplicates, lists, packing, parts, reuse
from .._sources import scanning as listing
from .._splitting import blueprint, dealing, matching, ordering
from .._steps import intake
from .._versions import history
from . import publishing
from .steps import PCollection, Regroup, Stage, aside, every, one

Named = dict[str, PCollection]


class Start(NamedTuple):
    """A collection of the one `Job`, twice: see `aside`."""

    main: PCollection
    side: PCollection

    @classmethod
    def of(cls, pipeline: Any, job: Job) -> "Start":
        main = pipeline | "Job" >> beam.Create([job], reshuffle=False)
        return cls(main, aside(main))


class BuildStage(Stage):
    """`start` carries the job to the workers. `shape` is that job, for choosing the steps."""

    def __init__(self, start: Start, shape: Job) -> None:
        super().__init__(shape.scratch)
        self._start = start.main
        self._job = one(start.side)
        self._refresh = shape.parent is not None
        self._has_ids = shape.source.has_ids
        self._grouped = bool(shape.recipe.group_by and shape.recipe.shuffle)
        self._inflates = bool(shape.previous and shape.previous.manifest.compression)


class ListInputs(BuildStage):
    def expand(self, start: PCollection) -> Named:
        starts = self.spread("Spread starts", self.step(start, listing.starts).main)
        chunks = self.spread("Spread chunks", self.step(starts, listing.cut, self._job).main)
        surveyed = self.step(chunks, listing.survey, self._job)
        scope = self.step(start, listing.resolve, every(surveyed.tallies)).main
        return {"chunks": surveyed.main, "scope": scope}


class Fingerprint(BuildStage):
    """Read the references, match them with each other and the last version, and sum them up."""

    def expand(self, listed: Named) -> Named:
        sides = self._job, one(listed["scope"])
        steps = [self.step(listed["chunks"], intake.read, *sides)]
        pieces = steps[0].main
        if self._refresh:
            files = self.spread(
                "Spread indexes", self.step(self._start, history.earlier_files).main
            )
            pieces = pieces, self.step(files, history.recall, *sides).main
        if self._has_ids:
            steps.append(self.step(pieces | "By id" >> Regroup(), intake.identify_inputs, *sides))
            pieces = steps[-1].main
        steps.append(self.step(pieces | "By fingerprint" >> Regroup(), matching.match, *sides))
        tallies = [every(step.tallies) for step in steps]
        plan = self.step(self._start, blueprint.decide, sides[1], *tallies).main
        listings = [step.lists for step in steps] | beam.Flatten()
        return {"buckets": steps[-1].main, "plan": plan, "lists": listings}


class SplitAndShuffle(BuildStage):
    def expand(self, matched: Named) -> Named:
        plan, buckets = one(matched["plan"]), matched["buckets"]
        if self._grouped:
            pieces = self.step(buckets, dealing.route_by_unit, self._job, plan).main
            buckets = pieces | "By group" >> Regroup()
        stocks = self.step(buckets, dealing.take_stock, self._job, plan).tallies
        deal = one(self.step(self._start, dealing.deal, plan, every(stocks)).main)
        routed = self.step(buckets, ordering.route_by_order, self._job, plan, deal)
        filling = self.step(self._start, ordering.plan_filling, plan, deal, every(routed.tallies))
        return matched | {"buckets": routed.main | "By order" >> Regroup(), "filling": filling.main}


class Encode(BuildStage):
    """Decode, resize, one-hot and serialise, in small parts."""

    def expand(self, ordered: Named) -> Named:
        sides = self._job, one(ordered["plan"])
        inflated = []
        if self._inflates:
            names = self.step(self._start, reuse.compressed_shards, sides[1]).main
            done = self.step(self.spread("Spread shards", names), reuse.inflate_shard, self._job)
            inflated.append(beam.pvalue.AsList(done.main))
        cut = self.step(ordered["buckets"], parts.cut_parts, *sides, one(ordered["filling"]))
        encoded = self.step(self.spread("Spread", cut.main), parts.encode_part, *sides, *inflated)
        receipts = every(cut.tallies), every(encoded.tallies)
        return {
            "plan": ordered["plan"],
            "filling": ordered["filling"],
            "parts": encoded.main,
            "cutting": self.step(self._start, packing.plan_shards, sides[1], *receipts).main,
            "lists": (ordered["lists"], cut.lists, encoded.lists) | beam.Flatten(),
        }


class Pack(BuildStage):
    """Write the shards, in order."""

    def expand(self, encoded: Named) -> Named:
        cutting = one(encoded["cutting"])
        keyed = self.step(encoded["parts"], packing.by_bucket).main
        pieces = self.step(keyed | "Gather parts" >> beam.GroupByKey(), packing.share_out, cutting)
        shards = pieces.main | "By shard" >> beam.GroupByKey()
        packed = self.step(shards, packing.pack, self._job, one(encoded["plan"]), cutting)
        rest = {name: value for name, value in encoded.items() if name != "parts"}
        return rest | {"suspects": packed.main, "written": packed.tallies}


class Describe(BuildStage):
    """Write the lists of rejects and duplicates, and draft the manifest."""

    def expand(self, packed: Named) -> Named:
        plan = one(packed["plan"])
        found = self.step(packed["suspects"] | Regroup(), duplicates.list_duplicates, self._job)
        names = self.step(self._start, lists.list_names).main
        groups = (names, packed["lists"], found.lists) | beam.Flatten() | beam.GroupByKey()
        listed = self.step(groups, lists.write_list, self._job).tallies
        sides = (
            one(packed["cutting"]),
            every(found.tallies),
            every(packed["written"]),
            every(listed),
        )
        draft = self.step(self._start, drafting.draft, plan, *sides).main
        version = self.step(self._start, drafting.versions_in, one(draft)).main
        return {
            "plan": packed["plan"],
            "filling": packed["filling"],
            "draft": draft,
            "version": version,
        }


class Publish(BuildStage):
    """It starts from the job, so a build that found nothing still ends with a verdict."""

    def expand(self, checked: Named) -> PCollection:
        sides = [one(checked[name]) for name in ("plan", "filling", "draft")]
        return self.step(self._start, publishing.publish, *sides, every(checked["findings"])).main
