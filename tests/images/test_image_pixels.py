"""Depth, alpha, orientation and frames, on images whose right pixels are known."""

import struct

import numpy as np
import pytest
from PIL import Image

from images.image_samples import (
    difference,
    exif,
    on_white,
    pixels_of,
    png_chunk,
    png_file,
    rejection,
    saved,
    scene,
    tiff_file,
)
from shardwright_transforms._images import ImageOptions, convert, decode_stored

RGBA = np.dstack([scene(), scene()[::-1, :, 1]])
RAMP = np.arange(256).reshape(16, 16, 1)
# How a camera stores an upright scene under each orientation.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("kind", ["jpeg", "png", "tiff", "webp", "avif", "heic"])
def test_orientation_is_undone_once(kind, orientation):
    file = saved(STORED[orientation](scene()), kind, exif=exif(orientation))
    assert difference(pixels_of(file), scene()).mean() < 4
    result = convert(file, ImageOptions(encoding="original"))
    assert (result.source_height, result.source_width) == (48, 64)
    assert result.kept == (orientation == 1 and kind in ("jpeg", "png"))


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("fit", ["stretch", "crop", "pad"])
def test_a_photo_shrunk_while_decoding_is_upright_and_in_place(orientation, fit):
    photo = scene(401, 610)
    file = saved(STORED[orientation](photo), "jpeg", exif=exif(orientation), quality=95)
    expected = pixels_of(saved(photo, "bmp"), size=(20, 12), fit=fit)
    assert difference(pixels_of(file, size=(20, 12), fit=fit), expected).mean() < 0.7


@pytest.mark.parametrize("tags", [exif(0), exif(9), exif(6)[:18], b"Exif\0\0nonsense"])
def test_broken_exif_leaves_the_picture_as_it_is(tags):
    assert pixels_of(saved(scene(), "jpeg", exif=tags)).shape == (48, 64, 3)


@pytest.mark.parametrize("kind", ["png", "tiff", "webp", "avif", "heic"])
def test_alpha_is_put_on_white_or_kept(kind):
    file = saved(RGBA, kind)
    assert difference(pixels_of(file), on_white(RGBA)).mean() < 3
    assert difference(pixels_of(file, channels=4)[..., 3], RGBA[..., 3]).mean() < 1
    luma = on_white(RGBA) @ [[0.299], [0.587], [0.114]]
    assert difference(pixels_of(file, channels=1), luma).mean() < 3


def test_a_sixteen_bit_key_colour_must_match_in_both_bytes():
    row = struct.pack(">6H", 0x1001, 0x2002, 0x3003, 0x1001, 0x2002, 0x3004)
    file = png_file(1, 2, [row], depth=16, colour=2, extra=png_chunk(b"tRNS", row[:6]))
    assert pixels_of(file).tolist() == [[[255, 255, 255], [16, 32, 48]]]


@pytest.mark.parametrize("depth", [1, 2, 4])
def test_a_key_colour_at_low_depth(depth):
    file = png_file(1, 2, [bytes([1 << 8 - depth])], depth, extra=png_chunk(b"tRNS", b"\0\1"))
    assert pixels_of(file, channels=4)[0, :, 3].tolist() == [0, 255]


def test_bmp_masks_with_alpha():
    def bmp(*words):
        header = struct.pack("<IiiHHI20x4I", 56, 2, -1, 1, 16, 3, 0xF00, 0xF0, 0xF, 0xF000)
        return b"BM" + struct.pack("<8xI", 70) + header + struct.pack("<2H", *words)

    assert pixels_of(bmp(0xF123, 0x0123)).tolist() == [[[17, 34, 51], [255, 255, 255]]]
    assert pixels_of(bmp(0x0123, 0x0123)).tolist() == [[[17, 34, 51]] * 2]


@pytest.mark.parametrize(
    "samples",
    [
        (RAMP * 257).astype("u2"),
        (RAMP - 128).astype("i1"),
        (RAMP * 257 - 32768).astype("i2"),
        RAMP.astype("i4"),
        (RAMP * 257).astype("i4"),
        (RAMP * 0x01010101).astype("u4"),
        (RAMP / 255).astype("f2"),
        (RAMP / 255).astype("f4"),
        RAMP.astype("f4"),
        (RAMP / 200).astype("f4"),
        (RAMP * 3.0 - 100).astype("f8"),
    ],
    ids=lambda samples: f"{samples.dtype}-to-{samples.max():g}",
)
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("deflate", [False, True])
def test_deep_samples_are_scaled_not_clipped(samples, order, deflate):
    assert (pixels_of(tiff_file(samples, order, deflate), channels=1) == RAMP).all()


