"""Whole builds with boxes: what they store, how that is read, and how it is refreshed."""

import json
import shutil
from pathlib import Path
from typing import get_args

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

import shardwright as sw
from boxes.box_sources import voc
from building import manifest_of, put, shard_hashes
from detection.painted import (
    all_records,
    as_file,
    assert_on_rectangles,
    bounds,
    in_pixels,
    paint,
    painted_area,
    row_of,
)
from shardwright._cli import main
from shardwright_transforms._model.box_formats import BoxFormat, from_corners, to_corners
from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._records.files import read_file
from shardwright_transforms._records.framing import frame
from shardwright_transforms._records.protos import Example
from shardwright_transforms._steps.images import ImageStep
from shardwright_transforms._validation.records import RecordChecker

TRAIN = "train-00000-of-00001.tfrecord"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Rows with masks, in all orientations. One is a reject, and one a copy with other boxes."""
    rows = [row_of(n, orientation=n % 8 + 1, masks=True) for n in range(40)]
    rows[0] |= {"is_crowd": [False, True, False], "image_id": 139}
    rows[1]["boxes"][0] = (36, 26, 5, 6)
    rows += [row_of(2, orientation=3, masks=True) | {"source_id": "copy.png"}]
    rows[-1]["boxes"][0] = (6.5, 6, 36, 26)
    rows += [row_of(41) | {"image": rows[1]["image"][:60]}]
    out = tmp_path_factory.mktemp("boxes") / "out"
    options = {"annotation_frame": "upright", "near_duplicates": "ignore"}
    return sw.build(rows, out, size="40x48", fit="pad", **options)


def listed(dataset):
    return pd.read_csv(Path(dataset.path, "annotations.csv"), dtype=str)


def test_records_have_the_keys_of_the_object_detection_api(built):
    assert built.classes == ["background", "blue", "green", "red"]
    records = all_records(built)
    for record in records:
        assert_on_rectangles(record)
    assert len({int(record["image_id"]) for record in records}) == 41
    stored = [
        Example.FromString(payload).features.feature
        for path in Path(built.path).glob("*.tfrecord")
        for batch in read_file(str(path))
        for payload in batch
    ]
    [first] = [each for each in stored if each["source_id"].bytes_list.value == [b"photos/0.png"]]
    values = {k: list(getattr(v, v.WhichOneof("kind")).value) for k, v in first.items()}
    assert len(values.pop("image/encoded")) == 1
    assert len(values.pop("image/object/mask")) == 3
    assert values == {
        "source_id": [b"photos/0.png"],
        "image/format": [b"png"],
        "image/height": [40],
        "image/width": [48],
        "image/filename": [b"0.png"],
        "image/source_id": [b"139"],
        # 90x60 pixels become 48x32, under a bar of 4.
        "image/object/bbox/xmin": pytest.approx([4 / 90, 50 / 90, 40 / 90]),
        "image/object/bbox/xmax": pytest.approx([36 / 90, 70 / 90, 62 / 90]),
        "image/object/bbox/ymin": pytest.approx([0.1 + y / 75 for y in (6, 32, 2)]),
        "image/object/bbox/ymax": pytest.approx([0.1 + y / 75 for y in (26, 54, 20)]),
        "image/object/area": pytest.approx(np.array([640, 440, 396]) * (48 / 90) ** 2, rel=1e-5),
        "image/object/class/label": [3, 2, 1],
        "image/object/class/text": [b"red", b"green", b"blue"],
        "image/object/is_crowd": [0, 1, 0],
        "image/object/difficult": [0, 0, 0],
    }
    assert Path(built.path, "label_map.pbtxt").read_text().split() == [
        word
        for number, name in enumerate(built.classes[1:], 1)
        for word in ("item", "{", "id:", str(number), "name:", f'"{name}"', "}")
    ]


def test_every_object_is_written_or_listed(built):
    found, records = manifest_of(built)["annotations"], all_records(built)
    assert (found["read"], found["written"]) == (70, 68)
    assert sum(len(record["boxes"]) for record in records) == 68
    assert np.sum([*found["objects"].values()], axis=0).tolist() == [0, 6, 31, 31]
    assert sum(found["without_objects"].values()) == 10
    assert listed(built)[["id", "object", "label", "action", "reason"]].values.tolist() == [
        ["photos/1.png", "1", "red", "mended", "swapped"],
        ["photos/41.png", "1", "red", "dropped", "image-rejected"],
        ["photos/41.png", "2", "green", "dropped", "image-rejected"],
    ]


def test_splits_follow_the_rarest_class_and_copies_with_other_boxes_conflict(built):
    blue = {
        name: counts[1] for name, counts in manifest_of(built)["annotations"]["objects"].items()
    }
    assert blue["train"] in (4, 5)
    assert max(blue["validation"], blue["test"]) == 1
    copies = pd.read_csv(Path(built.path, "duplicates.csv"))
    assert sorted(copies["id"]) == ["copy.png", "photos/2.png"]
    assert copies["conflict"].all()
    assert copies["split"].nunique() == 1


def test_load_pads_with_minus_one_and_size_keeps_boxes_true(built):
    options = {"shuffle": False, "batch_size": 32, "size": (80, 60), "box_format": "xyxy"}
    images, targets = next(built.load("train", **options).as_numpy_iterator())
    assert images.shape == (32, 80, 60, 3)
    assert {name: each.shape for name, each in targets.items()} == {
        "boxes": (32, 3, 4), "labels": (32, 3), "masks": (32, 3, 80, 60)
    }  # fmt: skip
    for at, record in enumerate(built.records("train")[:32]):
        count = len(record["labels"])
        assert targets["labels"][at].tolist() == [*record["labels"], *[-1] * (3 - count)]
        assert (targets["boxes"][at, count:] == -1).all()
        assert not targets["masks"][at, count:].any()
        for box, label, mask in zip(*(t[at, :count] for t in targets.values()), strict=True):
            seen = bounds(painted_area(images[at], built.classes[label]))
            np.testing.assert_allclose([box, bounds(mask)], [seen, seen], atol=2)  # twice the size


def test_load_gives_ragged_batches_and_dicts(built):
    records = built.records("train")[:8]
    _, targets = next(iter(built.load("train", shuffle=False, batch_size=8, ragged=True)))
    assert targets["boxes"].to_list() == [record["boxes"].tolist() for record in records]
    assert targets["labels"].to_list() == [record["labels"].tolist() for record in records]
    rows = built.load("train", shuffle=False, as_dict=True, size=(80, 96)).take(8)
    for row, record in zip(rows.as_numpy_iterator(), records, strict=True):
        assert row.keys() == record.keys()
        assert (row["height"], row["width"]) == (80, 96)
        np.testing.assert_allclose(row["area"], 4 * record["area"])
    for options in ({"box_format": "corners"}, {"one_hot": True}):
        with pytest.raises(sw.UsageError, match=next(iter(options))):
            built.load("train", **options)


@pytest.mark.parametrize("name", get_args(BoxFormat))
def test_box_formats_are_those_of_keras(name):
    corners = np.array([[0.1, 0.2, 0.4, 0.9]], np.float32)
    source = "rel_xyxy" if name.startswith("rel_") else "xyxy"
    theirs = keras.utils.bounding_boxes.convert_format(corners, source, name, height=8, width=16)
    np.testing.assert_allclose(np.stack(from_corners(corners.T, name), -1), theirs, atol=1e-6)
    np.testing.assert_allclose(
        np.stack(to_corners(np.array(theirs).T, name), -1), corners, atol=1e-6
    )


def test_a_layer_of_keras_flips_the_boxes_with_the_image(built):
    flip = keras.layers.RandomFlip("horizontal", seed=0, bounding_box_format="xyxy")
    images, targets = next(iter(built.load("train", batch_size=16, box_format="xyxy")))
    boxes = {name: targets[name] for name in ("boxes", "labels")}
    moved = flip({"images": tf.cast(images, tf.float32), "bounding_boxes": boxes})
    assert not np.array_equal(moved["images"], images)
    after = moved["bounding_boxes"]
    for at, place in np.argwhere(np.array(after["labels"]) > 0):
        name = built.classes[int(after["labels"][at, place])]
        seen = bounds(painted_area(np.array(moved["images"][at]), name))
        np.testing.assert_allclose(after["boxes"][at, place], seen, atol=1)


def test_tfds_opens_it(built):
    builder = tfds.builder_from_directory(built.path)
    assert builder.info.features["image/object/class/label"].names == built.classes
    rows = tfds.as_numpy(builder.as_dataset(split="train"))
    for row, record in zip(rows, built.records("train"), strict=True):
        np.testing.assert_array_equal(row["image/encoded"], record["image"])
        np.testing.assert_array_equal(row["image/object/bbox/xmin"], record["boxes"][:, 1])
        assert len(row["image/object/mask"]) == len(record["masks"])


def test_the_parser_that_inspect_prints_reads_the_boxes(built, capsys):
    assert main(["inspect", built.path, "--parser"]) == 0
    code = {}
    exec(capsys.readouterr().out, code)
    row = code["parse"](next(iter(next(read_file(f"{built.path}/{TRAIN}")))))
    assert (
        row["image/object/bbox/ymax"].numpy().tolist() == built.records()[0]["boxes"][:, 2].tolist()
    )


def with_first_object(built, path, key, value):
    """The training records, of which one has its first value under a key replaced or removed."""
    examples = [
        Example.FromString(p) for batch in read_file(f"{built.path}/{TRAIN}") for p in batch
    ]
    at = next(n for n, record in enumerate(built.records("train")) if len(record["labels"]))
    feature = examples[at].features.feature[f"image/object/{key}"]
    values = getattr(feature, feature.WhichOneof("kind")).value
    values[:1] = [] if value is None else [value]
    path.write_bytes(
        b"".join(frame(each.SerializeToString(deterministic=True)) for each in examples)
    )
    return at


@pytest.mark.parametrize(
    ("key", "value", "problem"),
    [
        ("bbox/xmax", None, "differ in length"),
        ("mask", None, "differ in length"),
        ("bbox/xmax", 1.5, "not within 0 to 1"),
        ("bbox/ymin", float("nan"), "not within 0 to 1"),
        ("bbox/xmin", 1.0, "swapped corners"),
        ("class/label", 4, "class id is not one"),
        ("class/label", 0, "not that of its id"),
        ("area", -1.0, "area is negative"),
        ("is_crowd", 2, "neither 0 nor 1"),
        ("mask", as_file(np.zeros((40, 47), np.uint8)), "size of the image"),
        ("mask", as_file(np.full((40, 48), 255, np.uint8)), "of 0 and 1"),
    ],
    ids=lambda value: "png" if isinstance(value, bytes) else None,
)
def test_the_validator_finds_bad_objects(built, tmp_path, key, value, problem):
    at = with_first_object(built, tmp_path / TRAIN, key, value)
    checker = RecordChecker(Manifest.read(built.path), None, deep=True)
    [(position, message)] = checker.check(next(read_file(str(tmp_path / TRAIN))), None)
    assert position == at
    assert problem in message


def test_validate_compares_boxes_with_the_index(built, tmp_path):
    version = Path(shutil.copytree(built.path, tmp_path / "moved"))
    with_first_object(built, version / TRAIN, "bbox/xmin", 0.0)
    problems = sw.validate(version, workers=1, deep=True).problems
    assert "its objects are not those in the index" in str(problems[0])


def voc_files(number, orientation=1, shift=0):
    """Its XML declares the unturned size of a photo, and so has unturned corners."""
    box = (4 + number, 6, 36, 26)
    file = as_file(paint((60, 90), {"red": box}, shade=number), orientation, "JPEG")
    corners = (box[0] + shift, *box[1:])
    if orientation == 6:
        corners = (corners[1], 90 - corners[2], corners[3], 90 - corners[0])
    size = (60, 90) if orientation == 6 else (90, 60)
    return {f"{number}.jpg": file, f"{number}.xml": voc(("red", *corners), size=size)}


def test_a_refresh_places_an_edited_annotation_without_decoding(tmp_path, monkeypatch, capsys):
    source, out = tmp_path / "in", tmp_path / "out"
    for number in range(12):
        put(source, voc_files(number, 6 if number % 2 else 1, shift=5 * (number == 3)))
    put(
        source, {"5.xml": voc(("red", 1, 1, 9, 9), size=(50, 50)), "bare.jpg": 7, "bare.xml": voc()}
    )
    options = ["--size=40", "--fit=crop", "--max-rejects=1", "--quiet"]
    assert main(["build", str(source), str(out), *options]) == 0
    said = capsys.readouterr().out
    assert "Rejected: 1 (size-mismatch 1)" in said
    assert "Objects: 12 read, 11 written\nDropped annotations: 1 (image-rejected 1)." in said
    assert "without objects" in said
    before = {r["source_id"]: r["image_id"] for r in all_records(sw.open(out))}

    decoded, store = [], ImageStep.store
    monkeypatch.setattr(ImageStep, "store", lambda *a: decoded.append(a[1]) or store(*a))
    put(source, {f"{n}.xml": voc_files(n, 6)[f"{n}.xml"] for n in (3, 5)})
    put(source, {"3.xml": voc(("red", 6, 54, 26, 83), ("ant", 40, 40, 50, 50), size=(60, 90))})
    now = sw.refresh(out)
    assert decoded == [(source / "5.jpg").read_bytes()]  # it was a reject
    assert {name: n for name, n in now.changes.items() if n} == {
        "added": 1, "relabelled": 1, "unchanged": 11
    }  # fmt: skip
    assert now.classes == ["background", "red", "ant"]
    records = {record["source_id"]: record for record in all_records(now)}
    assert before.items() <= {(name, r["image_id"]) for name, r in records.items()}
    np.testing.assert_allclose(in_pixels(records.pop(b"3.jpg"))[0], [0, 4, 14, 52 / 3], atol=1e-3)
    for name in records.keys() - {b"bare.jpg"}:
        assert_on_rectangles(records[name])


@pytest.mark.slow
def test_a_dry_run_counts_what_a_build_does_and_a_refresh_equals_it(tmp_path):
    rows = [row_of(n, orientation=n % 8 + 1) for n in range(20)]
    options = {"size": "48x16", "fit": "crop", "keep_classes": "red,blue", "split": "none"}
    plan = sw.build(rows, tmp_path / "out", dry_run=True, **options)
    found = manifest_of(sw.build(rows, tmp_path / "out", **options))["annotations"]
    assert plan.annotations.items() <= found.items()
    assert plan.classes == ["background", "blue", "red"]
    assert (found["dropped"], found["assumed_upright"]) == ({"not-kept": 15}, 12)
    assert sw.build(rows, tmp_path / "out", **options).version == 1
    rows[2]["boxes"][0] = (30, 1, 50, 9)
    assert sw.build(rows, tmp_path / "out", **options).changes["changed"] == 1
    assert shard_hashes(tmp_path / "out") == shard_hashes(sw.build(rows, tmp_path / "b", **options))


@pytest.mark.slow
def test_coco_masks_are_those_of_pycocotools(data, tmp_path):
    from pycocotools.coco import COCO

    folder = data / "annotated" / "coco"
    built = sw.build(folder, tmp_path / "out", instance_masks=True, label_as_id=True)
    theirs, records = COCO(next(folder.rglob("*.json"))), all_records(built)
    assert [split.examples for split in built.splits.values()] == [13, 2, 1]
    assert sum(len(record["masks"]) for record in records) == 197
    for record in records:
        objects = theirs.imgToAnns[int(record["image_id"])]
        assert record["labels"].tolist() == [each["category_id"] for each in objects]
        np.testing.assert_allclose(record["area"], [each["area"] for each in objects], rtol=1e-3)
        np.testing.assert_array_equal(record["masks"], [*map(theirs.annToMask, objects)])
    assert json.dumps(built.classes[12:14]) == '["(unused 12)", "stop sign"]'


@pytest.mark.slow
def test_objects_are_accounted_for_under_a_limit_and_dropped_copies(tmp_path):
    rows = [row_of(n, orientation=6 if n % 2 else 1) for n in (0, 1, 2, 4, 6, 8)]
    rows[0]["image"] = as_file(paint((60, 90), {}), kind="JPEG")
    copies = [
        row | {"source_id": f"copy/{n}.png", "labels": row["labels"][::-1]}
        for n, row in enumerate(rows)
    ]
    options = {"duplicates": "drop", "near_duplicates": "ignore", "encoding": "original"}
    built = sw.build(rows + copies, tmp_path / "out", limit=11, sink="beam", **options)
    found, records = manifest_of(built)["annotations"], all_records(built)
    assert (len(records), found["written"]) == (6, 13)
    assert found["read"] == 13 + found["dropped"]["image-rejected"] < 26
    assert built.rejects["detail"].str.endswith("was kept with other annotations").all()
    assert sorted(record["format"] for record in records) == [b"jpeg", *[b"png"] * 5]
