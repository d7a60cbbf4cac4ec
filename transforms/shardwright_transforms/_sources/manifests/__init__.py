"""Image manifests: tables that list image files, with their labels."""

from ..._errors import DataError
from ..._model.source import Setting, Source
from ..listing import Glimpse
from ..tables.files import is_image, tables_in


def detect(setting: Setting, seen: Glimpse) -> Source | None:
    recipe, root = setting.recipe, setting.roots[0]
    tables = tables_in(root, seen)
    earlier = setting.previous is not None and "image_folders" in setting.previous
    declared = recipe.source_type == "manifest" or bool(recipe.image_column or recipe.image_root)
    if not tables and declared:
        raise DataError(
            f"{recipe.source} holds no table of image paths (CSV, TSV, Parquet, JSON or Excel). "
            "Give the table as SOURCE, and the images' folder with --image-root."
        )
    pictured = any(map(is_image, (*seen.top_files, *seen.deeper_files)))
    if not tables or not (declared or earlier or pictured or root.files.kind != "folder"):
        return None
    from .recognising import recognise

    return recognise(setting, seen, tables, declared or earlier)
