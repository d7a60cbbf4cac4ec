"""What `build` takes from Python."""

import numpy as np
import pandas as pd
import pytest

import shardwright as sw

X = np.arange(48, dtype=np.int16).reshape(4, 3, 4)
Y = [0, 1, 1, 0]


@pytest.mark.parametrize(
    "x", [X, X.astype(">i2"), np.asfortranarray(X), X[::-1, :, ::2], list(X), X.tolist()]
)
def test_an_array(read, same, x):
    same(read(x).split().arrays["x"], x)


def test_a_dict_and_tuples(read, same):
    for source in ({"a": X, "b1": X[:, 0], "label": Y}, ({"a": X, "b1": X[:, 0]}, pd.Series(Y))):
        found = read(source).split()
        assert (sorted(found.arrays), found.labels) == (["a", "b1"], list("0110"))
        same(found.arrays["b1"], X[:, 0])
    found = read(((X[:3], Y[:3]), (X[3:], Y[3:]))).split("test")
    same(found.arrays["x"], X[3:])
    assert found.labels == ["0"]


@pytest.mark.parametrize(
    ("examples", "shape", "expected"),
    [
        ([[], [1, 2], [], [3]], (None,), None),
        (np.array([X[0, 0], X[0, 0, :1]], object), (None,), None),
        ([X[0], X[1, :2, :1], X[2, :0]], (None, None), None),
        ([[], X[0], X[1, :1]], (None, 4), [X[0, :0], X[0], X[1, :1]]),
        ([[1, 2], [0.5]], (None,), [[1.0, 2.0], [0.5]]),
        ([[], []], (0,), None),
    ],
)
def test_ragged_lists(read, same, examples, shape, expected):
    reading = read(examples)
    assert reading.features["x"][1] == shape
    same(reading.split().arrays["x"], expected or examples)


def test_a_data_frame_is_a_table(read):
    reading = read(pd.DataFrame({"a": [1.5, 2.5], "label": ["p", "q"]}))
    assert (reading.source.kind, reading.split().labels) == ("table", ["p", "q"])


def test_text(read):
    labels = np.array(["cat", "dog"], np.dtypes.StringDType())
    found = read(([["a", "", "猫猫"], []], labels)).split()
    assert [each.tolist() for each in found.arrays["x"]] == [[b"a", b"", "猫猫".encode()], []]
    assert found.labels == ["cat", "dog"]


@pytest.mark.parametrize(
    "source",
    [7, b"bytes", {1, 2}, iter([1]), (X, Y, Y), {}, {1: X}, {"a/b": X}, np.float32(1), (X, None)],
    ids=range(10),
)
def test_anything_else_is_wrong_usage(tmp_path, source):
    with pytest.raises(sw.UsageError):
        sw.build(source, tmp_path / "out")
    assert not list(tmp_path.glob("out/v*"))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ((X, Y[:3]), "x has 4, y has 3"),
        ({"a": X, "b": Y[:3]}, "examples: a has 4, b has 3"),
        ([], "no examples"),
        ([X[0], X[0, 0]], r"x\[1\] has the shape \(4,\)"),
        ([[[1], [2, 3]]], r"x\[0\] is not an array"),
        ([1, "a"], "holds 1"),
        ([[1], ["a"]], "no type holds all"),
        ([2**53 + 1, 0.5], "holds 9007199254740993"),
        ([[2**53 + 1], [0.5]], "no type holds all"),
        ([2**70], "holds 1180591620717411303424"),
        ([b"a\0"], r"holds b'a\\x00'"),
        ([{"a": 1}], "holds {'a': 1}"),
        (np.ma.masked_equal(X, 3), "masked values"),
        (np.zeros(3, "M8[D]"), "datetime64"),
    ],
    ids=range(14),
)
def test_nothing_is_altered_to_fit(read, source, message):
    with pytest.raises(sw.DataError, match=message):
        read(source)
