"""Lists of `path label`, and the conventions for labels in manifests and tables."""

import copy
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from building import put
from readings.judged import advice_in, judged
from shardwright_transforms._errors import DataError
from tables.table_reading import read

PETS = {"img/a.jpg": 1, "img/b c.JPG": 2, "img/d.png": 3}
IMAGES = {f"{n}.jpg": n for n in range(6)}


def lines(*rows):
    return "".join(f"{row}\n" for row in rows).encode()


def manifest(folder, header, *cells):
    rows = (f"{n}.jpg,{cell}" for n, cell in enumerate(cells))
    return put(folder, IMAGES | {"m.csv": lines(f"file,{header}", *rows)}) / "m.csv"


def labels(found):
    return {name: label for name, (_, label) in found.examples.items()}


def as_released(found, **changes):
    """What a version stored before these conventions were read."""
    detected = copy.deepcopy(found.detected)
    detected["layout"] |= changes
    del detected["layout"]["reads_placeholders"]
    return detected


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        ("img/a.jpg cat\nimg/b c.JPG dog\nimg/d.png cat", ["cat", "dog", "cat"]),
        ("img/a.jpg 0\r\nimg/b c.JPG   1 \r\n\r\nimg/d.png\t0\r\n", ["0", "1", "0"]),
        (
            'img/a.jpg sea lion\n"img/b c.JPG" "red fox"\nimg/d sheep\n',
            ["sea lion", "red fox", "sheep"],
        ),
        ('a x,\n"b c.JPG y",\nd.png x,\n', ["x", "y", "x"]),
        ("3\npath label\na.jpg x\nb c.JPG y\nd.png x\n", ["x", "y", "x"]),
    ],
)
def test_a_list_as_source(tmp_path, text, classes):
    found = judged(put(tmp_path, PETS | {"l.txt": text.encode()}) / "l.txt")
    assert labels(found) == dict(zip(PETS, classes, strict=True))
    assert (found.rejects, found.warnings, found.doubts) == ({}, (), ())


def test_bad_lines_of_a_list_are_rejects(tmp_path):
    text = lines("img/z.xyz cat", "img/a.jpg cat", "img/d.png", "img/b c.JPG dog", "no.jpg dog")
    found = read(put(tmp_path, PETS | {"l.txt": text}) / "l.txt")
    reasons = {place: reason for place, (reason, _) in found.rejects.items()}
    assert reasons == {"l.txt:1": "missing", "l.txt:3": "no-label", "l.txt:5": "missing"}
    assert read(tmp_path / "l.txt", source_type="table").detected["source"] == "table"


def test_a_list_of_attributes_whose_header_lacks_the_path(tmp_path):
    text = lines(2, "Old Tall ", "0.jpg -1  1", "1.jpg  1  1")
    path = put(tmp_path, IMAGES | {"attr.txt": text}) / "attr.txt"
    assert read(path, label_column="Old")["label"] == ["-1", "1"]
    assert read(path)["label"] == ['["Tall"]', '["Old", "Tall"]']


@pytest.mark.parametrize("where", ["", "meta/"])
def test_lists_in_a_folder_give_splits(tmp_path, where):
    lists = {
        "train.txt": lines("img/a.jpg 0", "img/b c.JPG 1"),
        "val.txt": lines("img/d.png 1"),
        "test.txt": lines("img/e.jpg"),
        "trainval.txt": lines("img/a.jpg 0", "img/b c.JPG 1", "img/d.png 1"),
        "labels.txt": lines("cat", "dog"),
    }
    put(tmp_path, PETS | {"img/e.jpg": 4} | {where + name: text for name, text in lists.items()})
    found = judged(tmp_path)
    assert found.examples == {
        "img/a.jpg": ("train", "0"),
        "img/b c.JPG": ("train", "1"),
        "img/d.png": ("validation", "1"),
        "img/e.jpg": ("test", None),
    }
    assert (found.rejects, found.doubts) == ({}, ())
    assert judged(tmp_path, previous=found.detected).examples == found.examples
    folders = judged(tmp_path, source_type="images")
    assert folders.pairs == judged(tmp_path, previous=folders.detected).pairs == {(None, "img")}


