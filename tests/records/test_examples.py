import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from shardwright_transforms._errors import DataError
from shardwright_transforms._model.encoding import frame_block
from shardwright_transforms._model.hashing import fingerprint_rows
from shardwright_transforms._model.schema import Feature, Schema
from shardwright_transforms._records.columns import Column
from shardwright_transforms._records.files import read_stream
from shardwright_transforms._records.tensors import DTYPES


def records(feature, values):
    (framed,) = frame_block(Schema((feature,)), {feature.name: Column.from_arrays(values)})
    return [r for batch in read_stream(io.BytesIO(framed.data.tobytes()), "f") for r in batch]


@st.composite
def cases(draw):
    dtype = draw(st.sampled_from(sorted(DTYPES)))
    encodings = ["tensor"] + ["raw"] * (dtype != "string")
    encodings += ["list"] * (dtype not in ("float64", "float16", "complex64", "complex128"))
    rank = draw(st.integers(0, 3))
    shapes = arrays.array_shapes(min_dims=rank, max_dims=rank, min_side=0, max_side=5)
    if dtype == "string":
        one = arrays.arrays(object, shapes, elements=st.binary(max_size=140))
    else:
        one = arrays.arrays(dtype, shapes)
    key = draw(st.text(min_size=1, max_size=130).filter(lambda key: key != "shape"))
    encoding = draw(st.sampled_from(encodings))
    feature = Feature("x", dtype, (None,) * rank, encoding, key=key, shape_key="shape")
    return feature, draw(st.lists(one, min_size=1, max_size=4))


def same(found, expected):
    if found.dtype == object:
        return found.tolist() == expected.tolist()
    return found.shape == expected.shape and found.tobytes() == expected.tobytes()


@settings(max_examples=250)
@given(cases())
def test_tensorflow_and_our_decoder_get_every_value_back(case):
    import tensorflow as tf

    feature, values = case
    kind = {"bytes_list": tf.string, "float_list": tf.float32, "int64_list": tf.int64}
    spec = {
        feature.key: tf.io.RaggedFeature(kind[feature._list_kind]),
        "shape": tf.io.RaggedFeature(tf.int64),
    }
    for record, value in zip(records(feature, values), values, strict=True):
        parsed = tf.io.parse_single_example(record, spec)
        found = parsed[feature.key].numpy()
        if feature.encoding == "tensor":
            assert found[0] == tf.io.serialize_tensor(tf.constant(value, feature.dtype)).numpy()
            found = np.asarray(tf.io.parse_tensor(found[0], feature.dtype).numpy(), value.dtype)
        elif feature.encoding == "raw":
            found = np.frombuffer(found[0], feature.dtype)
        assert same(found.astype(value.dtype).reshape(parsed["shape"].numpy()), value)
        assert same(Schema((feature,))._decode([record])["x"], value)


def test_the_bytes_are_protobufs_own_deterministic_form():
    import tensorflow as tf

    example = tf.train.Example()
    example.features.feature["b"].int64_list.value.extend([-1, 300, 2**63 - 1, -(2**63)])
    example.features.feature["a"].float_list.value.extend([np.inf, 0.5])
    columns = {
        "b": Column.from_numpy(np.array([[-1, 300, 2**63 - 1, -(2**63)]])),
        "a": Column.from_numpy(np.array([[np.inf, 0.5]], ">f4")),
    }
    schema = Schema((Feature("b", "int64", (4,)), Feature("a", "float32", (2,))))
    (framed,) = frame_block(schema, columns)
    entries = []
    for key in "ab":
        single = tf.train.Features(feature={key: example.features.feature[key]})
        entries.append(single.SerializeToString())
    assert framed.data.tobytes()[14:-4] == b"".join(entries)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(256, "uint8"), (-1, "uint64"), (0.5, "int64"), (np.nan, "int32"), (1e300, "float32"),
     (2**24 + 1, "float32"), (2, "bool")],
)  # fmt: skip
def test_a_declared_dtype_never_alters_a_value(value, dtype):
    with pytest.raises(DataError, match=f"{dtype} cannot hold"):
        records(Feature("x", dtype, (1,), "raw"), [np.array([value])])


def test_row_fingerprints_follow_values_and_nothing_else():
    def prints(first, second, numbers):
        columns = {
            "a": Column.from_numpy(np.array(first, object)),
            "b": Column.from_numpy(np.array(second, object)),
            "n": Column.from_numpy(np.array(numbers)),
        }
        return fingerprint_rows(columns).to_pylist()

    rows = prints(["ab", "a", "ab", "ab"], ["c", "bc", "c", "c"], [1, 1, 1, 2])
    assert rows[0] == rows[2]
    assert len({rows[0], rows[1], rows[3]}) == 3
    assert prints(["a"], ["bc"], [1]) == [rows[1]]
