"""Which file is the mask of which image, and which split the two are in."""

import numpy as np
import pandas as pd
import pytest

import shardwright as sw
from archives.packing import pack
from building import picture, put
from masks.mask_samples import VOC_COLOURS, assert_paired, ids_of, pairs, saved, scanned
from readings.judged import advice_in, judged

LAYOUTS = [
    ("images/{}.jpg", "masks/{}.png"),
    ("set/Bilder/a {}.JPG", "set/labels/A {}.png"),
    ("images/{}.jpg", "annotations/trimaps/{}.png"),
    ("images/{}.jpg", "images/masks/{}.png"),
    ("masks/images/mask_{}.png", "masks/masks/mask_{}.png"),
    ("train/c{}.jpg", "train_masks/c{}_mask.gif"),
    ("{}.tif", "{}_mask.tif"),
    ("all/{}_sat.jpg", "all/{}_mask.png"),
    ("{}.jpg", "{}.png"),
    ("x/img_{}.png", "y/seg_{}.bmp"),
    ("img/p{}.jpg", "gt/p{}.jpg.png"),
    ("case{}/image.png", "case{}/mask.png"),
    ("p{0}/p{0}_1.tif", "p{0}/p{0}_1_mask.tif"),
    ("images/city{0}/{0}.jpg", "masks/{}.png"),
    ("ISIC_Input/ISIC_00{}.jpg", "ISIC_GroundTruth/ISIC_00{}_segmentation.png"),
    ("a/{}.jpg", "gt/x{}.jpg"),
]


@pytest.mark.parametrize(("image", "mask"), LAYOUTS)
def test_masks_are_found_by_name(tmp_path, image, mask):
    found = scanned(put(tmp_path, pairs(image, mask)))
    assert_paired(found, image)
    assert (len(found.masks), found.rejects, found.ignored) == (6, {}, {})
    assert set(found.splits.values()) == {None}


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("SPLIT/images/{}.jpg", "SPLIT/masks/{}.png"),
        ("images/SPLIT/{}.jpg", "annotations/SPLIT/{}.png"),
        ("SPLIT/{}.png", "SPLITannot/{}.png"),
        ("SPLIT/{}.png", "SPLIT_labels/{}_L.png"),
        ("SPLIT_images/{}.jpg", "SPLIT_masks/{}.png"),
        ("SPLIT/{}_jpg.rf.ab.jpg", "SPLIT/{}_jpg.rf.ab_mask.png"),
    ],
)
def test_split_folders_are_kept_though_their_files_have_the_same_names(tmp_path, image, mask):
    files = pairs(image.replace("SPLIT", "train"), mask.replace("SPLIT", "train"))
    files |= pairs(image.replace("SPLIT", "val"), mask.replace("SPLIT", "val"), range(3))
    files[mask.replace("SPLIT", "val").format(1)] = saved(ids_of(40) * 255)
    files[image.replace("SPLIT", "test").format(1)] = picture(9)
    found = scanned(put(tmp_path, files))
    assert_paired(found, image.replace("SPLIT", "train"))
    assert np.array_equal(found.masks[image.replace("SPLIT", "val").format(1)], ids_of(40))
    assert sorted(found.splits.values()) == ["test"] + 6 * ["train"] + 3 * ["validation"]
    assert found.labels[image.replace("SPLIT", "test").format(1)] is None
    assert (found.rejects, found.ignored, found.doubts) == ({}, {}, ())


def test_equal_names_in_class_folders_stay_apart(tmp_path):
    files = pairs("flu/images/{}.png", "flu/masks/{}.png") | pairs(
        "well/images/{}.png", "well/masks/{}.png"
    )
    del files["flu/masks/2.png"], files["well/images/2.png"]
    found = scanned(put(tmp_path, files))
    assert found.rejects == {"flu/images/2.png": "no-mask"}
    assert found.ignored == {"well/masks/2.png": "a mask with no image"}
    assert "1 mask without an image, such as well/masks/2.png" in found.layout.warnings[0]


