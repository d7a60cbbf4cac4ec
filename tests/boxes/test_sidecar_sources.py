"""Pascal VOC and YOLO as sources."""

import json

import pytest

import shardwright as sw
from boxes.box_sources import images, scan, voc, voc_object
from building import put
from readings.judged import advice_in

CAT = ("cat", 1, 2, 11, 22)
LINE, BOX = b"1 0.5 0.5 0.2 0.4\n", (0.4, 0.3, 0.6, 0.7)
NAMES = b"names: [cat, dog]\n"


def year(folder, **lists):
    stems = [stem for each in lists.values() for stem in each.split()]
    files = {f"ImageSets/Main/{n}.txt": t.replace(" ", "\r\n").encode() for n, t in lists.items()}
    for stem in stems:
        files |= images(f"JPEGImages/{stem}.jpg", f"SegmentationClass/{stem}.png")
        files[f"Annotations/{stem}.xml"] = voc(CAT)
    return {f"{folder}/{name}": content for name, content in files.items()}


def test_vocdevkit(tmp_path):
    files = year("VOCdevkit/VOC2007", train="a", val="b", trainval="a b", cat_test="c")
    files |= year("VOCdevkit/VOC2012", trainval="b", test="a")
    found = scan(put(tmp_path, files))
    assert {name[10:]: split for name, split in found.splits.items()} == {
        "VOC2007/JPEGImages/a.jpg": "train",
        "VOC2007/JPEGImages/b.jpg": "validation",
        "VOC2012/JPEGImages/b.jpg": "train",
        "VOC2012/JPEGImages/a.jpg": "test",
    }
    assert found.ignored["VOCdevkit/VOC2007/JPEGImages/c.jpg"] == "in no list of a split"
    assert found.ignored["VOCdevkit/VOC2007/SegmentationClass/a.png"] == "a mask"
    unlisted, masks = found.messages
    assert "1 image had an annotation but no place" in unlisted
    assert "5 images in folders of masks" in masks


@pytest.mark.parametrize(
    ("image", "xml"),
    [
        ("a.jpg", "a.xml"),
        ("images/a.b.PNG", "annotations/a.b.xml"),
        ("set/images/a.jpg", "set/annotations/xmls/a.XML"),
        ("a.jpg", "labels/a.jpg.xml"),
        ("images/wrong.jpg", "xml/renamed.xml"),
    ],
)
def test_xml_beside_or_near_its_image(tmp_path, image, xml):
    found = scan(put(tmp_path, images(image) | {xml: voc(CAT), "pom.xml": b"<project/>"}))
    assert (found.boxes, list(found.ignored), found.messages) == ({image: [CAT]}, ["pom.xml"], ())


def test_lists_of_splits_outside_imagesets(tmp_path):
    files = images("img/a b.jpg", "img/c.jpg") | {"xml/a b.xml": voc(CAT), "xml/c.xml": voc(CAT)}
    files |= {"train_list.txt": b"img/a b.jpg\n", "val2017.txt": b"./img/c.jpg ./xml/c.xml\n"}
    assert scan(put(tmp_path, files)).splits == {"img/a b.jpg": "train", "img/c.jpg": "validation"}


def test_labels_are_not_given_to_another_split(tmp_path):
    files = images("images/train/x/1.jpg", "images/train/y/2.jpg")
    found = scan(put(tmp_path, files | {"labels/train/x/1.txt": LINE, "labels/val/y/2.txt": LINE}))
    assert (list(found.rows), found.reasons) == (["images/train/x/1.jpg"], {"2": "missing"})


