"""How alike two signatures are: their correlation, mirrored or not, as the level of a link."""

import numpy as np
from numpy.typing import NDArray

from ..._images.signature import LARGEST_VALUE, SIGNATURE_BYTES, detail
from ..._runtime.arrays import Hashes, Numbers, run_starts

Values = NDArray[np.int8]

# The correlation that each level needs. Level 0 is only a resemblance, and level 1 is the usual one
# for near-duplicates.
CORRELATIONS = (0.6, 0.75, 0.97, 0.9995)
# Simple pictures agree by chance more easily, so below this detail those two levels need more.
_FULL_DETAIL = 72
# Noise hides the weak frequencies of simple pictures. Without the square roots that give those
# their weight, this correlation is enough for level 1 too.
_STRONG_CORRELATION = 0.98

_HALF = SIGNATURE_BYTES // 2
_COARSE = np.r_[:32, _HALF : _HALF + 32]
_MIRRORED_BITS = np.uint64(0xFFFFFFFF << 32)
_MOST_OPPOSED_SIGNS = 5
_SIGNS_AT_ONCE, _PAIRS_AT_ONCE = 1 << 14, 1 << 11  # so that the work stays in the cache


class Signatures:
    def __init__(self, values: Values) -> None:
        self._values = values
        coarse = np.ascontiguousarray(values[:, _COARSE])
        self._signs, self._strong = _bits(coarse < 0), _bits(np.abs(coarse) > LARGEST_VALUE // 2)

    def links(self, ours: Numbers, theirs: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        """Those of the pairs that may be alike, and the level of each, which is -1 if it is not."""
        close = np.empty(len(ours), np.bool_)
        for start in range(0, len(ours), _SIGNS_AT_ONCE):
            some = slice(start, start + _SIGNS_AT_ONCE)
            close[some] = self._agree(ours[some], theirs[some])
        pairs = np.sort(ours[close] * len(self._values) + theirs[close])
        ours, theirs = np.divmod(pairs[run_starts(pairs)], len(self._values))
        levels = np.empty(len(ours), np.int64)
        for start in range(0, len(ours), _PAIRS_AT_ONCE):
            some = slice(start, start + _PAIRS_AT_ONCE)
            levels[some] = _levels(self._values[ours[some]], self._values[theirs[some]])
        return ours, theirs, levels

    def _agree(self, ours: Numbers, theirs: Numbers) -> NDArray[np.bool_]:
        """Most pairs are ruled out by the signs of their strong, coarse frequencies."""
        differing = self._signs.take(ours) ^ self._signs.take(theirs)
        strong = self._strong.take(ours) | self._strong.take(theirs)
        opposed = [np.bitwise_count(b & strong) for b in (differing, differing ^ _MIRRORED_BITS)]
        return np.asarray(np.minimum(*opposed) <= _MOST_OPPOSED_SIGNS)


def _levels(ours: Values, theirs: Values) -> Numbers:
    levels = np.full(len(ours), -1)
    correlation = _correlation(ours.astype(np.float32), theirs.astype(np.float32))
    near = np.flatnonzero(correlation >= CORRELATIONS[0])
    ours, theirs, correlation = ours[near], theirs[near], correlation[near]
    share = np.minimum(np.minimum(detail(ours), detail(theirs)) / _FULL_DETAIL, 1)
    slack = np.outer(share * share * share, 1 - np.array(CORRELATIONS[:2]))
    found = (correlation[:, None] >= 1 - slack).sum(axis=1) - 1
    found += (found == 1) * np.searchsorted(CORRELATIONS[2:], correlation, side="right")
    weak = (found < 1) & (correlation >= CORRELATIONS[1])
    squared = (each * np.abs(each, dtype=np.float64) for each in (ours[weak], theirs[weak]))
    found[weak] = np.where(_correlation(*squared) >= _STRONG_CORRELATION, 1, found[weak])
    levels[near] = found
    return levels


def _correlation(ours: NDArray[np.floating], theirs: NDArray[np.floating]) -> NDArray[np.float64]:
    """The floats must be wide enough for the sums to be exact, and so the same everywhere."""
    halves = np.einsum("ijk,ijk->ji", ours.reshape(-1, 2, _HALF), theirs.reshape(-1, 2, _HALF))
    norms = [np.einsum("ij,ij->i", each, each).astype(np.float64) for each in (ours, theirs)]
    result: NDArray[np.float64] = (halves[0] + np.abs(halves[1])) / np.sqrt(norms[0] * norms[1])
    return result


def _bits(flags: NDArray[np.bool_]) -> Hashes:
    return np.packbits(flags.ravel()).view("<u8")
