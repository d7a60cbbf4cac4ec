"""Warn in a refresh when a new build would read the source as more than a plain table."""

from dataclasses import replace

from ..._model.source import Layout, Setting
from ..._versions import is_ours
from ..listing import Glimpse
from . import described
from .source import Tables
from .table_stats import TableStats


class _Outdated(Tables):
    def __init__(self, setting: Setting, tables: list[str], better: str) -> None:
        super().__init__(setting, tables)
        self._better = better

    def resolve(self, evidence: TableStats) -> Layout:
        layout = super().resolve(evidence)
        doubt = (
            f"This dataset reads its source as a plain table. Build a new one to get {self._better}"
            ", or refresh with --source-type table if the table is meant."
        )
        return replace(layout, doubts=(*layout.doubts, doubt))


def refreshed(setting: Setting, seen: Glimpse, tables: list[str]) -> Tables:
    files = setting.roots[0].files
    if files.kind == "folder" and is_ours(files.folder):
        return _Outdated(setting, tables, "the source's examples instead of its index")
    if described.detect(replace(setting, previous=None), seen):
        return _Outdated(setting, tables, "the images and class names that the files hold")
    return Tables(setting, tables)
