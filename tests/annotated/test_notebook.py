"""A `Dataset` in a notebook, of every kind. It is here for the datasets with boxes and masks."""

import csv
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import shardwright as sw
from building import photos
from report_pages import MARKUP, Page, assert_is_inert, pixels_of


def shown(dataset):
    page = Page(f'<section id="cell">{dataset._repr_html_()}</section>')
    assert_is_inert(page)
    return page


def test_photos_of_every_class_are_shown(tmp_path):
    source = photos(tmp_path / "in", cat=30, **{MARKUP: 1})
    dataset = sw.build(source, tmp_path / MARKUP, size=16, encoding="png", split="none", workers=1)
    page = shown(dataset)
    assert page.rows["cell"][1:] == [
        ["examples", "31", "31"],
        [MARKUP, "1", "1"],
        ["cat", "30", "30"],
    ]
    stored = {each["source_id"].decode(): each["image"] for each in dataset.records()}
    assert [image["alt"] for image in page.images["cell"]].count("cat") == 7
    assert len(page.images["cell"]) == 8
    for image in page.images["cell"]:
        assert np.array_equal(pixels_of(image), stored[image["title"]])


def test_rows_are_shown_with_their_lines(tmp_path):
    rows = [[n + 0.5 if n else "", MARKUP, "ab"[n % 2]] for n in range(6)]
    with open(tmp_path / "t.csv", "w", newline="") as file:
        csv.writer(file).writerows([["x", "<i>", "label"], *rows])
    dataset = sw.build(tmp_path / "t.csv", tmp_path / "out", split="none", compression="gzip")
    page = shown(dataset)
    assert page.row("cell", "example") == ["label", "x", "<i>"]
    assert page.row("cell", "t.csv:2") == ["a", "missing", MARKUP]
    assert page.row("cell", "t.csv:5") == ["b", "3.5", MARKUP]


def test_arrays_without_labels_are_shown(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(30, dtype="float32").reshape(3, 5, 2))
    page = shown(sw.build(tmp_path / "x.npy", tmp_path / "out", split="none", workers=1))
    assert page.row("cell", "example")[0].endswith(" (5, 2)")
    assert page.row("cell", "x.npy:1") == ["[10.0, 11.0, 12.0, 13.0, …]"]


def test_boxes_and_masks_are_drawn(detection, segmentation):
    page = shown(detection)
    assert page.row("cell", "cat objects") == ["3", "3"]
    boxes = [a["style"] for _, a in page.tags if a.get("class", "").startswith("box")]
    assert len(boxes) == 4
    assert any(box.startswith("top:31.25%;left:12.50%;height:25.00%;width:37.50%") for box in boxes)
    page = shown(segmentation)
    assert page.row("cell", "2 pixels") == ["64", "64"]
    masks = [pixels_of(image) for image in page.images["cell"][1::2]]
    assert sorted(np.count_nonzero(mask[32, :, 3]) for mask in masks) == [8, 16, 24, 32]


@pytest.mark.parametrize("files", ["*.tfrecord", "index/train*"])
@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"x" * 100_000)])
def test_a_damaged_dataset_still_has_counts(detection, tmp_path, files, damage):
    copy = shutil.copytree(detection.path, tmp_path / "v0001")
    for path in copy.glob(files):
        damage(path)
    page = shown(sw.open(copy))
    assert page.row("cell", "examples") == ["4", "4"]
    assert "Its examples cannot be read" in page.text["cell"]


@pytest.mark.slow
def test_neither_tensorflow_nor_beam_is_imported(detection):
    code = (
        "import sys, shardwright as sw; assert '<img' in sw.open(sys.argv[1])._repr_html_(); "
        "assert not {'tensorflow', 'apache_beam'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, detection.path], check=True)
