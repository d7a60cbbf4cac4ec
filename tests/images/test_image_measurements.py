"""Depth, range, bands and colour profiles, one file at a time."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from images.image_samples import (
    adobe_rgb,
    difference,
    in_adobe_rgb,
    pixels_of,
    rejection,
    saved,
    scene,
    scientific_tiff,
    tiff_file,
    values_of,
)
from shardwright_transforms._images import ImageOptions, Trait, convert, decode_stored, sniff

TWELVE_BITS = np.random.default_rng(0).integers(0, 4096, (12, 20, 7), np.uint16)


def netpbm(values, white, plain=False):
    height, width, bands = values.shape
    form = {1: 2, 3: 3}[bands] + (0 if plain else 3)
    text = " ".join(map(str, values.ravel())).encode()
    body = text if plain else values.astype(">u2" if white > 255 else "u1").tobytes()
    return f"P{form}\n# a comment\n{width} {height}\n{white}\n".encode() + body


def traits_of(file, **options):
    return convert(file, ImageOptions(encoding="raw", **options)).observed.traits


DEEP_FILES = {
    "png": lambda values: imagecodecs.png_encode(np.ascontiguousarray(values)),
    "tiff": tiff_file,
    "big-endian planes": lambda values: tiff_file(values, ">", deflate=True, planar=True),
    "ppm": lambda values: netpbm(values, 4095),
    "plain ppm": lambda values: netpbm(values, 4095, plain=True),
}


@pytest.mark.parametrize("kind", DEEP_FILES)
@pytest.mark.parametrize("channels", [1, 3])
def test_sixteen_bits_are_kept(kind, channels):
    values = TWELVE_BITS[..., :channels]
    file = DEEP_FILES[kind](values)
    stored = convert(file, ImageOptions(channels=channels, depth=16, encoding="png")).data
    assert np.array_equal(decode_stored(stored, channels, "uint16"), values)
    assert np.array_equal(values_of(file, channels=channels, depth="float"), values)
    mapped = values_of(file, channels=channels, pixel_range=(0, 4095))
    assert np.array_equal(mapped, np.rint(values / 4095 * 255))


@pytest.mark.parametrize(
    "settings",
    [
        {"compression": "lzw", "predictor": True},
        {"compression": "zstd", "tile": (16, 16)},
        {"compression": "packbits", "bigtiff": True},
    ],
    ids=lambda settings: settings["compression"],
)
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
def test_every_band_is_kept(settings, dtype):
    values = (TWELVE_BITS // 16).astype(dtype)
    kept = values_of(scientific_tiff(values, **settings), channels=7, all_bands=True, depth="float")
    assert np.array_equal(kept, values)


@pytest.mark.parametrize(
    ("first", "settings"),
    [(True, {}), (False, {}), (True, {"planarconfig": "separate"}), (True, {"imagej": True})],
)
def test_bands_may_be_planes_or_pages(first, settings):
    file = io.BytesIO()
    tifffile.imwrite(file, np.moveaxis(TWELVE_BITS, 2, 0) if first else TWELVE_BITS, **settings)
    kept = values_of(file.getvalue(), channels=7, all_bands=True, depth=16)
    assert np.array_equal(kept, TWELVE_BITS)


@pytest.mark.parametrize("filter", ["bilinear", "nearest", "bicubic", "lanczos", "tf-bilinear"])
@pytest.mark.parametrize("fit", ["stretch", "crop", "pad"])
def test_deep_images_are_turned_and_resized_as_photos_are(filter, fit):
    options = {"size": (10, 21), "filter": filter, "fit": fit}
    photo = pixels_of(tiff_file(scene(), tags={274: [6]}), **options)
    deep = values_of(tiff_file(scene() * np.uint16(200), tags={274: [6]}), depth=16, **options)
    assert deep.dtype == np.uint16
    assert difference(deep / 200, photo).max() < 1.5


def test_resizing_keeps_fractions_and_lets_no_band_act_as_alpha():
    values = np.tile(np.array([-0.25, 1e6, 300.5, 0], "f4"), (8, 8, 1))
    options = {"channels": 4, "all_bands": True, "size": (3, 3)}
    assert np.allclose(values_of(tiff_file(values), depth="float", **options), values[:3, :3])
    aerial = np.tile(np.array([20, 49, 80, 3], "u1"), (8, 8, 1))
    assert (values_of(saved(aerial, "png"), **options) == aerial[:3, :3]).all()
    unnamed = tiff_file(aerial, tags={338: [0]})
    assert (pixels_of(unnamed, channels=4, size=(3, 3)) == aerial[:3, :3]).all()


def test_channels_change_at_sixteen_bits():
    rgba = np.array([[[1000, 2000, 3000, 65535], [1000, 2000, 3000, 0]]], "u2")
    file = imagecodecs.png_encode(rgba)
    assert values_of(file, depth=16).tolist() == [[[1000, 2000, 3000], [65535] * 3]]
    assert values_of(file, depth=16, channels=1).tolist() == [[[1815], [65535]]]
    assert np.array_equal(values_of(file, depth=16, channels=4), rgba)
    grey = tiff_file(rgba[..., :1])
    assert values_of(grey, depth=16, channels=4)[0, 0].tolist() == [1000, 1000, 1000, 65535]
    premultiplied = tiff_file(np.array([[[100, 200, 300, 13107]]], "u2"), tags={338: [1]})
    assert values_of(premultiplied, depth=16, channels=4).tolist() == [[[500, 1000, 1500, 13107]]]


@pytest.mark.parametrize(
    ("depth", "expected"),
    [
        (8, [0, 0, 51, 255, 0, 0]),
        (16, [0, 0, 13107, 65535, 0, 0]),
        ("float", [0, 0, 0.2, 1, np.nan, np.nan]),
    ],
)
def test_a_range_maps_to_the_depth_and_gaps_are_not_clipping(depth, expected):
    values = np.array([[-20, -10, 10, 90, np.nan, -9999]], "f4")
    file = scientific_tiff(values, extratags=[(42113, "s", 0, "-9999", True)])
    mapped = values_of(file, channels=1, depth=depth, pixel_range=(-10, 90))
    np.testing.assert_allclose(mapped.ravel(), expected)
    assert Trait.CLIPPED in traits_of(file, depth=depth, pixel_range=(-10, 90))
    assert Trait.CLIPPED not in traits_of(file, depth=depth, pixel_range=(-20, 90))


@pytest.mark.parametrize(
    ("values", "options", "reason", "hint"),
    [
        (np.full((2, 2), -5, "i2"), {"depth": 16}, "out-of-range", "--depth float"),
        (np.full((2, 2), 0.5, "f4"), {"depth": 16}, "out-of-range", "0.5"),
        (np.full((2, 2), 1e300), {"depth": "float"}, "out-of-range", "--pixel-range auto"),
        (TWELVE_BITS, {"depth": 16}, "unsupported", "--channels all"),
        (TWELVE_BITS, {"all_bands": True, "channels": 5}, "other-bands", "7 bands"),
        (TWELVE_BITS, {"all_bands": True, "max_pixels": 240}, "too-large", "240"),
    ],
)
def test_what_the_options_cannot_hold_is_rejected(values, options, reason, hint):
    error = rejection(scientific_tiff(values), **options)
    assert error.reason == reason
    assert hint in error.detail


def test_damaged_deep_files_are_rejected():
    options = {"depth": 16, "channels": 3, "encoding": "raw"}
    values = TWELVE_BITS[..., :3]
    for kind, write in DEEP_FILES.items():
        assert rejection(write(values)[:-40], **options).reason == "truncated", kind
    assert rejection(tiff_file(values, tags={257: [24]}), **options).reason == "corrupt"
    assert rejection(netpbm(values, 1023), **options).reason == "corrupt"


def test_netpbm_is_scaled_by_its_own_white():
    grey = np.array([[[0], [5], [15]]])
    assert pixels_of(netpbm(grey, 15), channels=1).ravel().tolist() == [0, 85, 255]
    assert pixels_of(b"P1\n3 1\n0 1 0\n", channels=1).ravel().tolist() == [255, 0, 255]
    assert pixels_of(b"P4 3 1\n\xa0", channels=1).ravel().tolist() == [0, 255, 0]
    assert sniff(b"P1 34 180\nP2 51 165\n") is None  # a table of patients


@pytest.mark.parametrize("kind", ["png", "tiff"])
@pytest.mark.parametrize("channels", [1, 3])
def test_few_levels_in_sixteen_bits_are_noticed(kind, channels):
    values, write = TWELVE_BITS[..., :channels].copy(), DEEP_FILES[kind]
    assert Trait.CRUSHED not in traits_of(write(values * 16))
    assert Trait.CRUSHED not in traits_of(write(values // 256 * 257 * 8))  # 16 levels, all kept
    values[0, 0] = 65535  # a hot pixel
    assert Trait.CRUSHED in traits_of(write(values))


def test_a_band_is_told_from_transparency():
    cut_out = np.dstack([scene(), np.where(scene()[..., 0] > 250, 255, 0).astype("u1")])
    infrared = np.dstack([scene(), scene()[..., 2]])
    assert traits_of(saved(cut_out, "png")) == traits_of(saved(cut_out, "tiff")) == set()
    assert traits_of(saved(infrared, "png")) == {Trait.BAND_AS_ALPHA}
    infrared[0, 0, 3] = 255
    assert traits_of(saved(infrared, "tiff")) == {Trait.BAND_AS_ALPHA}
    assert traits_of(tiff_file(infrared, tags={338: [0]})) == {Trait.BANDS_DROPPED}


@pytest.mark.parametrize("kind", ["jpeg", "png", "tiff", "webp", "avif"])
@pytest.mark.parametrize("size", [None, (20, 30)])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_a_profile_is_applied_or_noticed(kind, size, channels):
    red = np.full((48, 64, 3), (220, 40, 40), np.uint8)
    file, encoding = in_adobe_rgb(red, kind), "png" if channels == 4 else "jpeg"
    options = {"size": size, "channels": channels, "encoding": encoding}
    assert convert(file, ImageOptions(**options)).observed.traits == {Trait.WIDE_GAMUT}
    converted = convert(file, ImageOptions(srgb=True, **options))
    expected = pixels_of(saved(red, "png"), size=size, channels=channels)
    assert difference(decode_stored(converted.data, channels), expected).mean() < 2
    assert not converted.observed.traits


def test_an_srgb_file_keeps_its_bytes_and_a_bad_profile_is_noticed():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    file = saved(scene(), "jpeg", icc_profile=srgb)
    assert convert(file, ImageOptions(srgb=True)).data == file
    assert traits_of(file) == set()
    damaged = saved(scene(), "png", icc_profile=adobe_rgb()[:100])
    assert traits_of(damaged) == set()
    assert traits_of(damaged, srgb=True) == {Trait.BAD_PROFILE}


def test_a_grey_profile_is_applied():
    linear = imagecodecs.cms_profile("gray", gamma=1.0)
    file = saved(Image.new("L", (4, 4), 55), "png", icc_profile=linear)
    assert np.unique(pixels_of(file, srgb=True)).tolist() == [128]
