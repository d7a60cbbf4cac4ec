"""Fits, filters and encodings, with each way of resizing."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, JpegImagePlugin

from images.image_samples import comparable, difference, pixels_of, rejection, saved, scene
from shardwright_transforms._images import (
    ImageOptions,
    convert,
    decode_stored,
    float_pixels,
    resize,
)

FILTERS = ["bilinear", "nearest", "bicubic", "lanczos", "tf-bilinear"]
SIDES = st.integers(1, 70)


@pytest.fixture(params=["installed", "pillow"])
def resizer(request, monkeypatch):
    if request.param == "pillow":
        monkeypatch.setattr(resize, "RESIZER", "pillow")


@given(
    source=st.tuples(SIDES, SIDES),
    size=st.tuples(SIDES, SIDES),
    kind=st.sampled_from(["jpeg", "png"]),
    mode=st.sampled_from(["L", "RGB"]),
    fit=st.sampled_from(["stretch", "crop", "pad", "inside"]),
    filter=st.sampled_from(FILTERS),
    channels=st.sampled_from([1, 3, 4]),
)
def test_a_flat_image_stays_flat_at_the_size_asked_for(
    resizer, source, size, kind, mode, fit, filter, channels
):
    file = saved(Image.new("L", source[::-1], 128).convert(mode), kind)
    pixels = pixels_of(file, size=size, fit=fit, filter=filter, channels=channels)
    assert pixels.shape[2] == channels
    if fit == "inside":
        assert 0 in (slack := np.subtract(size, pixels.shape[:2]))
        assert (slack >= 0).all()
    else:
        assert pixels.shape[:2] == size
    picture, bars = (128, 128, 128, 255)[:channels], (0,) * channels
    assert set(map(tuple, pixels.reshape(-1, channels))) - {bars if fit == "pad" else None} == {
        picture
    }


def test_crop_takes_the_centre(resizer):
    file = saved(scene(40, 80), "png")
    assert (pixels_of(file, size=(40, 40), fit="crop") == scene(40, 80)[:, 20:60]).all()
    centre = pixels_of(saved(scene(40, 80)[:, 20:60], "png"), size=(20, 20))
    assert difference(pixels_of(file, size=(20, 20), fit="crop"), centre).max() <= 2


def test_pad_centres_what_inside_gives(resizer):
    file = saved(scene(40, 80), "png")
    inside = pixels_of(file, size=(20, 20), fit="inside")
    assert inside.shape == (10, 20, 3)
    expected = np.pad(inside, [(5, 5), (0, 0), (0, 0)])
    assert (pixels_of(file, size=(20, 20), fit="pad") == expected).all()


def test_hidden_colours_do_not_bleed(resizer):
    stripes = np.tile(np.array([[255, 0, 0, 0], [0, 0, 255, 255]], np.uint8), (16, 8, 1))
    pixels = pixels_of(saved(stripes, "png"), size=(4, 4), channels=4)
    assert difference(pixels[1, 1], [0, 0, 255, 128]).max() <= 1


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_the_resizer_gives_the_same_bytes_from_copies(channels, monkeypatch):
    file = saved(np.dstack([scene(noise=30), scene()[..., 0]]), "png")
    in_place = pixels_of(file, size=(20, 20), fit="crop", channels=channels)
    monkeypatch.setattr(resize.scratch, "KNOWN_PILLOW", False)
    assert (pixels_of(file, size=(20, 20), fit="crop", channels=channels) == in_place).all()


@pytest.mark.parametrize("source", [scene(), scene()[..., 0]], ids=["colour", "grey"])
def test_jpeg_output_is_420_at_the_quality_asked_for(source):
    file = saved(source, "png")
    stored = Image.open(io.BytesIO(convert(file, ImageOptions(quality=80)).data))
    expected = Image.open(io.BytesIO(saved(pixels_of(file), "jpeg", quality=80)))
    assert JpegImagePlugin.get_sampling(stored) == 2
    assert stored.quantization == expected.quantization
    assert (np.asarray(stored) == np.asarray(expected)).all()


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_png_raw_and_float_hold_the_same_pixels(channels):
    file = saved(scene(noise=9), "jpeg")
    options = ImageOptions(size=(20, 30), encoding="png", channels=channels)
    raw = pixels_of(file, size=(20, 30), channels=channels)
    assert np.array_equal(decode_stored(convert(file, options).data, channels), raw)
    assert np.array_equal(float_pixels(file, options)[0], raw)


@pytest.mark.parametrize(
    ("kind", "mode", "options", "kept"),
    [
        ("jpeg", "RGB", {}, True),
        ("jpeg", "RGB", {"size": (48, 64)}, False),
        ("jpeg", "RGB", {"encoding": "png"}, False),
        ("jpeg", "RGB", {"channels": 1}, False),
        ("jpeg", "RGB", {"encoding": "original", "channels": 4}, False),
        ("jpeg", "L", {}, False),
        ("jpeg", "L", {"channels": 1}, True),
        ("jpeg", "L", {"encoding": "original"}, True),
        ("jpeg", "CMYK", {"encoding": "original"}, False),
        ("png", "RGB", {}, False),
        ("png", "RGB", {"encoding": "png"}, True),
        ("png", "P", {"encoding": "png"}, False),
        ("png", "P", {"encoding": "original"}, True),
        ("png", "RGBA", {"encoding": "original"}, False),
        ("png", "RGBA", {"encoding": "png", "channels": 4}, True),
        ("bmp", "RGB", {"encoding": "original"}, False),
    ],
)
def test_which_files_keep_their_bytes(kind, mode, options, kept):
    file, options = saved(Image.fromarray(scene()).convert(mode), kind), ImageOptions(**options)
    result = convert(file, options)
    assert result.kept == kept
    if kept:
        assert result.data == file
    elif options.encoding == "original":
        assert result.data.startswith(b"\x89PNG")
        expected = pixels_of(file, channels=options.channels)
        assert np.array_equal(decode_stored(result.data, options.channels), expected)


def test_a_side_too_long_for_jpeg_names_the_way_out():
    error = rejection(saved(np.zeros((1, 70_000), np.uint8), "png"))
    assert error.reason == "too-large"
    assert "png" in error.detail


def test_jpeg_is_the_same_without_files_in_memory(monkeypatch):
    file, options = saved(scene(), "png"), ImageOptions()
    expected = comparable(file, options)
    monkeypatch.delattr("os.memfd_create", raising=False)
    with ThreadPoolExecutor(1) as new_thread:
        assert new_thread.submit(comparable, file, options).result() == expected


@pytest.mark.parametrize("shape", [(1, 1), (300, 200), (3, 40_000), (90, 170, 3), (170, 90, 4)])
def test_png_output_is_lossless(shape):
    # Few levels, so that the filter's ties are common.
    pixels = np.random.default_rng(0).choice(np.array([0, 1, 2, 3, 128, 255], np.uint8), shape)
    options = ImageOptions(encoding="png", channels=(*shape, 1)[2])
    stored = convert(saved(pixels, "tiff"), options).data
    assert np.array_equal(Image.open(io.BytesIO(stored)), pixels)


def test_results_survive_the_next_call():
    first, second = (saved(np.full((8, 8), level, np.uint8), "jpeg") for level in (0, 255))
    options = ImageOptions(size=(4, 4), channels=1)
    results = [decode_stored(first, 1), float_pixels(first, options)[0]]
    convert(second, options)
    assert [result.max() for result in results] == [0, 0]


def test_threads_give_the_bytes_of_one_thread():
    files = [saved(scene(200 + 9 * n, 300 - n, noise=n), "jpeg") for n in range(16)] * 8
    options = ImageOptions(size=(64, 64))
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda file: comparable(file, options), files))
    assert together == [comparable(file, options) for file in files]
