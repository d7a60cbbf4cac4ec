"""Columns of every kind, under any name."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import shardwright as sw
from serving import columns_of, names, predicted, signature
from shardwright._training.exporting.dates import dates
from shardwright._training.exporting.names import distinct_names


def test_names_that_tensorflow_would_confuse_get_a_number():
    found = distinct_names(["a b", "a_b", "a b_2", "A b", "1", "arg_1"])
    assert list(found.values()) == ["a b", "a_b_3", "a b_2", "A b", "1", "arg_1_2"]


def test_dates():
    written = ["2024-02-29", "1900-03-01 7:05", "2000-12-31T23:59:59.25-03:30", "0001-01-01"]
    moments = [
        datetime(2024, 2, 29, tzinfo=UTC),
        datetime(1900, 3, 1, 7, 5, tzinfo=UTC),
        datetime(2001, 1, 1, 3, 29, 59, 250_000, UTC),
        datetime(1, 1, 1, tzinfo=UTC),
        datetime(2024, 3, 5, tzinfo=UTC),
    ]
    cells = tf.constant([*written, " 05/03/2024", "", "NA", "never"])
    values, gaps = dates(cells, "day", {"order": "dmy"}, {"missing": ["never"]})
    start, unit = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
    assert values.numpy().tolist() == [(each - start) // unit for each in moments] + [0] * 3
    assert gaps.numpy().tolist() == [False] * 5 + [True] * 3
    for wrong in ("1900-02-29", "2024-13-01", "2024-01-01 24:00", "05/03/2024", "soon"):
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"(?s)Write .*day.*{wrong}"):
            dates(tf.constant(["2024-01-01", wrong]), "day", {}, {})


@pytest.mark.slow
def test_every_kind_of_column(tmp_path):
    random, count = np.random.default_rng(0), 120
    pick = lambda *choices: random.choice(np.array(choices, object), count)  # noqa: E731
    words = ["free", "prize", "lunch", "later", "call", "über", "meeting", "tomorrow"]
    frame = pd.DataFrame(
        {
            "Größe (m/s)": pick(1.5, 2.5, 4.0, -999, None),
            "体重": pick(3, 40, 500, None),
            "a b": random.normal(size=count),
            "a_b": random.normal(size=count),
            "Zone": pick("north", " north  ", "far  south", "?", None),
            "1st": pick(True, False),
            "self": pick(True, False, None),
            "serial": 2**60 + 2**45 * random.integers(0, 1000, count),
            "tokens": [
                [2**40 + int(n) for n in random.integers(1, 5, k % 3 + 1)] for k in range(count)
            ],
            "joined": pick("2023-01-05", "2023-08-19T10:30:00", "2024-05-01", None),
            "message": [" ".join(random.choice(words, 7)) for _ in range(count)],
            "p1": pick(0.0, 1.0, None),
            "p2": pick(2.0, 3.0),
            "code": [f"x{number}" for number in range(count)],
            "tags": pick("a", "a|b", "b|c"),
        }
    )
    table = tmp_path / "rows.jsonl"
    frame.to_json(table, orient="records", lines=True, double_precision=15)
    options = {"missing": ["-999", "?"], "trim_spaces": True, "types": {"joined": "date"}}
    options |= {"label_column": "tags", "label_separator": "|", "workers": 1}
    sw.build(table, tmp_path / "data", features={"pair": {"columns": ["p1", "p2"]}}, **options)
    sw.train(tmp_path / "data", tmp_path / "run", steps=3)
    description = sw.export(tmp_path / "run", tmp_path / "out")

    inputs = description["signatures"]["serving_default"]["inputs"]
    assert set(inputs) == set(frame) - {"code", "tags", "a_b", "self"} | {"a_b_2", "self_2"}
    assert description["warnings"][0].startswith("The column 'a_b' is the input 'a_b_2'")
    saved = SavedModel.FromString((tmp_path / "out/saved_model.pb").read_bytes())
    definition = saved.meta_graphs[0].signature_def["serving_default"]
    assert set(definition.inputs) == set(inputs)

    tokens = tf.ragged.constant(frame["tokens"].tolist(), tf.int64).to_tensor().numpy()
    columns = columns_of(frame.assign(tokens=0), description) | {"tokens": tokens}
    found = signature(tmp_path / "out")(**columns)
    expected, scores = predicted(tmp_path / "run", table)
    np.testing.assert_allclose(found["scores"], scores, atol=1e-5)
    assert [list(filter(None, row)) for row in names(found["prediction"])] == expected
    # A session goes by the SignatureDef, as TensorFlow Serving does.
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        tf.compat.v1.saved_model.load(session, ["serve"], str(tmp_path / "out"))
        feeds = {definition.inputs[name].name: values for name, values in columns.items()}
        by_session = session.run(definition.outputs["scores"].name, feeds)
    np.testing.assert_allclose(by_session, scores, atol=1e-5)


@pytest.mark.slow
def test_a_regression_on_numbers_in_tflite(tmp_path):
    frame = pd.DataFrame({"Mass (g)": [1, 5, None, 9] * 10, "Z": np.arange(40.0), "y": 0.5})
    frame["y"] += frame["Z"]
    frame.to_csv(tmp_path / "rows.csv", index=False)
    sw.build(tmp_path / "rows.csv", tmp_path / "data", label_column="y", workers=1)
    sw.train(tmp_path / "data", tmp_path / "run", steps=3)
    description = sw.export(tmp_path / "run", tmp_path / "out", format="tflite")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "export.json",
        "model.tflite",
    ]
    serve = tf.lite.Interpreter(str(tmp_path / "out/model.tflite")).get_signature_runner()
    expected = [row["prediction"] for row in sw.predict(tmp_path / "run", tmp_path / "rows.csv")]
    found = serve(**columns_of(frame, description))["prediction"]
    np.testing.assert_allclose(found, expected, rtol=1e-4)
