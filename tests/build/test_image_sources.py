"""How images are found and labelled."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shardwright as sw
from building import manifest_of, photos, picture, put, rejects_of, sizes_of
from shardwright_transforms._model.recipe import Recipe
from shardwright_transforms._sources import open_source


def found(tmp_path, names, path="", **options):
    """(split, label) or the reject's reason, by id. It runs the source alone."""
    put(tmp_path, dict.fromkeys(names, b"x"))
    source = open_source(Recipe(source=str(tmp_path / path), **options))
    surveys = [source.survey(c) for start in source.starts() for c in source.chunks(start)]
    evidence = surveys[0].evidence
    for survey in surveys[1:]:
        evidence = source.merge(evidence, survey.evidence)
    layout = source.resolve(evidence)
    blocks = [block for each in surveys for block in source.read(each.chunk, layout)]
    rows = [row for block in blocks for row in block.table.to_pylist()]
    return {row["id"]: row["reason"] or (row["split"], row["label"]) for row in rows}


LAYOUTS = {
    "nested class folders": {
        "a/1.jpg": (None, "a"),
        "b/x/y/2.JPG": (None, "b"),
        "3.jpg": "no-label",
    },
    "an unpacked archive": {"all/a/1.jpg": (None, "a"), "all/b/2.jpg": (None, "b")},
    "split folders": {
        "Train/a/1.jpg": ("train", "a"),
        "valid/b/2.jpg": ("validation", "b"),
        "3.jpg": "no-split",
    },
    "an unlabelled test": {"train/a/1.jpg": ("train", "a"), "test/img_2.jpg": ("test", None)},
    "a test in a dummy class": {"train/a/1.jpg": ("train", "a"), "test/test/2.jpg": ("test", None)},
    "names": {"dis_001.jpg": (None, "dis"), "undis_002.jpg": (None, "undis")},
    "names with dots": {
        "train/cat.12.jpg": ("train", "cat"),
        "train/dog.1.jpg": ("train", "dog"),
        "test/1.jpg": ("test", None),
    },
    "names of two words": {"great_dane_1.jpg": (None, "great_dane"), "pug_2.jpg": (None, "pug")},
    "camera names": {"IMG_0001.jpg": (None, None), "DSC_0002.jpg": (None, None)},
    "the vehicle": {"train/1.jpg": (None, "train"), "bus/2.jpg": (None, "bus")},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_are_detected(tmp_path, layout):
    assert found(tmp_path, LAYOUTS[layout]) == LAYOUTS[layout]


def test_folders_that_could_be_splits_or_classes_are_not_guessed_at(tmp_path):
    names = ["train/a/1.jpg", "test/a/2.jpg", "extra/3.jpg"]
    with pytest.raises(sw.DataError, match="could be splits or classes"):
        found(tmp_path, names)
    labels = found(tmp_path, names, label_pattern="^([^/]+)/")
    assert labels["train/a/1.jpg"] == (None, "train")


def test_patterns_globs_and_single_files(tmp_path):
    names = ["a/7-x.jpg", "a/y.jpg", "b/9-z.png"]
    assert found(tmp_path, names, label_pattern=r"^(\d)-") == {
        "a/7-x.jpg": (None, "7"),
        "a/y.jpg": "no-label",
        "b/9-z.png": (None, "9"),
    }
    assert found(tmp_path, names, "*/*-?.*") == {"a/7-x.jpg": (None, "a"), "b/9-z.png": (None, "b")}
    assert found(tmp_path, names, "a/y.jpg", label_value=3) == {"y.jpg": (None, "3")}


def test_clutter_is_ignored_and_bad_files_are_rejected_by_name(tmp_path):
    source = photos(tmp_path / "in", **{"1": 4, "2": 4, "10": 4})
    clutter = [".DS_Store", "1/._0.jpg", "__MACOSX/1/a.jpg", ".ipynb_checkpoints/a.jpg"]
    put(source, dict.fromkeys([*clutter, "2/Thumbs.db", "LICENSE.txt"], b"x"))
    bad = {"1/cut.jpg": picture(50)[:-40], "1/empty.jpg": b"", "2/page.jpg": b"<html>404"}
    put(source, bad | {"2/png.jpg": picture(51, "PNG"), "10/no-ending": 52, "=1+1.jpg": 53})
    put(source, {os.fsdecode(b"1/\xff.jpg"): 54})
    built = sw.build(source, source / "out", max_rejects=5)
    assert built.classes == ["1", "2", "10"]
    assert rejects_of(built) == {
        "1/\\xff.jpg": "bad-name",
        "1/cut.jpg": "truncated",
        "1/empty.jpg": "empty",
        "2/page.jpg": "not-an-image",
        "=1+1.jpg": "no-label",
    }
    counts = manifest_of(built)["counts"]
    assert counts == {"inputs": 19, "written": 14, "rejected": 5, "ignored": 7}
    assert "'=1+1.jpg" in pd.read_csv(Path(built.path, "rejects.csv"))["id"].tolist()
    assert sw.refresh(source / "out").version == 1  # the dataset is not its own input
    assert (source / "1/0.jpg").read_bytes() in b"".join(
        path.read_bytes() for path in Path(built.path).glob("*.tfrecord")
    )


def test_an_added_split_may_be_unlabelled(tmp_path):
    extra = put(tmp_path / "more", {"a.jpg": 100, "b.jpg": 101})
    source = photos(tmp_path / "in", cat=10, dog=10)
    built = sw.build(source, tmp_path / "out", size=8, add_split={"test": extra})
    assert sizes_of(built) == {"train": 18, "validation": 2, "test": 2}
    assert not built.splits["test"].labelled
    assert sorted(row["source_id"] for row in built.records("test")) == [
        b"test/a.jpg",
        b"test/b.jpg",
    ]
    assert next(iter(sw.load(built, "test", batch_size=2))).shape == (2, 8, 8, 3)


def test_a_given_class_list_is_closed_and_keeps_its_order(tmp_path):
    (tmp_path / "classes.txt").write_text("dog\r\ncat\r\n\r\nemu\r\n")
    source = photos(tmp_path / "in", cat=10, dog=10, fox=1)
    built = sw.build(source, tmp_path / "out", classes=tmp_path / "classes.txt", one_hot=False)
    assert built.classes == ["dog", "cat", "emu"]
    assert rejects_of(built) == {"fox/20.jpg": "unknown-class"}
    assert "label_one_hot" not in built.schema


def test_labels_in_names_can_be_numbers_or_sets(tmp_path):
    source = put(tmp_path / "in", {"a+b_1.5.jpg": 1, "b_20.jpg": 2})
    options = {"split": "none", "shuffle": False, "size": 8}
    ages = sw.build(source, tmp_path / "a", label_pattern=r"_(.*)\.jpg", task="regress", **options)
    assert [row["label"] for row in ages.records()] == [1.5, 20]
    tags = sw.build(source, tmp_path / "b", label_pattern="(.*)_", task="multilabel", **options)
    assert np.array_equal(
        next(iter(sw.load(tags, batch_size=2, shuffle=False)))[1], [[1, 1], [0, 1]]
    )
