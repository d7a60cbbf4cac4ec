"""One HTML page about a dataset, made from a sample of bounded size."""

from .comparing import diff
from .page import report

__all__ = ["diff", "report"]
