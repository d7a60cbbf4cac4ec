"""Ordinary PNG files skip Pillow, and large pictures skip zlib. Neither changes a pixel."""

import hashlib
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import shardwright as sw
from building import put
from images.image_samples import comparable, png_chunk, saved
from shardwright_transforms._beam import worker_checks
from shardwright_transforms._errors import BadInput
from shardwright_transforms._images import MAX_PIXELS, ImageOptions, libraries, png, png_writer

COLOURS = {1: 0, 2: 4, 3: 2, 4: 6}
OPTIONS = st.builds(
    ImageOptions,
    size=st.sampled_from([None, (5, 7)]),
    channels=st.sampled_from([1, 3, 4]),
    encoding=st.sampled_from(["png", "raw", "original"]),
)


def verdict(file, options):
    try:
        return comparable(file, options)
    except BadInput as error:
        return error.reason, error.detail


def through_pillow(file, options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(png, "_plain_samples", lambda *_: None)
        return verdict(file, options)


def filtered_rows(height, width, channels, seed=0):
    """Random bytes, under all five filters."""
    rows = np.random.default_rng(seed).integers(0, 256, (height, 1 + width * channels), np.uint8)
    rows[:, 0] %= 5
    return rows.tobytes()


def file_with(stream, height, width, channels):
    header = struct.pack(">IIBBBBB", width, height, 8, COLOURS[channels], 0, 0, 0)
    chunks = (b"IHDR", header), (b"IDAT", stream[:9]), (b"IDAT", stream[9:]), (b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*chunk) for chunk in chunks)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 4), st.integers(0, 99), OPTIONS)
def test_ordinary_files_convert_as_they_do_through_pillow(height, width, channels, seed, options):
    rows = filtered_rows(height, width, channels, seed)
    file = file_with(zlib.compress(rows), height, width, channels)
    assert png._plain_samples(png.parse(file, MAX_PIXELS), keepable=False) is not None
    assert comparable(file, options) == through_pillow(file, options)


ROWS = filtered_rows(20, 30, 3)
STREAM = zlib.compress(ROWS)
FLAWED = {
    "a row too few": zlib.compress(ROWS[:-91]),
    "a byte too few": zlib.compress(ROWS[:-1]),
    "a row too many": zlib.compress(ROWS + ROWS[:91]),
    "an unknown filter": zlib.compress(ROWS[:91] + b"\5" + ROWS[92:]),
    "a wrong Adler checksum": STREAM[:-1] + bytes([STREAM[-1] ^ 1]),
    "no Adler checksum": STREAM[:-4],
    "cut short": STREAM[:900],
    "bytes after the end": STREAM + b"more",
    "a wrong zlib header": b"\x79" + STREAM[1:],
    "nothing": b"",
}


@pytest.mark.parametrize("size", [None, (5, 7)])
@pytest.mark.parametrize("flaw", FLAWED)
def test_flaws_behind_right_chunk_checksums_get_the_same_verdict(flaw, size, capfd):
    file, options = file_with(FLAWED[flaw], 20, 30, 3), ImageOptions(size, encoding="png")
    assert png._plain_samples(png.parse(file, MAX_PIXELS), keepable=True) is None
    assert verdict(file, options) == through_pillow(file, options)
    assert capfd.readouterr() == ("", "")


def grainy(channels):
    """Made of whole numbers alone, so that it is the same everywhere."""
    grain = np.frombuffer(hashlib.shake_128(b"grain").digest(150 * 130 * channels), np.uint8)
    return (grain % 24).reshape(150, 130, channels) + np.arange(130, dtype=np.uint8)[:, None]


@pytest.mark.parametrize(
    ("channels", "recorded"),
    [(1, "700e40bd3922b49d"), (3, "a2c092e21883e228"), (4, "ff1038849b1cff7c")],
)
def test_a_photo_has_the_same_bytes_everywhere_and_tensorflow_reads_them(channels, recorded):
    import tensorflow as tf

    file = png_writer.encode(pixels := grainy(channels))
    np.testing.assert_array_equal(tf.io.decode_png(file).numpy(), pixels)
    assert file != png_writer.encode_by_zlib(pixels)
    assert hashlib.sha256(file).hexdigest()[:16] == recorded


def test_photos_take_at_most_a_tenth_more_room_thanencode_by_zlib(data):
    paths = sorted((data / "flowers").glob("*/*.jpg"))[::30]
    photos = [np.array(Image.open(path).convert("RGB").resize((224, 224))) for path in paths]
    ours, with_zlib = (
        sum(len(encode(photo)) for photo in photos)
        for encode in (png_writer.encode, png_writer.encode_by_zlib)
    )
    assert ours <= 1.1 * with_zlib


def test_drawings_and_thumbnails_are_as_small_as_zlib_makes_them():
    for pixels in (grainy(3) // 64 * 64, grainy(3)[:32, :32]):
        assert png_writer.encode(pixels) == png_writer.encode_by_zlib(pixels)


@pytest.mark.slow
def test_a_dataset_that_began_with_zlib_keeps_its_bytes_when_it_is_converted_again(tmp_path):
    pixels = grainy(3)
    put(tmp_path / "in", {"cat/1.bmp": saved(pixels, "bmp"), "dog/2.png": 2})

    def holds(dataset, encode):
        [shard] = Path(dataset.path).glob("*.tfrecord")
        return encode(pixels) in shard.read_bytes()

    # As the release did. It wrote no signatures, so the first refresh decodes every image again.
    earlier = {name: version for name, version in libraries().items() if name != "kornia-rs"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(worker_checks, "libraries", lambda: earlier)
        first = sw.build(tmp_path / "in", tmp_path / "out", split="none", near_duplicates="ignore")
    assert holds(first, png_writer.encode)  # so what follows can only come from converting again
    assert holds(sw.refresh(tmp_path / "out", near_duplicates=None), png_writer.encode_by_zlib)
    # Another option converts them once more, from a version that today's libraries wrote.
    assert holds(sw.refresh(tmp_path / "out", quality=90), png_writer.encode_by_zlib)
