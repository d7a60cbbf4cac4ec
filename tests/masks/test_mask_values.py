"""What the values in masks mean."""

import numpy as np
import pytest
from PIL import Image, ImageFilter

import shardwright as sw
from building import put
from masks.mask_samples import VOC_COLOURS, assert_paired, ids_of, saved, scanned
from readings.judged import advice_in

COLOURS = np.array([(0, 0, 0), (0, 90, 200), (128, 64, 128), (250, 0, 0)], np.uint8)


def source(folder, make, classes=4, count=6, **files):
    """`make` turns class ids into a mask's file."""
    masks = {f"masks/{n}.png": make(ids_of(n, classes)) for n in range(count)}
    return put(folder, {f"images/{n}.jpg": n for n in range(count)} | masks | files)


def blurred(pixels):
    return np.asarray(Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(0.7)))


def with_alpha(colours, alpha):
    return saved(np.dstack([colours, alpha.astype(np.uint8) * 255]))


NUMBERED = ("background", "1", "2", "3")
SEVERAL = {
    "grey": (saved, NUMBERED),
    "palette": (lambda ids: saved(ids, palette=VOC_COLOURS), NUMBERED),
    "palette of one colour": (lambda ids: saved(ids, palette=[(9, 9, 9)] * 4), NUMBERED),
    "palette BMP": (lambda ids: saved(ids, "BMP", VOC_COLOURS), NUMBERED),
    "palette TIFF": (lambda ids: saved(ids, "TIFF", VOC_COLOURS), NUMBERED),
    "GIF": (lambda ids: saved(ids, "GIF", VOC_COLOURS, optimize=False), NUMBERED),
    "ids in three channels": (lambda ids: saved(np.dstack([ids] * 3)), NUMBERED),
    "16 bits": (lambda ids: saved(ids.astype(np.uint16)), NUMBERED),
    "32 bits": (lambda ids: saved(ids.astype(np.int32), "TIFF"), NUMBERED),
    "floats": (lambda ids: saved(ids.astype(np.float32), "TIFF"), NUMBERED),
    "large ids": (lambda ids: saved(ids * np.uint16(1000)), ("background", "1000", "2000", "3000")),
    "grey levels": (lambda ids: saved(ids * 85), ("background", "85", "170", "255")),
    "colours": (lambda ids: saved(COLOURS[ids]), ("background", "#005ac8", "#804080", "#fa0000")),
    "colours on transparent white": (
        lambda ids: with_alpha(
            np.where(ids[..., None], COLOURS[ids], 255).astype(np.uint8), ids > 0
        ),
        ("background", "#005ac8", "#804080", "#fa0000"),
    ),
    "a palette for each file": (
        lambda ids: saved(np.minimum(ids, 1), palette=COLOURS[[0, ids.max()]]),
        ("background", "#005ac8", "#804080", "#fa0000"),
    ),
}
TWO = {
    "0 and 255": lambda ids: saved(ids * 255),
    "1 bit": lambda ids: saved(ids > 0),
    "0 and 65535": lambda ids: saved(ids * np.uint16(65535)),
    "alpha alone": lambda ids: with_alpha(np.zeros((*ids.shape, 3), np.uint8), ids),
    "JPEG": lambda ids: saved(ids * 255, "JPEG", quality=70),
    "JPEG in a colour": lambda ids: saved(COLOURS[ids], "JPEG", quality=90, subsampling=0),
    "anti-aliased": lambda ids: saved(blurred(ids * 255)),
}


@pytest.mark.parametrize("case", SEVERAL)
def test_masks_of_several_classes(tmp_path, case):
    make, classes = SEVERAL[case]
    found = scanned(source(tmp_path, make))
    assert (found.classes, found.doubts) == (classes, ())
    assert_paired(found, "images/{}.jpg", classes=4)


@pytest.mark.parametrize("case", TWO)
def test_masks_of_two_classes(tmp_path, case):
    found = scanned(source(tmp_path, TWO[case], 2), task="segment")
    assert (len(found.classes), found.doubts) == (2, ())
    assert_paired(found, "images/{}.jpg")


@pytest.mark.parametrize(("dtype", "void"), [(np.uint8, 255), (np.uint16, 65535), (np.int32, -1)])
def test_the_greatest_value_beside_small_ids_is_ignored_and_gaps_stay(tmp_path, dtype, void):
    def make(ids):
        ids = ids.astype(dtype) * 5
        ids[0] = void
        return saved(ids, "TIFF")

    found = scanned(source(tmp_path, make, 3))
    assert len(found.classes) == 11
    assert np.unique(found.masks["images/1.jpg"]).tolist() == [0, 10, 255]
    assert found.labels["images/1.jpg"] == '["10", "background"]'


