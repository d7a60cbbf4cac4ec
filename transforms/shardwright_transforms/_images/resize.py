"""The antialiased filters, on SIMD kernels where they are installed and on Pillow's otherwise."""

import threading

import numpy as np
from PIL import Image

from .geometry import Box
from .picture import Pixels

try:
    import cykooz_resizer as simd
except ImportError:
    RESIZER = "pillow"
else:
    RESIZER = "cykooz"

_SIMD_FILTERS = {"bilinear": "bilinear", "bicubic": "catmull_rom", "lanczos": "lanczos3"}
_SIMD_TYPES = {1: "U8", 3: "U8x3", 4: "U8x4"}
_thread = threading.local()


def resize(pixels: Pixels, box: Box, size: tuple[int, int], filter: str, alpha: bool) -> Pixels:
    """Resize `box` to `size`. With `alpha`, hidden colours do not bleed into visible ones."""
    backend = _with_simd if RESIZER == "cykooz" else _with_pillow
    return backend(np.ascontiguousarray(pixels), box, size, filter, alpha)


def _with_simd(pixels: Pixels, box: Box, size: tuple[int, int], filter: str, alpha: bool) -> Pixels:
    if not hasattr(_thread, "resizer"):
        _thread.resizer = simd.Resizer()
    rows, columns, channels = pixels.shape
    kind = simd.PixelType[_SIMD_TYPES[channels]]
    options = simd.ResizeOptions(
        simd.ResizeAlg.convolution(simd.FilterType[_SIMD_FILTERS[filter]]),
        use_alpha=alpha,
        crop_box=simd.CropBox(box.left, box.top, box.width, box.height),
    )
    target = simd.ImageData(size[1], size[0], kind)
    _thread.resizer.resize(simd.ImageData(columns, rows, kind, pixels.tobytes()), target, options)
    return np.frombuffer(target.get_buffer(), np.uint8).reshape(*size, channels)


def _with_pillow(
    pixels: Pixels, box: Box, size: tuple[int, int], filter: str, alpha: bool
) -> Pixels:
    rows, columns, channels = pixels.shape
    mode = {1: "L", 3: "RGB", 4: "RGBA" if alpha else "RGBX"}[channels]
    image = Image.frombuffer(mode, (columns, rows), pixels, "raw", mode, 0, 1)
    corners = (box.left, box.top, box.left + box.width, box.top + box.height)
    resized = image.resize((size[1], size[0]), Image.Resampling[filter.upper()], corners)
    return np.asarray(resized).reshape(*size, channels)
