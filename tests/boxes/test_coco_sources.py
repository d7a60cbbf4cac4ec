"""COCO's JSON as a source."""

import gzip
import json
from itertools import permutations

import pytest

import shardwright as sw
from boxes.box_sources import as_json, coco, coco_document, images, scan
from building import put
from readings.judged import advice_in

CAT, DOG = (3, 1, 2, 10, 20), (7, 4, 4, 8, 8)
CAT_BOX, DOG_BOX = ("cat", 1, 2, 11, 22), ("dog", 4, 4, 12, 12)


def test_the_usual_download(tmp_path):
    captions = coco_document({"1.jpg": []}) | {"annotations": [{"image_id": 1, "caption": "a"}]}
    people = coco_document({"1.jpg": [DOG]})
    people["annotations"][0]["keypoints"] = [1, 2, 2]
    files = images("train2017/1.jpg", "train2017/2.jpg", "val2017/1.jpg", "test2017/9.jpg") | {
        "annotations/instances_train2017.json": coco({"1.jpg": [CAT, DOG], "2.jpg": []}),
        "annotations/instances_val2017.json": coco({"1.jpg": [DOG]}),
        "annotations/captions_train2017.json": as_json(captions),
        "annotations/person_keypoints_train2017.json": as_json(people),
        "annotations/stuff_val2017.json": coco({"1.jpg": [CAT]}),
    }
    found = scan(put(tmp_path, files))
    assert found.boxes == {
        "train2017/1.jpg": [CAT_BOX, DOG_BOX],
        "train2017/2.jpg": [],
        "val2017/1.jpg": [DOG_BOX],
        "test2017/9.jpg": None,
    }
    assert sorted(found.splits.values()) == ["test", "train", "train", "validation"]
    assert len(found.ignored) == 3
    assert (found.layout.class_ids, found.messages) == ({"cat": 3, "dog": 7}, ())
    assert found.rows["train2017/2.jpg"]["image_id"] == 2

    alone = scan(tmp_path / "annotations/instances_val2017.json")
    assert (alone.boxes, alone.messages) == ({"val2017/1.jpg": [DOG_BOX]}, ())
    named = scan(tmp_path / "val2017", annotations=tmp_path / "annotations/stuff_val2017.json")
    assert named.boxes == {"1.jpg": [CAT_BOX]}


@pytest.mark.parametrize("order", list(permutations(["images", "annotations", "categories"])))
def test_keys_and_annotations_are_streamed_in_any_order(tmp_path, monkeypatch, order):
    monkeypatch.setattr("shardwright_transforms._sources.boxes.coco._SMALL_BYTES", 0)
    monkeypatch.setattr("shardwright_transforms._sources.boxes.catalogue._HELD_BYTES", 0)
    document = coco_document({"a.jpg": [CAT, DOG], "b.jpg": [DOG]})
    first, second, third = document["annotations"]
    document["annotations"] = [first, third, second]
    document = {"info": {"images": [1]}} | {key: document[key] for key in order}
    found = scan(put(tmp_path, images("a.jpg", "b.jpg") | {"x.json": as_json(document)}))
    assert found.boxes == {"a.jpg": [CAT_BOX, DOG_BOX], "b.jpg": [DOG_BOX]}


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("a.json", lambda text: text.encode("utf-8-sig")),
        ("a.json", lambda text: text.encode("utf-16")),
        ("a.json.gz", lambda text: gzip.compress(text.encode())),
    ],
)
def test_encodings(tmp_path, name, pack):
    text = json.dumps(coco_document({"é.jpg": [CAT]}, {3: "猫"}), ensure_ascii=False)
    found = scan(put(tmp_path, images("e\u0301.jpg") | {name: pack(text)}))
    assert list(found.boxes.values()) == [[("猫", 1, 2, 11, 22)]]


def test_names_decide_and_a_parent_category_is_no_class(tmp_path):
    train = coco_document({"1.jpg": [(1, 0, 0, 2, 2)]}, {0: "cat", 1: "cat", 2: "dog"})
    for category, parent in zip(train["categories"], ["none", "cat", "cat"], strict=True):
        category["supercategory"] = parent
    files = images("train/1.jpg", "valid/1.jpg") | {
        "train/_annotations.coco.json": as_json(train),
        "valid/_annotations.coco.json": coco({"1.jpg": [(1, 0, 0, 4, 4)]}, {1: "dog"}),
    }
    found = scan(put(tmp_path, files))
    assert found.boxes == {
        "train/1.jpg": [("cat", 0, 0, 2, 2)],
        "valid/1.jpg": [("dog", 0, 0, 4, 4)],
    }
    assert found.layout.classes == ("cat", "dog")
    assert scan(tmp_path / "train", label_as_id=True).layout.class_ids == {"cat": 1, "dog": 2}
    with pytest.raises(sw.DataError, match="two numbers"):
        scan(tmp_path, label_as_id=True)


def test_nothing_is_lost_silently(tmp_path):
    document = coco_document({"a.jpg": [CAT, (9, 0, 0, 1, 1), (3, 1, 2)], "gone.jpg": [DOG]})
    document["annotations"].append({"image_id": 77, "category_id": 3, "bbox": [0, 0, 1, 1]})
    document["images"] += [{"id": 8}, *({"id": 5, "file_name": f"{n}.jpg"} for n in "cd")]
    names = images(*(f"images/{n}.jpg" for n in "abcd"))
    found = scan(put(tmp_path, names | {"c.json": as_json(document)}), task="detect")
    assert found.boxes == {"images/a.jpg": [CAT_BOX]}
    assert found.unread == {
        "c.json: annotation 2": "unknown-category",
        "c.json: annotation 3": "bad-annotation",
    }
    assert found.reasons == {
        "images/gone.jpg": "missing",
        "images/c.jpg": "repeated-id",
        "images/d.jpg": "repeated-id",
        "c.json: image 77": "unknown-image",
        "c.json: image 3": "bad-annotation",
    }
    assert found.ignored["images/b.jpg"] == "no annotation names it"
    assert "had no annotation" in found.layout.warnings[0]


