"""`--rename-class`: giving the source's classes other names."""

from collections.abc import Iterable, Mapping

import pyarrow as pa

from .._runtime.arrays import ArrowArray, categories, is_set
from .labels import label_text, names_in
from .objects.columns import ANNOTATION, OBJECT
from .objects.nesting import field, nested, struct_of, unnested
from .references import References


def renamed(names: Iterable[str], renames: Mapping[str, str]) -> tuple[str, ...]:
    """A class that is merged into another one of the list leaves it."""
    kept = renamed_in_place(names, renames)
    return tuple(name for name in kept if name not in renames)


def renamed_in_place(classes: Iterable[str], renames: Mapping[str, str]) -> tuple[str, ...]:
    """Every class keeps its id, so one that is merged into another stays, under its old name."""
    result = list(classes)
    taken = set(result)
    for number, name in enumerate(result):
        if name in renames and renames[name] not in taken:
            result[number] = renames[name]
            taken.add(renames[name])
    return tuple(result)


def with_renamed_classes(
    references: References, renames: Mapping[str, str], task: str | None
) -> tuple[References, frozenset[str]]:
    """Also gives the old names that were met. Masks are renamed in their table of values."""
    if renames and task in ("classify", "multilabel"):
        several = task == "multilabel"
        labels, codes = categories(references.label)
        lists = [names_in(label, several) for label in labels]
        texts = [
            label
            and (
                label_text(renames.get(n, n) for n in names)
                if several
                else renames.get(label, label)
            )
            for label, names in zip(labels, lists, strict=True)
        ]
        met = frozenset(name for names in lists for name in names if name in renames)
        return references.replace(label=pa.array(texts, pa.string()).take(codes)), met
    if renames and task == "detect" and is_set(references.annotation).any():
        annotations, met = _renamed_objects(references.annotation, renames)
        return references.replace(annotation=annotations), met
    return references, frozenset()


def _renamed_objects(
    annotations: ArrowArray, renames: Mapping[str, str]
) -> tuple[ArrowArray, frozenset[str]]:
    owners, objects = unnested(annotations)
    names, codes = categories(field(objects, "name"))
    new = pa.array([name and renames.get(name, name) for name in names], pa.string()).take(codes)
    columns = [new if each.name == "name" else field(objects, each.name) for each in OBJECT]
    lists = nested(owners, struct_of(OBJECT, columns), len(annotations))
    parts = [
        lists if each.name == "objects" else field(annotations, each.name) for each in ANNOTATION
    ]
    met = frozenset(name for name in names if name in renames)
    return struct_of(ANNOTATION, parts, ~is_set(annotations)), met
