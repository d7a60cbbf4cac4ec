"""Boxes from rows, from other people's records, and from a dataset of ours."""

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

import shardwright as sw
import shardwright_transforms as swt
from building import manifest_of, photos, put, rejects_of
from detection.painted import (
    all_records,
    as_file,
    assert_on_rectangles,
    bounds,
    paint,
    painted_area,
    row_of,
    unturned,
)
from shardwright_transforms._records.framing import frame
from shardwright_transforms._records.protos import Example


def their_record(number, orientation):
    """As a conversion script writes it: TensorFlow ignores EXIF, so everything is unturned."""
    pixels = paint((60, 90), {"red": (4 + number, 6, 36, 26)}, shade=number)
    stored = unturned(pixels, orientation)
    example = Example()
    keys = example.features.feature
    keys["image/encoded"].bytes_list.value.append(as_file(pixels, orientation, "JPEG"))
    keys["image/filename"].bytes_list.value.append(b"%d.jpg" % number)
    keys["image/object/class/text"].bytes_list.value.append(b"red")
    keys["image/object/class/label"].int64_list.value.append(1)
    keys["image/object/truncated"].int64_list.value.append(0)
    for name, side in zip(("height", "width"), stored.shape, strict=False):
        keys[f"image/{name}"].int64_list.value.append(side)
    corners = bounds(painted_area(stored, "red")) / (stored.shape[1::-1] * 2)
    for name, corner in zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True):
        keys[f"image/object/bbox/{name}"].float_list.value.append(corner)
    return frame(example.SerializeToString())


def test_others_boxes_follow_exif_and_a_crop_or_the_build_stops(tmp_path):
    records = b"".join(their_record(n, (1, 6, 8)[n % 3]) for n in range(10))
    source = put(tmp_path, {"a.record": records}) / "a.record"
    with pytest.raises(sw.DataError, match=r"record 1 of a\.record has an EXIF.*--task detect"):
        sw.build(source, tmp_path / "out", size=40)
    built = sw.build(source, tmp_path / "out", size=40, fit="crop", task="detect")
    assert "These keys of the objects are left out: 'image/object/truncated'." in built.warnings
    found = all_records(built)
    assert sorted(r["image/filename"] for r in found) == [b"%d.jpg" % n for n in range(10)]
    for record in found:
        assert_on_rectangles(record)


@pytest.mark.slow
def test_a_dataset_is_read_and_written_again(tmp_path):
    rows = [row_of(n, masks=True) for n in range(10)]
    rows[0]["is_crowd"] = [False, True, False]
    rows += [row_of(20) | {"boxes": None, "labels": None}]
    rows = [row | {"split": "test" if row["boxes"] is None else "train"} for row in rows]
    first = sw.build(rows, tmp_path / "first", size=48, fit="pad", split_column="split")
    assert not first.splits["test"].labelled
    assert next(iter(first.load("test"))).shape == (48, 48, 3)
    with beam.Pipeline(FnApiRunner()) as pipeline:
        read = pipeline | swt.ReadDataset(first)
        _ = read | swt.WriteDataset(tmp_path / "piped", split_column="split")
    for again in (sw.open(tmp_path / "piped"), sw.build(first, tmp_path / "copied")):
        assert (again.classes, again.splits) == (first.classes, first.splits)
        ours = {record["source_id"]: record for record in again.records("train")}
        for record in first.records("train"):
            same = ours[record["source_id"]]
            np.testing.assert_allclose(same["boxes"], record["boxes"], atol=1e-4)
            for name in ("image", "labels", "masks", "is_crowd", "image_id"):
                np.testing.assert_array_equal(same[name], record[name])


def test_rows_give_pixels_in_any_format_and_bad_ones_are_rejects(tmp_path):
    def row(number, **changes):
        pixels = paint((60, 90), {"red": (9, 6, 36, 30)}, shade=number)
        return {
            "image": pixels,
            "boxes": np.array([[0.1, 0.1, 0.3, 0.4]]),
            "labels": ["red"],
        } | changes

    rows = [row(0), row(1, boxes=[], labels=[]), row(2, labels=[]), row(3, image=np.zeros((9, 9)))]
    rows += [{"image": row(4)["image"]}]
    options = {"box_format": "rel_xywh", "max_rejects": "2", "split": "none", "encoding": "raw"}
    built = sw.build(rows, tmp_path / "out", task="detect", **options)
    assert rejects_of(built) == {"rows:3": "bad-objects", "rows:4": "bad-value"}
    assert manifest_of(built)["annotations"]["dropped"] == {"image-rejected": 1}
    assert sorted(len(record["boxes"]) for record in built.records()) == [0, 0, 1]
    assert manifest_of(built)["annotations"]["without_file"] == 1
    [record] = [record for record in built.records() if len(record["boxes"])]
    assert (record["format"], record["height"], record["width"]) == (b"raw", 60, 90)
    assert_on_rectangles(record)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"task": "detect"}, {"instance_masks": True}], ids=str)
def test_options_for_boxes_are_refused_without_any(tmp_path, options):
    with pytest.raises(sw.ShardwrightError, match="boxes"):
        sw.build(photos(tmp_path / "in", cat=2, dog=2), tmp_path / "out", **options)
