"""Real files against other decoders: TensorFlow's, and where it has none, figures or our own."""

import struct

import numpy as np
import pytest

from images.image_samples import difference, on_white, pixels_of, rejection, saved, scene
from shardwright_transforms._errors import BadInput
from shardwright_transforms._images import (
    ImageOptions,
    convert,
    decode_stored,
    float_pixels,
    resize,
)

# The mean red, green and blue of the top left quarter, as tifffile and imagecodecs decode it.
TIFF_CORNERS = {
    "10ct_32bit_128.tiff": (129.1, 129.1, 129.1),
    "12bit.cropped.tif": (0.2, 0.2, 0.2),
    "16bit.MM.cropped.tif": (1.5, 1.5, 1.5),
    "16bit.cropped.tif": (1.5, 1.5, 1.5),
    "16bit.deflate.tif": (1.5, 1.5, 1.5),
    "16bit.s.tif": (153.0, 153.0, 153.0),
    "hopper.Lab.tif": (94.1, 72.7, 80.6),
    "hopper.tif": (94.2, 72.7, 80.6),
    "hopper_bigtiff.tif": (94.2, 72.7, 80.6),
    "hopper_g4.tif": (85.0, 85.0, 85.0),
    "hopper_jpg.tif": (94.2, 72.7, 80.6),
    "hopper_lzw.tif": (94.2, 72.7, 80.6),
    "multipage.tiff": (0.0, 128.0, 0.0),
    "tiff_16bit_RGB.tiff": (16.5, 13.9, 11.1),
    "tiff_16bit_RGBa.tiff": (238.0, 235.4, 232.6),
    "tiff_strip_cmyk_jpeg.tif": (56.0, 6.8, 9.2),
    "tiff_strip_planar_16bit_RGB.tiff": (16.5, 13.9, 11.1),
    "tiff_tiled_planar_16bit_RGB.tiff": (16.5, 13.9, 11.1),
}


@pytest.fixture(scope="module")
def tf():
    return pytest.importorskip("tensorflow")


def files(folder, pattern, count):
    found = {path.name: path.read_bytes() for path in sorted(folder.glob(pattern))}
    assert len(found) == count
    return found.items()


def tf_decode(tf, file, channels=3):
    if file.startswith(b"\x89PNG"):
        return tf.io.decode_png(file, channels).numpy()
    return tf.io.decode_jpeg(file, channels, dct_method="INTEGER_ACCURATE").numpy()


def test_valid_pngs(data, tf):
    for name, file in files(data / "formats/png/valid", "*.png", 161):
        rgba = tf_decode(tf, file, 4)
        if b"tRNS" not in file and file[25] in (0, 2, 3):
            rgba[..., 3] = 255  # TensorFlow fills it with the largest value of the file's depth
        assert difference(pixels_of(file, channels=4), rgba).max() <= (file[24] == 16), name
        assert difference(pixels_of(file), on_white(rgba)).max() <= 1, name


def test_corrupt_pngs(data):
    for name, file in files(data / "formats/png/corrupt", "*.png", 14):
        assert rejection(file).reason in ("corrupt", "not-an-image"), name


def test_jpegs(data, tf):
    for name, file in files(data / "formats/jpeg", "*.*", 12):
        # Converting ink to light is rounded differently.
        allowed = 1 if "cmyk" in name or "ycck" in name else 0
        assert difference(pixels_of(file), tf_decode(tf, file)).max() <= allowed, name


def test_gifs(data, tf):
    for name, file in files(data / "formats/gif", "*.gif", 7):
        visible = pixels_of(file, channels=4)[..., 3:] == 255
        expected = tf.io.decode_gif(file)[0].numpy()
        assert not (expected * ~visible).any(), name  # TensorFlow draws transparency black
        assert (pixels_of(file) == np.where(visible, expected, 255)).all(), name


def test_webps(data, tf):
    for name, file in files(data / "formats/webp", "*.webp", 3):
        expected = tf.io.decode_webp(file)[0].numpy()
        expected = on_white(expected) if expected.shape[2] == 4 else expected
        assert difference(pixels_of(file), expected).max() <= 1, name