def test_class_folders_outrank_lists_unless_asked(tmp_path):
    files = {"cat/1.jpg": 1, "dog/2.jpg": 2, "train.txt": lines("cat/1.jpg 0", "dog/2.jpg 1")}
    found = judged(put(tmp_path, files))
    assert set(labels(found).values()) == {"cat", "dog"}
    assert "train.txt" in found.doubts[0]
    assert set(labels(judged(tmp_path, source_type="manifest")).values()) == {"0", "1"}


FLAT = {"train/ant/1.jpg": 1, "train/bee/2.jpg": 2}
FLAT |= {f"val/images/{n}.jpg": n for n in (1, 4, 5)}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("val/notes.txt", lines("1.jpg\tbee\t0\t7", "4.jpg\tant\t3\t9")),
        ("val_labels.csv", lines("id,size,kind", "1,3,bee", "4,3,ant", "5,1,ant", "5,1,bee")),
        ("val.txt", lines("val/images/1.jpg bee", "val/images/4.jpg ant")),
    ],
)
def test_a_label_file_for_a_flat_split(tmp_path, name, text):
    found = judged(put(tmp_path, FLAT | {name: text}))
    assert found.examples == {
        "train/ant/1.jpg": ("train", "ant"),
        "train/bee/2.jpg": ("train", "bee"),
        "val/images/1.jpg": ("validation", "bee"),
        "val/images/4.jpg": ("validation", "ant"),
    }
    assert (found.rejects, found.doubts) == ({"val/images/5.jpg": "no-label"}, ())
    assert judged(tmp_path, previous=found.detected).examples == found.examples
    before = judged(tmp_path, source_type="images")
    assert ("validation", None) in before.pairs
    assert judged(tmp_path, previous=before.detected).examples == before.examples
    (tmp_path / name).unlink()
    with pytest.raises(DataError, match="Restore it"):
        judged(tmp_path, previous=found.detected)


def test_numbered_lists_label_a_flat_split_and_train(tmp_path):
    lists = {"train.txt": lines("ant/1.jpg 0", "bee/2.jpg 1")}
    lists["val.txt"] = lines("1.jpg 1", "4.jpg 0", "5.jpg 0")
    found = judged(put(tmp_path, FLAT | lists))
    assert labels(found) == dict(zip(FLAT, "01100", strict=True))


def test_one_hot_columns_in_split_folders(tmp_path):
    text = lines("filename, tin, oak, wax", "1.jpg, 0, 1, 0", "2.jpg, 1, 0, 0")
    for split in ("train", "valid"):
        put(tmp_path / split, {"1.jpg": 1, "2.jpg": 2, "_classes.csv": text})
    found = read(tmp_path)
    assert found["label"] == ["oak", "tin"] * 2
    assert found["split"] == ["train", "train", "validation", "validation"]
    assert (found.layout.task, found.layout.classes) == ("classify", ("tin", "oak", "wax"))
    assert not found.warnings
    assert read(tmp_path, unlabelled=True).values["oak"] == [1, 0, 1, 0]


def test_a_blank_does_not_make_one_hot_columns_multilabel(tmp_path):
    found = read(manifest(tmp_path, "a,b", "1,0", ",0", "0,1"))
    assert (found["label"], list(found.rejects)) == (["a", "b"], ["m.csv:3"])


def test_one_hot_columns_among_others_are_named_in_a_recipe(tmp_path):
    path = manifest(tmp_path, "age,a,b", "31,1,0", "45,0,1", "50,1,1", "52,0,0")
    assert "[features.label]" in read(path).warnings
    found = read(path, task="classify", features={"label": {"columns": ["a", "b"]}})
    assert found["label"] == ["a", "b"]
    assert [reason for reason, _ in found.rejects.values()] == ["bad-label"] * 2


def test_blank_cells_are_absent_classes_on_request(tmp_path):
    path = manifest(tmp_path, "age,a,b", "31,1.0,", "45,,", "50,-1.0,1.0")
    options = {"task": "multilabel", "features": {"label": {"columns": ["a", "b"]}}}
    assert "--blank-as-absent" in read(path, **options).rejects["m.csv:2"][1]
    assert read(path, blank_as_absent=True, **options)["label"] == ['["a"]', "[]", '["b"]']
    path = manifest(tmp_path, "tags", "a|b", "")
    assert read(path, blank_as_absent=True, label_separator="|")["label"] == ['["a", "b"]', "[]"]


