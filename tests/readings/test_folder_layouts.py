"""Folder layouts that are read without options, and without a doubt."""

from unicodedata import normalize

import pytest

import shardwright as sw
from building import put
from readings.judged import judged

KINDS = ("cat", "dog")
BOTH = {(split, kind) for split in ("train", "test") for kind in KINDS}


def lay(folder, *places):
    return put(folder, {f"{p}/{n}.jpg": b"x" for p in places for n in range(3)})


def classes_in(*places):
    return [f"{place}/{kind}" for place in places for kind in KINDS]


@pytest.mark.parametrize(
    "places",
    [
        ("training_set", "test_set"),
        ("Train Data", "Test Data"),
        ("all/images/train2017", "all/images/test2017"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("train/train", "test/test"),
        ("a/b/c/train/images/x", "a/b/c/test"),
        ("dev/train", "dev/test"),
    ],
)
def test_split_folders_and_wrappers(tmp_path, places):
    found = judged(lay(tmp_path, *classes_in(*places)))
    assert (found.pairs, found.rejects, found.doubts, found.warnings) == (BOTH, {}, (), ())


@pytest.mark.parametrize(
    "classes",
    [
        ("train station", "test tube", "validator"),
        ("cat", "dog"),
        ("a", "b"),
        ("00000", "00001"),
        ("photo", "painting"),
    ],
)
def test_classes_stay_classes(tmp_path, classes):
    found = judged(lay(tmp_path, *classes))
    assert (found.pairs, found.doubts) == ({(None, name) for name in classes}, ())


def test_a_class_that_is_alone_in_its_split_is_no_wrapper(tmp_path):
    lay(tmp_path, "train/good/day1", "train/good/day2", "test/good", "test/bad")
    assert judged(tmp_path).pairs == {("train", "good"), ("test", "good"), ("test", "bad")}


def test_a_third_folder_with_the_same_affix_is_a_split(tmp_path):
    lay(tmp_path, *classes_in("seg_train", "seg_test"), "seg_pred/seg_pred")
    assert judged(tmp_path).pairs == BOTH | {("pred", None)}


def test_letter_folders_are_passed_over(tmp_path):
    found = judged(lay(tmp_path, "a/ant", "a/ape", "b/bee"))
    assert (found.pairs, found.doubts) == ({(None, "ant"), (None, "ape"), (None, "bee")}, ())


def test_a_stray_image_does_not_make_a_wrapper_a_class(tmp_path):
    put(lay(tmp_path, *classes_in("set/train", "set/test")), {"cover.png": b"x"})
    found = judged(tmp_path)
    assert (found.pairs, found.rejects) == (BOTH, {"cover.png": "no-label"})


def test_an_added_split_may_be_doubled(tmp_path):
    lay(tmp_path, *classes_in("train/train", "test/test"))
    assert judged(tmp_path / "train", add_split={"test": tmp_path / "test"}).pairs == BOTH


def test_both_spellings_of_an_accent_are_one_class(tmp_path):
    composed, decomposed = "pâté", normalize("NFD", "pâté")
    lay(tmp_path, f"train/{composed}", "train/pie", f"test/{decomposed}")
    assert judged(tmp_path).examples[f"test/{decomposed}/0.jpg"] == ("test", composed)
    assert ("train", decomposed) in judged(tmp_path, classes=[decomposed, "pie"]).pairs
    apart = judged(tmp_path, classes=[composed, decomposed, "pie"]).pairs
    assert {("train", composed), ("test", decomposed)} < apart


def test_options_give_the_other_readings(tmp_path):
    lay(tmp_path, *classes_in("training_set", "test_set"))
    by_top = judged(tmp_path, label_pattern="^([^/]+)/")
    assert by_top.pairs == {(None, "training_set"), (None, "test_set")}
    assert judged(tmp_path, unlabelled=True, split="train=rest,test=2").pairs == {(None, None)}
    assert judged(tmp_path, label_pattern="([^/]+)/[^/]+$").pairs == BOTH


def test_a_refresh_keeps_an_older_reading_and_says_so(tmp_path):
    lay(tmp_path, *classes_in("training_set", "test_set"))
    root = {"top": [], "split": False, "labels": {"": "folders"}}
    stored = {"source": "images", "layout": {"roots": {"": root}}}
    found = judged(tmp_path, stored)
    assert found.pairs == {(None, "training_set"), (None, "test_set")}
    assert "a new build would find images in class folders in training_set/" in found.doubts[0]
    assert found.detected == stored


def test_a_refresh_takes_a_new_split_folder(tmp_path):
    first = judged(lay(tmp_path, *classes_in("training_set/x", "test_set/x")))
    found = judged(lay(tmp_path, "val_set/x/cat"), first.detected)
    assert (found.pairs, found.doubts) == (BOTH | {("validation", "cat")}, ())


@pytest.mark.parametrize("added", ["val/labels.csv", "val"])
def test_a_manifest_is_added_to_class_folders(tmp_path, added):
    lay(tmp_path, *classes_in("train"), "val")
    (tmp_path / "val/labels.csv").write_text(
        "file,label,by\n0.jpg,dog,me\n1.jpg,cat,me\n9.jpg,cat,"
    )
    options = {"add_split": {"val": tmp_path / added}}
    found = judged(tmp_path / "train", **options)
    assert found.examples["validation/0.jpg"] == ("validation", "dog")
    assert found.paths["validation/1.jpg"] == str(tmp_path / "val/1.jpg")
    assert found.rejects == {"validation/9.jpg": "missing"}
    assert "Only validation has 'by'" in found.warnings[-1]
    assert judged(tmp_path / "train", found.detected, **options).examples == found.examples


def test_class_folders_are_added_to_a_manifest(tmp_path):
    lay(tmp_path, *classes_in("test"), "train")
    (tmp_path / "train/labels.csv").write_text("file,label\n0.jpg,dog\n1.jpg,cat\n2.jpg,cat\n")
    found = judged(tmp_path / "train/labels.csv", add_split={"test": tmp_path / "test"})
    assert found.pairs == {(split, kind) for split in (None, "test") for kind in KINDS}


def test_an_added_manifest_gives_regression_targets(tmp_path):
    lay(tmp_path, "train/1.5", "train/2.5", "val")
    (tmp_path / "val/ages.csv").write_text("file,age\n0.jpg,3.25\n1.jpg,4\n")
    found = judged(tmp_path / "train", task="regress", add_split={"val": tmp_path / "val/ages.csv"})
    assert {label for _, label in found.pairs} == {"1.5", "2.5", "3.25", "4.0"}


def test_a_source_with_other_features_cannot_be_added(tmp_path):
    lay(tmp_path, *classes_in("train"))
    (tmp_path / "t.csv").write_text("x,label\n1.5,cat\n2.5,dog\n")
    with pytest.raises(sw.DataError, match="a table or arrays with other features"):
        judged(tmp_path / "train", add_split={"test": tmp_path / "t.csv"})
    with pytest.raises(sw.DataError, match="holds no table"):
        judged(tmp_path / "t.csv", add_split={"test": tmp_path / "train"})
