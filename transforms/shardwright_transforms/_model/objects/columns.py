"""The Arrow types in which references hold an image's objects."""

import pyarrow as pa

CORNERS = ("xmin", "ymin", "xmax", "ymax")

# One object as a source found it. Any field may be null.
OBJECT = pa.struct(
    [
        ("name", pa.string()),
        *((corner, pa.float64()) for corner in CORNERS),  # unchecked, as the file has them
        ("crowd", pa.bool_()),
        ("difficult", pa.bool_()),
        ("area", pa.float64()),  # in the pixels of the corners, if it is not the box's
        ("outline", pa.large_binary()),  # COCO's `segmentation` as JSON, for --instance-masks
        ("place", pa.string()),  # what the list of annotations calls it
        ("reason", pa.string()),  # with one, the source could not read it, and it is dropped
        ("detail", pa.string()),
    ]
)

# One image's. It is null only in an unlabelled split.
ANNOTATION = pa.struct(
    [
        ("height", pa.int32()),  # the size that it declares, or 0 or null
        ("width", pa.int32()),
        ("relative", pa.bool_()),  # corners and polygons are fractions of the image
        ("missing", pa.bool_()),  # the image has no annotation file
        ("objects", pa.list_(OBJECT)),
    ]
)

# One object as it is stored: corners from 0 to 1, and the area in pixels, of the stored image.
PLACED_OBJECT = pa.struct(
    [
        ("name", pa.string()),
        *((name, pa.float32()) for name in (*CORNERS, "area")),
        ("crowd", pa.bool_()),
        ("difficult", pa.bool_()),
    ]
)

# An object that was mended or dropped on the way.
NOTE = pa.struct(
    [(name, pa.string()) for name in ("object", "label", "action", "reason", "detail")]
)

PLACED = pa.struct(
    [
        ("height", pa.int32()),  # of the stored image
        ("width", pa.int32()),
        ("missing", pa.bool_()),
        ("assumed_upright", pa.bool_()),  # nothing told which frame of a rotated photo it is in
        ("objects", pa.list_(PLACED_OBJECT)),
        ("notes", pa.list_(NOTE)),
    ]
)

# A mask for each placed object. See `masks.py`.
OUTLINES = pa.list_(pa.large_binary())