def test_thin_classes_are_not_taken_for_anti_aliasing(tmp_path):
    lines = np.zeros((24, 32), np.uint8)
    lines[2:12:2], lines[16:] = np.arange(1, 6)[:, None], 255
    found = scanned(source(tmp_path, lambda _: saved(lines)))
    assert np.array_equal(found.masks["images/0.jpg"], lines)


def test_a_mix_of_1_and_255_is_doubted(tmp_path):
    source(tmp_path, saved, 2, **{"masks/0.png": saved(ids_of(0) * 255)})
    [doubt] = scanned(tmp_path).doubts
    same, ignored = (scanned(**options) for options in advice_in(doubt, tmp_path))
    assert_paired(same, "images/{}.jpg")
    assert np.unique(ignored.masks["images/0.jpg"]).tolist() == [0, 255]
    assert same.doubts == ignored.doubts == ()


def test_blended_masks_of_several_classes_need_their_colours(tmp_path):
    source(tmp_path, lambda ids: saved(COLOURS[ids], "JPEG", quality=95, subsampling=0))
    found = scanned(tmp_path, task="segment")
    assert set(found.rejects.values()) == {"blended-mask"} and not found.masks
    assert "--mask-values" in found.details["images/0.jpg"]
    table = {tuple(colour): f"c{n}" for n, colour in enumerate(COLOURS.tolist())}
    assert_paired(scanned(tmp_path, mask_values=table), "images/{}.jpg", classes=4)


def test_ids_saved_as_jpeg_are_refused(tmp_path):
    found = scanned(source(tmp_path, lambda ids: saved(ids, "JPEG", quality=60)), task="segment")
    assert set(found.rejects.values()) == {"blended-mask"} and not found.masks


def test_bad_masks_are_rejects_that_spoil_no_other(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
    bad = [saved(noise), saved(ids_of(0))[:60], b"", saved(ids_of(0) / np.float32(3), "TIFF")]
    files = {f"masks/{n}.png": data for n, data in enumerate(bad, 12)}
    found = scanned(source(tmp_path, saved, count=16, **files), task="segment")
    assert found.rejects == {f"images/{n}.jpg": "bad-mask" for n in range(12, 16)}
    for number, words in enumerate(["like a photo", "ends too early", "no bytes", "fractions"], 12):
        assert words in found.details[f"images/{number}.jpg"]
    assert found.classes == NUMBERED


def test_masks_that_number_objects_are_refused(tmp_path):
    source(tmp_path, saved)
    for n in range(6):
        objects = np.arange(48, dtype=np.uint16).reshape(6, 8).repeat(4, 0).repeat(4, 1)
        put(tmp_path, {f"masks/{n}.png": saved(objects + 50 * n)})
    with pytest.raises(sw.DataError, match="number objects"):
        scanned(tmp_path, task="segment")


NAMES = ("sky", "sea wall", "road", "car")


def lines(pattern, header=""):
    rows = enumerate(zip(NAMES, COLOURS.tolist(), strict=True))
    return (
        header + "".join(pattern.format(n, name, *rgb) + "\n" for n, (name, rgb) in rows)
    ).encode()


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("class_dict.csv", lines("{1}, {2}, {3}, {4}", "name, r, g, b\n")),
        ("labelmap.txt", lines("{1}:{2},{3},{4}::", "# label:color_rgb:parts:actions\n")),
        ("label_colors.txt", lines("{2} {3} {4}\t{1}")),
        ("classes.csv", lines("{4}.0,{3}.0,{2}.0,255,,{1}", "B,G,R,alpha,note,class\n")),
        ("colors.csv", lines("{0};{1};#{2:02X}{3:02X}{4:02X}")),
    ],
)
@pytest.mark.parametrize("form", ["colours", "palette", "grey"])
def test_a_table_of_colours_is_found(tmp_path, file, text, form):
    make = (lambda ids: saved(ids, palette=COLOURS)) if form == "palette" else SEVERAL[form][0]
    found = scanned(source(tmp_path, make, **{file: text}))
    assert (found.classes, found.layout.warnings) == (NAMES, ())
    assert_paired(found, "images/{}.jpg", classes=4)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("classes.txt", lines("{1}")),
        ("class_names.txt", lines("{1}", "__ignore__\n")),
        ("masks/_classes.csv", lines("{0}, {1}", "Pixel Value, Class\n")),
        ("id2label.json", b'{"0": "sky", "1": "sea wall", "2": "road", "3": "car"}'),
    ],
)
def test_names_for_ids_are_found(tmp_path, file, text):
    assert scanned(source(tmp_path, saved, **{file: text})).classes == NAMES