def test_outlines_are_passed_on_and_stand_in_for_a_box(tmp_path):
    document = coco_document({"a.jpg": [(3,), (3,)]})
    outlines = [[[1, 2, 9, 3, 5, 8]], {"size": [4, 4], "counts": [5, 2, 2, 2, 5]}]
    for annotation, outline in zip(document["annotations"], outlines, strict=True):
        annotation |= {"segmentation": outline, "iscrowd": int("size" in outline), "area": 4}
    put(tmp_path, images("a.jpg") | {"a.coco.json": as_json(document)})
    found = scan(tmp_path, instance_masks=True)
    assert found.boxes == {"a.jpg": [("cat", 1, 2, 9, 8), ("cat", 1, 1, 3, 3)]}
    objects = found.rows["a.jpg"]["annotation"]["objects"]
    assert [json.loads(each["outline"]) for each in objects] == outlines
    assert [(each["crowd"], each["area"]) for each in objects] == [(False, 4), (True, 4)]
    assert scan(tmp_path).rows["a.jpg"]["annotation"]["objects"][0]["outline"] is None


@pytest.mark.parametrize(
    "written", ["a.jpg", "img/a.jpg", "./img/a.jpg", "C:\\me\\photos\\a.jpg", "../x/A.JPG", "a.png"]
)
def test_paths_of_other_computers(tmp_path, written):
    files = images("img/a.jpg", "masks/a.png") | {"ann/c.json": coco({written: [CAT]})}
    assert scan(put(tmp_path, files)).boxes == {"img/a.jpg": [CAT_BOX]}


def test_a_missing_image_is_not_taken_from_another_split(tmp_path):
    files = images("train/1.jpg", "val/1.jpg", "val/2.jpg") | {
        "train.json": coco({"1.jpg": [CAT], "2.jpg": [CAT]}),
        "val.json": coco({"1.jpg": [DOG]}),
    }
    found = scan(put(tmp_path, files))
    assert found.boxes == {"train/1.jpg": [CAT_BOX], "val/1.jpg": [DOG_BOX]}
    assert found.reasons == {"train/2.jpg": "missing"}


def test_splits_may_share_a_folder_and_have_a_file_of_both(tmp_path):
    files = images("train/1.jpg", "train/2.jpg") | {
        "train.json": coco({"1.jpg": [CAT]}),
        "val.json": coco({"2.jpg": [DOG]}),
        "all.json": coco({"1.jpg": [CAT], "2.jpg": [DOG]}),
    }
    found = scan(put(tmp_path, files))
    assert found.splits == {"train/1.jpg": "train", "train/2.jpg": "validation"}
    assert (list(found.ignored), found.messages, found.rejects) == (["all.json"], (), {})


def test_two_versions_of_the_annotations(tmp_path):
    files = {"v1.json": coco({"a.jpg": [CAT]}), "v2.json": coco({"a.jpg": [DOG]})}
    found = scan(put(tmp_path, images("a.jpg") | files))
    assert found.boxes == {"a.jpg": [CAT_BOX]}
    results = [scan(**options) for options in advice_in(found.layout.doubts[0], tmp_path)]
    assert [(each.boxes["a.jpg"], each.messages) for each in results] == [
        ([CAT_BOX], ()),
        ([DOG_BOX], ()),
    ]


def test_images_in_two_folders(tmp_path):
    put(tmp_path, images("x/day/a.jpg", "x/heat/a.jpg") | {"c.json": coco({"a.jpg": [CAT]})})
    with pytest.raises(sw.DataError, match="two folders") as stop:
        scan(tmp_path, task="detect")
    paths = [scan(**options).rows["a.jpg"]["path"] for options in advice_in(stop.value, tmp_path)]
    assert paths == [f"{tmp_path}/x/day/a.jpg", f"{tmp_path}/x/heat/a.jpg"]


def test_errors_name_the_file_and_the_fix(tmp_path):
    whole = coco({"a.jpg": [CAT]})
    for cut in (60, len(whole) - 20):
        with pytest.raises(sw.DataError, match=r"c\.json is not valid JSON.*cut off"):
            scan(put(tmp_path, images("a.jpg") | {"c.json": whole[:cut]}))
    with pytest.raises(sw.DataError, match=r"such as 'b\.jpg'.*--image-root"):
        scan(put(tmp_path, {"c.json": coco({"b.jpg": [CAT]})}))
    with pytest.raises(sw.DataError, match="does not exist"):
        scan(tmp_path, annotations=tmp_path / "d.json")
    with pytest.raises(sw.DataError, match="No boxes were found"):
        scan(tmp_path, annotations=put(tmp_path, {"d.json": b"{}"}) / "d.json")
    with pytest.raises(sw.UsageError, match="--unlabelled does not go with boxes"):
        scan(tmp_path, annotations=tmp_path / "c.json", unlabelled=True)


def test_one_file_among_many_images_is_seen(tmp_path):
    names = [f"{n}.jpg" for n in range(1500)]
    files = images(*(f"train/{name}" for name in names))
    found = scan(put(tmp_path, files | {"train/z.json": coco(dict.fromkeys(names, (CAT,)))}))
    assert list(found.boxes.values()) == [[CAT_BOX]] * 1500
