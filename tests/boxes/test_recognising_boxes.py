"""What is taken for boxes and what is not, wherever it lies."""

from pathlib import Path

import pytest

import shardwright as sw
from archives.packing import pack
from boxes.box_sources import coco, images, scan, voc
from building import manifest_of, put, rejects_of, sizes_of
from readings.judged import advice_in, judged

CAT = ("cat", 1, 2, 11, 22)
HEADER = b"file,class,xmin,ymin,xmax,ymax\n"
SOURCES = {
    "coco": {"annotations/all.json": coco({"a.jpg": [(3, 1, 2, 10, 20)]})},
    "voc": {"annotations/a.xml": voc(CAT)},
    "yolo": {"labels/a.txt": b"0 0.5 0.5 1 1", "labels/classes.txt": b"cat"},
    "table": {"annotations/boxes.csv": HEADER + b"a.jpg,cat,1,2,11,22\n"},
}
IMAGE = images("images/a.jpg")


def classes_in(found):
    return {name: [box[0] for box in boxes] for name, boxes in found.boxes.items()}


@pytest.mark.parametrize("format", SOURCES)
def test_archives_and_annotations_elsewhere(tmp_path, format):
    files = {f"set/{name}": content for name, content in (IMAGE | SOURCES[format]).items()}
    for name in ("set.zip", "set.tar.gz"):
        assert classes_in(scan(pack(tmp_path / name, files))) == {"images/a.jpg": ["cat"]}
    photos = put(tmp_path / "photos", images("a.jpg"))
    for place in (put(tmp_path / "b", SOURCES[format]), pack(tmp_path / "b.zip", SOURCES[format])):
        assert classes_in(scan(photos, annotations=place)) == {"a.jpg": ["cat"]}


def test_the_archives_that_coco_comes_in(tmp_path):
    for split in ("train", "val"):
        pack(tmp_path / f"{split}2017.zip", images(f"{split}2017/1.jpg"))
    files = {
        f"annotations/instances_{split}2017.json": coco({"1.jpg": [(number, 1, 2, 3, 4)]})
        for split, number in (("train", 3), ("val", 7))
    }
    pack(tmp_path / "annotations_trainval2017.zip", files)
    found = scan(tmp_path)
    assert {found.splits[name]: names for name, names in classes_in(found).items()} == {
        "train": ["cat"],
        "validation": ["dog"],
    }


@pytest.mark.parametrize("format", SOURCES)
def test_the_earlier_readings_are_still_to_be_had(tmp_path, format):
    put(tmp_path, IMAGE | SOURCES[format] | images("images/b.jpg"))
    put(tmp_path, {"labels/b.txt": b"0 0.5 0.5 1 1"} if format == "yolo" else {})
    before = judged(tmp_path, source_type="images")
    assert before.pairs == {(None, "images")}
    assert judged(tmp_path, unlabelled=True).pairs == {(None, None)}
    assert judged(tmp_path, label_value="x").pairs == {(None, "x")}
    refreshed = judged(tmp_path, before.detected)
    assert refreshed.examples == before.examples
    assert "--task detect" in refreshed.doubts[0]


def test_a_table_of_boxes_can_still_be_a_manifest(tmp_path):
    put(tmp_path, IMAGE | {"t.csv": HEADER + b"a.jpg,cat,1,2,3,4\n"})
    for options in ({"source_type": "manifest"}, {"label_column": "class"}):
        assert judged(tmp_path, **options).pairs == {(None, "cat")}


def test_a_build_accounts_for_everything_and_a_refresh_finds_an_edit(tmp_path):
    files = {f"train/{n}.jpg": n for n in range(4)} | {"test/9.jpg": 9, "train/3.xml": b"<"}
    files |= {"train/0.xml": voc(CAT, ("cat", 1, "", 3, 4)), "train/1.xml": voc()}
    source = put(tmp_path / "in", files | {"train/gone.xml": voc(CAT)})
    built = sw.build(source, tmp_path / "out", size=8, split="train=rest", max_rejects=2)
    assert sizes_of(built) == {"train": 2, "test": 1}
    assert rejects_of(built) == {"train/3.jpg": "bad-annotation", "train/gone": "missing"}
    assert '"train/2.jpg","no annotation' in Path(built.path, "ignored.csv").read_text()
    assert "train/0.xml: object 2" in Path(built.path, "annotations.csv").read_text()
    counts = manifest_of(built)["annotations"]
    assert (counts["read"], counts["written"]) == (3, 1)

    put(source, {"train/1.xml": voc(("dog", 0, 0, 16, 12))})
    records = {each["source_id"]: each for each in sw.refresh(tmp_path / "out").records("train")}
    assert records[b"train/1.jpg"]["boxes"].tolist() == [[0, 0, 0.5, 0.5]]


