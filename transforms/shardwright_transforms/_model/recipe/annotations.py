"""Options for boxes and masks."""

from typing import Literal

from ..box_formats import BoxFormat
from .fields import Options, Text, option


class AnnotationOptions(Options):
    """Boxes and masks"""

    annotations: Text | None = option(
        None, "The file, folder or glob with the boxes of the images in SOURCE.", "PATH"
    )
    instance_masks: bool = option(False, "Store a mask for each object, from its polygons.")
    annotation_frame: Literal["upright", "stored"] | None = option(
        None,
        "Whether a photo with an EXIF rotation was annotated upright, or as its pixels are "
        "stored. Default: as the annotation's size tells, or else upright.",
    )
    box_format: BoxFormat | None = option(
        None,
        "The form of the boxes in rows or a table, by Keras's name for it. Default: as a "
        "table's columns tell, or else xyxy.",
        "NAME",
    )
