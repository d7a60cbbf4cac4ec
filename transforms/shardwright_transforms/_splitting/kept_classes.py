"""`--keep-classes`: leaving out the inputs of other classes, by their labels alone."""

import difflib
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from .._errors import DataError
from .._model.labels import in_order, label_text, names_in
from .._model.references import References
from .._model.source import Layout
from .._model.wording import some
from .._runtime.arrays import categories, is_set

# What `filtered_by` says of an input that this option left out.
KEEP_CLASSES = "--keep-classes"

_LISTED_CLASSES = 50


def with_kept_classes(references: References, kept: Collection[str], layout: Layout) -> References:
    """Labels lose their other classes, and a row that is left with none gets `filtered_by`.

    Rows without a label stay, since they belong to an unlabelled split.
    """
    if layout.task not in ("classify", "multilabel"):
        return references
    wanted, several = set(kept), layout.task == "multilabel"
    labels, codes = categories(references.label)
    names = [wanted.intersection(names_in(label, several)) for label in labels]
    texts = [(label_text(n) if several else min(n)) if n else None for n in names]
    narrowed = pa.array(texts, pa.string()).take(codes)
    left_out = is_set(references.label) & ~is_set(narrowed) & ~is_set(references.filtered_by)
    return references.replace(
        label=narrowed,
        filtered_by=pc.if_else(left_out, KEEP_CLASSES, references.filtered_by),
    )


def check_kept_classes(kept: Collection[str], known: Collection[str]) -> None:
    """Raise if `--keep-classes` names a class that is not among the `known` ones."""
    if not known:
        raise DataError(
            "--keep-classes needs labels that are classes, and this source has none. Leave it "
            "out, or see --label-column and --task."
        )
    if unknown := [name for name in kept if name not in known]:
        close = difflib.get_close_matches(unknown[0], list(known), 1)
        raise DataError(
            f"--keep-classes names {some(unknown)}, which the source does not have. "
            + (f"Did you mean {close[0]!r}? " if close else "")
            + f"Its classes are {some(in_order(known), _LISTED_CLASSES)}."
        )
