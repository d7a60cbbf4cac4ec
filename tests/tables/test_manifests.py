"""Tables that list images."""

import pytest

from building import photos, put
from shardwright_transforms._errors import DataError
from tables.table_reading import read


def test_paths_in_every_spelling(tmp_path):
    rows = ["img/a.jpg", "img\\b.png", "./img/c", f"{tmp_path}/img/d.jpg", "img/e\u0301.jpg"]
    rows += ["img/gone.jpg", "", "ftp://127.0.0.1/a.jpg"]
    text = "file,label,by\n" + "".join(f"{row},k,me\n" for row in rows)
    names = ["img/a.jpg", "img/b.png", "img/c.jpeg", "img/d.jpg", "img/é.jpg"]
    put(tmp_path, {"m.csv": text.encode()} | dict.fromkeys(names, 1))
    found = read(tmp_path / "m.csv")
    assert (found["id"], found["path"]) == (names, [str(tmp_path / name) for name in names])
    assert [reason for reason, _ in found.rejects.values()] == ["missing", "no-image", "bad-path"]
    assert found.rejects["m.csv:7"][1].startswith("m.csv:7: 'img/gone.jpg' is no file")
    assert {f.name: f.role for f in found.layout.features} == {
        "image": "input",
        "source_id": "id",
        "by": "meta",
    }
    assert read(tmp_path / "m.csv", columns="by").layout.features[-1].role == "input"


def test_images_elsewhere(tmp_path):
    text = b"C:\\me\\set\\a.jpg,cat\nC:\\me\\set\\b.jpg,dog\n"
    put(tmp_path, {"lists/m.csv": text, "disk/a.jpg": 1, "disk/b.jpg": 2})
    with pytest.raises(DataError, match="--image-root"):
        read(tmp_path / "lists/m.csv")
    found = read(tmp_path / "lists/m.csv", image_root=tmp_path / "disk")
    assert (found["id"], found["label"]) == (["a.jpg", "b.jpg"], ["cat", "dog"])
    assert read(tmp_path / "lists/m.csv", source_type="table").detected["source"] == "table"


def test_labels_beside_a_train_and_an_unlabelled_test_folder(tmp_path):
    files = {"labels.csv": b"id,breed\n1,pug\n2,lab\n3,pug\n", "sample_submission.csv": b"id\n3\n"}
    files |= {"train/1.jpg": 1, "train/2.png": 2, "test/1.jpg": 3, "test/3.jpg": 4}
    found = read(put(tmp_path, files))
    assert list(zip(found["id"], found["label"], found["split"], strict=True)) == [
        ("train/1.jpg", "pug", None),
        ("train/2.png", "lab", None),
        ("test/1.jpg", None, "test"),
        ("test/3.jpg", None, "test"),
    ]
    assert (list(found.rejects), list(found.ignored)) == (
        ["labels.csv:4"],
        ["sample_submission.csv"],
    )
    added = read(tmp_path / "labels.csv", add_split={"test": tmp_path / "test"})
    assert (added["id"], added["label"]) == (found["id"], found["label"])


def test_a_table_for_each_split(tmp_path):
    files = {
        "train.csv": b"image_id,age,tags\n1,5,a b\n2,6,b\n",
        "test.csv": b"image_id,age\n1,7\n",
    }
    files |= {"train_images/1.jpg": 1, "train_images/2.jpg": 2, "test_images/1.jpg": 3}
    found = read(put(tmp_path, files | {"train_images/9.jpg": 9}), task="multilabel")
    assert found["id"] == ["test_images/1.jpg", "train_images/1.jpg", "train_images/2.jpg"]
    assert found["label"] == [None, '["a", "b"]', '["b"]']
    assert found["split"] == ["test", "train", "train"]
    assert found.values == {"source_id": found["id"], "age": [7, 5, 6]}
    assert "1 or more images are in no row" in found.warnings


def test_listed_split_folders_are_splits(tmp_path):
    text = b"path,label\ntrain/1.jpg,a\ntest/1.jpg,b\n"
    found = read(put(tmp_path, {"labels.csv": text, "train/1.jpg": 1, "test/1.jpg": 2}))
    assert (found["split"], found["label"]) == (["train", "test"], ["a", "b"])


@pytest.mark.parametrize(
    "stray",
    [
        {"notes.csv": b"a,b\n1,2\n"},
        {"cats/notes.csv": b"\xff\x00\x01" * 40},
        {"credits.csv": b"file,author\ncats/0.jpg,me\n"},
        {"metadata.csv": b"file,author\ncats/0.jpg,me\n"},
        {"predictions.csv": b"file,label\ncats/0.jpg,dog\n"},
        {"labels.csv": b"id,label\n0,cats\n1,dogs\n"},
    ],
)
def test_class_folders_with_a_stray_table_are_class_folders(tmp_path, stray):
    found = read(put(photos(tmp_path, cats=2, dogs=2), stray))
    assert found["label"] == ["cats", "cats", "dogs", "dogs"]
    assert list(found.ignored) == list(stray)


def test_a_table_beside_unrelated_pictures_is_a_table(tmp_path):
    put(tmp_path, {"t.csv": b"n,label\n1,a\n2,b\n", "holiday/1.jpg": 1, "holiday/2.jpg": 2})
    assert read(tmp_path / "t.csv").values == {"n": [1, 2]}


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (b"file,kind,age\na.jpg,cat,1\nb.jpg,dog,2\n", "Name one of 'kind', 'age' with"),
        (b"file\na.jpg\nb.jpg\n", "Add a column of labels"),
    ],
)
def test_the_image_column_is_not_offered_as_the_label(tmp_path, text, advice):
    put(tmp_path, {"m.csv": text, "a.jpg": 1, "b.jpg": 2})
    assert advice in read(tmp_path / "m.csv").warnings
