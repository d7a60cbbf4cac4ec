"""The user's own functions: how they are marked, named, imported, identified and sent out."""

from .marks import name_of, source, step
from .resolving import UserFunction, resolve

__all__ = ["UserFunction", "name_of", "resolve", "source", "step"]
