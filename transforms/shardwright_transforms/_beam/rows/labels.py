"""Class names to ids and one-hot vectors."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ..._errors import BadInput, UsageError
from ..._model.labels import in_order
from . import Row


def find_classes(labels: Iterable[object]) -> list[str]:
    """The distinct labels as text, sorted as a build sorts them: by value if all are numbers."""
    return in_order({str(label) for label in labels if label is not None})


def one_hot(row: Row, classes: Sequence[str]) -> Row:
    """The row with `label` as its class's id, and `label_one_hot` added.

    A label that is missing, or not among `classes`, raises `BadInput`.
    """
    return with_class(row, class_ids(classes))


def class_ids(classes: Sequence[str]) -> dict[str, int]:
    if isinstance(classes, str) or not isinstance(classes, Sequence | np.ndarray):
        raise UsageError(f"classes={classes!r} is not valid. Give a list of names, in order.")
    for name, count in Counter(map(str, classes)).items():
        if count > 1:
            raise UsageError(f"The class {name!r} is named {count} times. Name each once.")
    return {str(name): number for number, name in enumerate(classes)}


def with_class(row: Row, ids: Mapping[str, int]) -> Row:
    label = row.get("label")
    if label is None:
        raise BadInput("no-label", "it has no label; move it into a class folder")
    if str(label) not in ids:
        raise BadInput("unknown-class", f"{label!r} is not one of the classes; add it to them")
    vector = np.zeros(len(ids), np.int64)
    vector[ids[str(label)]] = 1
    return row | {"label": ids[str(label)], "label_one_hot": vector}
