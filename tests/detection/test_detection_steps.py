"""The user's steps see boxes, labels and masks, and may change them."""

import numpy as np
import pyarrow as pa
import pytest

import shardwright as sw
from building import manifest_of, put, shard_hashes
from detection.painted import (
    all_records,
    as_file,
    assert_on_rectangles,
    bounds,
    painted_area,
    row_of,
)
from shardwright_transforms._images import decode_stored
from shardwright_transforms._model.functions import resolve
from shardwright_transforms._model.objects.columns import ANNOTATION, CORNERS
from shardwright_transforms._model.objects.given import read_objects
from shardwright_transforms._model.objects.masks import as_outline
from shardwright_transforms._model.source import Layout
from shardwright_transforms._sources.image_files import image_features
from shardwright_transforms._steps.examples import Example
from shardwright_transforms._steps.stepping import Stepper


@sw.step
def tiles(row):
    for left in (0, 45):
        tile = {"image": row["image"][:, left : left + 45], "labels": row["labels"]}
        yield tile | {
            "boxes": row["boxes"] - (left, 0, left, 0),
            "masks": row["masks"][..., left : left + 45],
        }


@sw.step
def no_blue(row):
    return None if "blue" in row["labels"] else row


@sw.step
def mirrored(row):
    width = row["image"].shape[1]
    row["boxes"][:, [0, 2]] = width - row["boxes"][:, [2, 0]]
    return row | {"image": row["image"][:, ::-1], "masks": row["masks"][..., ::-1]}


@sw.step(resized=True)
def checked_late(row):
    assert row["image"].shape[:2] == row["masks"].shape[1:] == (40, 40)
    for name, box in zip(row["labels"], row["boxes"], strict=True):
        np.testing.assert_allclose(box, bounds(painted_area(row["image"], name)), atol=1)
    return row


@sw.step(batched=True)
def untouched(frame):
    return frame


def changing(change):
    return sw.step(lambda row: row | change(row), version=1)


def run(*steps, crowd=False, **options):
    """The examples that steps make of one rotated picture with three objects."""
    row, recipe = row_of(0, orientation=6, masks=True), sw.Recipe(**options)
    annotation, masks = read_objects(row | {"is_crowd": [crowd, False, False]}, "xyxy", None)
    for each, mask in zip(annotation["objects"], masks, strict=True):
        each |= {"outline": as_outline(mask), "area": 100}
    layout = Layout("", image_features(recipe), "detect")
    functions = tuple(resolve(step, "step", never_from=[]) for step in steps)
    example = Example(0, "a.png", {"image": row["image"], "source_id": "a.png"})
    example.annotation = pa.array([annotation], ANNOTATION)
    return [each for each, _ in Stepper.of(functions, recipe, layout, "png").run(iter([example]))]


def as_record(example):
    objects = example.placed["objects"]
    boxes = np.array([[each[corner] for corner in CORNERS] for each in objects]).reshape(-1, 4)
    return {
        "image": decode_stored(example.row["image"], 3),
        "boxes": boxes[:, [1, 0, 3, 2]],
        "class_names": [each["name"].encode() for each in objects],
        "masks": np.array([decode_stored(file, 1)[..., 0] for file in example.outlines]),
    }


@pytest.mark.parametrize("fit", ["stretch", "crop", "pad"])
@pytest.mark.parametrize(
    "steps", [[untouched], [mirrored], [checked_late], [mirrored, tiles, checked_late]], ids=len
)
def test_boxes_and_masks_follow_through_steps(steps, fit):
    examples = run(*steps, size=40, fit=fit, instance_masks=True)
    assert len(examples) == 1 + (tiles in steps)
    for example in examples:
        assert_on_rectangles(as_record(example))


def test_a_step_renames_and_removes_objects():
    renamed = changing(lambda row: {"labels": [name.upper() for name in row["labels"]]})
    [example] = run(renamed, classes="RED,BLUE", crowd=True)
    assert [(o["name"], o["crowd"]) for o in example.placed["objects"]] == [
        ("RED", True),
        ("BLUE", False),
    ]
    assert [(n["label"], n["reason"]) for n in example.placed["notes"]] == [
        ("GREEN", "unknown-class")
    ]
    [example] = run(changing(lambda row: {name: row[name][1:] for name in ("boxes", "labels")}))
    assert [(n["label"], n["reason"]) for n in example.placed["notes"]] == [
        ("red", "removed-by-step")
    ]
    [example] = run(untouched)
    assert [each["area"] for each in example.placed["objects"]] == pytest.approx([100] * 3)