@pytest.mark.parametrize("pattern", ["class {0}", "class {0},{0}"])
def test_a_name_may_end_in_a_number(tmp_path, pattern):
    found = scanned(source(tmp_path, saved, **{"classes.txt": lines(pattern)}))
    assert found.classes == ("class 0", "class 1", "class 2", "class 3")


def test_a_table_that_leaves_a_value_out_is_mentioned(tmp_path):
    found = scanned(source(tmp_path, saved, **{"classes.csv": b"0,sky\n1,sea\n2,road\n"}))
    assert found.classes == ("sky", "sea", "road", "3")
    assert found.layout.warnings == ("classes.csv does not name the masks' values '3'.",)


def test_a_given_table_orders_merges_and_ignores(tmp_path):
    source(tmp_path, SEVERAL["colours"][0])
    found = scanned(tmp_path, mask_values="#FA0000=thing,#000000=rest,#005ac8=thing,#804080=ignore")
    assert found.classes == ("thing", "rest")
    for number in range(6):
        expected = np.array([1, 0, 255, 0])[ids_of(number, 4)]
        assert np.array_equal(found.masks[f"images/{number}.jpg"], expected)
    partly = scanned(tmp_path, mask_values="0=rest,#fa0000=car")
    assert "has the value #005ac8" in partly.details["images/0.jpg"]
    file = put(tmp_path, {"mine.txt": lines("{1} {2} {3} {4}")}) / "mine.txt"
    assert scanned(tmp_path, mask_values=file).classes == NAMES
    with pytest.raises(sw.UsageError, match="neither a whole number nor a colour"):
        scanned(tmp_path, mask_values="red=car")


def test_classes_names_the_ids_or_orders_the_names(tmp_path):
    found = scanned(source(tmp_path / "a", saved), classes=NAMES)
    assert (found.classes, found.labels["images/1.jpg"]) == (NAMES, '["road", "sky"]')
    assert_paired(found, "images/{}.jpg", classes=4)
    from_one = scanned(source(tmp_path / "b", lambda ids: saved(ids + 1)), classes=NAMES)
    assert_paired(from_one, "images/{}.jpg", classes=4)
    turned = scanned(put(tmp_path / "a", {"classes.txt": lines("{1}")}), classes=NAMES[::-1])
    assert np.array_equal(turned.masks["images/1.jpg"], 3 - ids_of(1, 4))
    with pytest.raises(sw.UsageError, match="--mask-values"):
        scanned(source(tmp_path / "c", SEVERAL["colours"][0]), classes=NAMES)


def test_label_as_id_keeps_grey_levels(tmp_path):
    found = scanned(source(tmp_path, SEVERAL["grey levels"][0]), label_as_id=True)
    assert found.classes == tuple(map(str, range(171)))
    assert np.array_equal(found.masks["images/1.jpg"], ids_of(1, 4) * 85)


def test_keep_classes_makes_the_others_background(tmp_path):
    source(tmp_path, saved, **{"classes.txt": lines("{1}")})
    found = scanned(tmp_path, keep_classes="car,road")
    assert found.classes == ("background", "road", "car")
    for number in range(6):
        expected = np.array([0, 0, 1, 2])[ids_of(number, 4)]
        assert np.array_equal(found.masks[f"images/{number}.jpg"], expected)
    with pytest.raises(sw.DataError, match="Did you mean 'road'"):
        scanned(tmp_path, keep_classes="raod")


def test_a_refresh_keeps_the_table_and_appends_to_it(tmp_path):
    first = scanned(source(tmp_path, SEVERAL["colours"][0]))
    darker = np.array([(0, 0, 0), (0, 0, 60)], np.uint8)[ids_of(0)]
    again = scanned(
        put(tmp_path, {"masks/0.png": saved(darker), "masks/3.png": saved(darker)}), first
    )
    assert again.classes == (*first.classes, "#00003c")
    assert_paired(again, "images/{}.jpg", [1, 2, 4, 5], classes=4)
    assert again.masks["images/0.jpg"].max() == 4
