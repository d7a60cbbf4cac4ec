"""Parquet images and TFRecords as a split beside class folders."""

import pytest

import shardwright as sw
from building import photos, picture, sizes_of
from containers import test_parquet_images as parquet
from containers import test_records_as_source as records
from readings.judged import judged
from shardwright_transforms import _storage as storage

NAMES = ["dog", "cat"]


def as_parquet(folder, labels):
    return parquet.write(folder / "more.parquet", labels, 50, NAMES)


def as_records(folder, labels):
    rows = [
        {"image/encoded": picture(n), "image/class/label": k, "image/class/text": NAMES[k].encode()}
        for n, k in enumerate(labels, 50)
    ]
    return records.write(folder / "more.tfrecord", rows)


@pytest.mark.parametrize("write", [as_parquet, as_records])
def test_the_added_images_have_their_classes(tmp_path, write):
    source, added = photos(tmp_path / "in", cat=2, dog=2), {"test": write(tmp_path, [0, 1, 1])}
    found = judged(source, add_split=added)
    held = {storage.read(found.paths[n]): c for n, (s, c) in found.examples.items() if s == "test"}
    assert held == {picture(50): "dog", picture(51): "cat", picture(52): "cat"}
    assert (found.rejects, found.doubts) == ({}, ())
    assert judged(source, found.detected, add_split=added).examples == found.examples


def test_records_without_images_are_refused_and_a_text_label_is_pointed_out(tmp_path):
    source, path = photos(tmp_path / "in", cat=2, dog=2), tmp_path / "a.tfrecord"
    with pytest.raises(sw.DataError, match="--add-split test has 0"):
        judged(source, add_split={"test": records.write(path, [{"x": 1, "label": 0}])})
    added = {"test": records.write(path, [{"image": picture(9), "label": b"cat"}])}
    assert "'label' with --label-column" in judged(source, add_split=added).warnings[0]
    assert ("test", "cat") in judged(source, add_split=added, label_column="label").pairs


@pytest.mark.slow
def test_both_are_built_and_refreshed(tmp_path):
    added = {"validation": as_parquet(tmp_path, [0, 1]), "test": as_records(tmp_path, [1, 0, 1])}
    source = photos(tmp_path / "in", cat=2, dog=2)
    first = sw.build(source, tmp_path / "out", add_split=added, size=8, shuffle=False, workers=1)
    assert sizes_of(first) == {"train": 4, "validation": 2, "test": 3}
    assert [int(row["label"]) for row in first.records("test")] == [0, 1, 0]
    as_parquet(tmp_path, [0, 1, 0])
    sw.refresh(tmp_path / "out", workers=1)
    changes = sw.versions(tmp_path / "out")[-1]["changes"]
    assert (changes["added"], changes["unchanged"]) == (1, 9)
