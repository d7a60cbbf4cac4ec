"""Kinds of feature. Each knows how its values are stored in a record, read back and checked.

Readers import this package, so Arrow and the codecs are imported only by the methods that use them.
"""

from .base import Kind
from .images import ImageKind
from .lists import ListKind
from .objects import BoxesKind, MasksKind
from .raw import RawKind
from .tensors import TensorKind

# By `Feature.encoding`.
KINDS: dict[str, Kind] = {
    "list": ListKind(),
    "raw": RawKind(),
    "tensor": TensorKind(),
    "jpeg": ImageKind(b"\xff\xd8"),
    "png": ImageKind(b"\x89P"),
    "original": ImageKind(b"\xff\xd8", b"\x89P"),
    "boxes": BoxesKind(),
    "masks": MasksKind(),
}