def test_masks_that_only_pixels_show_bring_a_doubt_that_either_option_settles(tmp_path):
    found = scanned(put(tmp_path, pairs("in/{}.png", "out/{}.png")))
    assert_paired(found, "in/{}.png")
    as_masks, as_classes = (judged(**each) for each in advice_in(found.doubts[0], tmp_path))
    assert as_masks.doubts == as_classes.doubts == ()
    assert as_classes.pairs == {(None, "in"), (None, "out")}


@pytest.mark.parametrize(
    "folders",
    [
        {"cat": "jpg", "dog": "jpg"},
        {"cat": "jpg", "dog": "png"},
        {"mask": "png", "no_mask": "png"},
        {"images": "png", "labels": "png"},
        {"train/mask": "jpg", "train/face": "jpg", "test/mask": "jpg", "test/face": "jpg"},
    ],
)
def test_photos_with_equal_names_are_classes(tmp_path, folders):
    noise = np.random.default_rng(0).integers(0, 256, (6, 24, 32, 3), np.uint8)
    files = {
        f"{folder}/{n}.{ending}": saved(noise[n], "PNG" if ending == "png" else "JPEG")
        for folder, ending in folders.items()
        for n in range(6)
    }
    assert judged(put(tmp_path, files)).detected["source"] == "images"


def test_a_class_of_drawings_among_others_is_not_read_as_masks(tmp_path):
    files = pairs("cat/{}.jpg", "sketch/{}.png") | {f"dog/{n}.jpg": n + 9 for n in range(6)}
    with pytest.raises(sw.DataError, match="--source-type images"):
        judged(put(tmp_path, files))


@pytest.mark.parametrize(
    "options",
    [{"source_type": "images"}, {"classes": "images,masks"}],
)
def test_the_folders_can_still_be_classes_and_a_refresh_keeps_that(tmp_path, options):
    first = judged(put(tmp_path, pairs("images/{}.jpg", "masks/{}.png")), **options)
    assert first.pairs == {(None, "images"), (None, "masks")}
    again = judged(tmp_path, first.detected)
    assert again.examples == first.examples
    assert "--task segment" in again.doubts[0]


def test_class_masks_come_before_those_of_objects_and_colours(tmp_path):
    image, files = "leftImg8bit/train/ulm/u_{}_leftImg8bit.png", {}
    for kind in ("color", "instanceIds", "labelIds"):
        files |= pairs(image, "gtFine/train/ulm/u_{}_gtFine_" + kind + ".png")
    files |= {
        name: saved(ids_of(0) * 7) for name in files if "labelIds" not in name and "gtF" in name
    }
    found = scanned(put(tmp_path, files))
    assert_paired(found, image)
    assert len(found.ignored) == 12


def test_two_sets_of_masks_need_a_choice(tmp_path):
    files = pairs("images/{}.jpg", "masks_a/{}.png") | {
        f"masks_b/{n}.png": saved(ids_of(0)) for n in range(6)
    }
    with pytest.raises(sw.DataError, match=r"several sets of masks: masks_a/\*, masks_b/\*"):
        scanned(put(tmp_path, files))
    assert_paired(scanned(tmp_path, masks=tmp_path / "masks_a"), "images/{}.jpg")


def test_two_masks_for_one_image_are_a_reject(tmp_path):
    files = pairs("images/{}.jpg", "masks/{}.png") | {"masks/3.tif": saved(ids_of(0), "TIFF")}
    assert scanned(put(tmp_path, files)).rejects == {"images/3.jpg": "several-masks"}


@pytest.mark.parametrize(
    ("source", "masks", "image"),
    [
        ("one", "two", "{}.jpg"),
        (".", "two", "one/{}.jpg"),
        (".", "**/*.png", "one/{}.jpg"),
        ("*/*.jpg", "two", "one/{}.jpg"),
    ],
)
def test_the_option_says_where_the_masks_are(tmp_path, source, masks, image):
    put(tmp_path, pairs("one/{}.jpg", "two/{}_b.png"))
    found = scanned(tmp_path / source, masks=tmp_path / masks)
    assert_paired(found, image)
    assert (len(found.masks), found.doubts, found.ignored) == (6, (), {})


