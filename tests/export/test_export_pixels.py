"""The pixels that an export gives its model are those that a build would have stored."""

import io
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from building import picture
from shardwright._training.exporting.geometry import lay_out
from shardwright._training.exporting.jpeg_headers import orientation_of
from shardwright._training.exporting.masks import masks_as_png
from shardwright._training.exporting.pictures import Picture
from shardwright._training.mask_outputs import on_source
from shardwright_transforms._images import Geometry, ImageOptions, geometry
from shardwright_transforms._model.schema import Feature
from shardwright_transforms._steps.images import ImageStep


def both_ways(options):
    """Functions from a file to its pixels: the export's, and the build's."""
    sides = options.size if options.size and options.fit != "inside" else (None, None)
    feature = Feature("image", options.dtype, (*sides, options.channels), options.encoding)
    from_files = tf.function(
        Picture(feature, options, None).from_files, [tf.TensorSpec([None], tf.string)], False
    )
    return (lambda data: from_files([data]).pixels[0].numpy()), ImageStep(feature, options).as_read


def check(options, files, levels):
    exported, stored = both_ways(options)
    assert files
    for name, data in files.items():
        found, expected = exported(data), stored(data)
        assert found.shape == expected.shape, name
        assert np.abs(found.astype(float) - expected).mean() <= levels, name
    return exported


def saved(image, kind, orientation=1, endian="<", **options):
    file, exif = io.BytesIO(), Image.Exif()
    exif.endian = endian
    exif.update({0x010F: "a maker", 0x0112: orientation})
    image.save(file, kind, **options, **({"exif": exif} if orientation != 1 else {}))
    return file.getvalue()


def noise(height, width, bands=3):
    shape = (height // 3, width // 3, bands)
    cells = Image.fromarray(np.random.default_rng(0).integers(0, 256, shape, np.uint8))
    return cells.resize((width, height))


def test_each_kind_of_file():
    small, odd = noise(30, 45), noise(203, 301)  # the decoder shrinks this, and rounds its size up
    files = {f"turned {n}": saved(odd, "JPEG", n, "<>"[n % 2]) for n in range(1, 9)}
    files |= {
        "grey JPEG": saved(small.convert("L"), "JPEG"),
        "PNG with alpha": saved(noise(30, 45, 4), "PNG"),
        "1-bit PNG": saved(small.convert("1"), "PNG"),
        "4-bit palette": saved(small.quantize(16), "PNG", bits=4),
        "16-bit PNG": saved(Image.fromarray(np.asarray(small)[..., 0] * np.uint16(251)), "PNG"),
        "WebP": saved(small, "WEBP"),
        "WebP with alpha": saved(noise(30, 45, 4), "WEBP"),
        "GIF": saved(small, "GIF"),
        "BMP": saved(small, "BMP"),
        "BMP with a palette": saved(small.quantize(200), "BMP"),
    }
    exported = check(ImageOptions((20, 24), "crop", encoding="raw"), files, 0.02)
    for data, words in [
        (saved(small, "TIFF"), "Unknown image file format"),
        (b"", "empty"),
        (saved(small.convert("1"), "BMP"), "Convert it to PNG"),
        (files["turned 1"][:3000], "Invalid JPEG|failed"),
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=words):
            exported(data)


def test_broken_exif_leaves_a_photo_as_it_is():
    data = saved(noise(9, 9), "JPEG", 6)
    directory = data.index(b"Exif\0\0") + 10
    assert orientation_of(tf.constant(data)) == 6
    assert orientation_of(tf.constant(data[:directory] + b"\xff" * 4 + data[directory + 4 :])) == 1
    assert orientation_of(tf.constant(data[: directory + 9])) == 1
    assert orientation_of(tf.constant(saved(noise(9, 9), "JPEG", 9))) == 1
    assert orientation_of(tf.constant(picture(0))) == 1


@pytest.mark.parametrize("fit", ["crop", "pad"])
def test_sizes_are_rounded_as_in_a_build(fit):
    options = ImageOptions((10, 14), fit)
    for source in [(1, 900), (900, 1), (20, 5), (20, 7), (5, 7), (333, 500), (28, 28)]:
        box, size, _ = geometry.lay_out(*source, options)
        found = np.concatenate(lay_out(tf.constant(source), options)).tolist()
        assert found == [*box, *size]


@pytest.mark.parametrize("fit", ["crop", "pad", "inside"])
def test_masks_lie_on_their_sources_as_in_predict(fit):
    options, sizes = ImageOptions((16, 20), fit), [(45, 31), (9, 40)]
    scores = np.random.default_rng(0).random((2, 12, 12, 3), np.float32)
    files = masks_as_png(tf.constant(scores), tf.constant(sizes), options).numpy()
    for data, each, size in zip(files, scores, sizes, strict=True):
        expected = on_source(each, Geometry.of(*size, 1, options))
        np.testing.assert_array_equal(Image.open(io.BytesIO(data)), expected)


SIZED = ImageOptions((40, 24), encoding="png")


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        replace(SIZED, fit="pad", filter="bicubic", channels=4),
        replace(SIZED, fit="inside", filter="lanczos", channels=1),
        replace(SIZED, fit="crop", filter="nearest", encoding="jpeg", quality=60),
        replace(SIZED, filter="tf-bilinear", pixel_range=(10, 3000)),
        replace(SIZED, size=None, depth=16, channels=1),
        ImageOptions(),  # a plain JPEG keeps its bytes, and any other file becomes a JPEG
    ],
)
def test_each_option_on_real_files(data, options):
    paths = [*(data / "formats/png/valid").glob("bas[n]*"), *data.glob("formats/exif/*_[16].jpg")]
    check(options, {path.name: path.read_bytes() for path in paths}, 0.3)
