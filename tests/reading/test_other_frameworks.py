"""TFDS, Grain, and anything else that takes a Python sequence."""

import pickle
import shutil
import subprocess
import sys
from operator import itemgetter

import numpy as np
import pandas as pd
import pytest
import tensorflow_datasets as tfds

import shardwright as sw
from building import photos

GRAIN = """
import sys, grain, shardwright as sw
from absl import flags
if __name__ == "__main__":
    flags.FLAGS.mark_as_parsed()
    dataset = sw.open(sys.argv[1])
    source = dataset.records("train", transform=lambda row: (row["source_id"], row["image"]))
    sampler = grain.samplers.IndexSampler(len(source), grain.sharding.NoSharding(), True, 1, seed=0)
    for name, image in grain.DataLoader(data_source=source, sampler=sampler, worker_count=2):
        print(name.decode(), image.sum())
    assert "tensorflow" not in sys.modules
"""


@pytest.fixture(scope="module")
def pets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pets")
    return sw.build(photos(folder / "in", cat=15, dog=15), folder / "out", size=16, shards=2)


def test_tfds_opens_images_with_names_slices_and_pairs(pets):
    builder = tfds.builder_from_directory(pets.path)
    assert builder.info.features["label"].names == ["cat", "dog"]
    assert builder.info.splits["train"].num_examples == 24
    config = tfds.ReadConfig(interleave_cycle_length=1)
    pairs = builder.as_dataset(split="train[10:15]", as_supervised=True, read_config=config)
    for (image, label), row in zip(tfds.as_numpy(pairs), pets.records()[10:15], strict=True):
        assert label == row["label"]
        assert np.abs(image.astype(int) - row["image"]).mean() < 3  # TFDS takes the fast DCT


def sources():
    random = np.random.default_rng(0)
    labels = np.arange(12) % 3
    table = {
        "n": labels * 7,
        "x": random.random(12),
        "a b/c": list("abcdefghijkl"),
        "label": labels,
    }
    lists = [list(range(n)) for n in range(12)]
    return {
        "table": (pd.DataFrame(table), {"types": {"x": "float64"}}),
        "arrays": ((random.integers(0, 999, (12, 3, 4), np.int16), labels), {}),
        "dense targets": ((random.random((12, 2, 2)), random.random((12, 2, 2), np.float32)), {}),
        "sequences": (pd.DataFrame({"tokens": lists, "label": labels}), {}),
        "varying shapes": (([random.random((n + 1, 12 - n)) for n in range(12)], labels), {}),
        "several labels": (
            pd.DataFrame({"n": range(12), "label": ["a;b", "b", "c;a"] * 4}),
            {"task": "multilabel", "label_separator": ";"},
        ),
    }


@pytest.mark.parametrize("kind", sources())
def test_tfds_reads_the_same_values(tmp_path, kind):
    source, options = sources()[kind]
    built = sw.build(source, tmp_path, split="none", workers=1, **options)
    builder = tfds.builder_from_directory(built.path)
    rows = tfds.as_numpy(builder.as_dataset(split="train"))
    for theirs, ours in zip(rows, built.records(), strict=True):
        for feature in built.schema:
            value = np.asarray(theirs[feature.key])
            if feature.shape_key:
                value = value.reshape(theirs[feature.shape_key])
            assert value.tolist() == np.asarray(ours[feature.name]).tolist()
    assert len(list(builder.as_dataset(split="train[:5]", as_supervised=True))) == 5


def test_records_are_a_picklable_sequence(pets):
    records = pickle.loads(pickle.dumps(pets.records("train")))
    expected = pets.index.query("split == 'train'")["id"].tolist()
    assert [records[n]["source_id"].decode() for n in range(len(records))] == expected
    assert records[-1]["source_id"] == list(records)[23]["source_id"]
    with pytest.raises(IndexError):
        records[24]


@pytest.mark.parametrize("transform", [itemgetter("source_id"), lambda row: row["source_id"]])
def test_a_transform_is_applied_however_records_are_read(pets, transform):
    records = pickle.loads(pickle.dumps(pets.records("train", transform=transform)))
    expected = [row["source_id"] for row in pets.records("train")]
    assert list(records) == records[:] == [records[n] for n in range(24)] == expected


def test_a_faulty_transform_does_not_end_the_records_quietly(pets):
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(pets.records(transform=lambda row: next(iter(()))))
    with pytest.raises(sw.UsageError, match="cannot be called"):
        pets.records(transform=[len])


def test_records_check_crcs(pets, tmp_path):
    shard = shutil.copytree(pets.path, tmp_path / "copy") / "train-00000-of-00002.tfrecord"
    shard.write_bytes(shard.read_bytes().replace(b"source_id", b"source_ie", 1))
    records = sw.open(shard.parent).records()
    assert records[1]["image"].shape == (16, 16, 3)
    with pytest.raises(sw.DataError, match="record 0 at byte 0"):
        records[0]


def test_records_import_neither_tensorflow_nor_beam(pets):
    code = (
        "import sys, shardwright as sw; print(sw.open(sys.argv[1]).records()[3]['image'].shape, "
        "{'tensorflow', 'apache_beam'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code, pets.path]) == b"(16, 16, 3) set()\n"
    )


def test_grain_loads_them_in_two_processes(pets, tmp_path):
    (tmp_path / "load.py").write_text(GRAIN)
    lines = subprocess.check_output([sys.executable, tmp_path / "load.py", pets.path], timeout=120)
    expected = [f"{row['source_id'].decode()} {row['image'].sum()}" for row in pets.records()]
    assert sorted(lines.decode().splitlines()) == sorted(expected)
