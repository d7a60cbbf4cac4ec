"""Options for NumPy and idx arrays."""

from .fields import Options


class ArrayOptions(Options):
    """Arrays"""
