"""Decode the first frame of BMP, GIF, TIFF, WebP, AVIF and HEIC, through Pillow."""

import io
from collections.abc import Callable

from PIL import AvifImagePlugin, BmpImagePlugin, GifImagePlugin, Image, WebPImagePlugin, features

from .._errors import BadInput
from . import bmp, budget, containers, rejects, tiff
from .colour import to_pixels
from .options import ImageOptions
from .orientation import read_orientation
from .picture import Picture
from .pillow_settings import own_pillow_settings

_PLUGINS: dict[str, Callable[[io.BytesIO], Image.Image]] = {
    "avif": AvifImagePlugin.AvifImageFile,
    "bmp": BmpImagePlugin.BmpImageFile,
    "gif": GifImagePlugin.GifImageFile,
    "webp": WebPImagePlugin.WebPImageFile,
}


class _WholeFile(io.BytesIO):
    """Refuses to be read past its end."""

    def __init__(self, data: bytes, kind: str) -> None:
        super().__init__(data)
        self._kind = kind

    def read(self, size: int | None = -1, /) -> bytes:
        chunk = super().read(size)
        if not chunk and size is not None and size > 0:
            raise rejects.truncated(self._kind)
        return chunk


def decode(data: bytes, kind: str, options: ImageOptions) -> Picture:
    try:
        with own_pillow_settings(kind, options.max_pixels):
            image = _load(data, kind, options.max_pixels)
        pixels = to_pixels(image, options.channels)
    except (BadInput, MemoryError, ImportError):
        raise
    except Image.DecompressionBombError:
        raise BadInput(
            "too-large",
            f"the {kind.upper()} header claims more than {2 * (Image.MAX_IMAGE_PIXELS or 0):,} "
            "pixels, the limit for this format; shrink the image",
        ) from None
    except Exception as error:  # Pillow's plugins answer bad bytes with nearly every type
        if "truncated" in str(error).lower():
            raise rejects.truncated(kind) from None
        raise rejects.undecodable(kind) from None
    # The TIFF and HEIC decoders turn the image themselves.
    exif = b"" if kind in ("tiff", "heic") else image.info.get("exif", b"")
    return Picture(pixels, image.height, image.width, read_orientation(exif))


def _load(data: bytes, kind: str, max_pixels: int) -> Image.Image:
    if kind == "tiff":
        return tiff.load(data, max_pixels)
    if kind == "bmp" and (unusual := bmp.load_unusual(data, max_pixels)):
        return unusual
    if kind == "webp":
        containers.check_riff(data)
    if kind in ("avif", "heic"):
        containers.check_boxes(data, kind, max_pixels)
    if kind == "heic":
        return _load_heic(data, max_pixels)
    if kind in ("avif", "webp") and not features.check_module(kind):
        raise BadInput(
            "unsupported", f"this Pillow was built without {kind.upper()}; install its wheel"
        )
    image = _PLUGINS[kind](_WholeFile(data, kind))
    budget.admit(kind, image.height, image.width, max_pixels)
    image.load()
    return image


def _load_heic(data: bytes, max_pixels: int) -> Image.Image:
    import pillow_heif  # an extra

    file = pillow_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=True)
    budget.admit("heic", file.size[1], file.size[0], max_pixels)
    pixels = file.data  # decoding may correct the size and stride, so it comes first
    return Image.frombytes(file.mode, file.size, pixels, "raw", file.mode, file.stride)
