"""The decisions that need all the inputs: classes, schema, shares, and whether to go on."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from .. import _storage as storage
from .._errors import DataError
from .._images import ImageOptions
from .._model.features import make_schema
from .._model.hashing import digest
from .._model.job import Job
from .._model.labels import Vocabulary
from .._model.recipe.amounts import Shares
from .._model.schema import Encoding, Schema
from .._model.source import Layout
from .._runtime.blocks import Block, Numbers
from .._runtime.flow import total
from .._sources.scanning import Scope
from .._versions import STAGING
from . import guards
from .census import MAX_LINKS, Census
from .classes import choose_classes, class_warnings
from .matching import is_given
from .quotas import spelled, split_totals

_USUAL_SHARES: Shares = {"train": 0.8, "validation": 0.1, "test": 0.1}
_MAX_JOINED_GROUPS = 16


@dataclass(frozen=True)
class Blueprint:
    """With `stop` the run fails for that reason, and if `unchanged` it has nothing to do."""

    layout: Layout
    buckets: int
    census: Census
    stop: str | None = None
    unchanged: bool = False
    schema: Schema = field(default_factory=lambda: Schema(()))
    pictures: dict[str, ImageOptions] = field(default_factory=dict)
    vocabulary: Vocabulary = field(default_factory=lambda: Vocabulary(()))
    shares: Shares = field(default_factory=dict)
    totals: tuple[int, ...] = ()  # of the pool, in each split that has a share
    splits: tuple[str, ...] = ()  # those with a share first
    unlabelled: frozenset[str] = frozenset()
    twins_together: bool = False
    joined: dict[int, int] = field(default_factory=dict)  # a group's hash to its unit's
    borders: Block | None = None  # between the buckets of an unshuffled order
    detected: dict[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    digest: str = ""
    parts: str = ""  # the folder of encoded parts, which a later run of the same job finds again

    @property
    def goes_on(self) -> bool:
        return not (self.stop or self.unchanged)

    @property
    def train(self) -> int | None:
        return self.splits.index("train") if "train" in self.shares else None


def decide(job: Job, scope: Scope, *tallies: Iterable[Census]) -> Iterator[Blueprint]:
    census = total((each for some in tallies for each in some), Census())
    job.scratch.forget("chunks", "read", "recall", "identify_inputs")
    bare = Blueprint(scope.layout, scope.buckets, census)
    if stop := guards.before_encoding(job, census):
        yield replace(bare, stop=stop)
        return
    classes = choose_classes(job, scope.layout, census.classes)
    encoding = _usual_encoding(job, census)
    schema, pictures = make_schema(job.recipe, scope.layout, len(classes), encoding)
    guards.check_same_features(job, schema)
    warnings = [*scope.layout.warnings, *class_warnings(job, classes, census.classes)]
    warnings += job.damage.warnings
    shares = _shares(job, census)
    totals = _totals(job, shares, census, warnings)
    together = _keeps_twins_together(job, census, totals, warnings)
    given = {name for name, _ in census.given if name and is_given(name, job.recipe)}
    usual_first = sorted(given - set(shares), key=lambda n: (n == "test", n != "validation", n))
    image = pictures.get("image") if job.source.has_image_files else None
    detected = {
        "source": job.source.kind,
        "description": scope.layout.description,
        "layout": scope.layout.detected,
        "split": shares,
        "image": image and asdict(image),
        "pictures": {name: asdict(options) for name, options in pictures.items()},
        "usual_encoding": encoding,
        "twins_together": together,
    }
    inputs = census.counts["inputs"], census.counts["digest"] % 2**64
    name = digest([job.declared, inputs, schema.to_json(), classes])
    previous = job.previous and job.previous.manifest
    same = previous is not None and previous.digest == name and not job.recipe.resplit
    parent = job.parent, job.damage.files
    where = digest([name, parent, job.recipe.resplit, job.libraries, job.scratch.workers])
    yield replace(
        bare,
        unchanged=same,
        schema=schema,
        pictures=pictures,
        vocabulary=Vocabulary(classes, scope.layout.task == "multilabel"),
        shares=shares,
        totals=tuple(totals.tolist()),
        splits=(*shares, *usual_first),
        unlabelled=_unlabelled(job, scope.layout, census, shares),
        twins_together=together,
        joined=_joined_groups(census.links) if together else {},
        borders=_borders(census.places.rows, scope.buckets),
        detected=detected,
        warnings=tuple(warnings),
        digest=name,
        parts=storage.join(job.dataset, STAGING, f"parts-{where}"),
    )


def _usual_encoding(job: Job, census: Census) -> Encoding | None:
    if not job.source.has_image_files:
        return None
    earlier: Encoding | None = None
    if job.previous:
        earlier = job.previous.manifest.detected["usual_encoding"]
    return earlier or ("jpeg" if 2 * census.formats["jpeg"] > census.formats.total() else "png")


def _shares(job: Job, census: Census) -> Shares:
    recipe = job.recipe
    own = {name for name, _ in census.given if name and name not in recipe.add_split}
    if isinstance(recipe.split, dict):
        for name in sorted(own & set(recipe.split) - {"train"}):
            raise DataError(
                f"The source already has a {name!r} split, and --split only divides `train`. "
                f"Leave {name} out of --split."
            )
        return recipe.split
    if recipe.split == "none" or own:
        return {"train": "rest"}
    kept = {name: share for name, share in _USUAL_SHARES.items() if name not in recipe.add_split}
    if len(kept) == len(_USUAL_SHARES):
        return kept
    return kept | {"train": "rest"} if "train" in kept else {"train": "rest"}


def _totals(job: Job, shares: Shares, census: Census, warnings: list[str]) -> Numbers:
    pool, asked = census.counts["pool"], isinstance(job.recipe.split, dict)
    totals = split_totals(shares, pool)
    classes = min(len(census.classes), pool) if job.recipe.shuffle else 0
    if asked:
        for name, count in zip(shares, totals.tolist(), strict=True):
            if not count and shares[name]:
                raise DataError(
                    f"--split {spelled(shares)} leaves {name!r} empty: there are {pool:,} examples "
                    "to divide. Give it a larger share, or use --split none."
                )
    elif len(shares) > 1 and totals[0] < classes:
        rest = split_totals(dict.fromkeys([*shares][1:], 1 / (len(shares) - 1)), pool - classes)
        totals = np.array([classes, *rest.tolist()], np.int64)
        warnings.append("`train` has more than its share, so that it holds every class.")
    return totals


def _keeps_twins_together(job: Job, census: Census, totals: Numbers, warnings: list[str]) -> bool:
    if job.recipe.duplicates != "together":
        return job.recipe.duplicates == "drop"
    if job.source.has_image_files or np.count_nonzero(totals) < 2 or not job.recipe.shuffle:
        return True
    # The smaller splits have to be filled from sets that are small beside them.
    small = max(1, int(totals[totals > 0].min()) // 2)
    bulky = sum(size * sets for size, sets in census.set_sizes.items() if size > small)
    if bulky <= totals.max():
        return True
    copies = sum((size - 1) * sets for size, sets in census.set_sizes.items())
    warnings.append(
        f"Only {census.counts['usable'] - copies:,} of the {census.counts['usable']:,} examples "
        "are distinct, too few to keep identical ones in one split. They were split like any other."
    )
    return False


def _unlabelled(job: Job, layout: Layout, census: Census, shares: Shares) -> frozenset[str]:
    states: dict[str, set[bool]] = {}
    for name, labelled in census.given:
        for split in [name] if name and is_given(name, job.recipe) else shares:
            states.setdefault(split, set()).add(labelled and layout.task is not None)
    for split in sorted(split for split, found in states.items() if len(found) > 1):
        raise DataError(
            f"The split {split!r} would hold both labelled and unlabelled examples. Give the "
            "unlabelled ones a split of their own, with --add-split NAME=PATH."
        )
    return frozenset(split for split, found in states.items() if found == {False})


def _joined_groups(links: frozenset[tuple[int, int]]) -> dict[int, int]:
    """Groups that share an input are dealt as one, unless that would tie too many together."""
    leaders: dict[int, int] = {}

    def leader(group: int) -> int:
        while leaders.setdefault(group, group) != group:
            leaders[group] = leaders[leaders[group]]
            group = leaders[group]
        return group

    for link in links if len(links) <= MAX_LINKS else ():
        low, high = sorted(map(leader, link))
        leaders[high] = low
    found = {group: leader(group) for group in list(leaders)}
    sizes = Counter(found.values())
    return {group: unit for group, unit in found.items() if sizes[unit] <= _MAX_JOINED_GROUPS}


def _borders(places: Block | None, buckets: int) -> Block | None:
    if places is None:
        return None
    ordered = places.select(["file", "row"]).sort_by([("file", "ascending"), ("row", "ascending")])
    return ordered.take(np.arange(1, buckets) * len(ordered) // buckets)
