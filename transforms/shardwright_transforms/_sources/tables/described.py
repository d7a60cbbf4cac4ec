"""Recognising Parquet files that hold images, or that name their classes."""

from ..._model.source import Setting, Source
from ..listing import Glimpse
from .files import asks_for_table, format_of, has_images, tables_in


def detect(setting: Setting, seen: Glimpse) -> Source | None:
    tables = tables_in(setting.roots[0], seen)
    beside_images = has_images(seen) and not asks_for_table(setting.recipe)
    if not setting.previous and (beside_images or set(map(format_of, tables)) != {"parquet"}):
        return None
    from .named_classes import ParquetTables

    source = ParquetTables(setting, tables)
    return source if setting.previous or source.class_column or source.holds_images() else None
