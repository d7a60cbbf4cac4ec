import numpy as np
import pytest
import tensorflow as tf

import shardwright as sw
from building import picture
from foreign.foreign_files import example, sequence, tensor, write


def listed(dataset):
    return list(dataset.as_numpy_iterator())


def test_real_examples_with_gaps(data):
    dataset = sw.load(data / "tfrecords" / "taxi.gz", batch_size=100)
    batches = listed(dataset)
    assert len(dataset) == len(batches) == 5
    assert sum(len(batch["fare"]) for batch in batches) == 424
    assert (batches[0]["fare"][0], batches[0]["company"][0].tolist()) == (12.25, [b""])


def test_real_sequences(data):
    batches = listed(sw.load(data / "tfrecords" / "sequences.gz", batch_size=5000))
    assert [batch["s"].shape for batch in batches] == [(5000, 2)] * 3
    assert batches[0]["s"][0].tolist() == [b"0", b"1"]


@pytest.mark.parametrize("photo", [False, True])
def test_sequences_come_as_stored_padded_or_ragged(tmp_path, photo):
    context = {"x": 7} | ({"photo": picture(0)} if photo else {})
    records = [
        sequence(context, x=[[1, 2], [3, 4]], words=[[b"a"], [b"b", b"c"]]),
        sequence(context, x=[[5, 6]]),
    ]
    path = write(tmp_path / "a", records)
    first, second = sw.load(path)
    assert (first["x"], second["feature_lists/x"].numpy().tolist()) == (7, [[5, 6]])
    assert first["words"].to_list() == [[b"a"], [b"b", b"c"]]
    (padded,) = listed(sw.load(path, batch_size=2))
    assert padded["feature_lists/x"].tolist() == [[[1, 2], [3, 4]], [[5, 6], [0, 0]]]
    assert padded["words"].shape == (2, 2, 2)
    (ragged,) = sw.load(path, batch_size=2, ragged=True)
    assert ragged["words"].to_list() == [[[b"a"], [b"b", b"c"]], []]


def test_images_are_decoded_resized_and_scaled(tmp_path):
    records = [example(image=picture(n, size=(20 + n, 30)), label=n) for n in range(3)]
    path = write(tmp_path / "a", records, "zlib")
    (batch,) = listed(sw.load(path, batch_size=3, size=8, scale=True))
    assert (batch["image"].shape, batch["label"].tolist()) == ((3, 8, 8, 3), [0, 1, 2])
    assert 0.5 < batch["image"].max() <= 1
    with pytest.raises(sw.UsageError, match="size=224"):
        sw.load(path, batch_size=3)


def test_bare_bytes_and_bare_images(tmp_path):
    assert listed(sw.load(write(tmp_path / "a", [b"1", b"", b"\xff"]))) == [b"1", b"", b"\xff"]
    (batch,) = listed(sw.load(write(tmp_path / "b", [picture(0), picture(1)]), batch_size=2))
    assert batch.shape == (2, 24, 32, 3)
    assert listed(sw.load(write(tmp_path / "empty", []))) == []


def test_a_given_schema_says_what_raw_bytes_are(tmp_path):
    pixels = np.arange(6, dtype=np.int16).reshape(2, 3)
    path = write(tmp_path / "a", [example(raw=pixels.tobytes(), y=4, more=[1, 2])])
    schema = [
        sw.Feature("x", "int16", (2, 3), "raw", key="raw"),
        sw.Feature("y", "int64", role="label"),
    ]
    ((x, y),) = listed(sw.load(path, schema=schema))
    assert (x.tolist(), y) == (pixels.tolist(), 4)
    specs = {"more": tf.io.VarLenFeature(tf.int64), "z": tf.io.FixedLenFeature([], tf.int64, 9)}
    (row,) = listed(sw.load(path, schema=specs))
    assert (row["more"].tolist(), row["z"]) == ([1, 2], 9)
    with pytest.raises(sw.UsageError, match="is not valid"):
        sw.load(path, schema={"y": "int64"})


