"""The main job, on real photographs."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import shardwright as sw
from building import manifest_of, shard_hashes, sizes_of

CLASSES = {"daisy": 100, "dandelion": 140, "roses": 110, "sunflowers": 120, "tulips": 130}
SHARES = {"train": 0.8, "validation": 0.1, "test": 0.1}


@pytest.fixture(scope="module")
def flowers(data, tmp_path_factory):
    return sw.build(data / "flowers", tmp_path_factory.mktemp("out"), size=224, workers=2)


def parsed(dataset, split, **more):
    spec = {
        "image": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
        "source_id": tf.io.FixedLenFeature([], tf.string),
    }
    records = tf.data.TFRecordDataset(sorted(map(str, Path(dataset.path).glob(f"{split}-*"))))
    return list(
        records.map(lambda r: tf.io.parse_single_example(r, spec | more)).as_numpy_iterator()
    )


def test_splits_are_exact_and_stratified(flowers):
    assert flowers.classes == list(CLASSES)
    assert sizes_of(flowers) == {"train": 480, "validation": 60, "test": 60}
    counts = flowers.index.groupby(["label", "split"]).size()
    for (label, split), count in counts.items():
        assert abs(count - CLASSES[label] * SHARES[split]) <= 1


def test_classes_are_mixed_in_each_shard(flowers):
    for _, rows in flowers.index.groupby("shard"):
        labels = rows["label"].to_numpy()
        assert (labels[1:] != labels[:-1]).mean() > 0.6


def test_identical_pairs_share_a_split_and_the_conflict_is_reported(flowers):
    pairs = flowers.index.groupby("fingerprint")["split"].agg(["size", "nunique"])
    assert pairs[pairs["size"] > 1]["nunique"].tolist() == [1, 1, 1]
    listed = pd.read_csv(Path(flowers.path, "duplicates.csv"))
    assert len(listed) == 6
    assert sorted(listed[listed["conflict"]]["label"]) == ["roses", "tulips"]
    assert any("conflicting labels" in warning for warning in flowers.warnings)


def test_everything_is_accounted_for(flowers):
    counts = manifest_of(flowers)["counts"]
    assert counts == {"inputs": 600, "written": 600, "rejected": 0, "ignored": 1}
    assert sw.validate(flowers, deep=True, expect=600).problems == ()


def test_plain_tensorflow_reads_it(flowers):
    rows = parsed(flowers, "test", label_one_hot=tf.io.FixedLenFeature([5], tf.int64))
    assert len(rows) == 60
    for row in rows:
        assert flowers.classes[row["label"]] == row["source_id"].decode().split("/")[0]
        assert row["label_one_hot"].tolist() == np.eye(5)[row["label"]].tolist()
        assert tf.io.decode_jpeg(row["image"]).shape == (224, 224, 3)


def test_raw_pixels_are_those_of_tensorflows_antialiased_resize(data, tmp_path):
    raw = sw.build(data / "flowers", tmp_path, size=224, encoding="raw")
    errors = []
    for row in parsed(raw, "validation"):
        file = (data / "flowers" / row["source_id"].decode()).read_bytes()
        whole = tf.io.decode_jpeg(file, 3, dct_method="INTEGER_ACCURATE")
        expected = tf.image.resize(whole, (224, 224), antialias=True).numpy()
        errors.append(np.abs(np.frombuffer(row["image"], np.uint8) - expected.ravel()).mean())
    assert max(errors) < 1


@pytest.mark.parametrize(
    "how",
    [
        {"workers": 1},
        {"workers": 3, "beam_options": ["--direct_running_mode=multi_processing"]},
        {"beam_options": ["--runner=DirectRunner", "--direct_runner_bundle_repeat=1"]},
    ],
    ids=["one worker", "processes", "repeated bundles"],
)
@pytest.mark.slow
def test_the_bytes_do_not_depend_on_the_workers_or_the_place(flowers, data, tmp_path, how):
    copy = shutil.copytree(data / "flowers", tmp_path / "elsewhere", copy_function=shutil.copyfile)
    assert shard_hashes(sw.build(copy, tmp_path / "out", size=224, **how)) == shard_hashes(flowers)


def test_another_seed_gives_other_bytes(flowers, data, tmp_path):
    other = shard_hashes(sw.build(data / "flowers", tmp_path, size=224, seed=1))
    assert other.keys() == shard_hashes(flowers).keys()
    assert not set(other.values()) & set(shard_hashes(flowers).values())


def test_every_format_is_written_or_rejected_for_its_damage(data, tmp_path):
    built = sw.build(data / "formats", tmp_path, size=32, max_rejects="20%")
    corrupt = {f"png/corrupt/{path.name}" for path in (data / "formats/png/corrupt").iterdir()}
    assert len(corrupt) == 14
    assert set(built.rejects["id"]) == corrupt
    assert sw.validate(built, deep=True).ok