def test_lists_in_a_cell(tmp_path):
    path = manifest(tmp_path, "tags", "\"['b c', 'a']\"", "['a']", "[]")
    assert read(path)["label"] == ['["a", "b c"]', '["a"]', "[]"]
    whole = judged(path, task="classify")
    assert (labels(whole)["1.jpg"], whole.doubts) == ("['a']", ())
    kept = judged(path, previous=as_released(whole))
    assert kept.examples == whole.examples
    assert "a new build would" in kept.doubts[0]


@pytest.mark.parametrize(
    "cells", [("1|2", "1", "2"), ("1 2", "1", "2", "2 1"), ('"[1, 2]"', "[1]")]
)
def test_joined_classes_are_doubted(tmp_path, cells):
    path = manifest(tmp_path, "tags", *cells)
    several, one = (judged(**each) for each in advice_in(judged(path).doubts[0], path))
    assert (labels(several)["0.jpg"], several.doubts, one.doubts) == ('["1", "2"]', (), ())


def test_classes_with_signs_in_them_are_not_doubted(tmp_path):
    path = manifest(tmp_path, "kind", "red", "wine", "red wine", '"lynx, catamount"', "a|b")
    assert judged(path).doubts == ()


def test_captions_are_text_and_long_class_names_are_classes(tmp_path):
    captions = [f"a boat with {n} sails" for n in range(6)]
    found = read(manifest(tmp_path, "alt", *captions))
    assert (found.layout.task, found.values["alt"]) == (None, captions)
    assert read(tmp_path / "m.csv", label_column="alt")["label"] == captions
    assert read(manifest(tmp_path, "alt", *captions[:2] * 3)).layout.task == "classify"


def test_a_column_of_masks_stops(tmp_path):
    masks = [f"m/{n}.png" for n in range(3)]
    path = manifest(tmp_path, "mask", *masks)
    with pytest.raises(DataError, match="second column of images is not supported") as stop:
        judged(path)
    as_text, as_classes = (judged(**each) for each in advice_in(stop.value, path))
    assert as_text.pairs == {(None, None)}
    assert list(labels(as_classes).values()) == masks
    assert "a new build would stop" in judged(path, previous=as_released(as_classes)).doubts[0]


def test_a_split_of_placeholders_is_unlabelled(tmp_path):
    files = {"train.csv": lines("x,label", "5,0", "6,1"), "test.csv": lines("x,label", "7,-1")}
    found = read(put(tmp_path, files))
    assert found["label"] == read(tmp_path, previous=found)["label"] == [None, "0", "1"]
    assert "--classes" in found.warnings
    assert read(tmp_path, classes="-1,0,1")["label"] == ["-1", "0", "1"]
    found.detected = as_released(found)
    kept = read(tmp_path, previous=found)
    assert kept["label"] == ["-1", "0", "1"]
    assert "a new build would" in kept.layout.doubts[0]


@pytest.mark.parametrize(
    ("train", "test", "expected"),
    [
        ("a b", "? ?", [None, None]),
        ("-1 0 1", "-1", ["-1"]),
        ("1 1", "-1", ["-1"]),
        ("0 1", "-1 0", ["-1", "0"]),
    ],
)
def test_placeholders_by_a_split_column(tmp_path, train, test, expected):
    rows = [f"7,train,{v}" for v in train.split()] + [f"8,test,{v}" for v in test.split()]
    found = read(put(tmp_path, {"t.csv": lines("x,split,label", *rows)}) / "t.csv")
    assert found["label"] == [*train.split(), *expected]


def listed(folder, *rest, header=()):
    rows = (f"{n}.jpg {text}" for n, text in enumerate(rest))
    return put(folder, IMAGES | {"l.txt": lines(*header, *rows)}) / "l.txt"


