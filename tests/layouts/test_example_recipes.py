"""The recipes in examples/, each read by plain TensorFlow and by `load`.

The `read_*` functions are what their users already have. They use nothing but TensorFlow.
"""

import csv
import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import shardwright as sw
from building import photos, picture, put
from model_garden import dataloader
from shardwright._cli import main

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
BYTES, INTEGER = tf.io.FixedLenFeature([], tf.string), tf.io.FixedLenFeature([], tf.int64)


def records(pattern):
    return tf.data.TFRecordDataset(sorted(tf.io.gfile.glob(str(pattern))))


def read_dense_targets(pattern):
    spec = {"data": BYTES, "label": BYTES, "shape": tf.io.FixedLenFeature([2], tf.int64)}

    def parse(record):
        found = tf.io.parse_single_example(record, spec)
        data, label = (tf.io.decode_raw(found[key], tf.float32) for key in ("data", "label"))
        return tf.reshape(data, found["shape"]), tf.reshape(label, found["shape"])

    return records(pattern).map(parse)


def read_fixed_vectors(pattern):
    spec = {"X": tf.io.FixedLenFeature([2], tf.float32), "y": INTEGER}
    parsed = records(pattern).map(lambda record: tf.io.parse_single_example(record, spec))
    return parsed.map(lambda found: (found["X"], found["y"]))


def read_raw_pixels(pattern, key, dtype):
    def parse(batch):
        found = tf.io.parse_example(batch, {key: BYTES, "label": INTEGER})
        return tf.io.decode_raw(found[key], dtype), found["label"]

    return records(pattern).batch(1000).map(parse)


def read_paired_tensors(images, labels):
    return tf.data.Dataset.zip(
        records(images).map(lambda record: tf.io.parse_tensor(record, tf.float32)),
        records(labels).map(lambda record: tf.io.parse_tensor(record, tf.int64)),
    )


def build(name, source, dataset, *options):
    recipe = str(EXAMPLES / f"{name}.toml")
    assert main(["build", "--recipe", recipe, str(source), str(dataset), *options]) == 0
    return dataset / "v0001"


def keys(pattern):
    return set(tf.train.Example.FromString(next(iter(records(pattern))).numpy()).features.feature)


def pairs(examples):
    return [(x.tolist(), y.tolist()) for x, y in examples.as_numpy_iterator()]


def flat_pairs(batches):
    return [
        (image.tobytes(), label)
        for images, labels in batches.as_numpy_iterator()
        for image, label in zip(images, labels.tolist(), strict=True)
    ]


