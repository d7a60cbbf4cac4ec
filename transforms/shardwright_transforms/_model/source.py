"""The one interface between a kind of raw data and the rest of a build.

    starts -> chunks -> survey -> merge -> resolve -> read -> (shuffle) -> columns

Only `detect` and `starts` run on the driver, and they may look at a bounded sample at most. The
rest runs on workers, several at once, on a pickled copy. No result may depend on how the input
was cut into chunks, on the order of a listing, or on where the source is.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from .._records.columns import Column
from .._storage.patterns import Selection
from .recipe import Recipe
from .schema import Feature, Task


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


class Chunk(NamedTuple):
    """A unit of parallel reading, of at most about 16 MB."""

    note: Any  # small and picklable
    block: Any = None  # an Arrow table, for anything bulky


class Survey(NamedTuple):
    chunk: Chunk  # what `read` will get: the same one, or one that saves parsing twice
    evidence: Any  # picklable, and of a size that does not follow the data's
    rows: int  # about how many references it will yield
    carried_bytes: int = 0  # about how much those will carry


@dataclass(frozen=True)
class Layout:
    """What the whole source turned out to be.

    `features` are the inputs and any `meta` or `id` columns, in their natural dtype, shape and
    encoding, and for regression the target, as "label" with role `label`. The build adds class
    labels and applies the recipe's `[features.*]`. A source of image files leaves out "image" and
    "source_id" too.
    """

    description: str  # one line for the user
    features: tuple[Feature, ...] = ()
    task: Task | None = None
    classes: tuple[str, ...] = ()  # those that exist even if no example has them
    warnings: tuple[str, ...] = ()
    detected: dict[str, Any] = field(default_factory=dict)  # JSON, stored in the manifest
    private: Any = None  # for the source's own later steps


class Source(ABC):
    kind: ClassVar[str]
    # Whether references have a `path`, which the build stores as the feature "image".
    has_image_files: ClassVar[bool] = False

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.recipe = setting.recipe

    @property
    @abstractmethod
    def has_ids(self) -> bool:
        """Whether references have an `id`. A repeated one becomes a reject."""

    @abstractmethod
    def starts(self) -> list[Any]:
        """A few small values, however large the source, that `chunks` expands."""

    @abstractmethod
    def chunks(self, start: Any) -> Iterator[Chunk]: ...

    @abstractmethod
    def survey(self, chunk: Chunk) -> Survey: ...

    @abstractmethod
    def merge(self, first: Any, second: Any) -> Any:
        """Two pieces of evidence as one, the same in any order and grouping."""

    @abstractmethod
    def resolve(self, evidence: Any) -> Layout:
        """Decide types and labels, or raise. It is not called when there were no chunks."""

    @abstractmethod
    def read(self, chunk: Chunk, layout: Layout) -> Iterator[Any]:
        """Blocks made by `references`: a row for every input, reject and ignored file."""

    @abstractmethod
    def columns(self, block: Any, layout: Layout) -> dict[str, Column]:
        """The values of `layout.features` for some references, in the order given.

        The block is never empty, and has one split. When that is unlabelled, "label" is left out.
        """
