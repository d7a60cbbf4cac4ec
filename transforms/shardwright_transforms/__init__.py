"""Beam transforms for pipelines of your own, and their twins as plain functions."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

if _TYPE_CHECKING:
    from ._beam.convert import Convert
    from ._beam.pack import Pack
    from ._beam.publish import Publish
    from ._beam.read import ReadDataset
    from ._beam.rows import Reject
    from ._beam.rows.examples import to_example
    from ._beam.rows.files import list_images
    from ._beam.rows.labels import find_classes, one_hot
    from ._beam.rows.pixels import decode_image, encode_image, resize_image
    from ._beam.rows.splitting import assign_splits
    from ._beam.rows.transforms import (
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
    from ._beam.scan import Scan
    from ._beam.split import Group, Split
    from ._beam.validate import Validate
    from ._beam.write import WriteDataset
    from ._errors import BadInput

__all__ = [
    "AssignSplits",
    "BadInput",
    "Convert",
    "DecodeImages",
    "EncodeImages",
    "FindClasses",
    "Group",
    "ListImages",
    "MapRows",
    "OneHot",
    "Pack",
    "Publish",
    "ReadDataset",
    "ReadImages",
    "Reject",
    "ResizeImages",
    "Results",
    "Scan",
    "Split",
    "ToExamples",
    "Validate",
    "WriteDataset",
    "assign_splits",
    "decode_image",
    "encode_image",
    "find_classes",
    "list_images",
    "one_hot",
    "resize_image",
    "to_example",
]

# Names load on first use. Those not listed here are the row transforms.
_HOMES = {
    "WriteDataset": "._beam.write",
    "ReadDataset": "._beam.read",
    "Scan": "._beam.scan",
    "Convert": "._beam.convert",
    **dict.fromkeys(["Group", "Split"], "._beam.split"),
    "Pack": "._beam.pack",
    "Validate": "._beam.validate",
    "Publish": "._beam.publish",
    "BadInput": "._errors",
    "Reject": "._beam.rows",
    "assign_splits": "._beam.rows.splitting",
    "list_images": "._beam.rows.files",
    "to_example": "._beam.rows.examples",
    **dict.fromkeys(["find_classes", "one_hot"], "._beam.rows.labels"),
    **dict.fromkeys(["decode_image", "encode_image", "resize_image"], "._beam.rows.pixels"),
}

if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_import_module(_HOMES.get(name, "._beam.rows.transforms"), __name__), name)

    def __dir__() -> list[str]:
        return sorted(__all__)
