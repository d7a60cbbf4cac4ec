"""The report on datasets with boxes and masks."""

import re

import numpy as np
import pytest
import tensorflow as tf
from PIL import ExifTags, Image

import shardwright as sw
from building import picture, put
from report_pages import MARKUP, Page, assert_is_inert, page_of, pixels_of
from shardwright._cli import main

TIMES = "\N{MULTIPLICATION SIGN}"


def drawings_of(page):
    """By the example's id: its mask as RGBA, and each box's name, colour and place in percent."""
    found, shown = {}, None
    for tag, attributes in page.tags:
        kind = attributes.get("class", "").split()
        if "drawing" in kind:
            shown = {"boxes": []}
        elif shown and tag == "img" and "mask" in kind:
            shown["mask"] = pixels_of(attributes)
        elif shown and tag == "img":
            found[attributes["title"]] = shown
        elif "box" in kind:
            style = dict(each.split(":") for each in attributes["style"].split(";"))
            place = [float(style[side][:-1]) for side in ("top", "left", "height", "width")]
            shown["boxes"].append((attributes["title"], style["--class"], place))
        elif tag == "section":
            shown = None
    return found


def colour_at(layer, y, x):
    return "#" + bytes(layer[y, x, :3]).hex()


def swatches_of(page):
    styles = [each.get("style", "") for _, each in page.tags if each.get("class") == "dot"]
    return [style.removeprefix("background:") for style in styles]


@pytest.fixture(scope="module")
def page(detection, tmp_path_factory):
    return page_of(detection, tmp_path_factory.mktemp("page"))


def test_boxes_and_masks_are_drawn_where_they_are_stored(page):
    drawings = drawings_of(page)
    assert next(iter(drawings)) == "images/11.png"  # it has the rarest class
    assert len(drawings) == 3
    cat, other = drawings["images/11.png"]["boxes"]
    assert (cat[0], cat[2]) == ("cat", [31.25, 12.5, 25, 37.5])
    assert (other[0], other[2]) == (MARKUP[:40] + "…", [37.5, 62.5, 31.25, 25])
    assert swatches_of(page) == [cat[1], other[1]]

    layer, covered = drawings["images/11.png"]["mask"], np.zeros((64, 64), bool)
    covered[20:36, 8:32] = covered[24:44, 40:56] = True
    assert np.array_equal(layer[..., 3] > 0, covered)
    assert colour_at(layer, 28, 20) == cat[1] != other[1] == colour_at(layer, 30, 50)


def test_objects_are_counted_by_class_and_size(page):
    assert page.row("counts", "cat") == ["1", "", "3", "3", "75.0%", "3", f"16 {TIMES} 24"]
    assert page.row("counts", MARKUP) == ["2", "", "1", "1", "25.0%", "1", f"20 {TIMES} 16"]
    assert "background" not in page.text["counts"]
    assert "1 class has no objects: unicorn." in page.text["counts"]
    assert [row[-1] for row in page.rows["boxes"][1:]] == ["3", "1", "0"]
    assert "from 0 to 2 objects" in page.text["boxes"]
    assert "1 box is a crowd" in page.text["boxes"]


def test_negatives_and_what_was_mended_are_listed(page):
    assert [image["title"] for image in page.images["empty"]] == ["images/13.png"]
    assert "1 in train" in page.text["empty"]
    said = page.text["annotations"]
    assert "5 annotations were read, and 4 were written" in said
    assert re.search("dropped no-area.*cat: .*no area.*mended clipped.*past the edge", said, re.S)
    assert [row[0] for row in page.rows["annotations"]] == [f"images/{MARKUP}.png"] * 2
    assert "1 annotation was dropped" in page.text["verdict"]
    assert_is_inert(page)


@pytest.mark.slow
def test_a_photo_whose_rotation_is_in_doubt_is_shown_first(tmp_path):
    files = {f"valid/labels/{n}.txt": b"0 0.5 0.5 0.5 0.5" for n in range(30)}
    source = put(tmp_path / "in", files | {f"valid/images/{n}.jpg": n for n in range(30)})
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (32, 24)).save(source / "valid/images/29.jpg", exif=exif)
    put(source, {"test/images/a.jpg": 30, "test/labels/a.txt": b"", "classes.txt": b"cat"})
    built = sw.build(source, tmp_path / "out", shuffle=False, label_as_id=True, workers=1)
    page = page_of(built, tmp_path)
    assert page.row("counts", "cat")[:3] == ["0", "", "30"]  # id 0 need not be the background
    assert "EXIF rotation" in page.text["verdict"]
    assert "no split called 'train'" in page.text["verdict"]
    assert next(iter(drawings_of(page))) == "valid/images/29.jpg"


def test_class_masks_are_drawn_and_their_pixels_counted(segmentation, tmp_path):
    page = page_of(segmentation, tmp_path)
    assert [row[1:] for row in page.rows["counts"][1:]] == [
        ["0", "", "5,568", "5,568", "68.0%", "4"],
        ["1", "", "2,560", "2,560", "31.2%", "4"],
        ["2", "", "64", "64", "0.8%", "1"],
    ]
    assert "8,192 more pixels are ignored" in page.text["counts"]
    drawings = drawings_of(page)
    assert len(drawings) == 4
    layer = drawings["images/3.png"]["mask"]
    assert swatches_of(page)[-2:] == [colour_at(layer, 30, 31), colour_at(layer, 23, 56)]
    assert colour_at(layer, 30, 32) != colour_at(layer, 30, 31) != colour_at(layer, 23, 56)
    assert len({colour_at(layer, 0, x) for x in range(64)}) == 2  # the padding's stripes
    assert_is_inert(page)


def test_somebodys_detection_records_are_drawn_with_their_faults(tmp_path):
    corners = {"ymin": [0.25, 3], "xmin": [0.5, np.nan], "ymax": [0.75, 9], "xmax": [1, 20]}
    example = tf.train.Example()
    keys = example.features.feature
    keys["image/encoded"].bytes_list.value.append(picture(0, size=(40, 80)))
    keys["image/object/class/text"].bytes_list.value.append(MARKUP.encode())  # one too few
    for name, values in corners.items():
        keys[f"image/object/bbox/{name}"].float_list.value.extend(values)
    with tf.io.TFRecordWriter(str(tmp_path / "train.record")) as writer:
        writer.write(example.SerializeToString())

    assert main(["report", str(tmp_path / "train.record"), "-o", str(tmp_path / "page.html")]) == 0
    page = Page((tmp_path / "page.html").read_text())
    [drawing] = drawings_of(page).values()
    assert drawing["boxes"][0][2] == [25, 50, 50, 50]
    assert page.row("boxes", MARKUP)[-1] == "1"
    assert "not from 0 to 1: 1 of the 2" in page.text["verdict"]
    assert "No label" not in page.text["verdict"]
    assert_is_inert(page)
