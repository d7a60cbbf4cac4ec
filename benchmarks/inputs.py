"""The benchmarks' inputs, made once and kept."""

import io
import shutil
import tarfile
import zlib
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from PIL import Image


def once(path: Path, make: Callable[[Path], object]) -> Path:
    if not path.exists():
        draft = path.with_name(f"draft-{path.name}")
        shutil.rmtree(draft, ignore_errors=True)
        make(draft)
        draft.rename(path)
    return path


def copies(originals: list[Path], folder: Path, count: int, start: int = 0) -> None:
    """Distinct files with the same pixels: each gets its number in a JPEG comment."""
    files = [(path.parent.name, path.read_bytes()) for path in originals]
    for number, (label, data) in enumerate(islice(cycle(files), count), start):
        (folder / label).mkdir(parents=True, exist_ok=True)
        after_first = 4 + int.from_bytes(data[4:6])  # JFIF and EXIF segments have to come first
        comment = b"\xff\xfe\x00\x0a" + b"%08d" % number
        (folder / label / f"{number}.jpg").write_bytes(
            data[:after_first] + comment + data[after_first:]
        )


def png_copies(originals: list[Path], folder: Path, count: int) -> None:
    """The photos as PNG, each with its number in a text chunk."""
    files = [(path.parent.name, _png(Image.open(path).convert("RGB"))) for path in originals]
    for number, (label, data) in enumerate(islice(cycle(files), count)):
        (folder / label).mkdir(parents=True, exist_ok=True)
        text = b"tEXt" + b"Title\0%08d" % number
        chunk = (len(text) - 4).to_bytes(4) + text + zlib.crc32(text).to_bytes(4)
        (folder / label / f"{number}.png").write_bytes(data[:-12] + chunk + data[-12:])


def tiny_images(originals: list[Path], folder: Path, count: int) -> None:
    """PNGs of 32x32, cut from the photos at random places."""
    random = np.random.default_rng(0)
    photos = [(p.parent.name, Image.open(p).convert("RGB").resize((160, 160))) for p in originals]
    for number, (label, photo) in enumerate(islice(cycle(photos), count)):
        (folder / label).mkdir(parents=True, exist_ok=True)
        left, top = random.integers(0, 128, 2)
        patch = photo.crop((left, top, left + 32, top + 32))
        (folder / label / f"{number}.png").write_bytes(_png(patch))


def _png(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()


def tar(folder: Path, path: Path) -> None:
    """In the format that GNU tar writes."""
    with tarfile.open(path, "w", format=tarfile.GNU_FORMAT) as archive:
        archive.add(folder, folder.name)


def table(path: Path, rows: int, seed: int = 0) -> None:
    """Ten floats, five integers, four texts and a label."""
    random = np.random.default_rng(seed)
    words = pa.array([f"word{n}" for n in range(1000)])
    with path.open("wb") as file:
        for start in range(0, rows, 250_000):
            count = min(250_000, rows - start)
            columns = {f"f{n}": random.normal(0, 100, count).round(4) for n in range(10)}
            columns |= {f"i{n}": random.integers(0, 10 ** (n + 1), count) for n in range(5)}
            columns |= {f"s{n}": words.take(random.integers(0, 1000, count)) for n in range(4)}
            columns["label"] = words.take(random.integers(0, 5, count))
            options = pyarrow.csv.WriteOptions(include_header=not start, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(columns), file, options)


def big_array(folder: Path, gigabytes: int) -> None:
    """Rows of 4 kB, and a label for each."""
    folder.mkdir()
    random, rows = np.random.default_rng(0), gigabytes * 250_000
    with (folder / "x.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (rows, 1000)}
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(rows // 10_000):
            file.write(random.random((10_000, 1000), np.float32).data)
    np.save(folder / "y.npy", random.integers(0, 10, rows))


def daily_tables(folder: Path, days: range, rows: int) -> None:
    folder.mkdir(exist_ok=True)
    for day in days:
        table(folder / f"day-{day:03}.csv", rows, seed=day)