@pytest.mark.parametrize("per_file", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_dense_targets(tmp_path, per_file):
    random, source = np.random.default_rng(0), tmp_path / "source"
    shapes = [(2 + n % 2, 1 + n % 3) if per_file else (3, 2) for n in range(1020)]
    data, label = ([random.normal(size=shape) for shape in shapes] for _ in range(2))
    for name, arrays in (("inputs", data), ("labels", label)):
        (source / name).mkdir(parents=True)
        files = {f"{name}/{n}": a for n, a in enumerate(arrays)} if per_file else {name: arrays}
        for file, array in files.items():
            np.save(source / file, array)
    out = build("dense-targets", source, tmp_path / "out")
    expected = [
        tuple(a.astype("f4").tolist() for a in two) for two in zip(data, label, strict=True)
    ]
    assert keys(out / "train-*") == {"data", "label", "shape"}
    assert set(sw.open(out).splits) == {"train", "validation"}
    for split, wanted in (("train", expected[:20]), ("validation", expected[20:])):
        assert pairs(read_dense_targets(out / f"{split}-*")) == wanted
        assert pairs(sw.load(out, split, shuffle=False)) == wanted


def test_dense_targets_of_another_shape_are_refused(tmp_path):
    source = (np.zeros((1010, 3, 2)), np.zeros((1010, 2, 3)))
    with pytest.raises(sw.DataError, match="differ in shape"):
        sw.build(source, tmp_path / "out", recipe=EXAMPLES / "dense-targets.toml")


def test_fixed_vectors(tmp_path):
    x, y = np.random.default_rng(0).random((50, 2), np.float32), np.arange(50) % 3 * 2 + 1
    np.savez(tmp_path / "vectors.npz", X=x, y=y)
    out = build("fixed-vectors", tmp_path / "vectors.npz", tmp_path / "out")
    expected = list(zip(x.tolist(), y.tolist(), strict=True))
    first, second = sorted(out.glob("*.tfrecord"))
    assert keys(first) == {"X", "y"}
    assert pairs(read_fixed_vectors(first)) == expected[:25]
    assert pairs(read_fixed_vectors(second)) == expected[25:]
    assert pairs(sw.load(out, shuffle=False)) == expected


def test_csv_pixels(data, tmp_path):
    out = build("csv-pixels", data / "tables/digits.csv", tmp_path / "out")
    with open(data / "tables/digits.csv", newline="") as file:
        rows = np.array(list(csv.reader(file))[1:], np.int64)
    expected = sorted((row[1:].tobytes(), row[0]) for row in rows)
    assert keys(out / "train-*") == {"image_raw", "label"}
    assert (
        sorted(flat_pairs(read_raw_pixels(out / "*.tfrecord", "image_raw", tf.int64))) == expected
    )
    loaded = [flat_pairs(sw.load(out, name, batch_size=100)) for name in sw.open(out).splits]
    assert sorted(pair for some in loaded for pair in some) == expected


def test_raw_image(data, tmp_path):
    photo = min((data / "flowers/daisy").iterdir())
    pixels = np.asarray(Image.open(photo).convert("RGB"))
    out = build("raw-image", photo, tmp_path / "out", "--label-value", "7")
    found = flat_pairs(read_raw_pixels(out / "*.tfrecord", "img_raw", tf.uint8))
    assert found == [(pixels.tobytes(), 7)]
    assert pairs(sw.load(out)) == [(pixels.tolist(), 7)]
    with pytest.raises(sw.DataError, match="--label-value"):
        sw.build(photo, tmp_path / "other", recipe=EXAMPLES / "raw-image.toml")


@pytest.fixture(scope="module")
def distorted(data, tmp_path_factory):
    """The folder, and each file's pixels and label as the usual script makes them."""
    folder, expected = tmp_path_factory.mktemp("distorted"), {}
    for number, photo in enumerate(sorted((data / "flowers/tulips").iterdir())[:10]):
        name = f"{'un' * (number % 2)}dis_{number}.jpg"
        shutil.copyfile(photo, folder / name)
        pixels = tf.io.decode_jpeg(photo.read_bytes(), 3, dct_method="INTEGER_ACCURATE")
        label = [1 - number % 2, number % 2]
        expected[name] = tf.image.resize(pixels, [256, 256]).numpy() / 255, label
    return folder, expected


def check_pairs(out, split, expected):
    index = sw.open(out).index
    names = index["id"][index["split"] == split].tolist()
    plain = read_paired_tensors(out / f"{split}.image-*", out / f"{split}.label_one_hot-*")
    for examples in (plain, sw.load(out, split, shuffle=False)):
        for name, (image, label) in zip(names, examples.as_numpy_iterator(), strict=True):
            assert (image.dtype, image.shape) == (np.float32, (256, 256, 3))
            assert image.min() >= 0 and image.max() <= 1
            np.testing.assert_allclose(image, expected[name][0], atol=1e-4)
            assert label.tolist() == expected[name][1]
    return names


def test_paired_tensors(distorted, tmp_path):
    folder, expected = distorted
    out = build("paired-tensors", folder, tmp_path / "out")
    train, validation = (check_pairs(out, split, expected) for split in ("train", "validation"))
    assert (len(train), len(validation)) == (8, 2)
    assert sorted(train + validation) == sorted(expected)


def test_a_single_pair_of_files_has_to_line_up(distorted, tmp_path, capsys):
    folder, expected = distorted
    out = build("paired-tensors", folder, tmp_path / "out", "--split", "none")
    _, labels = sorted(out.glob("*.tfrecord"))
    assert len(check_pairs(out, "train", expected)) == 10
    assert main(["validate", str(out)]) == 0

    kept = [record.numpy() for record in records(labels)][:-1]
    labels.unlink()
    with tf.io.TFRecordWriter(str(labels)) as writer:
        for record in kept:
            writer.write(record)
    capsys.readouterr()
    assert main(["validate", str(out)]) == 1
    assert labels.name in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ((), {"cat": 0, "dog": 1}),
        pytest.param(
            ("--classes", "background,cat,dog"), {"cat": 1, "dog": 2}, marks=pytest.mark.slow
        ),
    ],
)
def test_model_garden(tmp_path, options, ids):
    source = photos(tmp_path / "in", cat=1, dog=1)
    put(source, {f"{('cat', 'dog')[n % 2]}/{n}.png": picture(n, "PNG") for n in range(2, 6)})
    out = build("model-garden", source, tmp_path / "out", "--split=none", *options)
    assert keys(out / "train-*") == {"image/encoded", "image/class/label", "image/filename"}

    classification = dataloader("classification_input")
    parser = classification.Parser([24, 32], len(sw.open(out).classes), aug_crop=False)
    decoded = records(out / "train-*").map(classification.Decoder().decode)
    parsed = decoded.map(parser.parse_fn(is_training=False)).as_numpy_iterator()
    names = sw.open(out).index["id"]
    assert len(names) == 6
    for name, (image, label) in zip(names, parsed, strict=True):
        assert label == ids[name.split("/")[0]]
        pixels = (image * [0.229, 0.224, 0.225] + [0.485, 0.456, 0.406]) * 255
        assert np.abs(pixels - np.asarray(Image.open(source / name))).mean() < 8
    # Its default parser for training reads only JPEG, and most of these sources are PNG.
    training = classification.Parser([8, 8], len(sw.open(out).classes)).parse_fn(is_training=True)
    assert [image.shape for image, _ in decoded.map(training)] == [(8, 8, 3)] * 6


@pytest.mark.slow
def test_mnist(data, tmp_path):
    out = build("mnist", data / "mnist", tmp_path / "out")
    assert keys(out / "train-*") == {"img_raw", "label"}
    found = {}
    for split, count in (("train", 55000), ("validation", 5000), ("test", 10000)):
        found[split] = flat_pairs(read_raw_pixels(out / f"{split}-*", "img_raw", tf.uint8))
        assert len(found[split]) == count
        assert flat_pairs(sw.load(out, split, batch_size=5000, shuffle=False)) == found[split]
    for prefix, stored in (
        ("train", found["train"] + found["validation"]),
        ("t10k", found["test"]),
    ):
        pixels = gzip.decompress((data / f"mnist/{prefix}-images-idx3-ubyte.gz").read_bytes())[16:]
        labels = gzip.decompress((data / f"mnist/{prefix}-labels-idx1-ubyte.gz").read_bytes())[8:]
        expected = [(pixels[784 * n : 784 * n + 784], label) for n, label in enumerate(labels)]
        assert sorted(stored) == sorted(expected)
