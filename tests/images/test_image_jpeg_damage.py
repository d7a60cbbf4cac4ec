"""A JPEG with harmless flaws gives its pixels. One that lost data is rejected."""

import random

import pytest
import simplejpeg

from images.image_samples import pixels_of, rejection, saved, scene
from shardwright_transforms._errors import BadInput
from shardwright_transforms._images import ImageOptions, convert

PHOTO = scene(96, 128, noise=12)
CODINGS = {
    "baseline": saved(PHOTO, "jpeg", quality=90),
    "optimised": saved(PHOTO, "jpeg", quality=90, optimize=True, subsampling=0),
    "grey": saved(PHOTO[..., 2], "jpeg", quality=90),
    "restarts": saved(PHOTO, "jpeg", quality=90, restart_marker_rows=1),
    "progressive": saved(PHOTO, "jpeg", quality=90, progressive=True),
}
each_coding = pytest.mark.parametrize("file", CODINGS.values(), ids=CODINGS)


def insert(file, marker, spare):
    at = file.rindex(marker) if marker == b"\xff\xd9" else file.index(marker)
    return file[:at] + spare + file[at:]


def lose(file, start, count):
    return file[:start] + file[start + count :]


@each_coding
@pytest.mark.parametrize("marker", [b"\xff\xdb", b"\xff\xda", b"\xff\xd9"])
@pytest.mark.parametrize("spare", [b"\0", bytes(500), b"\xff" * 9, b"some spare bytes, not zeros"])
def test_spare_bytes_before_a_marker_are_harmless(file, marker, spare):
    assert (pixels_of(insert(file, marker, spare)) == pixels_of(file)).all()


def test_spare_bytes_before_a_restart_are_harmless():
    file = CODINGS["restarts"]
    assert (pixels_of(insert(file, b"\xff\xd2", b"twenty bytes of junk")) == pixels_of(file)).all()


def test_a_flawed_file_is_not_stored_as_it_is():
    result = convert(insert(CODINGS["baseline"], b"\xff\xda", b"junk"), ImageOptions())
    assert not result.kept
    assert simplejpeg.decode_jpeg(result.data, strict=True).shape == PHOTO.shape


@each_coding
def test_jfif_is_optional(file):
    assert file[6:10] == b"JFIF"
    assert (pixels_of(lose(file, 2, 18)) == pixels_of(file)).all()


def test_scan_parameters_left_zero_are_harmless():
    file = CODINGS["baseline"]
    end = file.index(b"\xff\xda") + 14
    assert (pixels_of(file[: end - 3] + bytes(3) + file[end:]) == pixels_of(file)).all()


@each_coding
@pytest.mark.parametrize("size", [None, (8, 8)])
def test_bytes_lost_in_the_middle_are_rejected(file, size):
    assert rejection(lose(file, len(file) // 2, 600), size=size).reason == "corrupt"


@each_coding
def test_a_cut_file_is_rejected_even_when_patched_up(file):
    half = file[: len(file) * 3 // 5]
    assert rejection(half + b"\xff\xd9").reason == "corrupt"
    assert rejection(half.ljust(len(file), b"\0")).reason == "truncated"


@each_coding
def test_spare_bytes_do_not_hide_lost_ones(file):
    damaged = insert(lose(file, len(file) // 2, 600), b"\xff\xdb", b"junk")
    assert rejection(damaged).reason == "corrupt"


def test_spare_bytes_in_one_interval_do_not_hide_a_loss_in_another():
    file = CODINGS["restarts"]
    damaged = lose(file, file.index(b"\xff\xd3") + 50, 300)
    assert rejection(insert(damaged, b"\xff\xd0", b"twenty bytes of junk")).reason == "corrupt"


def test_a_decoder_that_finishes_early_is_not_taken_to_have_found_padding():
    file, generator = CODINGS["optimised"], random.Random(1)
    early = []
    for _ in range(400):
        damaged = lose(file, generator.randrange(1000, len(file) // 2), generator.randrange(1, 9))
        try:
            simplejpeg.decode_jpeg(damaged)
        except ValueError as error:
            if "extraneous" in str(error):
                early.append(damaged)
    assert len(early) > 10
    for damaged in early:
        with pytest.raises(BadInput, match="missing"):
            convert(damaged, ImageOptions())


def test_losses_are_found_in_a_chroma_layout_that_only_pillow_reads(data):
    file = (data / "formats/jpeg/jpg-cmyk-2.jpg").read_bytes()
    assert rejection(lose(file, len(file) - 900, 600)).reason == "corrupt"


def test_twelve_bits_are_named_as_unsupported():
    file = bytearray(CODINGS["baseline"])
    file[file.index(b"\xff\xc0") + 4] = 12
    error = rejection(bytes(file))
    assert error.reason == "unsupported"
    assert "12 bits" in error.detail