def test_the_option_explains_what_is_wrong(tmp_path):
    put(tmp_path, {f"a/{n}.jpg": n for n in range(3)} | {"b/seven.png": saved(ids_of(0))})
    for options, words in [
        ({"masks": tmp_path / "b"}, "No mask is named like an image"),
        ({"masks": tmp_path / "c"}, "does not exist"),
        ({"task": "segment"}, "No masks were found"),
    ]:
        with pytest.raises(sw.DataError, match=words):
            scanned(tmp_path / "a", **options)


@pytest.mark.parametrize("ending", ["zip", "tar.gz"])
def test_archives(tmp_path, ending):
    whole = pack(tmp_path / f"set.{ending}", pairs("set/images/{}.jpg", "set/masks/{}.png"))
    assert_paired(scanned(whole), "images/{}.jpg")
    files = pairs("{}.jpg", "{}.png")
    images, masks = (
        pack(
            tmp_path / "two" / f"{name}.{ending}", {n: files[n] for n in files if n.endswith(kind)}
        )
        for name, kind in (("images", "jpg"), ("masks", "png"))
    )
    assert_paired(scanned(images, masks=masks), "{}.jpg")
    assert_paired(scanned(tmp_path / "two"), "images/{}.jpg")


def voc():
    files = {f"JPEGImages/7_{n}.jpg": picture(n) for n in range(12)}
    for n in range(7):
        files[f"SegmentationClass/7_{n}.png"] = saved(ids_of(n, 4), palette=VOC_COLOURS)
        files[f"SegmentationObject/7_{n}.png"] = saved(ids_of(0), palette=VOC_COLOURS)
    lists = {"Segmentation/train": "0 1 2 3", "Segmentation/val": "4 5", "Main/train": "4 5 6 7 8"}
    lists["Segmentation/trainval"] = "0 1 2 3 4 5"
    for name, numbers in lists.items():
        files[f"ImageSets/{name}.txt"] = "".join(f"7_{n}\r\n" for n in numbers.split()).encode()
    return files


def test_voc_is_split_by_its_segmentation_lists(tmp_path):
    found = scanned(put(tmp_path, voc()))
    assert_paired(found, "JPEGImages/7_{}.jpg", classes=4)
    assert list(found.splits.values()) == 4 * ["train"] + 2 * ["validation"]
    assert found.ignored["JPEGImages/7_9.jpg"] == "in no list of a split"
    assert "1 image with a mask, but in no list" in found.layout.warnings[-1]
    (tmp_path / "JPEGImages/7_0.jpg").unlink()
    (tmp_path / "SegmentationClass/7_1.png").unlink()
    assert scanned(tmp_path, found).rejects == {"JPEGImages/7_1.jpg": "no-mask", "7_0": "missing"}


def test_voc_with_boxes_too_gives_masks_on_request(tmp_path):
    corners = "<xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax>"
    box = f"<annotation><object><name>a</name><bndbox>{corners}</bndbox></object></annotation>"
    put(tmp_path, voc() | {f"Annotations/7_{n}.xml": box.encode() for n in range(12)})
    assert_paired(scanned(tmp_path, task="segment"), "JPEGImages/7_{}.jpg", classes=4)


def test_added_splits_with_and_without_masks(tmp_path):
    put(
        tmp_path,
        pairs("a/images/{}.jpg", "a/masks/{}.png")
        | pairs("b/img/{}.jpg", "b/gt/{}.png")
        | {"c/1.jpg": 1},
    )
    found = scanned(tmp_path / "a", add_split={"extra": tmp_path / "b", "test": tmp_path / "c"})
    assert_paired(found, "extra/img/{}.jpg")
    assert (found.splits["extra/img/1.jpg"], found.labels["test/1.jpg"]) == ("extra", None)


def test_a_refresh_takes_in_a_new_split(tmp_path):
    files = pairs("train/{}.png", "trainannot/{}.png") | pairs("val/{}.png", "valannot/{}.png")
    first = scanned(put(tmp_path, files))
    again = scanned(put(tmp_path, pairs("test/{}.png", "testannot/{}.png")), first)
    assert_paired(again, "test/{}.png")
    assert (again.splits["test/1.png"], again.doubts) == ("test", ())


