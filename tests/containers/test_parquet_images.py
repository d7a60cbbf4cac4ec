"""Parquet files as Hugging Face writes them: images in cells, and class names in the schema."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardwright as sw
from building import picture
from shardwright_transforms import _storage as storage
from shardwright_transforms._sources.memory import save_source
from tables.table_reading import read

NAMES = ["zebra", "ant", "moth"]  # not in the alphabet's order


def features(names=NAMES, label="label"):
    return {"image": {"_type": "Image"}, label: {"names": names, "_type": "ClassLabel"}}


def write(path, labels, start=0, names=NAMES, label="label", **more):
    images = [{"bytes": picture(start + n), "path": None} for n in range(len(labels))]
    about = {"huggingface": json.dumps({"info": {"features": features(names, label)}})}
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"image": images, label: labels, **more}, metadata=about), path)
    return path


def test_images_class_ids_and_splits_carry_over(tmp_path):
    write(tmp_path / "src/data/train-00000-of-00001.parquet", [0, 1, 1, 0])
    write(tmp_path / "src/data/test-00000-of-00001.parquet", [-1, -1], 10)
    dataset = sw.build(tmp_path / "src", tmp_path / "out", shuffle=False, workers=1)
    assert list(dataset.classes) == NAMES
    assert not dataset.splits["test"].labelled
    train = list(dataset.records("train"))
    assert [int(row["label"]) for row in train] == [0, 1, 1, 0]
    assert np.shape(train[0]["image"]) == (24, 32, 3)


def test_each_file_names_its_own_ids(tmp_path):
    write(tmp_path / "a.parquet", [0, 1], label="species")
    write(tmp_path / "b.parquet", [0, 1], 2, ["ant", "zebra"], "species")
    assert read(tmp_path)["label"] == ["zebra", "ant", "ant", "zebra"]


def test_classes_with_one_name_stay_apart(tmp_path):
    path = write(tmp_path / "a.parquet", [0, 1, 2], names=["crane", "owl", "crane"])
    assert read(path)["label"] == ["crane (0)", "owl", "crane (2)"]


def test_an_id_without_a_name_stops_and_the_advice_works(tmp_path):
    path = write(tmp_path / "a.parquet", [0, 7])
    with pytest.raises(sw.DataError, match=r"class id 7.*--label-as-id"):
        read(path)
    assert read(path, label_as_id=True)["label"] == ["0", "7"]


def test_a_file_name_is_not_the_label(tmp_path):
    images = [{"bytes": picture(n), "path": f"{n}.jpg"} for n in range(3)]
    pq.write_table(pa.table({"photo": images}), tmp_path / "a.parquet")
    for options in ({}, {"image_column": "photo"}):
        layout = read(tmp_path / "a.parquet", **options).layout
        assert (layout.files, layout.task) == (("photo",), None)


def test_the_plain_table_is_still_to_be_had_and_a_refresh_keeps_it(tmp_path):
    path = write(tmp_path / "a.parquet", [0, 1])
    plain = read(path, source_type="table")
    assert plain.dtypes["image.bytes"] == "string"
    again = read(path, plain)
    assert (again.dtypes, again["label"]) == (plain.dtypes, ["0", "1"])
    assert "--source-type table" in again.layout.doubts[0]
    assert not read(path, plain, source_type="table").layout.doubts


class Dataset:
    """The part of `datasets.Dataset` that a build uses."""

    class Features:
        to_dict = staticmethod(features)

    features = Features()

    def __init__(self, table):
        self.table = table

    def with_format(self, name):
        assert name == "arrow"
        return self

    def iter(self, batch_size):
        return (pa.table(batch) for batch in self.table.to_batches(batch_size))


def test_a_dataset_object_that_holds_only_paths(tmp_path):
    (tmp_path / "0.jpg").write_bytes(picture(0))
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    images = pa.array([{"path": str(tmp_path / "0.jpg")}, {"bytes": picture(1)}], kind)
    dataset = Dataset(pa.table({"image": images, "label": [2, 0]}))
    (tmp_path / "saved").mkdir()
    saved = save_source({"train": dataset, "test": dataset}, sw.Recipe(), str(tmp_path / "saved"))
    found = read(saved["source"])
    assert found["split"] == ["test", "test", "train", "train"]
    assert found["label"] == ["moth", "zebra"] * 2
    assert found["size"] == [len(picture(0)), len(picture(1))] * 2


def test_references_carry_paths_and_not_the_images(tmp_path):
    rows = read(write(tmp_path / "a.parquet", [0, 1])).references
    paths = [value for row in rows for value in row.values() if "::@" in str(value)]
    assert list(map(storage.read, paths)) == [picture(0), picture(1)]
    assert not any(picture(0) in row.values() for row in rows)
