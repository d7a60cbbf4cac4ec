"""One HTML page about a dataset, made from a sample of bounded size."""

from .page import report

__all__ = ["report"]
