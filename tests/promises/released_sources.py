"""Seeded sources for the released builds. A change here changes the recorded hashes.

Every value comes from SHAKE-128, because the streams of random generators may change between
library versions.
"""

import csv
import hashlib
import io
import json
import math

import numpy as np
from PIL import Image

ANIMALS = ("cat", "dog", "emu")


def noise(seed, *shape, dtype="u1"):
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return np.frombuffer(hashlib.shake_128(str(seed).encode()).digest(size), dtype).reshape(shape)


def floats(seed, *shape):
    return noise(seed, *shape, dtype="<i2").astype(np.float32) / 64


def picture(seed, kind="JPEG", mode="RGB", zoom=4, **saving):
    """An image file of coloured squares. The seed chooses the colours and the size."""
    height, width = (4 + noise(f"size {seed}", 2) % 4).tolist()
    pixels = noise(seed, height, width, 4).repeat(zoom, 0).repeat(zoom, 1)
    file = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(file, kind, **saving)
    return file.getvalue()


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def pictures(folder, names, kind="JPEG"):
    """A different picture under each name."""
    for name in names:
        put(folder / name, picture(name, kind))
    return folder


def class_folders(folder, count=30, start=0, classes=ANIMALS, kind="JPEG"):
    """The first class is twice as large as each other one."""
    cycle, ending = (*classes, classes[0]), {"JPEG": "jpg", "PNG": "png"}[kind]
    names = [f"{cycle[n % len(cycle)]}/{n}.{ending}" for n in range(start, start + count)]
    return pictures(folder, names, kind)


def rows(count, start=0, classes=ANIMALS):
    """Distinct rows with an integer, a float with gaps, text, a truth value and a class."""
    values = noise("rows", start + count, 3, dtype="<u2").tolist()
    return [
        {
            "n": n,
            "weight": None if n % 11 == 3 else a / 8,
            "note": f"é {b}",
            "tame": b % 2 == 0,
            "label": classes[min(c % (len(classes) + 1), len(classes) - 1)],
        }
        for n, (a, b, c) in enumerate(values[start:], start)
    ]


def manifest_rows(folder, count, start=0, classes=ANIMALS):
    """Rows that name images, which are written too."""
    listed = [{"path": f"images/{row['n']}.jpg", **row} for row in rows(count, start, classes)]
    pictures(folder, [row["path"] for row in listed])
    return listed


def write_csv(path, table):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(table[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(table)
    return put(path, text.getvalue().encode())


def write_jsonl(path, table):
    return put(path, "".join(json.dumps(row) + "\n" for row in table).encode())


def write_npy(folder, arrays):
    for name, array in arrays.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{name}.npy", array)
    return folder


def write_npz(path, **arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, **arrays)
    return path


def write_idx(folder, **counts):
    for split, count in counts.items():
        images, labels = noise(split, count, 9, 9), noise(f"{split} labels", count) % 10
        for name, array in {"images-idx3": images, "labels-idx1": labels}.items():
            head = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            put(folder / f"{split}-{name}-ubyte", head + array.tobytes())
    return folder
