"""Finding the pairs of similar signatures without comparing all pairs.

Copies of a picture agree in most of their strongest frequencies. So every four of a signature's
nine strongest, with their signs, make a key, and only signatures that share a key are compared.
A key's first frequencies choose its bucket. All that have a key therefore meet in one place, and
the result is the same with any number of buckets.
"""

from collections.abc import Iterator
from functools import cache
from itertools import combinations

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..._images.signature import SIGNATURE_BYTES
from ..._model.hashing import hash_text, mix
from ..._model.keys import input_hashes
from ..._model.references import References
from ..._records.columns import unspan
from ..._runtime.arrays import Hashes, Numbers, bucket_of, is_set, numbers, run_starts
from ..._runtime.blocks import Block, Field
from ..._runtime.flow import Bucket, Routed, Tally, bucket_count
from ..._runtime.scratch import Scratch
from .likeness import Signatures, Values
from .sets import Components, Matches

_STRONGEST = 9
# The first two of a key, as places among the strongest, and the ways to choose its other two.
_ROUTES = np.array(list(combinations(range(_STRONGEST - 2), 2)))
_ENDINGS = [np.array(list(combinations(range(last + 1, _STRONGEST), 2))) for _, last in _ROUTES]
# Where many have one key, each is compared with only this many of the next.
_NEIGHBOURS = 8
_ROW_BITS = 28  # that a key leaves free in 64
_SEARCH_BYTES = 6000  # for one signature: its copies in the buckets, and its keys
# Up to here, about two million signatures, a key's first frequency spreads them well enough. A
# signature then goes to at most 6 buckets instead of 21.
_FEW_BUCKETS = 400
_ROWS_AT_ONCE = 1 << 12
_PAIRS_AT_ONCE = 1 << 19
_ROWS_WORTH_A_BUCKET = 4000
_PROJECTION = (mix(np.arange(SIGNATURE_BYTES, dtype=np.uint64)) % 3).astype(np.int32) - 1


class _Rows(Block):
    hash = Field(pa.uint64(), required=True)  # of a signature
    input = Field(pa.uint64())  # the hash of an input that has it
    values = Field(pa.binary(SIGNATURE_BYTES))
    strongest = Field(pa.binary(_STRONGEST))  # the positions of those values, ascending

    def matrix(self, name: str) -> NDArray[np.uint8]:
        column = self.column(name)
        width = column.type.byte_width
        flat = np.frombuffer(
            column.buffers()[1], np.uint8, width * len(self), width * column.offset
        )
        return flat.reshape(-1, width)


