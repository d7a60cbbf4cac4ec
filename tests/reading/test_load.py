"""`load`, on images."""

import shutil

import numpy as np
import pytest
import tensorflow as tf

import shardwright as sw
from building import photos, picture, put


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return photos(tmp_path_factory.mktemp("in"), cat=25, dog=25)


@pytest.fixture(scope="module")
def pets(source, tmp_path_factory):
    return sw.build(source, tmp_path_factory.mktemp("out"), size=(12, 16), shards=3)


def ids(dataset, split="train", **options):
    return [row["source_id"].numpy() for row in sw.load(dataset, split, as_dict=True, **options)]


def test_shapes_and_cardinality_are_known(pets):
    batches = sw.load(pets, "train", batch_size=16)
    images, labels = batches.element_spec
    assert (images.shape.as_list(), images.dtype) == ([None, 12, 16, 3], tf.uint8)
    assert (labels.shape.as_list(), labels.dtype) == ([None], tf.int64)
    assert len(batches) == 3
    assert [len(labels) for _, labels in batches] == [16, 16, 8]
    whole = sw.load(pets, "train", batch_size=16, drop_remainder=True, repeat=2)
    assert (len(whole), whole.element_spec[0].shape[0]) == (5, 16)
    assert sw.load(pets, repeat=True).cardinality() == tf.data.INFINITE_CARDINALITY


def test_only_train_is_shuffled_anew_each_epoch_and_by_its_seed(pets):
    twice = ids(pets, repeat=2)
    assert sorted(twice[:40]) == sorted(twice[40:]) == sorted(ids(pets, shuffle=False))
    assert twice[:40] != twice[40:]
    assert twice == ids(pets, repeat=2)
    assert twice != ids(pets, repeat=2, seed=1)
    assert ids(pets, "test") == [row["source_id"] for row in pets.records("test")]


@pytest.mark.parametrize("workers", [2, 7])
def test_workers_get_disjoint_and_even_shares(pets, workers):
    shares = [ids(pets, shard=(index, workers)) for index in range(workers)]
    assert sorted(name for share in shares for name in share) == sorted(ids(pets))
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


def test_load_records_and_preprocess_give_the_same_pixels(pets, source):
    loaded = sw.load(pets, "test", scale=True, one_hot=True).as_numpy_iterator()
    for (image, one_hot), row in zip(loaded, pets.records("test"), strict=True):
        served = pets.preprocess((source / row["source_id"].decode()).read_bytes())
        assert np.array_equal(served, row["image"])
        assert np.allclose(image, served / 255)
        assert one_hot.tolist() == np.eye(2)[row["label"]].tolist()


def test_images_of_their_own_sizes_need_a_size_to_be_batched(tmp_path):
    files = {f"a/{n}.png": picture(n, "PNG", (10 + n, 20)) for n in range(3)}
    built = sw.build(
        put(tmp_path / "in", files), tmp_path / "out", split="none", compression="zlib"
    )
    with pytest.raises(sw.UsageError, match="size=224"):
        sw.load(built, batch_size=2)
    assert next(iter(sw.load(built, batch_size=3, size=8)))[0].shape == (3, 8, 8, 3)
    assert sorted(image.shape[0] for image, _ in sw.load(built)) == [10, 11, 12]
    assert sorted(len(row["image"]) for row in built.records()) == [10, 11, 12]
    with pytest.raises(sw.UsageError, match="only be read in order"):
        built.records()[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "val"}, "It has 'train', 'validation', 'test'"),
        ({"batch_size": 0}, "batch_size=0"),
        ({"shard": (2, 2)}, "the first of four workers"),
        ({"drop_remainder": True}, "Give a batch_size"),
    ],
)
def test_mistakes(pets, options, message):
    with pytest.raises(sw.UsageError, match=message):
        sw.load(pets, **options)


def test_a_missing_shard_is_found_before_training(pets, tmp_path):
    copy = shutil.copytree(pets.path, tmp_path / "copy")
    (copy / "train-00001-of-00003.tfrecord").unlink()
    with pytest.raises(sw.DataError, match=r"train-00001-of-00003\.tfrecord is missing"):
        sw.load(copy)
