"""Read, warn or stop. Whatever a message quotes as advice is tried."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import shardwright as sw
from archives.packing import pack
from building import manifest_of, photos, picture, put, sizes_of
from readings.judged import advice_in, judged
from shardwright_transforms import _storage as storage
from shardwright_transforms._model.observations import FileSample


def mask(number, kind="PNG"):
    pixels, file = np.zeros((24, 32), np.uint8), io.BytesIO()
    pixels[8:16, : 8 + 8 * (number % 3)] = 255
    Image.fromarray(pixels).save(file, kind)
    return file.getvalue()


def each(name, content=b"x", count=6):
    return {name.format(n): content(n) if callable(content) else content for n in range(count)}


def png(number):
    return picture(number, "PNG")


def rows(header, line, count):
    return "\n".join([header, *(line.format(n) for n in range(count))]).encode()


PETS = each("cat/{}.jpg") | each("dog/{}.jpg")
COCO = json.dumps({"images": [{"file_name": "0.jpg"}] * 9000, "annotations": [{"bbox": [1]}]})
VOC = b"<annotation><object><bndbox></bndbox></object></annotation>"

# The files, what the message has to say, and the (split, label) pairs that its first advice gives.
STOPS = {
    "masks that no image is named like": (
        each("a/{}.jpg", picture) | each("gt/9{}9.jpg", lambda n: mask(n, "JPEG")),
        "are masks",
        {(None, None)},
    ),
    "masks of either of two folders": (
        each("in/{}.png", png) | each("near/{}.png", png) | each("out/{}.png", mask),
        "such as out/",
        {(None, None)},
    ),
    "masks in each class": (
        {
            name: content
            for kind in ("flu", "well")
            for name, content in (
                each(kind + "/images/{}.png", png) | each(kind + "/masks/9{}9.png", mask)
            ).items()
        },
        "are masks",
        {(None, "flu"), (None, "well")},
    ),
    "masks beside their photos": (
        each("{}.jpg", picture) | each("9{}9_mask.png", mask),
        "are masks",
        {(None, None)},
    ),
    "boxes at the end of one file": (
        each("train2017/{}.jpg") | {"notes/all.json": COCO.encode()},
        "classes would be 'train2017'",
        {(None, None)},
    ),
    "boxes in other XML": (
        each("pictures/{}.jpg") | {"cvat.xml": b'<annotations><image><box xtl="1"/></image>'},
        "not in the form of COCO",
        {(None, None)},
    ),
    "outlines in other JSON": (
        each("train/images/{}.jpg") | each("train/labels/{}.json", b'{"shapes": [{}]}'),
        "Boxes",
        {("train", None)},
    ),
    "labels beside a folder of images": (
        each("images/{}.jpg") | {"imagelabels.mat": b"MATLAB"},
        "imagelabels.mat",
        {(None, None)},
    ),
    "a list whose paths lead nowhere": (
        each("2024/{}.jpg") | {"pets_train.lst": rows("", "/mnt/old/x{}.jpg cat", 6)},
        "pets_train.lst",
        {(None, None)},
    ),
    "splits that cannot be told apart": (
        each("train14/{}.jpg") | each("val14/{}.jpg") | each("val17/{}.jpg"),
        "named like splits",
        {(None, None), ("val14", None), ("val17", None)},
    ),
    "a split and a class in each name": (
        {f"set/{s}{c}/1.jpg": b"x" for s in ("train", "test") for c in "AB"},
        "as splits and classes",
        {(s, c) for s in (None, "test") for c in "AB"},
    ),
    "a class and a split in each name": (
        {f"{c}_{s}/1.jpg": b"x" for s in ("Training", "val") for c in ("cat", "sea_cow")},
        "as splits and classes",
        {(s, c) for s in (None, "validation") for c in ("cat", "sea_cow")},
    ),
    "another folder beside the splits": (
        {f"all/{s}_set/{c}/1.jpg": b"x" for s in ("training", "test") for c in ("cat", "dog")}
        | each("all/samples/{}.jpg"),
        "could be splits or classes",
        {(s, c) for c in ("cat", "dog") for s in (None, "test")},
    ),
    "a split beside an unknown one": (
        {f"{s}/{c}/1.jpg": b"x" for s in ("Training Set", "Holdout") for c in ("cat", "dog")},
        "in further folders",
        {(None, "cat"), (None, "dog")},
    ),
    "classes that differ in punctuation": (
        {"train.csv": b"x,label\n1,>50K\n2,<=50K\n", "test.csv": b"x,label\n3,>50K.\n"},
        "'>50K.' where train has '>50K'",
        {("train", ">50K"), ("train", "<=50K"), ("test", ">50K.")},
    ),
    "a class for each row": (
        {"t.csv": rows("x,target", "{0},name {0}", 300)},
        "'target' was taken for the label",
        {(None, None)},
    ),
}
DOUBTS = {
    "folders in each class": (
        each("pets/cat/{}.jpg") | each("pets/dog/{}.jpg") | each("wild/fox/{}.jpg"),
        "in further folders",
        {(None, "cat"), (None, "dog"), (None, "fox")},
    ),
    "a logo beside the wrapper": (
        each("pets/cat/{}.jpg") | each("pets/dog/{}.jpg") | {"docs/logo.png": b"x"},
        "in further folders",
        {(None, "cat"), (None, "dog"), (None, "docs")},
    ),
    "splits in each class": (
        {f"{c}/{s}/1.jpg": b"x" for c in ("cat", "dog") for s in ("train", "test")},
        "holds the splits",
        {(s, c) for c in ("cat", "dog") for s in (None, "test")},
    ),
    "depth maps": (
        each("rgb/{}.jpg", picture) | each("depth/{}.png", png),
        "two parts of one example",
        {(None, "rgb"), (None, "depth")},
    ),
    "shards by their tables": (
        each("00/{}.jpg") | each("01/{}.jpg") | each("0{}.stats", count=2),
        "as shards do",
        {(None, None)},
    ),
    "shards by their names": (
        each("part_1/{}.jpg") | each("part_2/{}.jpg"),
        "as shards do",
        {(None, None)},
    ),
    "an unused split file": (
        PETS | {"train_test_split.txt": rows("", "{} 1", 12)},
        "train_test_split.txt",
        {(None, "cat"), (None, "dog")},
    ),
    "boxes beside good classes": (
        PETS | each("cat/{}.xml", VOC),
        "Boxes",
        {(None, "cat"), (None, "dog")},
    ),
    "few-shot splits": (
        each("train/cat/{}.jpg") | each("train/dog/{}.jpg") | each("test/fox/{}.jpg"),
        "shares no class",
        {("train", "cat"), ("train", "dog"), ("test", "fox")},
    ),
}
SILENT = {
    "equal names": each("cat/{}.png", png) | each("dog/{}.jpg", picture),
    "faces with masks": each("mask/{}.jpg", picture) | each("face/{}.jpg", picture),
    "drawings in every class": each("mask/{}.png", mask) | each("hat/{}.png", mask),
    "a list of classes": PETS | {"labels.txt": b"cat\ndog\n"},
    "credits": PETS | {"LICENSE.txt": rows("", "cat/{}.jpg by me", 12)},
    "captions": PETS | each("cat/{}.txt", b"a cat"),
    "one wrapper in each class": each("cat/images/{}.jpg") | each("dog/images/{}.jpg"),
    "signed classes": {
        "train.csv": b"x,label\n1,A+\n2,1\n3,B\n",
        "test.csv": b"x,label\n3,A-\n4,-1\n5,B\n",
    },
    "a box beside each class": each("{}.jpg")
    | {"t.csv": rows("file,class,x1,y1,x2,y2", "{0}.jpg,car{0},1,2,3,4", 6)},
}


def follow(message, source):
    """What each piece of advice gives. None may leave a doubt."""
    results = [judged(**options) for options in advice_in(message, source)]
    assert results
    assert [result.doubts for result in results] == [()] * len(results)
    return results


@pytest.mark.parametrize("case", STOPS)
def test_a_wrong_reading_stops(tmp_path, case):
    files, words, pairs = STOPS[case]
    with pytest.raises(sw.DataError, match=words) as stop:
        judged(put(tmp_path, files))
    assert follow(stop.value, tmp_path)[0].pairs == pairs


@pytest.mark.parametrize("case", DOUBTS)
def test_a_plausible_reading_is_doubted(tmp_path, case):
    files, words, pairs = DOUBTS[case]
    [doubt] = judged(put(tmp_path, files)).doubts
    assert words in doubt
    assert follow(doubt, tmp_path)[0].pairs == pairs


@pytest.mark.parametrize("case", SILENT)
def test_an_ordinary_source_is_read(tmp_path, case):
    assert judged(put(tmp_path, SILENT[case])).doubts == ()


def test_real_masks_are_read_and_can_still_be_classes(data):
    found = judged(data / "annotated/masks")
    assert (found.detected["source"], len(found.examples), found.doubts) == ("masks", 30, ())
    as_classes = judged(data / "annotated/masks", source_type="images")
    assert as_classes.pairs == {(None, "image"), (None, "label")}


@pytest.mark.parametrize("name", ["flowers", "formats", "near-duplicates"])
def test_real_class_folders_are_read(data, name):
    found = judged(data / name)
    assert (found.doubts, found.warnings) == ((), ())


def test_boxes_in_a_table_that_its_first_rows_hide(tmp_path, monkeypatch):
    monkeypatch.setattr("shardwright_transforms._sources.boxes.table.are_objects", lambda *_: False)
    table = rows("file,class,x1,y1,x2,y2", "{}.jpg,fox,1,2,3,4", 6)
    with pytest.raises(sw.DataError, match="a box around an object") as stop:
        judged(put(tmp_path, each("{}.jpg") | {"t.csv": table}))
    boxes, _, first_rows = follow(stop.value, tmp_path)
    assert (boxes.detected["source"], first_rows.pairs) == ("boxes", {(None, "fox")})


def test_folders_named_like_splits_can_be_kept_as_classes(tmp_path):
    put(tmp_path, STOPS["splits that cannot be told apart"][0])
    pairs = judged(tmp_path, source_type="images").pairs
    assert pairs == {(None, "train14"), (None, "val14"), (None, "val17")}


def test_the_csv_file_that_a_doubt_asks_for_is_read(tmp_path):
    [doubt] = judged(put(tmp_path, DOUBTS["an unused split file"][0])).doubts
    header = ",".join(re.search(r"the columns (\w+), (\w+) and (\w+)", doubt).groups())
    truth = {name: (("train", "test")[n % 2], name[:3]) for n, name in enumerate(PETS)}
    lines = [header, *(f"{name},{label},{split}" for name, (split, label) in truth.items())]
    found = judged(put(tmp_path, {"my.csv": "\n".join(lines).encode()}) / "my.csv")
    assert (found.examples, found.doubts) == (truth, ())


def test_advice_in_words_works(tmp_path):
    depth = put(tmp_path / "depth", DOUBTS["depth maps"][0])
    assert re.match("rgb/.*give the folder of the first as SOURCE", judged(depth).doubts[0])
    assert (len(judged(depth / "rgb").examples), judged(depth / "rgb").doubts) == (6, ())

    tables = put(tmp_path / "t", {"a.csv": b"x,label\n1,p\n2,q\n", "test.csv": b"x,label\n3,p\n"})
    assert "the others with --add-split" in judged(tables).warnings[-1]
    found = judged(tables / "a.csv", add_split={"test": tables / "test.csv"})
    assert (found.pairs, found.warnings) == ({(None, "p"), (None, "q"), ("test", "p")}, ())

    names = [f"c{n}" for n in range(30)]
    many = put(
        tmp_path / "many", {f"{'train' if n else 'test'}/c{n}/1.jpg": b"x" for n in range(30)}
    )
    assert "give --classes FILE" in judged(many).doubts[0]
    (tmp_path / "classes.txt").write_text("\n".join(names))
    assert judged(many, classes=str(tmp_path / "classes.txt")).doubts == ()


def test_measurements_get_the_hint(tmp_path):
    put(tmp_path, {"t.csv": rows("x,target", "{0},{0}7", 300)})
    with pytest.raises(sw.DataError, match="--task regress") as stop:
        judged(tmp_path)
    follow(stop.value, tmp_path)
    assert judged(tmp_path, label_column="target").doubts == ()


def test_an_archive_is_judged_like_its_folder(tmp_path):
    archive = pack(tmp_path / "set.zip", STOPS["masks in each class"][0])
    with pytest.raises(sw.DataError, match="are masks") as stop:
        judged(archive)
    assert follow(stop.value, archive)[0].pairs == {(None, "flu"), (None, "well")}


def test_a_manifest_in_an_archive_is_added_to_class_folders(tmp_path):
    added = pack(tmp_path / "v.zip", {"v/a.jpg": b"a", "v/labels.csv": b"file,label\na.jpg,dog"})
    found = judged(put(tmp_path / "in", PETS), add_split={"test": added})
    assert found.examples["test/a.jpg"] == ("test", "dog")
    assert storage.read(found.paths["test/a.jpg"]) == b"a"


def test_a_refresh_is_warned_and_not_stopped(tmp_path):
    first = judged(put(tmp_path, each("images/{}.jpg")))
    found = judged(put(tmp_path, each("images/{}.xml", VOC)), first.detected)
    assert found.examples == first.examples
    assert "Boxes" in found.doubts[0]


@pytest.mark.parametrize("content", [("jpg", picture), ("png", png)])
def test_ordinary_class_folders_are_not_opened(tmp_path, monkeypatch, content):
    ending, make = content
    put(tmp_path, each("cat/{}." + ending, make) | each("dog/{}." + ending, make))
    monkeypatch.setattr(storage, "read", lambda path, *_: pytest.fail(f"{path} was read"))
    assert len(judged(tmp_path).examples) == 12


def test_the_sample_of_files_is_bounded_and_the_same_in_any_order():
    names = [f"{n % 500}/{n}.jpg" for n in range(6000)]
    whole = FileSample.of(names, images=True)
    first, second = (FileSample.of(part, images=True) for part in (names[:70], names[:69:-1]))
    assert first + second == second + first == whole
    assert sum(len(group.sample) for group in whole.groups.values()) == 3200


def test_a_doubt_reaches_the_report_and_an_added_manifest_the_shards(tmp_path):
    source = photos(tmp_path / "in", cat=4, dog=4)
    put(tmp_path / "val", {"a.jpg": 20, "b.jpg": 21, "l.csv": b"file,label\na.jpg,0\nb.jpg,1\n"})
    added = {"validation": tmp_path / "val/l.csv"}
    built = sw.build(source, tmp_path / "out", add_split=added, split="train=rest")
    assert sizes_of(built) == {"train": 8, "validation": 2}
    [doubt] = manifest_of(built)["detected"]["doubts"]
    page = Path(sw.report(built.path, tmp_path / "r.html")).read_text()
    assert "validation shares no class with train" in doubt
    assert page.count("validation shares no class with train") == 1
    assert "Ready to train" not in page


def test_an_added_split_is_never_lost_and_the_main_reject_is_explained(tmp_path):
    source = photos(tmp_path / "in", cat=2, dog=2)
    added = put(tmp_path / "more", {"b.jpg": b"", "a.jpg": b""})
    with pytest.raises(sw.DataError, match="No example is left of --add-split test") as stop:
        sw.build(source, tmp_path / "out", add_split={"test": added}, max_rejects=2)
    assert "test/a.jpg: the file has no bytes; copy or download it again." in str(stop.value)
