"""One HTML page about a dataset. It reads a bounded sample, so its cost does not follow the size."""

from .page import report

__all__ = ["report"]