def test_rows_are_padded_only_in_batches(tmp_path):
    path = write(tmp_path / "a", [example(x=[1]), example(x=[2, 3])])
    schema = {"x": tf.io.FixedLenSequenceFeature([], tf.int64, True, -1)}
    assert [row["x"].tolist() for row in listed(sw.load(path, schema=schema))] == [[1], [2, 3]]
    (batch,) = listed(sw.load(path, schema=schema, batch_size=2))
    assert batch["x"].tolist() == [[1, -1], [2, 3]]


def test_a_given_pair_of_specs_reads_sequences(tmp_path):
    path = write(tmp_path / "a", [sequence({}, x=[[1, 2]]), sequence({}, x=[[1, 2, 3, 4]])])
    rows = iter(
        sw.load(
            path, schema=({}, {"x": tf.io.FixedLenSequenceFeature([2], tf.int64)}), batch_size=1
        )
    )
    assert next(rows)["x"].numpy().tolist() == [[[1, 2]]]
    with pytest.raises(tf.errors.InvalidArgumentError):
        next(rows)


@pytest.fixture
def pair(tmp_path):
    """Ten images and their labels, sharded and compressed unlike each other."""
    images = [tensor(np.full((4, 4, 3), n, np.uint8)) for n in range(10)]
    labels = [tensor([n, n]) for n in range(10)]
    for number, part in enumerate([images[:3], [], images[3:]]):
        write(tmp_path / f"images-{number}-of-3", part)
    for number, part in ((2, labels[:6]), (10, labels[6:])):
        write(tmp_path / f"labels{number}.gz", part, "gzip")
    return tmp_path / "images*", tmp_path / "labels*"


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, range(10)), ({"shard": (1, 2)}, range(5, 10)), ({"shuffle": True, "size": 2}, range(10))],
)
def test_aligned_sets_are_zipped(pair, options, expected):
    rows = [(int(image[0, 0, 0]), int(label[0])) for image, label in sw.load(pair, **options)]
    assert sorted(rows) == [(n, n) for n in expected]
    assert (rows != sorted(rows)) == ("shuffle" in options)


def test_aligned_sets_take_a_schema_of_tensors(pair):
    image = sw.Feature("image", "uint8", (4, 4, 3), "tensor")
    label = sw.Feature("label", "int64", (2,), "tensor", role="label")
    schema = sw.Schema((image, label), record="tensor")
    ((images, labels),) = listed(sw.load(pair, schema=schema, batch_size=10))
    assert images[:, 0, 0, 0].tolist() == labels[:, 0].tolist() == list(range(10))


def test_unequal_incomplete_unlike_and_damaged_sets_are_refused(pair, tmp_path):
    with pytest.raises(sw.DataError, match=r"10 in images.* and 6 in labels2.gz"):
        sw.load((pair[0], tmp_path / "labels2.gz"))
    with pytest.raises(sw.UsageError, match="different things: images; labels"):
        sw.load(tmp_path)
    (tmp_path / "images-1-of-3").unlink()
    with pytest.raises(sw.DataError, match="lacks 1 of its 3 files"):
        sw.load(pair)
    (tmp_path / "labels2.gz").write_bytes((tmp_path / "labels2.gz").read_bytes()[:-9])
    with pytest.raises(sw.DataError, match="cut off"):
        sw.load(pair[1])


def test_a_split_is_picked_by_name_and_a_list_is_read_in_its_order(tmp_path):
    train = write(tmp_path / "mnist-train.tfrecord", [example(x=1)], "gzip")
    test = write(tmp_path / "mnist-test.tfrecord", [example(x=2)])
    assert listed(sw.load(tmp_path, "test")) == [{"x": 2}]
    assert listed(sw.load([train, test])) == [{"x": 1}, {"x": 2}]
    with pytest.raises(sw.UsageError, match="'validation' in its name"):
        sw.load(tmp_path, "validation")
