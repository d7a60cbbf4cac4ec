"""Correcting rows and classes in a refresh, and what one bad file does to it."""

import json
from collections import Counter

import numpy as np
import pytest

import shardwright as sw
from building import photos, put, splits_by_id
from masks.mask_samples import ids_of, saved
from shardwright_transforms._model.recipe import Recipe
from shardwright_transforms._model.recipe.merging import merged
from shardwright_transforms._model.references import References
from shardwright_transforms._model.renaming import with_renamed_classes
from shardwright_transforms._splitting.guards import too_many_rejects


def records(dataset):
    return [record for split in dataset.splits for record in dataset.records(split)]


def said(dataset, text):
    return any(text in each for each in dataset.warnings)


@pytest.mark.parametrize(
    ("limit", "bad", "new", "stops"),
    [("5%", 1, 3, False), ("5%", 1, 1, True), ("5%", 2, 5, True), ("0%", 1, 50, True)],
)
def test_one_bad_file_among_a_few_is_a_reject(limit, bad, new, stops):
    assert bool(too_many_rejects(limit, Counter(corrupt=bad), new, "new ", True)) == stops


def test_a_renamed_class_goes_by_its_new_name():
    stored = Recipe(rename_class="cta=cat")
    assert merged(stored, None, {"rename_class": ["cat=puss"]}).rename_class == {
        "cta": "puss",
        "cat": "puss",
    }
    with pytest.raises(sw.UsageError, match="both an old and a new name"):
        merged(stored, None, {"rename_class": "a=b,b=a"})


def test_several_labels_are_merged():
    rows = References.of(3, label=['["a", "b"]', "[]", None])
    rows, met = with_renamed_classes(rows, {"a": "b", "x": "y"}, "multilabel")
    assert (rows.label.to_pylist(), met) == (['["b"]', "[]", None], {"a"})


def test_a_later_file_corrects_rows_and_a_typo_is_merged(tmp_path):
    lines = [f"{n},{n},{['cat', 'cta', 'dog'][n % 3]}" for n in range(30)]
    source = put(tmp_path / "in", {"day-2.csv": "\n".join(["id,x,label", *lines]).encode()})
    out = tmp_path / "out"
    sw.build(source, out, id_column="id", classes="cat,cta,dog", one_hot=False)
    before = splits_by_id(out)
    put(source, {"day-10.csv": b"id,x,label\n0,900,cat\n1,901,cta\n2,902,dog\n"})
    dataset = sw.refresh(out, repeated_ids="last", rename_class={"cta": "cat"})
    assert (dataset.classes, splits_by_id(out)) == (["cat", "cta", "dog"], before)
    assert said(dataset, "left 'cta' empty")
    dataset = sw.refresh(out, drop_empty_classes=True)
    assert said(dataset, "Class ids changed: 'dog' from 2 to 1.")
    right = {n + 900 * (n < 3): int(n % 3 == 2) for n in range(30)}
    assert {int(each["x"]): int(each["label"]) for each in records(dataset)} == right
    assert sw.refresh(out).version == dataset.version


def test_reused_images_get_their_new_ids(tmp_path):
    source, out = photos(tmp_path / "in", a=1, cat=6, dgo=6), tmp_path / "out"
    sw.build(source, out, size=8, one_hot=False)
    (source / "a/0.jpg").unlink()
    put(source, {"cat/bad.jpg": b"<html>", "cat/good.jpg": 50})
    dataset = sw.refresh(out, rename_class="dgo=dog", drop_empty_classes=True)
    assert dataset.classes == ["cat", "dog"]
    assert Counter(int(each["label"]) for each in records(dataset)) == {0: 7, 1: 6}


@pytest.mark.slow
def test_a_rename_of_no_class_is_refused(tmp_path):
    with pytest.raises(sw.DataError, match=r"names 'dgo'.*Did you mean 'dog'"):
        sw.build(photos(tmp_path / "in", cat=3, dog=3), tmp_path / "out", rename_class="dgo=cat")


@pytest.mark.slow
def test_the_classes_of_masks_are_merged_and_dropped(tmp_path):
    files = {f"images/{n}.jpg": n for n in range(9)}
    files |= {f"masks/{n}.png": saved(ids_of(n, 4)) for n in range(9)}
    source, out = put(tmp_path / "in", files), tmp_path / "out"
    sw.build(source, out, mask_values="0=background,1=cat,2=cta,3=dog", split="none")
    dataset = sw.refresh(out, rename_class="cta=cat")
    assert Counter(int(np.max(each["mask"])) for each in records(dataset)) == {1: 6, 3: 3}
    dataset = sw.refresh(out, drop_empty_classes=True)
    assert dataset.classes == ["background", "cat", "dog"]
    assert Counter(int(np.max(each["mask"])) for each in records(dataset)) == {1: 6, 2: 3}
    assert sw.refresh(out).version == dataset.version


@pytest.mark.slow
def test_the_classes_of_boxes_are_merged_and_dropped(tmp_path):
    coco = {
        "images": [{"id": n, "file_name": f"{n}.jpg", "height": 24, "width": 32} for n in range(9)],
        "categories": [{"id": n, "name": name} for n, name in enumerate(["cat", "cta", "dog"], 1)],
        "annotations": [
            {"id": n, "image_id": n, "category_id": 1 + n % 3, "bbox": [2, 2, 9, 9]}
            for n in range(9)
        ],
    }
    files = {f"{n}.jpg": n for n in range(9)} | {"annotations.json": json.dumps(coco).encode()}
    source, out = put(tmp_path / "in", files), tmp_path / "out"
    sw.build(source, out, split="none")
    dataset = sw.refresh(out, rename_class="cta=cat", drop_empty_classes=True)
    assert dataset.classes == ["background", "cat", "dog"]
    assert Counter(int(each["labels"][0]) for each in records(dataset)) == {1: 6, 2: 3}
    assert sw.refresh(out).version == dataset.version


@sw.step
def by_parity(row):
    return row | {"label": ["even", "od"][int(row["x"]) % 2]}


@pytest.mark.slow
def test_labels_from_steps_are_renamed(tmp_path):
    source = put(tmp_path / "in", {"a.csv": "\n".join(["x", *map(str, range(10))]).encode()})
    sw.build(source, tmp_path / "out", steps=[by_parity], one_hot=False)
    dataset = sw.refresh(tmp_path / "out", steps=[by_parity], rename_class="od=a")
    assert dataset.classes == ["even", "a"]
    assert all(each["label"] == each["x"] % 2 for each in records(dataset))
