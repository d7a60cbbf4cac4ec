"""Tables: delimited text, JSON, Parquet and workbooks.

    files -> segments -> rows of cells -> statistics -> plan -> typed values -> references

Every build calls `detect`, so the modules that read tables are imported only when there is one.
"""

from typing import Any

from ..._model.source import Setting, Source
from ..listing import Glimpse
from .files import asks_for_table, has_images, tables_in


def detect(setting: Setting, seen: Glimpse) -> Source | None:
    tables = tables_in(setting.roots[0], seen)
    earlier = setting.previous is not None and "columns" in setting.previous
    if setting.recipe.source_type != "table" and (
        not tables or (has_images(seen) and not earlier and not asks_for_table(setting.recipe))
    ):
        return None
    if setting.previous and (setting.previous.get("images") or setting.previous.get("pixels")):
        from .image_cells import TableWithImages

        return TableWithImages(setting, tables)
    if setting.previous and not (setting.recipe.source_type or setting.predicting):
        from .outdated import refreshed

        return refreshed(setting, seen, tables)
    from .source import Tables

    return Tables(setting, tables)


def save_frame(frame: Any, folder: str) -> str:
    """Write a pandas DataFrame into a folder, and return the path that reads it as a source."""
    from .frames import save

    return save(frame, folder)
