"""TFRecord files that any tool wrote. Only `load` needs TensorFlow, and nothing here needs Beam."""

from .inspection import inspect
from .validation import validate_files

__all__ = ["inspect", "validate_files"]
