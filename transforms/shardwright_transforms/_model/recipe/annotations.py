"""Options for boxes and masks."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from ..box_formats import BoxFormat
from .fields import Options, Text, option
from .value_names import as_value_names


class AnnotationOptions(Options):
    """Boxes and masks"""

    annotations: Text | None = option(
        None, "The file, folder or glob with the boxes of the images in SOURCE.", "PATH"
    )
    masks: Text | None = option(
        None, "The images' segmentation masks: a folder, an archive or a pattern.", "PATH"
    )
    mask_values: Annotated[dict[str, str] | None, BeforeValidator(as_value_names)] = option(
        None,
        "The class of each grey level or #rrggbb colour in the masks. `ignore` is no class.",
        "VALUE=NAME,...|FILE",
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