def test_voc_objects(tmp_path):
    part = voc_object("hand", 0, 0, 1, 1).replace("object>", "part>")
    objects = [
        voc_object(" person ", "1.5", " 2 ", "30,25", 20, more=f"<difficult>1</difficult>{part}"),
        ("dog", 1, 2, "", 4),
        ("", 1, 2, 3, 4),
    ]
    files = {"a.xml": voc(*objects, filename="b.jpg"), "b.xml": voc(size=(0, 0))}
    files |= {"c.xml": b"<annotation><object>", "gone.xml": voc(CAT), "e.xml": voc(CAT)}
    names = images("a.jpg", "b.jpg", "c.jpg", "d.jpg", "e.jpg", "e.png")
    found = scan(put(tmp_path, names | files))
    assert found.boxes == {"a.jpg": [("person", 1.5, 2, 30.25, 20)], "b.jpg": []}
    first, second = (found.rows[name]["annotation"] for name in ("a.jpg", "b.jpg"))
    assert (first["height"], first["width"], second["width"]) == (24, 32, None)
    assert first["objects"][0]["difficult"]
    assert list(found.unread) == ["a.xml: object 2", "a.xml: object 3"]
    assert found.reasons == {"c.jpg": "bad-annotation", "gone": "missing", "e": "ambiguous-image"}
    assert found.ignored.keys() == {"d.jpg", "e.jpg", "e.png"}


def yolo(pattern, **splits):
    files = {}
    for split, stems in splits.items():
        for stem in stems.split():
            files[pattern.format(kind="images", split=split) + f"/{stem}.jpg"] = b"x"
            files[pattern.format(kind="labels", split=split) + f"/{stem}.txt"] = LINE
    return files


@pytest.mark.parametrize(
    ("pattern", "more"),
    [
        ("{kind}/{split}", {"d.yaml": NAMES + b"path: ../x\ntrain: images/p\nval: [images/q]"}),
        ("{split}/{kind}", {"data.yaml": NAMES + b"train: ../p/images\nval: ../q/images\ntest:"}),
        (
            "{split}/{kind}",
            {"c.yml": b"train: /home/u/p/images\nvalid: D:\\u\\q\nnames:\n  1: dog\n  0: cat"},
        ),
        (
            "{kind}/{split}",
            {
                "d.yaml": NAMES + b"train: one.txt\nval: two.txt",
                "one.txt": b"./images/p/1.jpg\n./images/p/2.jpg\n",
                "two.txt": b"/content/set/images/q/1.jpg\n",
            },
        ),
        (
            "obj_{split}",
            {
                "obj.names": b"cat\r\ndog\r\n",
                "train.txt": b"data/obj_p/1.jpg\ndata/obj_p/2.jpg\n",
                "valid.txt": b"data/obj_q/1.jpg\n",
            },
        ),
    ],
)
def test_yolo_splits(tmp_path, pattern, more):
    put(tmp_path, yolo(pattern, p="1 2", q="1") | more)
    configs = [tmp_path / name for name in more if name.endswith("ml")]
    for found in map(scan, [tmp_path, *configs]):
        assert list(found.boxes.values()) == [[("dog", *BOX)]] * 3
        assert [found.splits[n] for n in sorted(found.rows)] == ["train", "train", "validation"]
        assert (found.layout.class_ids, found.messages) == ({"cat": 0, "dog": 1}, ())


def test_yolo_without_a_yaml_file(tmp_path):
    put(tmp_path, yolo("{split}/{kind}", train="1 2", valid="1"))
    found = scan(tmp_path)
    assert found.splits["valid/images/1.jpg"] == "validation"
    assert found.layout.class_ids == {"1": 1}
    assert "their numbers" in found.layout.warnings[0]
    assert scan(tmp_path, classes="cat,dog").boxes["valid/images/1.jpg"] == [("dog", *BOX)]

    put(tmp_path, {"train/labels/classes.txt": b"a\nb", "valid/labels/classes.txt": b"b\na"})
    found = scan(tmp_path)
    assert [found.boxes[f"{s}/images/1.jpg"][0][0] for s in ("train", "valid")] == ["b", "a"]
    assert (found.messages, found.ignored, found.rejects) == ((), {}, {})


