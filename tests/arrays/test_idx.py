import gzip
import struct

import numpy as np
import pytest

import shardwright as sw
from shardwright._cli import main

IMAGES = np.arange(120, dtype=np.uint8).reshape(6, 4, 5)
LABELS = np.array([3, 1, 4, 1, 5, 9], np.uint8)
CODES = {"uint8": 8, "int8": 9, "int16": 11, "int32": 12, "float32": 13, "float64": 14}


def idx(array):
    head = struct.pack(f">2xBB{array.ndim}I", CODES[array.dtype.name], array.ndim, *array.shape)
    return head + array.astype(array.dtype.newbyteorder(">")).tobytes()


def four(pattern, pack=bytes, test="t10k"):
    return {
        pattern.format(split, kind, array.ndim): pack(idx(array[rows]))
        for split, rows in (("train", slice(4)), (test, slice(4, None)))
        for kind, array in (("images", IMAGES), ("labels", LABELS))
    }


PLAIN, PACKED = four("{}-{}-idx{}-ubyte"), four("{}-{}-idx{}-ubyte.gz", gzip.compress)


@pytest.mark.parametrize(
    "files",
    [
        PLAIN,
        PACKED,
        PLAIN | PACKED,
        four("{}-{}-idx{}-ubyte.gz"),
        four("{}-{}-idx{}-ubyte", gzip.compress),
        four("MNIST/raw/{}-{}.idx{}-ubyte"),
        four("{}-{}.idx{}-ubyte") | four("{0}-{1}-idx{2}-ubyte/{0}-{1}-idx{2}-ubyte"),
        four("emnist-digits-{}-{}-idx{}-ubyte", test="test"),
        four("{}_{}.idx"),
    ],
)
def test_the_usual_downloads(read, save, same, files):
    reading = read(save(files))
    [feature] = reading.layout.features
    assert (feature.name, feature.shape, feature.image) == ("image", (4, 5, 1), True)
    same(reading.split("train").arrays["image"], IMAGES[:4, ..., None])
    assert reading.split("test").labels == ["5", "9"]
    assert len(reading.ignored) == len(files) - 4


@pytest.mark.parametrize("dtype", CODES)
def test_every_type(read, save, same, dtype):
    array = (IMAGES.reshape(6, 20).astype(int) - 7).astype(dtype)
    same(read(save({"values.idx": idx(array)})).split().arrays["data"], array)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("train-labels-idx1-ubyte", idx(LABELS[:3]), "idx3-ubyte has 4, .*idx1-ubyte has 3"),
        ("t10k-images-idx3-ubyte", idx(IMAGES[:2])[:-3], "takes 40 bytes, but it has 37"),
        ("t10k-images-idx3-ubyte", gzip.compress(idx(IMAGES[:2]))[:-3], "is cut off"),
        ("t10k-images-idx3-ubyte", idx(IMAGES[:2])[:9], "is cut off"),
        ("t10k-images-idx3-ubyte", idx(IMAGES[:2]) + b"\0", "too long"),
        ("t10k-images-idx3-ubyte", b"<html>", "no idx file"),
        ("letters-train-images-idx3-ubyte", idx(IMAGES), "different sets"),
    ],
    ids=range(7),
)
def test_faults_stop_the_build(read, save, name, content, message):
    with pytest.raises(sw.DataError, match=message):
        read(save(PLAIN | {name: content}))


def test_prediction_takes_idx_and_numpy(read, save, same):
    trained = read(save(PLAIN)).detected
    inputs = {"a.npy": IMAGES, "b.npy": IMAGES[..., None], "c-idx3-ubyte": idx(IMAGES)}
    for path in save(inputs | {"one.npy": IMAGES[0]}, "new").iterdir():
        found = read(path, trained, predicting=True).split().arrays["image"]
        same(found, IMAGES[: 1 if path.stem == "one" else None, ..., None])


@pytest.mark.slow
def test_all_of_mnist(data, tmp_path):
    out = tmp_path / "out"
    assert main(["build", str(data / "mnist"), str(out), "--split", "validation=5000"]) == 0
    dataset = sw.open(out)
    sizes = {name: split.examples for name, split in dataset.splits.items()}
    assert sizes == {"train": 55000, "validation": 5000, "test": 10000}
    assert dataset.classes == list("0123456789")
    for prefix, splits in (("train", ["train", "validation"]), ("t10k", ["test"])):
        pixels = gzip.decompress((data / f"mnist/{prefix}-images-idx3-ubyte.gz").read_bytes())[16:]
        labels = gzip.decompress((data / f"mnist/{prefix}-labels-idx1-ubyte.gz").read_bytes())[8:]
        expected = [(pixels[784 * n : 784 * n + 784], label) for n, label in enumerate(labels)]
        found = [
            (image.tobytes(), label)
            for split in splits
            for images, ids in dataset.load(split, batch_size=5000).as_numpy_iterator()
            for image, label in zip(images, ids.tolist(), strict=True)
        ]
        assert sorted(found) == sorted(expected)
