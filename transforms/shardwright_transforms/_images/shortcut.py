"""The commonest conversion, a small colour JPEG to a resized one, with little Python for each.

Between two calls of a codec the interpreter has lost its caches, and the general way through
`conversion` then takes a tenth of the time. Here all that follows from a file's header is settled
once for each distinct header. The bytes are the same, and any surprise goes the general way.
"""

import threading
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import simplejpeg

from . import jpeg, jpeg_writer, resize, sampling, scratch
from .geometry import lay_out
from .jpeg_segments import Header
from .options import ImageOptions
from .picture import Picture

_MOST_ROUTES = 512
_thread = threading.local()


class Route(NamedTuple):
    """Three calls, in this order, on buffers of the thread that asked."""

    decode: Callable[[bytes], object]  # raises `ValueError` unless the file is flawless
    resize: Callable[[], object]
    encode: Callable[[], bytes]
    size: tuple[int, int]
    decoded: Picture  # what `decode` fills


def route_for(header: Header, options: ImageOptions) -> Route | None:
    if resize.RESIZER != "cykooz" or not scratch.KNOWN_PILLOW:
        return None
    if getattr(_thread, "options", None) is not options:
        if getattr(_thread, "options", None) != options:
            _thread.routes = lru_cache(_MOST_ROUTES)(partial(_plan, options=options))
        _thread.options = options
    route: Route | None = _thread.routes(header)
    return route


def _plan(header: Header, options: ImageOptions) -> Route | None:
    jpeg.check_header(header, options.max_pixels)
    rows, columns = header.height, header.width
    if not (
        options.size
        and options.encoding == "jpeg"
        and options.filter not in sampling.FILTERS
        and options.channels == header.components == 3
        and not (options.uses_samples or (options.srgb and header.has_profile))
        and header.orientation == 1
        and header.process in jpeg.ORDINARY
        and rows * columns <= scratch.LARGEST // 4
        and max(options.size) <= jpeg.LONGEST_SIDE
        and options.size[0] * options.size[1] <= scratch.LARGEST // 4
        and jpeg.shrink_factor(header, options) == 1
    ):
        return None
    box, size, canvas = lay_out(rows, columns, options)
    if canvas != size or (box.height, box.width) == size:
        return None
    if len(getattr(_thread, "resized", ())) < 4 * options.size[0] * options.size[1]:
        _thread.resized = np.empty(4 * options.size[0] * options.size[1], np.uint8)
    decoded = scratch.borrow(4 * rows * columns)
    source = decoded[: 4 * rows * columns].reshape(rows, columns, 4)
    target = _thread.resized[: 4 * size[0] * size[1]].reshape(*size, 4)
    return Route(
        partial(simplejpeg.decode_jpeg, colorspace="RGBA", buffer=decoded, strict=True),
        resize.prepare(source, box, target, options.filter, alpha=False),
        jpeg_writer.Writer(target, options.quality),
        size,
        Picture(source, rows, columns),
    )
