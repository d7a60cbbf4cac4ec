"""Recognising idx."""

from ..base import Setting, Source
from ..listing import Glimpse


def detect(setting: Setting, seen: Glimpse) -> Source | None:
    return None
