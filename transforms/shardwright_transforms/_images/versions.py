"""The libraries whose versions decide the stored bytes."""

import PIL
import simplejpeg
from PIL import features

from . import resize
from .formats import has_heif


def libraries() -> dict[str, str]:
    """Versions by name, and under "resizer" which one runs: "cykooz" or "pillow"."""
    from importlib.metadata import version  # slow to import, and a build asks only once

    found = {
        "pillow": PIL.__version__,
        "simplejpeg": simplejpeg.__version__,
        # Builds of one Pillow version differ in this, and with it in the PNG they write.
        "zlib": features.version("zlib_ng") or features.version("zlib") or "none",
        "resizer": resize.RESIZER,
    }
    if resize.RESIZER == "cykooz":
        found["cykooz.resizer"] = version("cykooz.resizer")
    if has_heif():
        found["pillow-heif"] = version("pillow-heif")
    return found
