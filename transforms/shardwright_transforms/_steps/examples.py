"""One example while it is being converted."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from .._errors import BadInput
from .._images import Converted, Geometry, Observed, Thumbnail
from .._model.masks.handover import GivenMask
from .._model.masks.summary import Summary

Row = dict[str, Any]


@dataclass(slots=True)
class Example:
    input: int  # the position of its input among those converted together
    name: str  # for messages
    row: Row = field(default_factory=dict)
    piece: str | None = None
    label: str | None = None  # as text, once the steps have run
    # It leaves the pipeline with either of these:
    reject: BadInput | None = None
    filtered_by: str | None = None
    # Of its input:
    fingerprint: bytes | None = None
    source_format: str | None = None
    source_height: int | None = None
    source_width: int | None = None
    orientation: int | None = None
    observed: tuple[Observed, ...] = ()  # one for each of its images
    thumbnail: Thumbnail | None = None  # of its first image file
    grid: Any = None  # of its first picture, for the brightness
    # With boxes and steps. See `object_rows.py`.
    annotation: Any = None  # an Arrow array of one `ANNOTATION`
    shown: Any = None
    before_step: Any = None
    notes: tuple[dict[str, Any], ...] = ()
    placed: dict[str, Any] | None = None
    outlines: list[bytes] | None = None
    stored_height: int | None = None
    stored_width: int | None = None
    # With masks
    mask: GivenMask | None = None
    mask_notes: Summary | None = None  # from before the steps
    mask_summary: str | None = None
    geometry: Geometry | None = None  # of the resizing, which `predict` undoes

    @property
    def is_alive(self) -> bool:
        return self.reject is None and self.filtered_by is None

    def note_source(self, converted: Converted) -> None:
        """The index has the size of an example's first image file."""
        self.observed += (converted.observed,)
        if self.grid is None:
            self.grid = converted.grid
        if converted.thumbnail is not None:
            self.thumbnail = converted.thumbnail
        if self.source_height is None and converted.source_format != "pixels":
            self.source_height, self.source_width = converted.source_height, converted.source_width
            self.orientation = converted.orientation


@contextmanager
def rejecting(example: Example) -> Iterator[None]:
    """A `BadInput` makes a reject of the example."""
    try:
        yield
    except BadInput as error:
        # Its traceback would keep the input's bytes and pixels in memory.
        example.reject = BadInput(error.reason, error.detail)