@pytest.mark.parametrize("samples", [RGBA, RGBA.astype("u2") * 257, RGBA.astype("f4") / 255])
@pytest.mark.parametrize("bands", [[0, 1, 2, 3], [0, 3]])
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("deflate", [False, True])
def test_tiff_layouts(samples, bands, planar, deflate):
    file = tiff_file(samples[..., bands], deflate=deflate, planar=planar, tags={274: [3]})
    expected = np.rot90(RGBA[..., bands if len(bands) == 4 else [0, 0, 0, 3]], 2)
    assert (pixels_of(file, channels=4) == expected).all()


def test_tiff_differences_are_summed():
    samples = RGBA[..., [0, 3]].astype("u2") * 257
    steps = np.diff(samples, axis=1, prepend=np.uint16(0))
    file = tiff_file(steps, ">", deflate=True, tags={317: [2]})
    assert (pixels_of(file, channels=4) == RGBA[..., [0, 0, 0, 3]]).all()


def test_white_is_zero_at_sixteen_bits():
    file = tiff_file((RAMP * 257).astype("u2"), tags={262: [0]})
    assert (pixels_of(file, channels=1) == 255 - RAMP).all()


def test_gaps_and_infinities_do_not_decide_the_range():
    samples = np.array([[np.nan, -np.inf, 0.2, np.inf]], "f4")
    assert pixels_of(tiff_file(samples), channels=1).ravel().tolist() == [0, 0, 51, 255]


@pytest.mark.parametrize(
    ("samples", "tags", "reason", "hint"),
    [
        (np.zeros((4, 4, 7), "u2"), {262: [1]}, "unsupported", "7 bands"),
        (scene(), {259: [34712]}, "unsupported", "34712"),
        (scene(), {50706: [1]}, "unsupported", "raw"),
        (scene(), {257: [96]}, "corrupt", "missing"),
        (scene(), {256: [10**5], 257: [10**5]}, "too-large", "100000x100000"),
    ],
)
def test_tiffs_that_cannot_be_used(samples, tags, reason, hint):
    error = rejection(tiff_file(samples, tags=tags))
    assert error.reason == reason
    assert hint in error.detail


def test_damage_that_libtiff_reads_past_is_rejected():
    file = saved(Image.fromarray(scene(noise=40)).convert("1"), "tiff", compression="group4")
    assert pixels_of(file).shape == (48, 64, 3)
    assert rejection(file[:200] + b"\x02\x03" * 8 + file[216:]).reason == "corrupt"


@pytest.mark.parametrize("kind", ["gif", "png", "tiff", "webp", "avif", "mpo"])
def test_only_the_first_frame_is_used(kind):
    file = saved(scene(), kind, save_all=True, append_images=[Image.fromarray(255 - scene())])
    stored = convert(file, ImageOptions(encoding="original"))
    assert difference(decode_stored(stored.data, 3), scene()).mean() < 6
    assert b"acTL" not in stored.data


@pytest.mark.parametrize("encoding", ["png", "jpeg"])
def test_a_png_with_too_few_rows_is_rejected(encoding):
    error = rejection(png_file(10, 4, [b"\x80" * 4] * 9), encoding=encoding)
    assert error.reason == "corrupt"


def test_a_png_with_flawed_metadata_is_written_again():
    file = png_file(1, 1, [b"\x80"], extra=png_chunk(b"zTXt", b"a\0\0junk")[:-1] + b"?")
    result = convert(file, ImageOptions(encoding="png", channels=1))
    assert not result.kept
    assert decode_stored(result.data, 1).tolist() == [[[128]]]


def test_headers_that_claim_billions_of_pixels_are_refused():
    jpeg, bmp, gif = (saved(scene(), kind) for kind in ("jpeg", "bmp", "gif"))
    frame = jpeg.index(b"\xff\xc0")
    bombs = [
        png_file(10**5, 10**5, []),
        jpeg[: frame + 5] + b"\xf0\0\xf0\0" + jpeg[frame + 9 :],
        bmp[:18] + struct.pack("<ii", 10**5, 10**5) + bmp[26:],
        gif[:6] + b"\xff" * 4 + gif[10:],
    ]
    assert [rejection(bomb).reason for bomb in bombs] == ["too-large"] * 4
