"""Beam transforms for pipelines of your own, and their twins as plain functions."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

if _TYPE_CHECKING:
    from ._beam.rows import (
        AssignSplits,
        DecodeImages,
        EncodeImages,
        FindClasses,
        ListImages,
        MapRows,
        OneHot,
        ReadImages,
        ResizeImages,
        Results,
        ToExamples,
    )
    from ._errors import BadInput
    from ._rows import Reject
    from ._rows.examples import to_example
    from ._rows.files import list_images
    from ._rows.labels import find_classes, one_hot
    from ._rows.pixels import decode_image, encode_image, resize_image
    from ._rows.splitting import assign_splits

__all__ = [
    "AssignSplits",
    "BadInput",
    "DecodeImages",
    "EncodeImages",
    "FindClasses",
    "ListImages",
    "MapRows",
    "OneHot",
    "ReadImages",
    "Reject",
    "ResizeImages",
    "Results",
    "ToExamples",
    "assign_splits",
    "decode_image",
    "encode_image",
    "find_classes",
    "list_images",
    "one_hot",
    "resize_image",
    "to_example",
]

# Names load on first use. Those not listed here are the transforms, which alone need Beam.
_HOMES = {
    "BadInput": "._errors",
    "Reject": "._rows",
    "assign_splits": "._rows.splitting",
    "list_images": "._rows.files",
    "to_example": "._rows.examples",
    **dict.fromkeys(["find_classes", "one_hot"], "._rows.labels"),
    **dict.fromkeys(["decode_image", "encode_image", "resize_image"], "._rows.pixels"),
}

if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_import_module(_HOMES.get(name, "._beam.rows"), __name__), name)

    def __dir__() -> list[str]:
        return sorted(__all__)