@pytest.mark.parametrize("sign", [",", ";", "|", ", ", " # "])
@pytest.mark.parametrize("classes", [["cat", "sea lion", "cat"], ["0", "1", "0"]])
def test_more_after_a_label_is_doubted(tmp_path, sign, classes):
    path = listed(tmp_path, f"{classes[0]}{sign}checked", *classes[1:])
    [doubt] = judged(path).doubts
    column, several, one = (judged(**options) for options in advice_in(doubt, path))
    assert list(labels(column).values()) == classes
    assert set(json.loads(labels(several)["0.jpg"])) == {classes[0], "checked"}
    assert labels(one)["0.jpg"] == f"{classes[0]}{sign}checked"
    assert column.doubts == several.doubts == one.doubts == ()


def test_class_numbers_with_commas_are_not_taken_for_decimals_silently(tmp_path):
    path = listed(tmp_path, "1,5", "2", "3,5")
    [doubt] = judged(path).doubts
    _, several, one = (judged(**options) for options in advice_in(doubt, path))
    assert list(labels(several).values()) == ['["1", "5"]', '["2"]', '["3", "5"]']
    assert list(labels(one).values()) == ["1.5", "2", "3.5"]


@pytest.mark.parametrize("sign", [",", " "])
def test_a_header_shows_a_further_column(tmp_path, sign):
    path = listed(tmp_path, f"cat{sign}seen", f"dog{sign}new", header=[f"path label{sign}note"])
    found = read(path)
    assert (found["label"], found.values["note"]) == (["cat", "dog"], ["seen", "new"])


def test_a_tab_after_a_label_makes_a_reject(tmp_path):
    found = read(listed(tmp_path, "cat", "dog\tchecked", "dog"))
    assert (found["label"], found.rejects["l.txt:2"][0]) == (["cat", "dog"], "malformed-row")


def test_classes_that_begin_like_splits_are_no_split_column(tmp_path):
    classes = ["train station", "test tube", "train station"]
    assert read(listed(tmp_path, *classes))["label"] == classes
    path = listed(tmp_path, "cat train", "dog train", "cat test")
    found = read(path, column_names="path,label,split")
    assert (found["label"], found["split"]) == (["cat", "dog", "cat"], ["train", "train", "test"])
    assert read(path).values["column_3"] == ["train", "train", "test"]


def targets(folder, *test):
    train = lines("x,target", "1,0.5", "2,-1.5", "3,7")
    return put(
        folder, {"train.csv": train, "test.csv": lines("x,target", *(f"9,{v}" for v in test))}
    )


@pytest.mark.parametrize("test", [["-1"] * 5, ["-999.0", "-999"]])
def test_a_split_of_placeholder_targets_is_unlabelled(tmp_path, test):
    found = judged(targets(tmp_path, *test))
    assert ({label for split, label in found.pairs if split == "test"}, found.doubts) == (
        {None},
        (),
    )
    [keep] = advice_in(found.warnings, tmp_path)
    assert ("test", test[-1]) in judged(**keep).pairs
    kept = judged(tmp_path, previous=as_released(found))
    assert ("test", test[-1]) in kept.pairs
    assert "a new build would" in kept.doubts[0]


def test_placeholder_targets_in_parquet(tmp_path):
    table = {"x": [1, 2, 3, 4], "split": ["train"] * 2 + ["test"] * 2, "y": [0.5, 2, -1, -1]}
    pq.write_table(pa.table(table), tmp_path / "t.parquet")
    assert ("test", None) in judged(tmp_path / "t.parquet", label_column="y").pairs


def test_a_constant_target_is_doubted_but_a_lone_one_is_not(tmp_path):
    found = judged(targets(tmp_path, "-1"))
    assert (("test", "-1") in found.pairs, found.doubts) == (True, ())
    [doubt] = judged(targets(tmp_path, *["0"] * 5)).doubts
    assert "5 examples of test have the same target" in doubt
    emptied = judged(targets(tmp_path, *[""] * 5))
    assert (("test", None) in emptied.pairs, emptied.doubts) == (True, ())
    x, y = np.arange(5), np.arange(5) / 2
    np.savez(tmp_path / "a.npz", x_train=x, y_train=y, x_test=x + 5, y_test=y * 0 - 1)
    assert judged(tmp_path / "a.npz").doubts == (doubt,)
