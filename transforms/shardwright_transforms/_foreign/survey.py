"""What many records have in common: each key's type, lengths, presence and content."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from .contents import parse_record, recognise

MAX_KEYS = 100_000
_IMAGE_WORK = 32  # reading an image's header takes as long as this many plain values


@dataclass
class Span:
    least: int | None = None
    most: int = 0

    def add(self, value: int) -> None:
        if self.least is None or value < self.least:
            self.least = value
        if value > self.most:
            self.most = value

    def merge(self, other: "Span") -> None:
        for value in other.to_json() or ():
            self.add(value)

    @property
    def fixed(self) -> int | None:
        return self.most if self.least == self.most else None

    def to_json(self) -> list[int] | None:
        return None if self.least is None else [self.least, self.most]


@dataclass
class Key:
    """One key of the records, or with `bare` the records themselves."""

    name: str
    sequence: bool = False
    bare: bool = False
    present: int = 0
    types: set[str] = field(default_factory=set)
    untyped: bool = False  # some `Feature` has no list at all
    lengths: Span = field(default_factory=Span)
    steps: Span = field(default_factory=Span)
    sizes: Span = field(default_factory=Span)
    contents: Counter[str] = field(default_factory=Counter)
    forms: dict[str, set[str]] = field(default_factory=dict)  # by content
    shapes: dict[tuple[str, int], list[Span]] = field(default_factory=dict)  # by content and rank
    deep: bool = False

    def add(self, feature: Any) -> int:
        """Take in one `Feature`, and return a measure of the work that took."""
        kind = feature.WhichOneof("kind")
        if kind is None:
            self.untyped = True
            self.lengths.add(0)
            return 1
        values = getattr(feature, kind).value
        self.types.add(kind)
        self.lengths.add(len(values))
        return 1 + sum(map(self.add_string, values)) if kind == "bytes_list" else 1

    def add_string(self, data: bytes) -> int:
        content = recognise(data)
        self.sizes.add(len(data))
        self.contents[content.kind] += 1
        if not content.form:
            return 1
        self.deep |= content.deep
        self.forms.setdefault(content.kind, set()).add(content.form)
        for span, side in zip(
            self._sides(content.kind, len(content.shape)), content.shape, strict=True
        ):
            span.add(side)
        return _IMAGE_WORK if content.kind == "image" else 4

    def merge(self, other: "Key") -> None:
        self.present += other.present
        self.types |= other.types
        self.untyped |= other.untyped
        self.deep |= other.deep
        self.contents += other.contents
        for name in ("lengths", "steps", "sizes"):
            getattr(self, name).merge(getattr(other, name))
        for kind, forms in other.forms.items():
            self.forms.setdefault(kind, set()).update(forms)
        for (kind, rank), sides in other.shapes.items():
            for span, side in zip(self._sides(kind, rank), sides, strict=True):
                span.merge(side)

    @property
    def type(self) -> str | None:
        """`int64`, `float`, `bytes`, `mixed`, or None when no record gives it one."""
        if len(self.types) > 1:
            return "mixed"
        return next((kind.removesuffix("_list") for kind in self.types), None)

    @property
    def content(self) -> str | None:
        kinds = set(self.contents) - {"empty"}
        if not self.contents:
            return None
        if len(kinds) > 1:
            return "raw" if kinds == {"text", "raw"} else "mixed"
        return kinds.pop() if kinds else "text"

    @property
    def sides(self) -> list[Span] | None:
        """Of its images or tensors, when all have one rank."""
        found = [sides for (kind, _), sides in self.shapes.items() if kind == self.content]
        return found[0] if len(found) == 1 else None

    def _sides(self, kind: str, rank: int) -> list[Span]:
        if (kind, rank) not in self.shapes:
            self.shapes[kind, rank] = [Span() for _ in range(rank)]
        return self.shapes[kind, rank]


class Survey:
    """`name` is what a record without keys is called."""

    def __init__(self, name: str) -> None:
        self.kinds = Counter[str]()
        self.keys: dict[tuple[bool, str], Key] = {}
        self.bare = Key(name, bare=True, types={"bytes_list"}, lengths=Span(1, 1))
        self.overflowed = False

    def add(self, payload: bytes) -> int:
        """Take in one record, and return a measure of the work that took."""
        kind, message = parse_record(payload)
        self.kinds[kind] += 1
        if message is None:
            self.bare.present += 1
            return 1 + self.bare.add_string(payload)
        work, features = 2, message.context.feature
        for name in features:
            if key := self._key(False, name):
                key.present += 1
                work += key.add(features[name])
        for name, steps in message.feature_lists.feature_list.items():
            if key := self._key(True, name):
                key.present += 1
                key.steps.add(len(steps.feature))
                work += 1 + sum(map(key.add, steps.feature))
        return work

    def merge(self, other: "Survey") -> None:
        self.kinds += other.kinds
        self.overflowed |= other.overflowed
        self.bare.merge(other.bare)
        for place, theirs in other.keys.items():
            if key := self._key(*place):
                key.merge(theirs)

    @property
    def records(self) -> int:
        return self.kinds.total()

    @property
    def record(self) -> str | None:
        """`example`, `sequence_example`, `tensor`, `bytes`, `mixed`, or None without records."""
        kinds = set(self.kinds) - {"empty"}
        if not self.keys:
            return "tensor" if set(self.kinds) == {"tensor"} else "bytes" if self.kinds else None
        if kinds <= {"example", "sequence_example"}:
            return "sequence_example" if "sequence_example" in kinds else "example"
        return "mixed"

    @property
    def features(self) -> list[Key]:
        keys = [self.keys[place] for place in sorted(self.keys)]
        return [*keys, self.bare] if self.record in ("tensor", "bytes", "mixed") else keys

    def resembles(self, other: "Survey") -> bool:
        """Whether two sets of files look like parts of one dataset."""
        if not self.kinds or not other.kinds:
            return True
        if self.keys and other.keys:
            # An unlabelled split lacks a key or two.
            shared = len(self.keys.keys() & other.keys.keys())
            return 2 * shared > min(len(self.keys), len(other.keys))
        if self.record == other.record == "tensor":
            ours, theirs = self.bare, other.bare
            return (ours.name, ours.forms) == (theirs.name, theirs.forms) and (
                ours.shapes.keys() == theirs.shapes.keys()
            )
        return (self.record, self.bare.name) == (other.record, other.bare.name)

    def _key(self, sequence: bool, name: str) -> Key | None:
        key = self.keys.get((sequence, name))
        if key is None:
            if len(self.keys) >= MAX_KEYS:
                self.overflowed = True
                return None
            key = self.keys[sequence, name] = Key(name, sequence)
        return key
