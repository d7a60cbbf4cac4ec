import numpy as np
import pytest

from shardwright_transforms._errors import DataError

X = np.arange(20.0).reshape(4, 5)
HOT = np.eye(3)[[2, 0, 0, 2]]
MANY = np.array([[1, 0, 1], [0, 0, 0], [0, 1, 0], [1, 1, 1]], bool)
LISTS = ['["0", "2"]', "[]", '["1"]', '["0", "1", "2"]']


@pytest.mark.parametrize(
    ("y", "options", "task", "labels"),
    [
        (np.array([7, -1, 7, 2**63 - 1]), {}, "classify", ["7", "-1", "7", str(2**63 - 1)]),
        (np.array([[1], [0], [1], [1]], ">u2"), {}, "classify", "1011"),
        (np.array([True, False, True, True]), {}, "classify", "1011"),
        (np.array(["a", "é", "a", "b"]), {}, "classify", "aéab"),
        (np.array([b"a", b"b", b"a", b"b"]), {}, "classify", "abab"),
        (
            np.array([1, -0.0, 1e3, 2.5]),
            {"task": "classify"},
            "classify",
            ["1", "0", "1000", "2.5"],
        ),
        (np.array([1, 0, 1, 1]), {"classes": "n,p"}, "classify", "pnpp"),
        (np.array([1, 0, 1, 1]), {"classes": "1,0"}, "classify", "1011"),
        (HOT, {}, "classify", "2002"),
        (HOT, {"classes": "a,b,c"}, "classify", "caac"),
        (MANY, {}, "multilabel", LISTS),
        ([[2, 0], [], [1], [0, 1, 2]], {"task": "multilabel"}, "multilabel", LISTS),
        (["2|0", "|", "1", "0|1|2"], {"label_separator": "|"}, "multilabel", LISTS),
    ],
)
def test_classes(read, y, options, task, labels):
    reading = read((X, y), **options)
    assert (reading.layout.task, reading.split().labels) == (task, list(labels))
    assert list(reading.features) == ["x"]


def test_a_column_that_no_row_has_is_still_a_class(read):
    assert read((X, HOT)).layout.classes == ("0", "1", "2")


@pytest.mark.parametrize(
    ("y", "options"),
    [
        (np.array([0.1, np.inf, -0.0, 5e-324]), {}),
        (np.array([1, 2, 3, 4], np.float16), {}),
        (np.array([1j, 2, 3, 4]), {}),
        (np.array([1, 2, 3, 2**63 - 1]), {"task": "regress"}),
        (HOT, {"task": "regress"}),
        (HOT * 0.9, {}),
        ((X % 3 == 0).astype(np.uint8), {}),
        (np.full((4, 2, 2), np.nan), {}),
        ([np.arange(n) for n in range(4)], {}),
    ],
)
def test_targets_are_kept_as_they_are(read, same, y, options):
    reading = read((X, y), **options)
    assert reading.layout.task == "regress"
    same(reading.split().arrays["label"], y)


def test_a_guess_is_told(read):
    assert "--task classify" in read((X, np.array([0.0, 1, 1, 0]))).layout.warnings[0]
    assert "several labels" in read((X, MANY)).layout.warnings[0]
    assert "No labels were found" in read(X).layout.warnings[0]


@pytest.mark.parametrize(
    ("y", "options", "rejects"),
    [
        (np.array([0.5, np.nan, 1, 2]), {}, {1: "no-label"}),
        (np.array([b"a", b"", b"\xff", b"b"]), {}, {1: "no-label", 2: "no-label"}),
        (MANY, {"task": "classify"}, dict.fromkeys([0, 1, 3], "bad-label")),
    ],
)
def test_a_missing_label_is_a_reject(read, y, options, rejects):
    assert read((X, y), **options).rejects == rejects


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.zeros((4, 2, 2)), {"task": "classify"}, r"shape \(2, 2\).*--task regress"),
        (np.array(list("abcd")), {"task": "regress"}, "Save it as numbers"),
        (HOT, {"classes": "a,b"}, "names 2 classes.* 3 columns"),
    ],
)
def test_labels_that_do_not_suit_the_task(read, y, options, message):
    with pytest.raises(DataError, match=message):
        read((X, y), **options)


def test_a_refresh_keeps_the_meaning(read):
    before = read((X, MANY)).detected
    assert read((X, HOT), before).split().labels == ['["2"]', '["0"]', '["0"]', '["2"]']
    with pytest.raises(DataError, match="No labels were found"):
        read(X, before)


@pytest.mark.parametrize(
    ("target", "size", "warned"),
    [
        ((9, 12), 8, True),
        ((9, 12, 2), 8, True),
        ((9, 12), "9x12", False),
        ((9, 12), None, False),
        ((4,), 8, False),
    ],
)
def test_a_mask_that_is_not_resized_with_its_image_is_mentioned(read, target, size, warned):
    arrays = np.zeros((6, 9, 12, 3), np.uint8), np.full((6, *target), 0.5)
    warnings = read(arrays, size=size).layout.warnings
    assert any("no longer line up" in warning for warning in warnings) == warned