@pytest.mark.parametrize(
    ("name", "header", "line"),
    [
        ("pairs.csv", "image,mask\n", "images/{0}.jpg,masks/{0}.png\n"),
        ("pairs.csv", "Label;Foto\n", "masks\\{0}.png;images\\{0}.jpg\n"),
        ("pairs.csv", "id,file,segmentation\n", "{0},{0}.jpg,{0}.png\n"),
        ("pairs.csv", "", "images/{0}.jpg,masks/{0}.png\n"),
        ("train.txt", "", "images/{0}.jpg masks/{0}.png\n"),
    ],
)
@pytest.mark.parametrize("whole_folder", [False, True])
def test_a_table_of_pairs(tmp_path, name, header, line, whole_folder):
    text = header + "".join(map(line.format, range(6)))
    put(tmp_path, pairs("images/{}.jpg", "masks/{}.png") | {name: text.encode()})
    found = scanned(tmp_path if whole_folder else tmp_path / name)
    assert_paired(found, "images/{}.jpg")
    assert (found.rejects, found.doubts) == ({}, ())


def test_a_table_pairs_what_names_do_not_and_keeps_its_splits(tmp_path):
    put(tmp_path, pairs("a/{}.jpg", "b/{}.png"))
    masks = ["b/5.png", "b/4.png", None, "b/9.png", None]
    splits = ["train", "val", "train", "train", "test"]
    table = pd.DataFrame(
        {"image": [f"a/{n}.jpg" for n in range(5)], "mask": masks, "split": splits}
    )
    table.to_csv(tmp_path / "t.csv", index=False)
    found = scanned(tmp_path / "t.csv")
    assert np.array_equal(found.masks["a/0.jpg"], ids_of(5))
    assert found.splits == {"a/0.jpg": "train", "a/1.jpg": "validation", "a/4.jpg": "test"}
    assert found.labels["a/4.jpg"] is None
    assert found.rejects == {"a/2.jpg": "no-mask", "a/3.jpg": "no-mask"}
    assert scanned(tmp_path / "t.csv", found).splits == found.splits
    assert judged(tmp_path / "t.csv", unlabelled=True).detected["layout"]["task"] is None


def test_a_table_with_a_label_keeps_it_unless_masks_are_asked_for(tmp_path):
    lines = "".join(f"images/{n}.jpg,masks/{n}.png,{n % 2}\n" for n in range(6))
    put(
        tmp_path,
        pairs("images/{}.jpg", "masks/{}.png") | {"t.csv": b"image,mask,label\n" + lines.encode()},
    )
    assert judged(tmp_path / "t.csv").pairs == {(None, "0"), (None, "1")}
    assert_paired(scanned(tmp_path / "t.csv", task="segment"), "images/{}.jpg")


def test_parquet_with_an_image_and_a_mask_in_each_row(tmp_path):
    rows = [
        {
            "image": {"bytes": picture(n), "path": None},
            "annotation": {"bytes": saved(ids_of(n)), "path": None},
        }
        for n in range(6)
    ]
    pd.DataFrame(rows).to_parquet(tmp_path / "t.parquet")
    found = scanned(tmp_path / "t.parquet")
    assert all(np.array_equal(found.masks[f"t.parquet:{n + 1}"], ids_of(n)) for n in range(6))


def test_mask_files_come_before_a_table_of_their_run_lengths(tmp_path):
    table = "img,rle_mask\n" + "".join(f"{n}.jpg,1 {n} 4 5\n" for n in range(6))
    files = pairs("train/{}.jpg", "train_masks/{}_mask.gif") | {"train_masks.csv": table.encode()}
    assert_paired(scanned(put(tmp_path, files)), "train/{}.jpg")


def test_unnamed_masks_beside_named_ones_need_a_choice_too(tmp_path):
    files = pairs("images/{}.jpg", "mask/{}.png") | pairs("images/{}.jpg", "vessels/{}.png")
    with pytest.raises(sw.DataError, match="several sets of masks"):
        scanned(put(tmp_path, files))


def test_unnamed_masks_of_small_ids_in_16_bits(tmp_path):
    masks = {f"B/{n}.png": saved(ids_of(n).astype(np.uint16)) for n in range(6)}
    assert_paired(scanned(put(tmp_path, pairs("A/{}.jpg", "B/{}.png") | masks)), "A/{}.jpg")
