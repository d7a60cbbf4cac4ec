"""The libraries whose versions decide the stored bytes."""

import zlib

import PIL
import simplejpeg

from . import resize
from .formats import has_heif


def libraries() -> dict[str, str]:
    """Versions by name, and under "resizer" which one runs: "cykooz" or "pillow"."""
    from importlib.metadata import version  # slow to import, and a build asks only once

    found = {
        "pillow": PIL.__version__,
        "simplejpeg": simplejpeg.__version__,
        "kornia-rs": version("kornia-rs"),
        "zlib": zlib.ZLIB_RUNTIME_VERSION,
        "resizer": resize.RESIZER,
    }
    if resize.RESIZER == "cykooz":
        found["cykooz.resizer"] = version("cykooz.resizer")
    if has_heif():
        found["pillow-heif"] = version("pillow-heif")
    return found
