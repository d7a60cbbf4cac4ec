"""Image manifests: tables that list image files, with their labels."""

from ..._errors import DataError
from ..._model.source import Setting, Source
from ..listing import Glimpse
from ..tables.files import is_image, may_be_list, tables_in


def detect(setting: Setting, seen: Glimpse) -> Source | None:
    recipe, root = setting.recipe, setting.roots[0]
    tables = tables_in(root, seen)
    earlier = setting.previous is not None and "image_folders" in setting.previous
    declared = recipe.source_type == "manifest" or bool(recipe.image_column or recipe.image_root)
    pictured = any(map(is_image, (*seen.top_files, *seen.deeper_files)))
    if root.files.kind == "folder" and not (declared or earlier or pictured):
        return None
    if any(map(may_be_list, (*seen.top_files, *seen.deeper_files))):
        from .list_files import from_lists

        if source := from_lists(setting, seen, tables, declared or earlier):
            return source
    if not tables and declared:
        raise DataError(
            f"{recipe.source} holds no table of image paths (CSV, TSV, Parquet, JSON or Excel). "
            "Give the table as SOURCE, and the images' folder with --image-root."
        )
    if not tables:
        return None
    from .recognising import recognise

    return recognise(setting, seen, tables, declared or earlier)