@pytest.mark.parametrize(
    ("change", "options", "problem"),
    [
        (lambda r: {"image": r["image"][::2, ::2]}, {}, "size from 60x90 to 30x45, and left the"),
        (lambda r: {"image": r["image"][10:]}, {}, "size from 60x90 to 50x90"),
        (lambda r: {"image": as_file(r["image"][10:])}, {}, "size from 60x90 to 50x90"),
        (lambda r: {n: r[n][1:] for n in ("image", "boxes", "labels")}, {}, "60x90 to 59x90"),
        (lambda r: {"image": r["image"][:, ::-1]}, {}, "flipped or turned the image"),
        (lambda r: {"image": r["image"][:50]}, {"instance_masks": True}, "masks with the image"),
        (lambda r: {"labels": r["labels"][1:]}, {}, "there are 3 boxes, and 'labels' has"),
        (lambda r: {"boxes": r["boxes"][:, :3]}, {}, "four numbers for each object"),
        (lambda r: {"boxes": None}, {}, "there is no 'boxes'"),
        (lambda r: {"labels": [1.5, "a", "b"]}, {}, "1.5 is no class"),
        (lambda r: {"masks": None}, {"instance_masks": True}, "'masks' is gone"),
        (lambda r: {"masks": np.ones((3, 60, 90))}, {}, "give --instance-masks"),
        (lambda r: {n: r[n][1:] for n in ("boxes", "labels")}, {"crowd": True}, "'is_crowd' has"),
    ],
)
def test_a_step_that_leaves_objects_stale_stops_the_build(change, options, problem):
    with pytest.raises(sw.DataError, match=problem):
        run(changing(change), **options)


def test_cutting_at_the_bottom_moves_no_box():
    [example] = run(changing(lambda row: {"image": row["image"][:50]}))
    assert [note["reason"] for note in example.placed["notes"]] == ["clipped"]


def test_tiles_are_built_counted_and_reused(tmp_path):
    rows = [row_of(n, orientation=n % 8 + 1, masks=True) for n in range(12)]
    options = {"steps": [no_blue, tiles], "size": 32, "fit": "pad", "split": "none"}
    first = manifest_of(sw.build(rows, tmp_path / "out", **options))["annotations"]
    # Six images have a red and a green object. Each tile gets both, and one is outside it.
    assert (first["read"], first["added_by_steps"], first["written"]) == (21, 12, 12)
    assert first["dropped"] == {"outside": 12, "removed-by-step": 9}
    built = sw.build([*rows, row_of(15, masks=True)], tmp_path / "out", **options)
    assert (built.changes["unchanged"], built.changes["added"]) == (18, 2)
    second = manifest_of(built)["annotations"]
    assert [second[name] for name in ("dropped", "objects")] == [first["dropped"], first["objects"]]
    for record in all_records(built):
        assert_on_rectangles(record)


@sw.step
def marked(row):
    return row | ({"note": 1.5} if "new" in row["source_id"] else {})


@pytest.mark.slow
def test_masks_outlive_a_new_feature_and_a_damaged_record(tmp_path):
    rows, out = [row_of(n, masks=True) for n in range(6)], tmp_path / "out"
    options = {"steps": [mirrored, marked], "split": "none"}
    assert sw.build(rows, out, dry_run=True, **options).annotations["read"] == 12
    sw.build(rows, out, **options)
    shard = out / "v0001/train-00000-of-00001.tfrecord"
    shard.write_bytes(shard.read_bytes()[:-5] + bytes(5))
    rows += [row_of(8, masks=True) | {"source_id": "new.png"}]
    built = sw.build(rows, out, **options)
    assert shard_hashes(built) == shard_hashes(sw.build(rows, tmp_path / "fresh", **options))
    assert next(iter(built.load(batch_size=7)))[1]["masks"].shape == (7, 3, 60, 90)
    with pytest.warns(UserWarning, match="not what the dataset was built with"):
        assert built.preprocess(rows[0]["image"], steps=[untouched]).shape == (60, 90, 3)


@sw.step
def found_by_colour(row):
    names = [name for name in ("red", "green") if painted_area(row["image"], name).any()]
    return row | {"labels": names, "boxes": [bounds(painted_area(row["image"], n)) for n in names]}


@pytest.mark.slow
def test_a_step_gives_boxes_to_plain_images(tmp_path):
    files = {f"{n}.png": row_of(n, orientation=n)["image"] for n in (1, 2, 3, 6)}
    source = put(tmp_path / "in", files | {"cut.png": files["1.png"][:80]})
    options = {"task": "detect", "steps": [found_by_colour], "max_rejects": "1", "size": 32}
    built = sw.build(source, tmp_path / "out", **options)
    assert manifest_of(built)["annotations"]["added_by_steps"] == 6
    for record in all_records(built):
        assert_on_rectangles(record)
