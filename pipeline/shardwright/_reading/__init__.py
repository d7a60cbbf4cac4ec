"""Reading our datasets. TensorFlow, pandas and Arrow are imported by what needs them."""

from .dataset import Dataset, open
from .loading import load

__all__ = ["Dataset", "load", "open"]
