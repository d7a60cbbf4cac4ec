"""The one interface between a kind of raw data and the rest of a build.

    starts -> chunks -> survey -> merge -> resolve -> read -> (shuffle) -> read_files, load

Only `detect` and `starts` run on the driver, and they may look at a bounded sample at most. The
rest runs on workers, several at once, on a pickled copy. No result may depend on how the input
was cut into chunks, on the order of a listing, or on where the source is.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from .._errors import BadInput
from .._records.columns import Column
from .._runtime.blocks import ArrowTable
from .._runtime.scratch import Handle, Scratch
from .._storage.mounts import Mount
from .._storage.patterns import Selection
from .keys import Keys
from .observations import Observed
from .order_values import Scale
from .recipe import Recipe
from .references import References
from .schema import Feature, Task

if TYPE_CHECKING:
    from .masks.table import ValueTable

# How the warning begins that a source gives when it finds no labels.
NO_LABEL = "No label"


class Root(NamedTuple):
    """SOURCE, or with `split` an `--add-split` source."""

    files: Selection
    split: str | None = None


@dataclass(frozen=True)
class Setting:
    roots: tuple[Root, ...]  # SOURCE first
    recipe: Recipe
    dataset: str | None = None  # never read as input
    # `Layout.detected` of the version being refreshed, or of the dataset a model was trained on.
    previous: dict[str, Any] | None = None
    # For prediction: yield exactly the inputs of `previous`. Labels, splits and groups are absent
    # or left unread.
    predicting: bool = False
    # When SOURCE is a copy of data in memory: the folder that relative paths in it start from.
    working_folder: str | None = None
    # A folder that all workers see, for the indexes of archives and for plain copies.
    scratch: str | None = None
    mounts: tuple[Mount, ...] = ()  # the archives that paths in the roots lead into
    archives: dict[str, Any] = field(default_factory=dict)  # where their members went, as JSON
    doubts: tuple[str, ...] = ()  # about archives that were merged, or left unread
    masks: Selection | None = None  # what --masks names


class Chunk(NamedTuple):
    """A unit of parallel reading, of at most about 16 MB."""

    note: Any  # small and picklable
    block: ArrowTable = None  # for anything bulky


class SourceFile(NamedTuple):
    """A file of many examples, or several that are read side by side."""

    name: str  # the `file` of its references
    stamp: str  # changes with its size and time, and with whatever else decides how it is read
    note: Any = None  # for `Source.chunks_of`


class Remembered(NamedTuple):
    """The note of a chunk whose file is unchanged. Its block is its row of `ParsedChunks`."""

    is_first: bool  # of its file


class StoredChunk(NamedTuple):
    """A chunk on its way between steps."""

    note: Any
    handle: Handle | None
    # Where the version will remember its file:
    file: SourceFile | None = None
    survey: "Survey | None" = None  # without its chunk

    @classmethod
    def of(cls, chunk: Chunk, scratch: Scratch) -> "StoredChunk":
        return cls(chunk.note, None if chunk.block is None else scratch.put(chunk.block))

    def fetch(self, scratch: Scratch) -> Chunk:
        return Chunk(self.note, None if self.handle is None else scratch.get(self.handle))


class Survey(NamedTuple):
    chunk: Chunk  # what `read` will get: the same one, or one that saves parsing twice
    evidence: Any  # picklable, and of a size that does not follow the data's
    rows: int  # about how many references it will yield
    carried_bytes: int = 0  # about how much those will carry


class Files(NamedTuple):
    """One input's encoded images, by feature, and the input's fingerprint."""

    data: dict[str, bytes]
    fingerprint: bytes


@dataclass(frozen=True)
class Layout:
    """What the whole source turned out to be.

    `features` are the inputs and any `meta` or `id` columns, in their natural dtype, shape and
    encoding, and for regression the target, as "label" with role `label`. One with the encoding
    `original` is an image file. The build adds class labels, and applies `[features.*]`.
    """

    description: str  # one line for the user
    features: tuple[Feature, ...] = ()
    task: Task | None = None
    classes: tuple[str, ...] = ()  # those that exist even if no example has them
    warnings: tuple[str, ...] = ()
    detected: dict[str, Any] = field(default_factory=dict)  # JSON, stored in the manifest
    private: Any = None  # for the source's own later steps
    # Warnings that the dataset may not be what its maker meant. Each says what to do about it.
    doubts: tuple[str, ...] = ()
    # For the judge, who takes it away: each root whose labels were guessed from its listing.
    observed: tuple[Observed, ...] = ()
    has_ids: bool | None = None  # for a source that could not tell before its survey
    has_class_ids: bool = False  # whether `classes` are in the order of the source's own ids
    class_ids: dict[str, int] = field(default_factory=dict)  # of annotations, for --label-as-id
    mask_values: "ValueTable | None" = None  # for `segment`: the class of each value in a mask
    mask_classes: tuple[str, ...] = ()  # those that some mask has
    mask_ids_moved: bool = False  # whether --drop-empty-classes has ever removed a class
    implied: dict[str, Any] = field(default_factory=dict)  # options that the source settles
    keeps_files: bool = False  # image files are checked, and then stored with their own bytes
    order: Scale | None = None  # what the column of --order-by holds
    # How a user's step sees a row:
    with_gaps: tuple[str, ...] = ()  # features whose `NAME_missing` flag stands for None
    label_name: str | None = None  # the label's own column
    label_is_number: bool = False  # classes are whole numbers

    @property
    def files(self) -> tuple[str, ...]:
        """The features that `Source.read_files` gives."""
        return tuple(each.name for each in self.features if each.encoding == "original")


class Source(ABC):
    kind: ClassVar[str]
    # Whether its layout can have image files. The graph is built before the layout is known.
    may_have_files: ClassVar[bool] = False
    annotates: tuple[Task, ...] = ()  # which of "detect" and "segment" it can give
    # Whether its inputs come in an order. Those of a `PCollection` do not.
    is_ordered = True
    # The classes that its evidence is made of, if `listing` gives files that can be remembered.
    evidence_types: ClassVar[tuple[type, ...]] = ()
    # Whether its references have groups even without --group-by, as an earlier dataset's may.
    brings_groups = False

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.recipe = setting.recipe

    @property
    @abstractmethod
    def has_ids(self) -> bool:
        """Whether references have an `id`, unless the layout says otherwise.

        A repeated id becomes a reject. References without one need a fingerprint from `read`.
        """

    @abstractmethod
    def starts(self) -> list[Any]:
        """A few small values, however large the source, that `chunks` expands."""

    @abstractmethod
    def chunks(self, start: Any) -> Iterator[Chunk]: ...

    def listing(self, start: Any) -> Iterator[Chunk | SourceFile]:
        """Like `chunks`, but a file that a refresh may pass by is not yet opened and cut."""
        return self.chunks(start)

    def chunks_of(self, file: SourceFile) -> Iterator[Chunk]:
        raise NotImplementedError

    def cut_files(self, listed: Iterable[Chunk | SourceFile]) -> Iterator[Chunk]:
        for item in listed:
            yield from self.chunks_of(item) if isinstance(item, SourceFile) else [item]

    def evidence_to_store(self, evidence: Any, layout: Layout) -> Any:
        """A chunk's evidence, without any value that the recipe keeps out of the dataset."""
        return evidence

    def reading(self, layout: Layout) -> Any:
        """While this stays the same, a file gives the same references and values."""
        return layout.private

    @abstractmethod
    def survey(self, chunk: Chunk) -> Survey: ...

    def merge(self, first: Any, second: Any) -> Any:
        """Two pieces of evidence as one, the same in any order and grouping."""
        return first + second

    @abstractmethod
    def resolve(self, evidence: Any) -> Layout:
        """Decide types and labels, or raise. It is not called when there were no chunks."""

    @abstractmethod
    def read(self, chunk: Chunk, layout: Layout) -> Iterator[References]:
        """A row for every input, reject and ignored file.

        All blocks with usable rows carry the same columns. A block of rejects alone needs none.
        """

    @abstractmethod
    def load(self, references: References, layout: Layout) -> dict[str, Column]:
        """The values of the features that are not files, in the order of the references.

        These are never empty. They are all labelled, or else "label" is left out.
        """

    def read_files(self, references: References, layout: Layout) -> Iterator[Files | BadInput]:
        """Each input's `layout.files`, or why they cannot be had."""
        marks = references.fingerprint.to_pylist()
        return (Files({}, mark) for mark in marks)

    def with_direct_paths(self, references: References) -> References:
        """With paths that a worker can read without the index of an archive."""
        return references

    def with_stats(self, references: References) -> References:
        """With the size and time of each file, where `read` could not give them cheaply."""
        return references

    def using(self, recipe: Recipe) -> Self:
        """A copy that also knows the options of the later stages."""
        other = copy(self)
        if self.setting.mounts and self.recipe.image_root:  # it may stand for an archive
            recipe = recipe.model_copy(update={"image_root": self.recipe.image_root})
        other.setting, other.recipe = replace(self.setting, recipe=recipe), recipe
        return other


@dataclass(frozen=True)
class Scanned:
    """What the scan settled. `recipe` has the options of every stage."""

    recipe: Recipe
    declared: dict[str, Any]  # the recipe as the manifest stores it
    source: Source
    layout: Layout
    keys: Keys
    buckets: int
    reading: str | None = None  # a digest of `Source.reading`, if the version remembers its files
    renamed: frozenset[str] = frozenset()  # the old names of --rename-class that the layout had
    offered_classes: tuple[str, ...] = ()  # for `segment`: with those that are dropped
