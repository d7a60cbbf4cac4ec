"""Splits under their everyday names, in columns and in the names of files."""

import numpy as np
import pytest

from shardwright_transforms._model.recipe.amounts import everyday_splits
from tables.table_reading import read


@pytest.mark.parametrize(
    "names",
    [
        ("training_set", "test_set"),
        ("train2017", "test2017"),
        ("seg_train", "seg_test"),
        ("Train Data", "Test Data"),
        ("TrainSet", "testset"),
        ("train", "test1"),
        ("asl_alphabet_train", "asl_alphabet_test"),
        ("1-TRAINING", "2-TESTING"),
    ],
)
def test_names_that_differ_in_the_split_are_splits(names):
    assert everyday_splits([*names, "extra"]) == dict(zip(names, ["train", "test"], strict=True))


@pytest.mark.parametrize(
    "names",
    [
        ("train station", "test tube", "validator"),
        ("bullet_train", "freight_train"),
        ("dev1", "dev2"),
        ("contest", "trainer", "valley"),
        ("trainA", "trainB", "testA", "testB"),
        ("train2017", "val2014", "val2017"),
    ],
)
def test_other_names_are_not(names):
    assert everyday_splits(names) == {}


def test_a_split_column_is_found_by_such_values(tmp_path):
    (tmp_path / "t.csv").write_text("x,label,set\n1,a,training_set\n2,b,Test Data\n")
    assert read(tmp_path / "t.csv")["split"] == ["train", "test"]
    assert read(tmp_path / "t.csv", split_column="set")["split"] == ["training_set", "test"]


def test_table_files_are_split_by_such_names(tmp_path):
    for name in ("TrainSet", "testset"):
        (tmp_path / f"{name}.csv").write_text("x,label\n1,a\n")
    assert read(tmp_path)["split"] == ["train", "test"]


@pytest.mark.parametrize("name", ["{}set.npz", "seg_{}/all.npz"])
def test_array_files_are_too_unless_the_dataset_is_older(tmp_path, name):
    for split, count in (("train", 3), ("test", 2)):
        path = tmp_path / name.format(split)
        path.parent.mkdir(exist_ok=True)
        np.savez(path, x=np.random.default_rng(count).random((count, 2)), y=np.arange(count))
    found = read(tmp_path)
    assert sorted(found["split"]) == ["test"] * 2 + ["train"] * 3
    del found.detected["layout"]["everyday_splits"]
    kept = read(tmp_path, previous=found)
    assert kept["split"] == [None] * 5
    assert "a new build would take" in kept.layout.doubts[0]


def test_a_refresh_keeps_a_split_column_that_was_a_feature(tmp_path):
    (tmp_path / "t.csv").write_text("x,label,set\n1,a,one\n2,b,two\n")
    first = read(tmp_path / "t.csv")
    (tmp_path / "t.csv").write_text("x,label,set\n1,a,training_set\n2,b,test_set\n")
    kept = read(tmp_path / "t.csv", previous=first)
    assert kept["split"] == [None, None]
    assert "a new build would split by the column 'set'" in kept.layout.doubts[0]