def test_yolo_lines(tmp_path):
    lines = [
        "0 0.1 0.2 0.9 0.3 0.5 0.8",
        "1.0\t0,5 0,5 0,2 0,4",
        "",
        "1 0.5 0.5 0.2 0.4 0.93",
        "2 0.5 0.5 0.2 0.4",
        "1 0.5 0.5 0.2",
        "1 50 50 20 40",
    ]
    files = images(*(f"images/{n}.jpg" for n in "abcd")) | {"data.yaml": b"names: [no, 007]"}
    files |= {"labels/a.txt": "\r\n".join(lines).encode("utf-16"), "labels/b.txt": b""}
    files |= {"labels/d.txt": LINE, "labels/gone.txt": LINE, "labels/README.txt": b"Hello"}
    found = scan(put(tmp_path, files), instance_masks=True)
    assert found.boxes["images/a.jpg"] == [("no", 0.1, 0.2, 0.9, 0.8), *[("007", *BOX)] * 2]
    outline = found.rows["images/a.jpg"]["annotation"]["objects"][0]["outline"]
    assert json.loads(outline) == [[0.1, 0.2, 0.9, 0.3, 0.5, 0.8]]
    assert found.unread == {
        "labels/a.txt:5": "unknown-category",
        "labels/a.txt:6": "bad-line",
        "labels/a.txt:7": "bad-line",
    }
    missing = {name for name, row in found.rows.items() if row["annotation"]["missing"]}
    assert (found.boxes["images/b.jpg"], missing) == ([], {"images/c.jpg"})
    assert (found.reasons, list(found.ignored)) == (
        {"images/gone": "missing"},
        ["labels/README.txt"],
    )


def test_yolo_keypoints_are_no_polygon(tmp_path):
    files = {"a.txt": b"0 0.5 0.5 0.2 0.4 0.1 0.1", "d.yaml": NAMES + b"kpt_shape: [1, 2]"}
    assert scan(put(tmp_path, images("a.jpg") | files)).boxes == {"a.jpg": [("cat", *BOX)]}


def test_yolo_splits_that_overlap_or_have_no_labels(tmp_path):
    files = yolo("{kind}/{split}", all="1 2") | images("images/later/3.jpg")
    config = NAMES + b"train: images/all\nval: images/all\ntest: images/later"
    found = scan(put(tmp_path, files | {"d.yaml": config}))
    assert found.boxes["images/later/3.jpg"] is None
    assert sorted(map(str, found.splits.values())) == ["None", "None", "test"]
    assert "stay in train alone" in found.layout.warnings[0]

    put(tmp_path, {"d.yaml": NAMES + b"train: images/all\nval: v.txt", "v.txt": b"2.jpg\n7.jpg"})
    found = scan(tmp_path)
    assert found.splits == {"images/all/1.jpg": "train", "images/all/2.jpg": "validation"}
    assert "v.txt:2" in found.ignored
    assert any("1 image in both train and validation" in text for text in found.messages)


def test_yolo_files_that_disagree(tmp_path):
    put(tmp_path, yolo("{kind}", x="1") | {"data.yaml": NAMES, "old.yaml": b"names: [a, b]"})
    [doubt] = scan(tmp_path).layout.doubts
    results = [scan(**options) for options in advice_in(doubt, tmp_path)]
    assert [(r.layout.classes, r.messages) for r in results] == [
        (("cat", "dog"), ()),
        (("a", "b"), ()),
    ]

    (tmp_path / "old.yaml").unlink()
    [doubt] = scan(put(tmp_path, {"labels/classes.txt": b"dog\ncat\n"})).layout.doubts
    [options] = advice_in(doubt, tmp_path)
    assert scan(**options).messages == ()
    with pytest.raises(sw.DataError, match=r"data\.yaml cannot be read"):
        scan(put(tmp_path, {"data.yaml": b"names: [cat, dog"}))
