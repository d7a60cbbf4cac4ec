"""Decode the first frame of BMP, GIF, TIFF, WebP, AVIF, HEIC and Netpbm."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numpy.typing import NDArray
from PIL import (
    AvifImagePlugin,
    BmpImagePlugin,
    GifImagePlugin,
    Image,
    PpmImagePlugin,
    WebPImagePlugin,
    features,
)

from .._errors import BadInput
from . import bmp, budget, containers, losses, netpbm, rejects, tiff
from .colour import count_bands, from_bands, scale_to_bytes, to_pixels
from .options import ImageOptions
from .orientation import read_orientation
from .picture import Observed, Picture, Samples, Trait
from .pillow_settings import own_pillow_settings

_PLUGINS: dict[str, Callable[[io.BytesIO], Image.Image]] = {
    "avif": AvifImagePlugin.AvifImageFile,
    "bmp": BmpImagePlugin.BmpImageFile,
    "gif": GifImagePlugin.GifImageFile,
    "ppm": PpmImagePlugin.PpmImageFile,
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
    with _rejecting(kind, options.max_pixels):
        if kind == "tiff":
            image, observed = tiff.load(data, options)
        elif found := read_samples(data, kind, options):
            assert found.full_range is not None
            image = from_bands(scale_to_bytes(found.values, *found.full_range))
            observed = Observed().adding(Trait.DEEP, found.values.itemsize > 1)
        else:
            image, observed = _load(data, kind, options.max_pixels), Observed()
        pixels = to_pixels(image, options.channels)
    if options.channels != 4:
        observed = observed.adding(Trait.BAND_AS_ALPHA, losses.has_band_as_alpha(image, kind))
    # The TIFF and HEIC decoders turn the image themselves.
    exif = b"" if kind in ("tiff", "heic") else image.info.get("exif", b"")
    profile = image.info.get("icc_profile")
    return Picture(
        pixels,
        image.height,
        image.width,
        read_orientation(exif),
        bands=count_bands(image),
        profile=profile if isinstance(profile, bytes) else b"",
        observed=observed,
        is_planar=observed.bands >= 4,  # they are counted only where the fourth is not alpha
    )


def read_samples(data: bytes, kind: str, options: ImageOptions) -> Samples | None:
    """None if 8-bit colour holds all that the file does."""
    if kind == "ppm" and data[:2] not in netpbm.BITMAPS:
        return netpbm.read(data, options.max_pixels)
    if kind != "tiff":
        return None
    with _rejecting(kind, options.max_pixels):
        return tiff.read_samples(data, options)


def load_numbers(
    data: bytes, kind: str, options: ImageOptions
) -> tuple[Image.Image | NDArray[Any], int]:
    """Palette indices or samples as the file has them, and the orientation still to apply."""
    if found := read_samples(data, kind, options):
        return found.values, found.orientation
    with _rejecting(kind, options.max_pixels):
        if kind == "tiff":
            return tiff.load(data, options)[0], 1
        image = _load(data, kind, options.max_pixels)
    return image, 1 if kind == "heic" else read_orientation(image.info.get("exif", b""))


@contextmanager
def _rejecting(kind: str, max_pixels: int) -> Iterator[None]:
    try:
        with own_pillow_settings(kind, max_pixels):
            yield
    except (BadInput, MemoryError, ImportError):
        raise
    except Image.DecompressionBombError:
        raise BadInput(
            "too-large",
            f"the {kind.upper()} header claims more than {2 * (Image.MAX_IMAGE_PIXELS or 0):,} "
            "pixels, the limit for this format; shrink the image",
        ) from None
    except Exception as error:  # the decoders answer bad bytes with nearly every type
        if "truncated" in str(error).lower():
            raise rejects.truncated(kind) from None
        raise rejects.undecodable(kind) from None


def _load(data: bytes, kind: str, max_pixels: int) -> Image.Image:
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
    image = Image.frombytes(file.mode, file.size, pixels, "raw", file.mode, file.stride)
    image.info["icc_profile"] = file.info.get("icc_profile")
    return image
