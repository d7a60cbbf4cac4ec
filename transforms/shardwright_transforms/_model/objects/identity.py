"""The hashes and the label by which the stages know an image's objects."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._records.columns import offsets_of
from ..._runtime.arrays import (
    ArrowArray,
    Hashes,
    Numbers,
    flags,
    is_set,
    numbers,
    positions_in,
)
from ..hashing import hash_text, mix
from ..labels import label_text
from .columns import CORNERS
from .nesting import field, lengths, nested, positions, unnested


def annotation_hashes(annotations: ArrowArray) -> Hashes:
    """They change with all that a record takes from an annotation, but not with a line's number."""
    owners, objects = unnested(annotations)
    names = "name", *CORNERS, "crowd", "difficult", "area", "outline", "reason"
    each = mix(_hashes(objects, names), positions(owners).astype(np.uint64))
    whole = _hashes(annotations, ("height", "width", "relative", "missing"))
    return mix(whole, _sums(each, lengths(annotations)))


def placed_hashes(placed: ArrowArray) -> ArrowArray:
    """Equal for images with the same boxes and classes, in any order."""
    each = _hashes(unnested(placed)[1], ("name", *CORNERS))
    return pa.array(_sums(each, lengths(placed)), mask=~is_set(placed))


def labels_of(placed: ArrowArray) -> ArrowArray:
    """Each image's classes, as `label_text` writes them."""
    owners, objects = unnested(placed)
    names = sorted(field(objects, "name").unique().to_pylist())
    ranks = positions_in(field(objects, "name"), pa.array(names, pa.string()))
    owners, ranks = np.divmod(np.unique(owners * len(names) + ranks), max(1, len(names)))
    quoted = pa.array([label_text([name])[1:-1] for name in names], pa.string())
    inside = pc.binary_join(nested(owners, quoted.take(ranks), len(placed)), ", ")
    return pc.if_else(placed.is_valid(), pc.binary_join_element_wise("[", inside, "]", ""), None)


def _hashes(structs: ArrowArray, names: tuple[str, ...]) -> Hashes:
    hashes = np.zeros(len(structs), np.uint64)
    for values in (field(structs, name) for name in names):
        if pa.types.is_boolean(values.type):
            hashes = mix(hashes, flags(values).astype(np.uint64))
        elif pa.types.is_primitive(values.type):
            hashes = mix(hashes, numbers(values).astype(np.float64).view(np.uint64))
        else:
            hashes = mix(hashes, hash_text(values))
    return hashes


def _sums(hashes: Hashes, counts: Numbers) -> Hashes:
    running = np.concatenate([np.zeros(1, np.uint64), hashes.cumsum(dtype=np.uint64)])
    return np.diff(running[offsets_of(counts)])
