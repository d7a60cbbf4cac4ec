"""The features that hold an image's objects, under the keys of the Object Detection API."""

from ..schema import Feature, Shape

BACKGROUND = "background"  # class 0, which no object has
# What a source's own class of that name is called instead.
BACKGROUND_OBJECT = "background object"

_EACH = (None,)
OBJECT_FEATURES = (
    Feature("boxes", "float32", (None, 4), "boxes", "label", "image/object/bbox"),
    Feature("labels", "int64", _EACH, role="label", key="image/object/class/label"),
    Feature("class_names", "string", _EACH, role="label", key="image/object/class/text"),
    Feature("area", "float32", _EACH, role="label", key="image/object/area"),
    Feature("is_crowd", "int64", _EACH, role="label", key="image/object/is_crowd"),
    Feature("difficult", "int64", _EACH, role="label", key="image/object/difficult"),
)


def masks_feature(size: Shape) -> Feature:
    return Feature("masks", "uint8", (None, *size), "masks", "label", "image/object/mask")