def count_buckets(signatures: int, workers: int) -> int:
    return bucket_count(signatures * _SEARCH_BYTES, 3, signatures // _ROWS_WORTH_A_BUCKET, workers)


def signature_hashes(references: References) -> Hashes:
    return hash_text(references.signature)


def route_signatures(references: References, buckets: range) -> Iterator[Routed]:
    """Send each distinct signature to the buckets of its keys, and its inputs to be counted."""
    if not buckets:
        return
    signed = references.select(["fingerprint", "signature"]).filter(is_set(references.signature))
    hashes = signature_hashes(signed)
    owners = _Rows.of(len(signed), hash=hashes, input=input_hashes(signed))
    yield Routed(owners, buckets.start + bucket_of(hashes, len(buckets)), "signed inputs", True)
    distinct = np.unique(hashes, return_index=True)[1]
    for start in range(0, len(distinct), _ROWS_AT_ONCE):
        chosen = distinct[start : start + _ROWS_AT_ONCE]
        column = signed.signature.take(chosen).cast(pa.large_binary())
        values = unspan(column)[0].view(np.int8).reshape(-1, SIGNATURE_BYTES)
        ranked = np.argsort(-np.abs(values), axis=1, kind="stable")
        strongest = np.sort(ranked[:, :_STRONGEST], axis=1).astype(np.uint8)
        block = _Rows.of(
            len(chosen), hash=hashes[chosen], values=_column(values), strongest=_column(strongest)
        )
        targets = np.sort(_buckets_of(strongest, len(buckets)), axis=1)
        rows, routes = np.nonzero(np.diff(targets, axis=1, prepend=-1))
        yield Routed(block.take(rows), buckets.start + targets[rows, routes], "signatures", True)


def search(bucket: Bucket, scratch: Scratch, buckets: range) -> Iterator[Tally]:
    if bucket.number not in buckets:
        return
    owners, rows = bucket.gather(scratch, _Rows, "signed inputs", "signatures")
    yield Tally(_counted(owners))
    if len(rows) < 2:
        return
    hashes, firsts = np.unique(numbers(rows.hash), return_index=True)
    values, strongest = (
        rows.matrix("values")[firsts].view(np.int8),
        rows.matrix("strongest")[firsts],
    )
    del rows
    # Under a key, signatures are in an order that tends to put similar ones side by side.
    order = np.argsort(np.einsum("ij,j", np.abs(values), _PROJECTION), kind="stable")
    hashes, values, strongest = hashes[order], values[order], strongest[order]
    is_here = _buckets_of(strongest, len(buckets)) == buckets.index(bucket.number)
    signatures, components = Signatures(values), Components(hashes)
    for ours, theirs in _candidates(_keys(values, strongest, is_here)):
        scratch.check_running()
        components.join(*signatures.links(ours, theirs))
    yield Tally(Matches(links=[components.links()]))


def _counted(owners: _Rows) -> Matches:
    hashes = numbers(owners.hash)
    hashes = np.sort(hashes[np.unique(mix(hashes, numbers(owners.input)), return_index=True)[1]])
    starts = run_starts(hashes)
    counts = np.diff(starts, append=len(hashes))
    return Matches(len(hashes), [(hashes[starts[counts > 1]], counts[counts > 1])])


def _buckets_of(strongest: NDArray[np.uint8], count: int) -> Numbers:
    """For each signature and route."""
    places = strongest.astype(np.uint16)
    pairs = places[:, _ROUTES[:, 0]] * SIGNATURE_BYTES + places[:, _ROUTES[:, 1]]
    return np.asarray(_buckets_of_pairs(count)[pairs])


@cache
def _buckets_of_pairs(count: int) -> Numbers:
    pairs = np.arange(SIGNATURE_BYTES**2)
    if count <= _FEW_BUCKETS:
        return pairs // SIGNATURE_BYTES % count
    return bucket_of(mix(pairs.astype(np.uint64)), count)


def _keys(values: Values, strongest: NDArray[np.uint8], is_here: NDArray[np.bool_]) -> Hashes:
    """This bucket's keys in order, each with its signature's row in the low bits."""
    plain = strongest.astype(np.uint64) << 1 | (np.take_along_axis(values, strongest, axis=1) < 0)
    mirrored = plain ^ (strongest >= SIGNATURE_BYTES // 2)
    found = []
    for route, ((first, second), endings) in enumerate(zip(_ROUTES, _ENDINGS, strict=True)):
        rows = np.flatnonzero(is_here[:, route])
        keys = [
            (codes[:, [first]] << 27 | codes[:, [second]] << 18)
            | (codes[:, endings[:, 0]] << 9 | codes[:, endings[:, 1]])
            for codes in (plain[rows], mirrored[rows])
        ]
        found.append((np.minimum(*keys) << _ROW_BITS | rows[:, None].astype(np.uint64)).ravel())
    keyed: Hashes = np.concatenate(found)
    keyed.sort()
    return keyed


def _candidates(keyed: Hashes) -> Iterator[tuple[Numbers, Numbers]]:
    """The rows that share a key: first those next to each other, and then those further apart."""
    limit, rows = 1 << _ROW_BITS, keyed.view(np.int64)
    places = np.flatnonzero(keyed[1:] ^ keyed[:-1] < limit)
    for distance in range(1, _NEIGHBOURS + 1):
        places = places[: places.searchsorted(len(keyed) - distance)]
        places = places[keyed.take(places) ^ keyed[distance:].take(places) < limit]
        for start in range(0, len(places), _PAIRS_AT_ONCE):
            some = places[start : start + _PAIRS_AT_ONCE]
            yield rows.take(some) & limit - 1, rows[distance:].take(some) & limit - 1


def _column(matrix: NDArray[np.integer]) -> pa.Array:
    buffers = [None, pa.py_buffer(np.ascontiguousarray(matrix))]
    return pa.Array.from_buffers(pa.binary(matrix.shape[1]), len(matrix), buffers)
