"""Files are known by their content."""

import pickle

import pytest

from images.image_samples import difference, pixels_of, rejection, saved, scene
from shardwright_transforms._errors import BadInput
from shardwright_transforms._images import (
    EXTENSIONS,
    HEAD_BYTES,
    ImageOptions,
    convert,
    formats,
    identify,
    libraries,
    sniff,
)

KINDS = ["jpeg", "png", "bmp", "gif", "tiff", "webp", "avif", "heic", "ppm"]


@pytest.mark.parametrize("kind", KINDS)
def test_each_format_is_recognised_and_decoded(kind):
    file = saved(scene(), kind)
    assert sniff(file[:HEAD_BYTES]) == identify(file) == kind
    assert f".{kind}" in EXTENSIONS
    result = convert(file, ImageOptions(size=(10, 20)))
    assert result[1:7] == (10, 20, kind, 48, 64, False)
    assert difference(pixels_of(file), scene()).mean() < 6


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("share", [0.3, 0.6, 0.95])
def test_a_cut_file_is_truncated(kind, share):
    file = saved(scene(noise=20), kind)
    assert rejection(file[: int(len(file) * share)]).reason == "truncated"


@pytest.mark.parametrize("kind", ["jpeg", "png", "bmp", "gif", "tiff"])
def test_a_script_that_tells_pillow_to_accept_cut_files_changes_nothing(kind, monkeypatch):
    monkeypatch.setattr("PIL.ImageFile.LOAD_TRUNCATED_IMAGES", True)
    assert rejection(saved(scene(noise=20), kind)[:-300]).reason == "truncated"


@pytest.mark.parametrize("kind", KINDS)
def test_bytes_after_the_end_are_ignored(kind):
    file = saved(scene(), kind)
    assert (pixels_of(file + b"\r\n<!-- served in 3 ms -->") == pixels_of(file)).all()


@pytest.mark.parametrize("kind", KINDS)
def test_the_pixel_limit_is_exact_and_stated(kind):
    file = saved(scene(64, 64), kind)
    assert pixels_of(file, max_pixels=4096).shape == (64, 64, 3)
    error = rejection(file, max_pixels=4095)
    assert error.reason == "too-large"
    assert "64x64" in error.detail
    assert "4,095" in error.detail


@pytest.mark.parametrize(
    "text",
    [
        b"BMW,Audi,Fiat\n1,2,3\n4,5,6\n7,8,9\n",
        b"BMI of the patients (kg/m2), by year\n",
        b"GIF89a is the version that added animation.\n",
        b"II* is a note\n",
        b"RIFF and WEBP are words\n",
        b"The ftypavif box\n",
        b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom",
        b"",
    ],
)
def test_other_files_are_not_taken_for_images(text):
    assert sniff(text) is None


@pytest.mark.parametrize(
    ("file", "reason", "hint"),
    [
        (b"", "empty", "no bytes"),
        (b"\xef\xbb\xbf\n<!DOCTYPE html><title>404</title>", "not-an-image", "HTML"),
        (b'<?xml version="1.0"?><Error><Code>AccessDenied', "not-an-image", "XML"),
        (
            b"version https://git-lfs.github.com/spec/v1\noid sha256:",
            "not-an-image",
            "git lfs pull",
        ),
        (b'<?xml version="1.0"?>\n<svg>', "unsupported", "SVG"),
        (b"\0\0\0\x0cjP  \r\n\x87\n", "unsupported", "JPEG 2000"),
        (b"hello", "not-an-image", "68 65 6c 6c 6f"),
    ],
)
def test_a_non_image_is_named_for_what_it_is(file, reason, hint):
    with pytest.raises(BadInput) as caught:
        identify(file)
    assert caught.value.reason == reason
    assert hint in caught.value.detail


def test_heic_without_its_extra_names_the_extra(monkeypatch):
    monkeypatch.setattr(formats, "has_heif", lambda: False)
    error = rejection(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    assert error.reason == "unsupported"
    assert ".[heif]" in error.detail


def test_options_reach_a_worker_unchanged():
    options = ImageOptions(size=(3, 4), fit="pad")
    assert pickle.loads(pickle.dumps(options)) == options


def test_libraries_name_the_resizer(monkeypatch):
    monkeypatch.setattr("shardwright_transforms._images.resize.RESIZER", "pillow")
    assert libraries()["resizer"] == "pillow"
    assert {"pillow", "simplejpeg", "zlib"} <= libraries().keys()