def read_bmp(file):
    """An uncompressed BMP, straight from the specification."""
    offset, header = struct.unpack_from("<II", file, 10)
    width, height, _, bits = struct.unpack_from("<HHHH" if header == 12 else "<iiHH", file, 18)
    rows = np.frombuffer(file, np.uint8, abs(height) * ((width * bits + 31) // 32 * 4), offset)
    rows = rows.reshape(abs(height), -1)[:: -1 if height > 0 else 1]
    if bits <= 8:
        digits = np.unpackbits(rows, axis=1)[:, : width * bits].reshape(-1, width, bits)
        palette = np.frombuffer(file[14 + header : offset], np.uint8)
        return palette.reshape(-1, 3 if header == 12 else 4)[
            digits @ 2 ** np.arange(bits)[::-1], 2::-1
        ]
    words = rows[:, : width * bits // 8].reshape(-1, width, bits // 8) @ 256 ** np.arange(bits // 8)
    masks = (0x7C00, 0x3E0, 0x1F) if bits == 16 else (0xFF0000, 0xFF00, 0xFF)
    if file[30] == 3:
        masks = struct.unpack_from("<3I", file, 54)
    return np.dstack([(words & mask) * 255 / mask for mask in masks])


def test_bmps(data):
    for name, file in files(data / "formats/bmp", "*.bmp", 27):
        uncompressed = (data / "formats/bmp" / name.replace("rle", "")).read_bytes()
        assert difference(pixels_of(file), read_bmp(uncompressed)).max() < 1, name


def test_tiffs(data):
    for name, file in files(data / "formats/tiff", "*.tif*", 18):
        pixels = pixels_of(file)
        corner = pixels[: pixels.shape[0] // 2, : pixels.shape[1] // 2].mean(axis=(0, 1))
        assert difference(corner, TIFF_CORNERS[name]).max() < 1, name


def test_all_eight_orientations_are_upright(data):
    first, *others = (file for _, file in files(data / "formats/exif", "*.jpg", 8))
    for file in others:
        for size in (None, (32, 48)):
            assert difference(pixels_of(file, size=size), pixels_of(first, size=size)).mean() < 4


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_tensorflow_reads_kept_files_right(data, tf, channels):
    kept = 0
    for path in [*data.glob("formats/png/valid/*.png"), *data.glob("formats/jpeg/*.*")]:
        file = path.read_bytes()
        result = convert(file, ImageOptions(encoding="original", channels=channels))
        expected = pixels_of(file, channels=channels)
        assert np.array_equal(tf_decode(tf, result.data, channels), expected), path.name
        assert np.array_equal(decode_stored(result.data, channels), expected), path.name
        kept += result.kept
    assert kept > 20


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("kind", ["jpeg", "png"])
def test_stored_images_change_channels_as_in_tensorflow(tf, kind, channels):
    photo = scene(noise=20)
    sources = [photo, photo[..., 0]] + [np.dstack([photo, photo[..., 1]])] * (kind == "png")
    for file in (saved(source, kind) for source in sources):
        assert np.array_equal(decode_stored(file, channels), tf_decode(tf, file, channels))


@pytest.mark.parametrize(
    "file",
    [b"", saved(scene(), "jpeg")[:-99], saved(scene(), "png")[:-99], saved(scene(), "bmp")],
    ids=["empty", "jpeg", "png", "bmp"],
)
def test_stored_bytes_that_do_not_decode(file):
    with pytest.raises(BadInput):
        decode_stored(file, 3)


@pytest.mark.parametrize("resizer", sorted({resize.RESIZER, "pillow"}))
@pytest.mark.parametrize(
    ("filter", "method"),
    [("bilinear", "bilinear"), ("bicubic", "bicubic"), ("lanczos", "lanczos3")],
)
def test_flowers_match_antialiased_resizing(data, tf, monkeypatch, resizer, filter, method):
    monkeypatch.setattr(resize, "RESIZER", resizer)
    for path in sorted(data.glob("flowers/*/*.jpg"))[:: 12 if filter == "bilinear" else 75]:
        file = path.read_bytes()
        expected = tf.image.resize(tf_decode(tf, file), (224, 224), method, antialias=True)
        actual = pixels_of(file, size=(224, 224), filter=filter)
        assert difference(actual, np.clip(expected, 0, 255)).mean() < 0.5, path.name


def test_camera_photos_match_a_full_decode(data, tf):
    turned = 0
    for name, file in files(data / "camera", "*.jpg", 3):
        expected = tf.image.resize(tf_decode(tf, file), (224, 224), antialias=True).numpy()
        result = convert(file, ImageOptions(size=(224, 224), encoding="raw"))
        if result.source_height > result.source_width:
            expected, turned = np.rot90(expected, -1), turned + 1
        actual = np.frombuffer(result.data, np.uint8).reshape(224, 224, 3)
        assert difference(actual, expected).mean() < 0.6, name
    assert turned == 1


@pytest.mark.parametrize("size", [(224, 224), (31, 700)])
@pytest.mark.parametrize("channels", [1, 3])
def test_unfiltered_resizing_is_tensorflows(data, tf, size, channels):
    for path in sorted(data.glob("flowers/*/*.jpg"))[::100]:
        file = path.read_bytes()
        full = tf_decode(tf, file, channels)
        options = ImageOptions(size=size, channels=channels, filter="tf-bilinear")
        floats, expected = float_pixels(file, options)[0], tf.image.resize(full, size)
        assert floats.dtype == np.float32
        assert difference(floats, expected).max() < 1e-4
        rounded = pixels_of(file, size=size, channels=channels, filter="tf-bilinear")
        assert difference(rounded, expected).max() <= 0.5001
        nearest = pixels_of(file, size=size, channels=channels, filter="nearest")
        assert np.array_equal(nearest, tf.image.resize(full, size, "nearest"))
