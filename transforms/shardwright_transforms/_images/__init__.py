"""Image files in, checked and uniform pixels out. Every function may be called from any thread."""

from .brightness import brightness_of
from .budget import budgeted
from .conversion import Converted, ImageData, convert, float_pixels, glance, stored_pixels
from .decoding import measure
from .following import Geometry
from .formats import EXTENSIONS, HEAD_BYTES, identify, sniff
from .options import MAX_PIXELS, ImageOptions
from .picture import Observed, Pixels, Range, Trait
from .signature import Thumbnail, signatures
from .stored import decode_stored
from .versions import libraries

__all__ = [
    "EXTENSIONS",
    "HEAD_BYTES",
    "MAX_PIXELS",
    "Converted",
    "Geometry",
    "ImageData",
    "ImageOptions",
    "Observed",
    "Pixels",
    "Range",
    "Thumbnail",
    "Trait",
    "brightness_of",
    "budgeted",
    "convert",
    "decode_stored",
    "float_pixels",
    "glance",
    "identify",
    "libraries",
    "measure",
    "signatures",
    "sniff",
    "stored_pixels",
]
