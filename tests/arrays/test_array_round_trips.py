"""Dtypes, shapes and edge values, as TensorFlow's own parser reads them."""

import struct

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import shardwright as sw
from shardwright_transforms._model.encoding import frame_block
from shardwright_transforms._model.schema import Feature, Schema
from shardwright_transforms._records.columns import Column

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
LISTED = ["bool", *INTEGERS, "float16", "float32"]
NUMBERS = [*LISTED, "float64", "complex64", "complex128"]
CASES = [
    *((dtype, "list") for dtype in [*LISTED, "string"]),
    *((dtype, "raw") for dtype in NUMBERS),
    *((dtype, "tensor") for dtype in [*NUMBERS, "string"]),
]


def edges(dtype):
    if dtype == "string":
        return np.array([b"", b"\0", b"\xff\xfe", "猫".encode(), b"a" * 200], object)
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        return np.array([limits.min, limits.min + 1, 0, 127, limits.max - 1, limits.max], dtype)
    limits = np.finfo(dtype)
    special = [np.nan, np.inf, -np.inf, -0.0, limits.max, limits.min, limits.smallest_subnormal]
    return np.array(special, dtype)


def parse(record, feature):
    """One feature, by nothing but TensorFlow."""
    dtype = tf.as_dtype(feature.dtype)
    stored = tf.string
    if feature.encoding == "list" and dtype != tf.string:
        stored = tf.float32 if dtype.is_floating else tf.int64
    spec = {feature.key: tf.io.FixedLenSequenceFeature([], stored, allow_missing=True)}
    if feature.shape_key:
        spec[feature.shape_key] = tf.io.FixedLenFeature([len(feature.shape)], tf.int64)
    found = tf.io.parse_single_example(record, spec)
    values = found[feature.key]
    if feature.encoding == "tensor":
        return np.asarray(tf.io.parse_tensor(values[0], dtype).numpy(), dtype.as_numpy_dtype)
    if feature.encoding == "raw" and feature.dtype in ("uint32", "uint64"):
        values = tf.bitcast(tf.io.decode_raw(values[0], feature.dtype[1:]), dtype)
    elif feature.encoding == "raw":
        values = tf.io.decode_raw(values[0], dtype)
    shape = found.get(feature.shape_key, [-1 if n is None else n for n in feature.shape])
    return values.numpy().astype(dtype.as_numpy_dtype).reshape(np.asarray(shape, int))


def assert_same(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if expected.dtype == object:
        assert found.tolist() == expected.tolist()
    else:
        assert found.tobytes() == expected.tobytes()


def payloads(data):
    while data:
        [length] = struct.unpack("<Q", data[:8])
        yield data[12 : 12 + length]
        data = data[16 + length :]


@st.composite
def examples(draw, dtype):
    shape = tuple(draw(st.lists(st.none() | st.integers(0, 3), max_size=4)))
    # Python's floats would quieten a signalling NaN, so those are left to the whole builds.
    usual = st.binary() if dtype == "string" else hnp.from_dtype(np.dtype(dtype), allow_nan=False)
    values = st.sampled_from(list(edges(dtype))) | usual
    arrays = []
    for _ in range(draw(st.integers(1, 3))):
        own = [draw(st.integers(0, 3)) if side is None else side for side in shape]
        flat = draw(st.lists(values, min_size=(size := int(np.prod(own))), max_size=size))
        arrays.append(np.array(flat, object if dtype == "string" else dtype).reshape(own))
    return shape, [
        *arrays,
        np.resize(edges(dtype), [7 if n is None else n for n in shape[:2]] + list(own[2:])),
    ]


@pytest.mark.parametrize(("dtype", "encoding"), CASES)
@settings(max_examples=12)
@given(st.data())
def test_any_block(dtype, encoding, data):
    shape, arrays = data.draw(examples(dtype))
    shape_key = "shape" if None in shape and encoding != "tensor" else None
    feature = Feature("value", dtype, shape, encoding, shape_key=shape_key)
    [framed] = frame_block(Schema((feature,)), {"value": Column.from_arrays(arrays)})
    for record, expected in zip(payloads(bytes(framed.data)), arrays, strict=True):
        assert_same(parse(record, feature), expected)


@pytest.mark.parametrize("encoding", [None, pytest.param("tensor", marks=pytest.mark.slow)])
def test_whole_builds(tmp_path, encoding):
    random, count = np.random.default_rng(0), 8
    source = {"text": [["", "猫", "a b"][:n] for n in range(count)], "word": ["", "a"] * 4}
    for dtype in NUMBERS:
        noise = random.integers(0, 2 if dtype == "bool" else 256, count * 96, np.uint8)
        source[f"noise_{dtype}"] = noise.view(dtype).reshape(count, 2, -1)
        source[f"edge_{dtype}"] = np.resize(edges(dtype), count)
        source[f"steps_{dtype}"] = [edges(dtype)[:n] for n in range(count)]
        source[f"grid_{dtype}"] = [np.resize(edges(dtype), (n % 3, n)) for n in range(count)]
    source["edge_float32"].view(np.uint32)[-1] = 0x7FA00001  # a signalling NaN with a payload
    features = {name: {"encoding": encoding} for name in source}
    options = {"split": "none", "shuffle": False, "features": features}
    dataset = sw.build(source, tmp_path / "out", **options)
    records = list(tf.data.TFRecordDataset(tf.io.gfile.glob(f"{dataset.path}/*.tfrecord")))
    loaded = list(dataset.load(shuffle=False).as_numpy_iterator())
    assert len(records) == len(loaded) == count
    for feature in dataset.schema:
        for row, given_value in enumerate(source[feature.name]):
            expected = np.asarray(given_value)
            if feature.dtype == "string":
                texts = [text.encode() for text in expected.reshape(-1)]
                expected = np.array(texts, object).reshape(expected.shape)
            assert_same(parse(records[row], feature), expected)
            assert_same(np.asarray(loaded[row][feature.name], expected.dtype), expected)
