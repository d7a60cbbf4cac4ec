"""The antialiased filters, on SIMD kernels where they are installed and on Pillow's otherwise."""

import threading
from functools import lru_cache
from typing import Any

import numpy as np
import PIL
from PIL import Image

from .geometry import Box
from .picture import Pixels
from .scratch import reuse, view

try:
    import cykooz_resizer as simd
except ImportError:
    RESIZER = "pillow"
else:
    RESIZER = "cykooz"

# The SIMD resizer works in place only on Pillow images, and reads their C structure to do so.
# With a Pillow whose structure it may not know, it gets copies and gives the same pixels.
IN_PLACE = PIL.__version__.split(".")[0] in ("12", "13")

_SIMD_FILTERS = {"bilinear": "bilinear", "bicubic": "catmull_rom", "lanczos": "lanczos3"}
_thread = threading.local()


def resize(pixels: Pixels, box: Box, size: tuple[int, int], filter: str, alpha: bool) -> Pixels:
    """Resize `box` to `size`. The result is valid until this thread resizes again.

    With `alpha`, hidden colours do not bleed into visible ones.
    """
    backend = _with_simd if RESIZER == "cykooz" else _with_pillow
    return backend(np.ascontiguousarray(pixels), box, size, filter, alpha)


def _with_simd(pixels: Pixels, box: Box, size: tuple[int, int], filter: str, alpha: bool) -> Pixels:
    # The package's `Resizer` converts modes and copies its options on each call, all under the
    # GIL. The layer below it only resizes.
    core = simd.rust_lib
    if not hasattr(_thread, "resizer"):
        _thread.resizer, _thread.pixels = core.RustResizer(), np.empty(0)
    rows, columns, channels = pixels.shape
    options = _simd_options(filter, None if box == (0, 0, rows, columns) else box, alpha)
    if IN_PLACE:
        mode = "L" if channels == 1 else "CMYK"  # four plain channels; the options say if alpha
        if _thread.pixels.shape != (*size, channels):
            _thread.pixels = np.empty((*size, channels), np.uint8)
            reuse("resized", _thread.pixels)
            _thread.target = core.PilImageWrapper(view(_thread.pixels, mode))
        source = core.PilImageWrapper(view(pixels, mode))
        _thread.resizer.resize_pil(source, _thread.target, options)
        resized: Pixels = _thread.pixels
        return resized
    kind = (simd.PixelType.U8 if channels == 1 else simd.PixelType.U8x4).value
    copy = core.Image(size[1], size[0], kind, None)
    _thread.resizer.resize(core.Image(columns, rows, kind, pixels.tobytes()), copy, options)
    return np.frombuffer(copy.buffer(), np.uint8).reshape(*size, channels)


@lru_cache(maxsize=256)
def _simd_options(filter: str, box: Box | None, alpha: bool) -> Any:
    return simd.ResizeOptions(
        simd.ResizeAlg.convolution(simd.FilterType[_SIMD_FILTERS[filter]]),
        use_alpha=alpha,
        crop_box=box and simd.CropBox(box.left, box.top, box.width, box.height),
    ).rust_options


def _with_pillow(
    pixels: Pixels, box: Box, size: tuple[int, int], filter: str, alpha: bool
) -> Pixels:
    channels = pixels.shape[2]
    image = view(pixels, "L" if channels == 1 else "RGBA" if alpha else "RGBX")
    corners = (box.left, box.top, box.left + box.width, box.top + box.height)
    resized = image.resize((size[1], size[0]), Image.Resampling[filter.upper()], corners)
    return np.asarray(resized).reshape(*size, channels)
