"""Fingerprints, checksums and seeded order. Stored datasets depend on every value made here."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from .._records.columns import Column, spans, unspan
from .._records.slicing import slices
from .._runtime.arrays import Hashes

FINGERPRINT = pa.binary(16)


def fingerprint(data: bytes | memoryview) -> bytes:
    return xxhash.xxh3_128_digest(data)


def fingerprint_spans(data: NDArray[np.uint8], offsets: NDArray[np.int64]) -> Any:
    """A fingerprint for each run of bytes."""
    digests = b"".join(map(xxhash.xxh3_128_digest, slices(data.data, offsets)))
    return pa.Array.from_buffers(FINGERPRINT, len(offsets) - 1, [None, pa.py_buffer(digests)])


def fingerprint_rows(columns: Mapping[str, Column]) -> Any:
    """A fingerprint of each example's values and shapes, whatever the order of the columns."""
    count = len(next(iter(columns.values())))
    fixed: list[NDArray[Any]] = []
    varying = []
    for _, column in sorted(columns.items()):
        fixed.append(column.shapes)
        if isinstance(column.values, np.ndarray) and not column.shapes.shape[1]:
            fixed.append(column.values[:, None])
        elif isinstance(column.values, np.ndarray):
            varying.append(spans(column.values, column.offsets * column.values.itemsize))
        else:
            data, bounds = unspan(column.values)
            lengths = np.diff(bounds)
            # Lengths keep ("ab", "c") apart from ("a", "bc").
            varying += [spans(lengths, column.offsets * 8), spans(data, bounds[column.offsets])]
    head = np.concatenate([np.ascontiguousarray(part).view(np.uint8) for part in fixed], axis=1)
    rows = spans(head.reshape(-1), np.arange(count + 1) * head.shape[1])
    if varying:
        rows = pc.binary_join_element_wise(rows, *varying, pa.scalar(b"", pa.large_binary()))
    return fingerprint_spans(*unspan(rows))


def halves(fingerprints: Any) -> tuple[Hashes, Hashes]:
    """Fingerprints as two columns of integers. A null gives zeros."""
    if isinstance(fingerprints, pa.ChunkedArray):
        fingerprints = fingerprints.combine_chunks()
    if fingerprints.null_count:
        fingerprints = fingerprints.fill_null(bytes(16))
    count, start = len(fingerprints), fingerprints.offset * 16
    words = np.frombuffer(fingerprints.buffers()[1] or b"", ">u8", count * 2, start if count else 0)
    return words[::2].astype(np.uint64), words[1::2].astype(np.uint64)


def hash_text(texts: Any) -> Hashes:
    """A hash of each string. A null gives 0."""
    if isinstance(texts, pa.ChunkedArray):
        texts = texts.combine_chunks()
    if texts.null_count == len(texts):
        return np.zeros(len(texts), np.uint64)
    data, offsets = unspan(texts.cast(pa.large_binary()))
    pieces = slices(data.data, offsets)
    hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, pieces), np.uint64, len(texts))
    if texts.null_count:
        hashes[texts.is_null().to_numpy(zero_copy_only=False)] = 0
    return hashes


def hash_categories(texts: Any) -> Hashes:
    """`hash_text` for a column with few distinct values."""
    if isinstance(texts, pa.ChunkedArray):
        texts = texts.combine_chunks()
    coded = pc.dictionary_encode(texts, null_encoding="encode")
    codes: NDArray[np.int32] = coded.indices.to_numpy()
    return hash_text(coded.dictionary)[codes]


def mix(hashes: Hashes, salt: int | Hashes = 0) -> Hashes:
    """A one-to-one scramble (SplitMix64's finaliser) that differs with each salt."""
    golden = np.array([0x9E3779B97F4A7C15], np.uint64)
    salts = np.array([salt % 2**64], np.uint64) if isinstance(salt, int) else salt
    mixed = hashes + (salts + np.uint64(1)) * golden
    mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return mixed ^ mixed >> np.uint64(31)


def digest(value: Any) -> str:
    """A short name for a JSON value."""
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True).encode())