def test_several_formats_and_a_refresh(tmp_path):
    first = scan(put(tmp_path, IMAGE | SOURCES["yolo"]))
    put(tmp_path, SOURCES["coco"] | SOURCES["voc"] | SOURCES["table"])
    assert scan(tmp_path, first.detected).boxes == first.boxes
    [doubt] = scan(tmp_path).layout.doubts
    results = [scan(**options) for options in advice_in(doubt, tmp_path)]
    assert [each.layout.detected["box_source"][""]["format"] for each in results] == list(SOURCES)
    assert [each.messages for each in results] == [()] * 4


def test_a_refresh_keeps_its_splits(tmp_path):
    first = scan(put(tmp_path, images("train/a.jpg") | {"train/a.xml": voc(CAT)}))
    put(tmp_path, images("val/b.jpg") | {"val/b.xml": voc(CAT)})
    assert set(scan(tmp_path).splits.values()) == {"train", "validation"}
    again = scan(tmp_path, first.detected)
    assert set(again.splits.values()) == {None}
    assert "keeps its own splits" in again.layout.doubts[0]


def test_added_splits_have_their_own_formats(tmp_path):
    added = {
        "validation": put(tmp_path / "v", IMAGE | SOURCES["yolo"]),
        "test": put(tmp_path / "t", images("z.jpg")),
    }
    found = scan(put(tmp_path / "in", IMAGE | SOURCES["coco"]), add_split=added)
    assert found.boxes == {
        "images/a.jpg": [CAT],
        "validation/images/a.jpg": [("cat", 0, 0, 1, 1)],
        "test/z.jpg": None,
    }
    assert found.splits["test/z.jpg"] == "test"


@pytest.mark.parametrize(
    "files",
    [
        images("cat/1.jpg", "dog/1.jpg") | {"cat/1.xml": voc(CAT), "dog/1.xml": voc(CAT)},
        images("1.jpg", "2.jpg")
        | {"labels.csv": b"file,label\n1.jpg,cat\n2.jpg,dog\n", "1.xml": voc(CAT), "2.xml": voc()},
    ],
    ids=["class folders", "a manifest"],
)
def test_classes_beside_boxes_stay_classes(tmp_path, files):
    found = judged(put(tmp_path, files))
    assert found.pairs == {(None, "cat"), (None, "dog")}
    boxes, classes = advice_in(found.doubts[0], tmp_path)
    assert (len(scan(**boxes).boxes), scan(**boxes).messages) == (2, ())
    assert (judged(**classes).pairs, judged(**classes).doubts) == (found.pairs, ())


def test_numbered_folders_are_no_classes(tmp_path):
    files = images("video1/1.jpg", "video2/1.jpg") | {f"video{n}/1.xml": voc(CAT) for n in (1, 2)}
    found = scan(put(tmp_path, files), group_by=r"video\d")
    assert [row["group"] for row in found.rows.values()] == ["video1", "video2"]


def test_a_few_boxes_among_many_images_are_doubted(tmp_path):
    names = images(*(f"{kind}_{n}.jpg" for kind in ("cat", "dog") for n in range(3)))
    [doubt] = scan(put(tmp_path, names | {"cat_1.xml": voc(CAT)})).layout.doubts
    boxes, classes = advice_in(doubt, tmp_path)
    assert scan(**boxes).layout.doubts == ()
    assert judged(**classes).pairs == {(None, "cat"), (None, "dog")}


@pytest.mark.parametrize(
    ("files", "kind"),
    [
        (images("1.jpg", "2.jpg") | {"1.txt": b"a cat", "2.txt": b"2 cats"}, "images"),
        (images("1.jpg") | {"1.xml": b"<exif/>", "meta.json": b'{"images": ["1.jpg"]}'}, "images"),
        (
            images("1.jpg", "2.jpg") | {"t.csv": HEADER + b"1.jpg,a,1,2,3,4\n2.jpg,b,1,2,3,4\n"},
            "manifest",
        ),
        ({"t.csv": b"id,x,y,w,h,class\n1,1,2,3,4,a\n1,1,2,3,4,b\n"} | images("plot.png"), "table"),
    ],
    ids=["captions", "metadata", "a region for each class", "a plain table"],
)
def test_other_sources_are_left_alone(tmp_path, files, kind):
    assert scan(put(tmp_path, files)).kind == kind
