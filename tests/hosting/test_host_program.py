"""The library neither changes nor depends on the settings of the program that calls it."""

import io
import logging
import random
import threading
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageFile

import shardwright as sw
import shardwright_transforms as swt
from building import photos, picture, put
from programs import run_program


def test_a_fresh_program_is_left_as_it_was(tmp_path):
    source = photos(tmp_path / "in", a=4, b=4)
    put(source, {f"a/x.{kind}": picture(n, kind) for n, kind in enumerate(("tiff", "gif"), 50)})
    script = """
        import ctypes, logging, os, random, signal, sys, warnings
        import numpy, PIL.Image, PIL.ImageFile

        set_handler = ctypes.CDLL(PIL.Image.core.__file__).TIFFSetErrorHandler
        set_handler.argtypes, set_handler.restype = [ctypes.c_void_p], ctypes.c_void_p

        def state():
            set_handler(libtiff := set_handler(None))
            loggers = map(logging.getLogger, ("", "apache_beam", "PIL.TiffImagePlugin"))
            return {
                "logging": [(each.level, each.handlers[:], each.filters[:]) for each in loggers],
                "random": random.getstate(),
                "warnings": warnings.filters[:],
                "environment": dict(os.environ),
                "interrupt": signal.getsignal(signal.SIGINT),
                "libtiff": libtiff,
                "pillow": (PIL.Image.MAX_IMAGE_PIXELS, PIL.Image._decompression_bomb_check),
            }

        source, dataset, log = sys.argv[1:]
        PIL.Image.MAX_IMAGE_PIXELS = 10
        before = state()
        import shardwright as sw
        calls = {
            "build": lambda: sw.build(source, dataset, size=16, max_rejects=0),
            "refresh": lambda: sw.refresh(dataset, beam_options=["--job_name=x"]),
            "validate": lambda: sw.validate(dataset, deep=True),
            "inspect": lambda: sw.inspect(dataset),
            "report": lambda: sw.report(dataset, log + ".html"),
        }
        for name, call in calls.items():
            assert call()
            print(name, *(key for key, value in state().items() if value != before[key]))
        logging.basicConfig(filename=log)
        logging.warning("mine")
    """
    log = tmp_path / "log"
    output, errors = run_program(script, source, tmp_path / "out", log, flags=["-Werror"])
    assert (output.split(), errors) == (["build", "refresh", "validate", "inspect", "report"], "")
    assert log.read_text() == "WARNING:root:mine\n"
    assert "data:image/png" in (tmp_path / "log.html").read_text()


def test_overlapping_builds_leave_no_setting_behind(tmp_path):
    from apache_beam.io.filesystems import FileSystems
    from apache_beam.options.pipeline_options import PipelineOptions

    def state():
        beam = logging.getLogger("apache_beam")
        return beam.level, logging.root.handlers[:], warnings.filters[:], random.getstate()

    def build(name):
        return sw.build(tmp_path / "in", tmp_path / name, verbose=True)

    photos(tmp_path / "in", a=4, b=4)
    FileSystems.set_options(mine := PipelineOptions([]))
    before = state()
    try:
        with ThreadPoolExecutor() as threads:
            assert all(threads.map(build, "xy"))
        assert state() == before
        assert FileSystems._pipeline_options is mine
    finally:
        FileSystems.set_options(None)


@pytest.mark.slow
def test_training_and_loading_leave_the_program_as_it_was(tmp_path):
    sw.build(photos(tmp_path / "in", a=10, b=10), tmp_path / "out", size=16)
    script = """
        import os, random, sys, warnings
        import numpy as np
        import shardwright as sw

        def state():
            draws = random.getstate(), np.random.get_state()[1].tolist()
            return draws, {name for name in os.environ if name.startswith("TF_ENABLE")}

        before, filters = state(), warnings.filters[:]
        sw.train(sys.argv[1], sys.argv[2], epochs=1)
        assert (state(), warnings.filters) == (before, filters)
        next(iter(sw.load(sys.argv[1], "train")))
        assert sys.modules["tensorflow"].get_logger().level != 40
        assert os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "3"
    """
    run_program(script, tmp_path / "out", tmp_path / "run")


@pytest.mark.parametrize("kind", ["jpeg", "png", "bmp", "gif", "tiff", "webp"])
def test_pillows_pixel_limit_is_not_ours(kind, monkeypatch):
    file = io.BytesIO()
    Image.open(io.BytesIO(picture(1))).save(file, kind, disposal=2)
    expected = swt.decode_image(file.getvalue())
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 5)
    assert np.array_equal(swt.decode_image(file.getvalue()), expected)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    with pytest.raises(swt.BadInput, match="over the limit of 100"):
        swt.decode_image(file.getvalue(), max_pixels=100)


def test_a_program_that_accepts_damaged_images_does_not_make_us(monkeypatch):
    def chunk(name, content):
        return len(content).to_bytes(4) + name + content + zlib.crc32(name + content).to_bytes(4)

    # The second row names a filter that does not exist.
    rows = zlib.compress(b"\0\x80\x80" + b"\x09\x80\x80")
    header = chunk(b"IHDR", (2).to_bytes(4) * 2 + bytes([8, 0, 0, 0, 0]))
    file = b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    with pytest.raises(swt.BadInput, match="damaged"):
        swt.decode_image(file)
    assert ImageFile.LOAD_TRUNCATED_IMAGES is True


def test_other_threads_keep_pillows_limit_while_we_decode(monkeypatch):
    from PIL.TiffImagePlugin import TiffImageFile

    file, load, seen = picture(1, "tiff"), TiffImageFile.load_prepare, set()

    def elsewhere():
        try:
            Image.open(io.BytesIO(file))
        except Image.DecompressionBombError:
            seen.add(("refused", bool(ImageFile.LOAD_TRUNCATED_IMAGES)))

    def in_mid_decode(image):
        thread = threading.Thread(target=elsewhere)
        thread.start()
        thread.join()
        load(image)

    monkeypatch.setattr(TiffImageFile, "load_prepare", in_mid_decode)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 5)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert swt.decode_image(file).shape == (24, 32, 3)
    assert seen == {("refused", True)}
