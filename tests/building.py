"""Small sources and ways to look at datasets, for the tests that run whole builds."""

import hashlib
import io
import json
from pathlib import Path

import numpy as np
from PIL import Image

import shardwright as sw


def picture(number, kind="JPEG", size=(24, 32)):
    """An image file's bytes. Each number gives another picture."""
    cells = np.random.default_rng(number).integers(0, 256, (4, 4, 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(cells).resize(size[::-1], Image.Resampling.BILINEAR).save(file, kind)
    return file.getvalue()


def near_copy(data, number=0):
    """The same picture as another file: enlarged, and saved again. The number goes in a comment."""
    image, file = Image.open(io.BytesIO(data)), io.BytesIO()
    image.resize((image.width * 2, image.height * 2)).save(file, "JPEG", comment=str(number))
    return file.getvalue()


def put(folder, files):
    """Write files by relative name. A number stands for `picture(number)`."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(picture(content) if isinstance(content, int) else content)
    return Path(folder)


def photos(folder, start=0, **classes):
    """Class folders with so many distinct pictures in each."""
    names = [name for name, count in classes.items() for _ in range(count)]
    return put(folder, {f"{name}/{n}.jpg": n for n, name in enumerate(names, start)})


def manifest_of(dataset):
    return json.loads(Path(sw.open(dataset).path, "manifest.json").read_text())


def shard_hashes(dataset):
    paths = sorted(Path(sw.open(dataset).path).glob("*.tfrecord*"))
    assert paths
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}


def sizes_of(dataset):
    return {name: split.examples for name, split in sw.open(dataset).splits.items()}


def splits_by_id(dataset):
    index = sw.open(dataset).index
    return dict(zip(index["id"], index["split"], strict=True))


def rejects_of(dataset):
    rejects = sw.open(dataset).rejects
    return dict(zip(rejects["id"], rejects["reason"], strict=True))
