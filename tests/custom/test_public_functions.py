"""The transforms' plain twins."""

import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import shardwright as sw
import shardwright_transforms as swt
from building import picture, put
from shardwright_transforms._images import ImageOptions, convert
from shardwright_transforms._records.protos import Example


def test_plain_functions_load_no_beam_and_every_name_is_documented():
    script = """
import sys, shardwright_transforms as swt
assert "numpy" not in sys.modules
for name in filter(str.islower, swt.__all__):
    getattr(swt, name)
assert not {"apache_beam", "tensorflow"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
    assert all(getattr(swt, name).__doc__ for name in dir(swt))
    assert not hasattr(swt, "Splitter")


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("fit", ["stretch", "crop", "pad", "inside"])
@pytest.mark.parametrize("filter", ["bilinear", "nearest", "lanczos", "tf-bilinear"])
def test_the_steps_give_a_builds_bytes(channels, fit, filter):
    data = picture(3, "PNG")
    pixels = swt.decode_image(data, channels=channels)
    resized = swt.resize_image(pixels, (10, 20), fit=fit, filter=filter)
    options = ImageOptions((10, 20), fit, filter, channels, "png")
    assert swt.encode_image(resized, "png") == convert(data, options).data


def test_results_are_not_overwritten_by_later_calls():
    first = swt.decode_image(picture(1), channels=4)
    small = swt.resize_image(first, 8)
    kept = first.copy(), small.copy()
    swt.resize_image(swt.decode_image(picture(2), channels=4), 8)
    np.testing.assert_equal((first, small), kept)


def test_views_of_pixels_are_taken():
    view = swt.decode_image(picture(1), channels=4)[::-1, ::2]
    np.testing.assert_equal(swt.resize_image(view, 8), swt.resize_image(view.copy(), 8))
    assert swt.encode_image(view, "raw") == view.tobytes()


@pytest.mark.parametrize(
    "wrong", [b"bytes", np.zeros((4, 4, 3)), np.zeros((4, 4), "u1"), np.zeros((0, 4, 3), "u1")]
)
def test_what_is_not_pixels_is_refused(wrong):
    with pytest.raises(sw.UsageError, match="must be uint8"):
        swt.resize_image(wrong, 2)


def test_every_file_is_listed_or_rejected(tmp_path):
    put(tmp_path, dict.fromkeys(["a/x/1.JPG", "2.png", "a/._1.jpg", ".git/3.jpg", "a/b.txt"], b""))
    found = list(swt.list_images(tmp_path))
    assert {row["source_id"]: row["label"] for row in found if isinstance(row, dict)} == {
        "a/x/1.JPG": "a",
        "2.png": None,
    }
    rejects = sorted(each.id for each in found if isinstance(each, swt.Reject))
    assert rejects == [".git/", "a/._1.jpg", "a/b.txt"]
    os.mkdir(tmp_path / "empty")
    for name, words in [("empty", "no image files"), ("nothing", "not a folder")]:
        with pytest.raises(sw.DataError, match=words):
            list(swt.list_images(tmp_path / name))


def test_split_folders_are_splits_and_their_rows_keep_them(tmp_path):
    names = [f"train/{label}/{n}.jpg" for label in ("cat", "dog") for n in range(10)]
    put(tmp_path, dict.fromkeys([*names, "val/cat/1.jpg", "test/1.jpg", "logo.png"], b""))
    found = list(swt.list_images(tmp_path))
    rows = [row for row in found if isinstance(row, dict)]
    assert [each[:2] for each in found if each not in rows] == [("logo.png", "no-split")]

    def counts(rows):
        return Counter((row["split"], row["label"]) for row in rows)

    listed = {("train", "cat"): 10, ("train", "dog"): 10, ("validation", "cat"): 1}
    listed["test", None] = 1
    assert counts(rows) == counts(swt.assign_splits(rows)) == listed
    divided = {("train", "cat"): 8, ("train", "dog"): 8, ("dev2", "cat"): 2, ("dev2", "dog"): 2}
    assert counts(swt.assign_splits(rows, {"dev2": 0.2})) == listed | divided


def test_classes_and_one_hot():
    classes = swt.find_classes(["10", 2, None, "1", "2"])
    assert classes == ["1", "2", "10"]
    row = {"label": 10}
    np.testing.assert_equal(swt.one_hot(row, classes), {"label": 2, "label_one_hot": [0, 0, 1]})
    assert row == {"label": 10}


@settings(max_examples=20)
@given(st.lists(st.integers(1, 12), min_size=1, max_size=5), st.integers())
def test_splits_are_exact_in_every_class(tens, seed):
    labels = [label for label, count in enumerate(tens) for _ in range(10 * count)]
    rows = swt.assign_splits(
        [{"source_id": n, "label": x} for n, x in enumerate(labels)], seed=seed
    )
    assert sorted(row["source_id"] for row in rows) == list(range(len(labels)))
    assert Counter((row["label"], row["split"]) for row in rows) == {
        (label, split): share * count
        for label, count in enumerate(tens)
        for split, share in {"train": 8, "validation": 1, "test": 1}.items()
    }


def test_the_seed_chooses_the_examples_and_ids_must_differ():
    rows = [{"source_id": n, "label": n / 7} for n in range(100)]

    def chosen(seed):
        split = swt.assign_splits(rows, "test=10", seed=seed, stratify=False)
        return {row["source_id"] for row in split if row["split"] == "test"}

    assert len(chosen(0)) == 10
    assert chosen(0) != chosen(1)
    with pytest.raises(sw.DataError, match="2 rows have the source_id '0'"):
        swt.assign_splits([*rows, rows[0]])


@pytest.mark.parametrize(
    ("value", "kind", "stored"),
    [
        (b"a\0", "bytes_list", [b"a\0"]),
        (["é", b"\0"], "bytes_list", ["é".encode(), b"\0"]),
        (np.array(["a", "bc"]), "bytes_list", [b"a", b"bc"]),
        (True, "int64_list", [1]),
        ([-(2**63), 2**63 - 1], "int64_list", [-(2**63), 2**63 - 1]),
        (np.eye(2, dtype="u1"), "int64_list", [1, 0, 0, 1]),
        (np.zeros(0, "f4"), "float_list", []),
        ([1, 0.5, np.inf], "float_list", [1, 0.5, np.inf]),
    ],
)
def test_values_in_an_example(value, kind, stored):
    feature = Example.FromString(swt.to_example({"v": value})).features.feature["v"]
    assert feature.WhichOneof("kind") == kind
    assert getattr(feature, kind).value == stored


@pytest.mark.parametrize(
    "value", [None, 2**63, np.uint64(2**63), 1e300, [], [1, "a"], [[1], [1, 2]], 1j, {}, "\ud800"]
)
def test_a_value_that_an_example_cannot_hold_is_bad_input(value):
    with pytest.raises(swt.BadInput, match="'v' is"):
        swt.to_example({"v": value})


def test_equal_rows_give_equal_bytes():
    row = {name: ord(name) for name in "qwertyuiop"}
    assert swt.to_example(row) == swt.to_example(dict(reversed(row.items())))
    assert swt.to_example(row, ["q"]) == swt.to_example({"q": 113})
