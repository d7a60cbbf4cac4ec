"""From pairs of similar signatures to sets of near-duplicates.

Links are transitive, so a set is a connected component. Each link has a level, and a higher level
means a closer likeness. A component that is too large is a crowd of pictures that all look alike,
such as the frames of a fixed camera. It is taken apart by using only the links of the next level.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..._runtime.arrays import Hashes, Mask, Numbers
from ..._runtime.flow import Totals
from ..._runtime.scratch import Scratch
from .likeness import CORRELATIONS

# A set may hold this share of the inputs, which is half of a default `validation`.
_MOST_SHARE = 1 / 20
# In a small source it may hold this many inputs, unless they are nearly all that it has.
_ALWAYS_ALLOWED = 8
_MOST_SIGNATURES = 100
# Mere resemblance makes crowds too, once they hold this share of the pictures. Digits do.
_MANY_ALIKE = 1 / 10


class Links(NamedTuple):
    """Pairs of signatures, each named by its hash."""

    firsts: Hashes
    seconds: Hashes
    levels: Numbers


@dataclass
class Matches:
    """What the search found. Its size follows the near-duplicates, not the pairs or the inputs."""

    inputs: int = 0  # distinct ones that have a signature
    repeated: list[tuple[Hashes, Numbers]] = field(default_factory=list)  # and how many have each
    links: list[Links] = field(default_factory=list)

    def __add__(self, other: "Matches") -> "Matches":
        links = self.links + other.links
        sizes = [len(each.levels) for each in links]
        if sum(sizes) > 2 * max([1 << 16, *sizes]):  # several buckets find the same pairs
            links = [Components.of(links).links()]
        return Matches(self.inputs + other.inputs, self.repeated + other.repeated, links)


class Components:
    """Union-find at every level. `roots[level]` has the least position in each one's component."""

    def __init__(self, hashes: Hashes) -> None:
        self.hashes = hashes
        self.roots = [np.arange(len(hashes)) for _ in CORRELATIONS]

    @classmethod
    def of(cls, links: list[Links], *others: Hashes) -> "Components":
        ends = [end for each in links for end in (each.firsts, each.seconds)]
        hashes = np.unique(np.concatenate([np.zeros(0, np.uint64), *ends, *others]))
        components = cls(hashes)
        for firsts, seconds, levels in links:
            components.join(hashes.searchsorted(firsts), hashes.searchsorted(seconds), levels)
        return components

    def join(self, firsts: Numbers, seconds: Numbers, levels: Numbers) -> None:
        """A pair with a negative level is no link."""
        for level, roots in enumerate(self.roots):
            ours, theirs = firsts[levels >= level], seconds[levels >= level]
            while (apart := roots[ours] != roots[theirs]).any():
                ours, theirs = roots[ours[apart]], roots[theirs[apart]]
                np.minimum.at(roots, np.maximum(ours, theirs), np.minimum(ours, theirs))
                while not np.array_equal(higher := roots[roots], roots):
                    roots[:] = higher

    def links(self) -> Links:
        """The fewest that give the same components: at most one for each signature."""
        own = np.arange(len(self.hashes))
        targets, levels = own.copy(), np.full(len(own), -1)
        for level, roots in enumerate(self.roots):
            targets[roots != own], levels[roots != own] = roots[roots != own], level
        linked = levels >= 0
        return Links(self.hashes[linked], self.hashes[targets[linked]], levels[linked])


@dataclass(frozen=True)
class NearSets:
    hashes: Hashes  # sorted, of the signatures that are in a set or a crowd
    sets: Hashes  # each one's set, named by its least hash; 0 for none
    crowded: Mask

    def find(self, hashes: Hashes) -> tuple[Hashes, Mask]:
        """The set of each signature, and whether it is in a crowd."""
        if not len(self.hashes):
            return np.zeros(len(hashes), np.uint64), np.zeros(len(hashes), np.bool_)
        places = np.minimum(self.hashes.searchsorted(hashes), len(self.hashes) - 1)
        known = self.hashes[places] == hashes
        return self.sets[places] * known, self.crowded[places] & known


def choose_sets(totals: Totals, _: Scratch) -> NearSets:
    matches = totals[Matches]
    components = Components.of(matches.links, *(hashes for hashes, _ in matches.repeated))
    hashes, inputs = components.hashes, np.ones(len(components.hashes), np.int64)
    for repeated, counts in matches.repeated:
        inputs[hashes.searchsorted(repeated)] = counts
    most = max(2, min(_ALWAYS_ALLOWED, matches.inputs * 3 // 4), int(matches.inputs * _MOST_SHARE))

    def fit(roots: Numbers) -> Mask:
        result: Mask = np.bincount(roots, inputs)[roots] <= most
        return result & (np.bincount(roots)[roots] <= _MOST_SIGNATURES)

    resembling, *levels = components.roots
    crowded = ~fit(resembling)
    if inputs[crowded].sum() < matches.inputs * _MANY_ALIKE:
        crowded = ~fit(levels[0])
    if 2 * inputs[crowded].sum() > matches.inputs:
        # Even small components are then mostly chance: one chess piece moves a picture very little.
        crowded[:], levels[1] = True, levels[2]
    sets, unsettled = np.zeros(len(hashes), np.uint64), np.ones(len(hashes), np.bool_)
    for level, roots in enumerate([*levels, np.arange(len(hashes))]):
        settled = unsettled & (fit(roots) if level else ~crowded)
        chosen = settled & (np.bincount(roots, inputs)[roots] > 1)
        sets[chosen] = hashes[roots[chosen]]
        unsettled &= ~settled
    known = crowded | (sets != 0)
    return NearSets(hashes[known], sets[known], crowded[known])
