"""What the inputs add up to. Its size follows the classes and splits, not the examples."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow.compute as pc

from .._model.hashing import halves, hash_categories, hash_text, mix
from .._model.labels import MAX_CLASSES, count_classes, has_classes, has_several
from .._model.references import References
from .._model.schema import Task
from .._runtime.arrays import Hashes, count_values, is_set, numbers, positions_in
from .._runtime.flow import Counted, Listed, Tally
from .file_order import FileNames
from .objects import ObjectCounts, account_for_kept, account_for_rejected, has_objects

MAX_LINKS = 100_000
# What `filtered_by` says of an input that this option left out.
LIMIT = "--limit"


@dataclass(frozen=True)
class Sample:
    """The rows with the least keys, so the same ones however the input was divided."""

    size: int = 0
    rows: References | None = None

    @classmethod
    def of(cls, references: References, keys: Hashes, size: int) -> "Sample":
        chosen = np.argpartition(keys, size)[:size] if len(keys) > size else np.arange(len(keys))
        return cls(size, references.take(chosen).replace(order_key=keys[chosen]))

    def __add__(self, other: "Sample") -> "Sample":
        if self.rows is None or other.rows is None:
            return other if self.rows is None else self
        rows = References.concat([self.rows, other.rows])
        return Sample.of(rows, numbers(rows.order_key), self.size)


@dataclass(frozen=True)
class Labels:
    """How many rows there are of each class, and in each of the source's own splits."""

    classes: Counter[str] = field(default_factory=Counter)
    splits: Counter[tuple[str | None, bool]] = field(default_factory=Counter)  # split, labelled
    held_out: Counter[tuple[str, str]] = field(default_factory=Counter)  # split, class
    # For regression, up to two of the different labels in each split.
    targets: dict[str | None, frozenset[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, references: References, task: Task | None) -> "Labels":
        found = cls()
        if has_classes(task):
            found.classes.update(count_classes(references.label, has_several(task)))
            for split in count_values(references.split.drop_null()).keys() - {"train"}:
                own = references.label.filter(pc.equal(references.split, split))
                counts = count_classes(own, has_several(task))
                found.held_out.update({(split, name): count for name, count in counts.items()})
        for name in references.split.unique().to_pylist() if task == "regress" else ():
            inside = pc.equal(references.split, name) if name else references.split.is_null()
            ends = pc.min_max(references.label.filter(inside)).as_py().values()
            found.targets[name] = frozenset(filter(None, ends))
        labelled = is_set(references.label)
        for state in (False, True):
            for name, count in count_values(references.split.filter(labelled == state)).items():
                found.splits[name, state] = count
        return found

    def __add__(self, other: "Labels") -> "Labels":
        classes = self.classes + other.classes
        if len(classes) > MAX_CLASSES + 1:  # only the fact that the limit was passed is used
            classes = Counter(dict.fromkeys([*classes][: MAX_CLASSES + 1], 1))
            return Labels(classes, self.splits + other.splits)
        targets = self.targets | other.targets
        for name in self.targets.keys() & other.targets.keys():
            targets[name] = frozenset(sorted(self.targets[name] | other.targets[name])[:2])
        return Labels(classes, self.splits + other.splits, self.held_out + other.held_out, targets)


@dataclass(frozen=True)
class FirstRejects:
    """For each reason, the name and detail of the reject that sorts first."""

    by_reason: dict[str, tuple[str, str]] = field(default_factory=dict)

    @classmethod
    def of(cls, rejects: References) -> "FirstRejects":
        rows = rejects.take(rejects.order_by("id"))
        firsts = rows.take(positions_in(rows.reason.unique(), rows.reason))
        columns = (each.to_pylist() for each in (firsts.reason, firsts.id, firsts.detail))
        return cls({r: (name or "", text or "") for r, name, text in zip(*columns, strict=True)})

    def __add__(self, other: "FirstRejects") -> "FirstRejects":
        both = sorted([*self.by_reason.items(), *other.by_reason.items()], reverse=True)
        return FirstRejects(dict(both))


@dataclass(frozen=True)
class Census:
    inputs: int = 0
    added_by_steps: int = 0  # pieces past the first of each input
    filtered: int = 0
    # Those of the filtered that were left out before they were converted, by option.
    skipped: Counter[str] = field(default_factory=Counter)
    offered: Labels = field(default_factory=Labels)  # before --keep-classes, if that is given
    eligible: Labels = field(default_factory=Labels)  # what --limit chose from, if that is given
    screened: Counter[str] = field(default_factory=Counter)  # rejects from before it chose
    renamed: Counter[str] = field(default_factory=Counter)  # old names of --rename-class, if met
    digest: int = 0  # see `digest_of`
    rejects: Counter[str] = field(default_factory=Counter)  # by reason
    first_rejects: FirstRejects = field(default_factory=FirstRejects)
    labels: Labels = field(default_factory=Labels)  # of the examples that will be written
    set_sizes: Counter[int] = field(default_factory=Counter)  # of identical inputs
    links: frozenset[tuple[int, int]] = frozenset()  # groups that share an input
    compared: int = 0  # examples that have a signature
    crowded: int = 0  # those of them that look like too many others
    changes: Counter[int] = field(default_factory=Counter)  # by `Change`
    untouched: int = 0  # those of the unchanged that summary rows stand for
    shuffled_bytes: int = 0  # of the references of all the others
    replaced: int = 0  # earlier examples that are gone, but whose id another input now has
    reworked: int = 0  # those that are gone only because steps now treat their input otherwise
    objects: ObjectCounts = field(default_factory=ObjectCounts)
    places: Sample = field(default_factory=Sample)  # for cutting an order into buckets
    files: FileNames = field(default_factory=FileNames)  # only with --no-shuffle
    examples: Sample = field(default_factory=Sample)  # for a dry run's estimate of the size

    @property
    def usable(self) -> int:
        return self.labels.splits.total()

    @property
    def considered(self) -> int:
        """The inputs that the build tried to use."""
        return self.inputs - self.skipped.total()

    def __add__(self, other: "Census") -> "Census":
        merged: dict[str, Any] = {
            name: value | getattr(other, name) if name == "links" else value + getattr(other, name)
            for name, value in vars(self).items()
        }
        if len(merged["links"]) > MAX_LINKS + 1:  # as with the classes
            merged["links"] = frozenset([*merged["links"]][: MAX_LINKS + 1])
        return Census(**merged)


def digest_of(references: References, shuffle: bool) -> int:
    """A sum that changes with anything that a version stores about these rows.

    Stored manifests hold it, so a change here would make every dataset look out of date.
    """
    hashes = mix(mix(*halves(references.fingerprint)), numbers(references.metadata_hash))
    hashes = mix(hashes, hash_text(references.id))
    for values in (references.label, references.split, references.group):
        hashes = mix(hashes, hash_categories(values))
    details = pc.if_else(references.fingerprint.is_valid(), None, references.detail)
    hashes = mix(hashes, hash_text(details))
    if references.order_value.null_count < len(references):
        ordered = mix(hashes, numbers(references.order_value).view(np.uint64))
        hashes = np.where(is_set(references.order_value), ordered, hashes)
    if not shuffle:
        hashes = mix(hashes, hash_categories(references.file))
        hashes = mix(hashes, numbers(references.row).view(np.uint64))
    return int(hashes.sum(dtype=np.uint64))


def account_for_rejects(
    references: References, shuffle: bool
) -> Iterator[Tally | Counted | Listed]:
    """Count and list the rows that have a reason."""
    rows = references.filter(is_set(references.reason))
    if len(rows):
        named = rows.without_carried().replace(id=rows.names())
        reasons, firsts = count_values(rows.reason), FirstRejects.of(named)
        yield Tally(Census(digest=digest_of(rows, shuffle), rejects=reasons, first_rejects=firsts))
        yield Counted("rejected", len(rows))
        yield Listed("rejected", named.drop("annotation", "placed", "outlines"))
        if has_objects(rows):
            yield from map(_as_output, account_for_rejected(rows))


def account_for_objects(references: References) -> Iterator[Tally | Listed]:
    """Count the objects of rows that are no rejects, and list what was mended or dropped."""
    if has_objects(references):
        yield from map(_as_output, account_for_kept(references))


def _as_output(found: Listed | ObjectCounts) -> Tally | Listed:
    return found if isinstance(found, Listed) else Tally(Census(objects=found))


def account_for_skipped(references: References) -> Iterator[Tally | Counted | Listed]:
    """Count and list inputs that an option left out. A change to them makes no new version."""
    if len(references):
        yield Tally(Census(filtered=len(references), skipped=count_values(references.filtered_by)))
        yield Counted("filtered", len(references))
        yield Listed("filtered", references.select(["filtered_by"]).replace(id=references.names()))


def without_rejects(references: References) -> References:
    if references.reason.null_count == len(references):
        return references
    return references.filter(~is_set(references.reason))
