"""The antialiased filters, on SIMD kernels where they are installed and on Pillow's otherwise."""

import threading
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from . import scratch
from .geometry import Box
from .picture import Pixels

try:
    import cykooz_resizer as simd
except ImportError:
    RESIZER = "pillow"
else:
    RESIZER = "cykooz"

_SIMD_FILTERS = {"bilinear": "bilinear", "bicubic": "catmull_rom", "lanczos": "lanczos3"}
_thread = threading.local()


def resize(pixels: Pixels, box: Box, size: tuple[int, int], filter: str, alpha: bool) -> Pixels:
    """Resize `box` to `size`. With `alpha`, hidden colours do not bleed into visible ones."""
    backend = _with_simd if RESIZER == "cykooz" else _with_pillow
    return backend(np.ascontiguousarray(pixels), box, size, filter, alpha)


def resize_planes(
    pixels: NDArray[Any], box: Box, size: tuple[int, int], filter: str
) -> NDArray[np.float32]:
    """Resize each band by itself, in floating point."""
    corners = (box.left, box.top, box.left + box.width, box.top + box.height)
    resized = np.empty((*size, pixels.shape[2]), np.float32)
    for band in range(pixels.shape[2]):
        plane = Image.fromarray(pixels[..., band].astype(np.float32))
        plane = plane.resize(size[::-1], Image.Resampling[filter.upper()], corners)
        resized[..., band] = np.asarray(plane)
    return resized


def prepare(
    source: Pixels, box: Box, target: Pixels, filter: str, alpha: bool
) -> Callable[[], object]:
    """A call that resizes whatever `source` then holds, for this thread.

    It needs `scratch.KNOWN_PILLOW`: the SIMD resizer works in place only on Pillow images, and
    reads their C structure to do so.
    """
    mode = "L" if source.shape[2] == 1 else "CMYK"  # four plain channels; the options say if alpha
    images = (
        simd.rust_lib.PilImageWrapper(scratch.view(pixels, mode)) for pixels in (source, target)
    )
    return partial(_resizer().resize_pil, *images, _options(source, box, filter, alpha))


def _with_simd(pixels: Pixels, box: Box, size: tuple[int, int], filter: str, alpha: bool) -> Pixels:
    rows, columns, channels = pixels.shape
    if scratch.KNOWN_PILLOW:
        resized = np.empty((*size, channels), np.uint8)
        prepare(pixels, box, resized, filter, alpha)()
        return resized
    kind = (simd.PixelType.U8 if channels == 1 else simd.PixelType.U8x4).value
    source = simd.rust_lib.Image(columns, rows, kind, pixels.tobytes())
    copy = simd.rust_lib.Image(size[1], size[0], kind, None)
    _resizer().resize(source, copy, _options(pixels, box, filter, alpha))
    return np.frombuffer(copy.buffer(), np.uint8).reshape(*size, channels)


def _resizer() -> Any:
    # The package's `Resizer` converts modes and copies its options on each call, all under the
    # GIL. The layer below it only resizes.
    if not hasattr(_thread, "resizer"):
        _thread.resizer = simd.rust_lib.RustResizer()
    return _thread.resizer


def _options(source: Pixels, box: Box, filter: str, alpha: bool) -> Any:
    return _simd_options(filter, None if box == (0, 0, *source.shape[:2]) else box, alpha)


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
    image = scratch.view(pixels, "L" if channels == 1 else "RGBA" if alpha else "RGBX")
    corners = (box.left, box.top, box.left + box.width, box.top + box.height)
    resized = image.resize((size[1], size[0]), Image.Resampling[filter.upper()], corners)
    return np.asarray(resized).reshape(*size, channels)
