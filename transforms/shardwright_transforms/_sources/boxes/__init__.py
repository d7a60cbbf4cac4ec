"""Images with boxes around their objects: COCO, Pascal VOC, YOLO, or a table of boxes.

    recognise the format -> list the files -> read the annotations -> match them with images

Every build asks `detect`, so the rest is imported only when the files' names make boxes possible.
"""

from ..._model.recipe import Recipe
from ..._model.source import Setting, Source
from ..listing import Glimpse
from ..tables.files import ending, is_image

# With any of these, the user has asked for images with labels, or for a plain table.
OTHER_READINGS = (
    *("unlabelled", "label_pattern", "label_value", "label_separator", "masks", "mask_values"),
    *("id_column", "columns", "drop_columns", "types", "blank_as_absent"),
)


def detect(setting: Setting, seen: Glimpse) -> Source | None:
    recipe = setting.recipe
    sure = is_asked_for(recipe) or "box_source" in (setting.previous or {})
    if setting.predicting or not (sure or _is_possible(setting, seen)):
        return None
    from .recognising import recognise

    return recognise(setting, seen, sure)


def is_asked_for(recipe: Recipe) -> bool:
    named = recipe.annotations or recipe.source_type == "boxes" or recipe.task == "detect"
    return bool(named or recipe.instance_masks or recipe.box_format)


def _is_possible(setting: Setting, seen: Glimpse) -> bool:
    recipe, names = setting.recipe, (*seen.top_files, *seen.deeper_files)
    if {*OTHER_READINGS, "task", "label_column"} & set(recipe._declared()):
        return False
    if setting.working_folder:  # data in memory
        return False
    if setting.roots[0].files.kind != "folder":
        return not all(map(is_image, names))
    annotated = any(ending(name) == ".xml" or "labels/" in name for name in names)
    return annotated or bool(recipe.image_root) or any(map(is_image, names))
