"""Small images drawn for the tests, and writers for files that no library would produce."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from shardwright_transforms._errors import BadInput
from shardwright_transforms._images import ImageOptions, convert, stored_pixels


def scene(height=48, width=64, noise=0):
    """Smooth RGB with no symmetry, so that any flip or swap of channels shows."""
    y, x = np.mgrid[:height, :width] / np.array([height, width])[:, None, None]
    planes = np.dstack([255 * x, 255 * y, 128 + 100 * np.sin(7 * x + 3 * y)])
    planes += np.random.default_rng(0).normal(0, noise, planes.shape)
    return planes.clip(0, 255).astype(np.uint8)


def saved(image, kind, **settings):
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image)
    file = io.BytesIO()
    if kind == "heic":
        pytest.importorskip("pillow_heif").from_pillow(image).save(file, **settings)
    else:
        image.save(file, kind, **settings)
    return file.getvalue()


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags.tobytes()


def pixels_of(file, **options):
    result = convert(file, ImageOptions(encoding="raw", **options))
    return np.frombuffer(result.data, np.uint8).reshape(result.height, result.width, -1)


def rejection(file, **options):
    with pytest.raises(BadInput) as caught:
        convert(file, ImageOptions(**options))
    return caught.value


def difference(actual, expected):
    assert actual.shape == np.shape(expected)
    return np.abs(actual.astype(float) - np.asarray(expected, float))


def on_white(rgba):
    alpha = rgba[..., 3:] / 255
    return rgba[..., :3] * alpha + 255 * (1 - alpha)


def png_chunk(name, content):
    return struct.pack(">I", len(content)) + name + content + zlib.crc32(name + content).to_bytes(4)


def png_file(height, width, rows, depth=8, colour=0, extra=b""):
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row for row in rows))
    chunks = png_chunk(b"IHDR", header) + extra + png_chunk(b"IDAT", data) + png_chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def tiff_file(samples, order="<", deflate=False, planar=False, tags=None):
    """One strip for each plane, after the directory. `tags` adds to or replaces its entries."""
    samples = np.atleast_3d(samples).astype(samples.dtype.newbyteorder(order))
    height, width, count = samples.shape
    strips = [part.tobytes() for part in (samples.transpose(2, 0, 1) if planar else [samples])]
    strips = [zlib.compress(strip) if deflate else strip for strip in strips]
    lengths = [len(strip) for strip in strips]
    entries = {
        256: [width],
        257: [height],
        258: [8 * samples.itemsize] * count,
        259: [8 if deflate else 1],
        262: [2 if count > 2 else 1],
        273: [512 + sum(lengths[:index]) for index in range(len(strips))],
        277: [count],
        278: [height],
        279: lengths,
        284: [2 if planar else 1],
        339: ["uif".index(samples.dtype.kind) + 1] * count,
        **({338: [2]} if count in (2, 4) else {}),
        **(tags or {}),
    }
    directory, lists = struct.pack(order + "HIH", 42, 8, len(entries)), b""
    for tag, values in sorted(entries.items()):
        value = values[0] if len(values) == 1 else 256 + len(lists)
        directory += struct.pack(order + "HHII", tag, 4, len(values), value)
        lists += struct.pack(f"{order}{len(values)}I", *values)
    head = (b"II" if order == "<" else b"MM") + directory
    return head.ljust(256, b"\0") + lists.ljust(256, b"\0") + b"".join(strips)


def values_of(image, **options):
    return stored_pixels(image, ImageOptions(**options))[0]


def scientific_tiff(values, **settings):
    """Written by tifffile. Bands are on the last axis, and are not marked as colours."""
    file = io.BytesIO()
    layout = {"planarconfig": "contig"} if values.ndim == 3 else {}
    tifffile.imwrite(file, values, **{"photometric": "minisblack", **layout, **settings})
    return file.getvalue()


def adobe_rgb():
    return imagecodecs.cms_profile("adobergb")


def in_adobe_rgb(pixels, kind, **settings):
    """A file that looks like the sRGB `pixels` where its profile is applied."""
    profile = ImageCms.ImageCmsProfile(io.BytesIO(adobe_rgb()))
    image = Image.fromarray(pixels)
    wide = ImageCms.profileToProfile(image, ImageCms.createProfile("sRGB"), profile)
    return saved(wide, kind, icc_profile=adobe_rgb(), **settings)


def comparable(file, options):
    """All that `convert` gives, in a form that `==` takes."""
    converted = convert(file, options)
    return converted._replace(grid=converted.grid.tolist())
