"""Decode the first frame of BMP, GIF, TIFF, WebP, AVIF and HEIC through Pillow."""

import io

import numpy as np
from PIL import Image

from .._errors import BadInput
from . import rejects
from .colour import guess_range, scale_to_bytes, to_pixels
from .options import ImageOptions
from .orientation import read_orientation
from .picture import Picture


def decode(data: bytes, kind: str, options: ImageOptions) -> Picture:
    try:
        if kind == "heic":
            import pillow_heif

            image = pillow_heif.open_heif(io.BytesIO(data)).to_pillow()
        else:
            image = Image.open(io.BytesIO(data), formats=[kind])
        rejects.check_size(kind, image.height, image.width, options.max_pixels)
        image.load()
        orientation = read_orientation(image.info.get("exif") or b"")
        if image.mode[0] in "IF":
            samples = np.asarray(image)
            limits = (0, 65535) if samples.itemsize == 2 else guess_range(samples)
            image = Image.fromarray(scale_to_bytes(samples, *limits))
        return Picture(to_pixels(image, options.channels), image.height, image.width, orientation)
    except (BadInput, MemoryError):
        raise
    except Exception:
        raise rejects.corrupt(kind, "it does not decode") from None
