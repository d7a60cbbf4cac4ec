"""Reading our datasets and others' records. Heavy libraries are imported by what needs them."""

from .dataset import Dataset, open
from .loading import load

__all__ = ["Dataset", "load", "open"]
