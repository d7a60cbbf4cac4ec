"""Large images share one budget of decoded pixels, across threads and processes."""

import io
import os
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
from PIL import Image

import shardwright_transforms as swt
from building import picture
from programs import start_program
from shardwright_transforms._images import ImageOptions, budget, colour, conversion, convert

# It takes the whole budget with one image, and stops before encoding that.
PAUSED_CONVERSION = """
    import sys
    from building import picture
    from shardwright_transforms._images import ImageOptions, budget, conversion

    def pause(*_):
        print("decoded", flush=True)
        sys.stdin.read()

    budget.SHARE_PIXELS, conversion._encode = 50, pause
    conversion.convert(picture(1, "png"), ImageOptions())
"""


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    """With these shares, a 24x32 picture needs all of the pool, and one of 6x8 none."""
    monkeypatch.setattr(budget, "SHARE_PIXELS", 50)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def test_large_images_wait_for_another_process_until_it_is_killed(temporary):
    files = [picture(1, kind) for kind in ("jpeg", "png", "bmp", "gif", "tiff", "webp")]
    with start_program(PAUSED_CONVERSION, temporary=temporary) as other:
        threads = ThreadPoolExecutor(len(files))
        try:
            assert other.stdout.readline() == "decoded\n"
            large = [threads.submit(swt.decode_image, file) for file in files]
            assert swt.decode_image(picture(1, size=(6, 8))).shape == (6, 8, 3)
            assert not wait(large, timeout=0.3).done
        finally:
            other.kill()
            threads.shutdown()
    assert [each.result().shape for each in large] == [(24, 32, 3)] * len(files)
    assert not os.listdir(temporary)


@pytest.mark.parametrize(
    ("size", "writable", "together"),
    [((24, 32), True, 1), ((15, 15), True, 2), ((6, 8), True, 4), ((15, 15), False, 1)],
)
def test_threads_decode_as_many_as_fit(temporary, monkeypatch, size, writable, together):
    if not writable:
        monkeypatch.setattr(tempfile, "tempdir", str(temporary / "missing"))
    inside, counts, meeting = set(), [], threading.Barrier(together)

    def encode(*_):
        inside.add(threading.get_ident())
        meeting.wait(30)
        threading.Event().wait(0.05)  # room for one too many to come in
        counts.append(len(inside))
        inside.remove(threading.get_ident())

    monkeypatch.setattr(conversion, "_encode", encode)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(convert, [picture(1, "png", size)] * 4, [ImageOptions()] * 4))
    assert max(counts) == together


def test_a_rejected_image_gives_its_shares_back(temporary):
    with pytest.raises(swt.BadInput):
        swt.decode_image(picture(1)[:-40])
    assert not os.listdir(temporary)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize(
    ("kind", "mode", "how"),
    [
        *(("png", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")),
        ("png", "P", {"transparency": bytes(range(0, 250, 2))}),
        ("gif", "P", {"transparency": 3}),
        ("gif", "L", {"transparency": 3}),
        *(("tiff", mode, {}) for mode in ("CMYK", "PA", "YCbCr")),
    ],
)
def test_converting_in_bands_changes_no_pixel(monkeypatch, kind, mode, how, channels):
    noise = np.random.default_rng(0).integers(0, 256, (23, 9, 4), np.uint8)
    image, file = Image.fromarray(noise if "A" in mode else noise[..., :3]), io.BytesIO()
    if mode == "PA":
        image = image.convert("RGB").quantize()
    image.convert(mode).save(file, kind, compression="tiff_lzw", **how)
    whole = swt.decode_image(file.getvalue(), channels=channels)
    monkeypatch.setattr(colour, "_BAND_PIXELS", 50)
    assert np.array_equal(swt.decode_image(file.getvalue(), channels=channels), whole)
