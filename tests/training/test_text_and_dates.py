"""What the built-in model makes of free text, categories, ids and dates."""

import json
import random
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import shardwright as sw

DAY = 86_400 * 10**6


def words(count, seed, letters="abcdefghijklmnopqrstuvwxyz"):
    draw = random.Random(seed)
    return ["".join(draw.choices(letters, k=draw.randint(3, 8))) for _ in range(count)]


def sentences(count, seed=0, vocabulary=None, length=8, space=" "):
    draw, vocabulary = random.Random(seed), vocabulary or words(60, 0)
    return [space.join(draw.choices(vocabulary, k=length)) for _ in range(count)]


def column_of(values):
    from shardwright._training.text_columns import TextColumn

    column = TextColumn()
    column.add(np.array([v if isinstance(v, bytes) else v.encode() for v in values], object))
    return column


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("free text", sentences(200)),
        ("free text", sentences(30) * 50),
        ("free text", sentences(200, length=2) + [""] * 2000),
        ("free text", sentences(200, vocabulary="天气很好我们去公园玩吧", space="")),
        ("category", ["New York", "Los Angeles", "Salt Lake City"] * 20 + ["San Jose"]),
        ("category", ["I agree with all of it", "I do not agree at all"] * 20),
        ("category", words(500, 1) + ["common"] * 100),
        ("id", words(200, 1)),
        ("id", words(200, 1) + words(20, 1)),
        ("id", [f"order number {n}" for n in range(200)]),
        ("id", [f"2024-03-05 10:{n // 60:02}:{n % 60:02}" for n in range(200)]),
        ("id", [""] * 10),
    ],
)
def test_a_column_is_judged_by_its_values(kind, values):
    assert column_of(values).kind == kind


def test_memory_and_vocabulary_are_bounded(monkeypatch):
    monkeypatch.setattr("shardwright._training.text_columns._SAMPLE_BYTES", 20_000)
    monkeypatch.setattr("shardwright._training.free_text._MOST_TERMS", 50)
    column = column_of(sentences(40, length=5000) * 2)
    assert (len(column.free_text.words), len(column.free_text.runs)) == (50, 50)
    assert sum(map(len, column._sample)) == 20_000
    assert not column.repeated


def test_odd_texts_in_a_saved_model():
    import keras
    import tensorflow as tf

    from shardwright._training.saving import model_bytes, model_from

    seen = ["Café привет, WORLD!", "café Привет world 12", "天气很好", "天气不好", "a\0b\nc 34"]
    text = column_of([*seen, b"caf\xe9 \xff", b"caf\xe9 x"]).free_text
    assert set(text.words) == {"café", "world"}
    given = keras.Input((), dtype="string")
    model = model_from(model_bytes(keras.Model(given, text.encode(given))))
    assert all(type(layer).__module__.startswith("keras.") for layer in model.operations)

    def vectors(*texts):
        return model(tf.constant(texts)).numpy()

    nothing = vectors("")[0]
    for one, other in [("ПРИВЕТ", "привет"), ("CAFE", "cafè"), ("12", "\uff19\uff19")]:
        first, second = vectors(one, other)
        assert np.allclose(first, second, atol=1e-6), one
        assert not np.allclose(first, nothing), one
    assert not np.allclose(*vectors("worldly", "qqqqqqq"))
    assert not np.allclose(*vectors("今天气温", "今日高温"))
    odd = vectors("world", "", " \n", b"\xff\xfe\0", "never 🙂 seen", "world " * 100_000)
    assert np.isfinite(odd).all()
    assert np.allclose(odd[0], vectors("world")[0], atol=1e-6)  # whatever else the batch holds


def calendar_of(times):
    from shardwright._training.calendars import Calendar

    calendar = Calendar()
    calendar.add(np.array(times, np.int64))
    return calendar


def test_calendar_features_are_exact():
    import keras

    from shardwright._training.saving import model_bytes, model_from

    now, hour = 1_709_596_800 * 10**6, DAY // 24
    calendar = calendar_of(now + hour * np.arange(-20_000, 20_000))
    given = [keras.Input((), dtype=dtype) for dtype in ("int64", "float32")]
    model = model_from(model_bytes(keras.Model(given, calendar.encode(*given))))
    times = np.array([now, now + 10**6, now - 7 * DAY * 5000, now + 6 * hour, now])
    rows = model.predict([times, np.array([0, 0, 0, 0, 1.0])], verbose=0)
    trend, week, day = rows[:, 0], rows[:, 9:15], rows[:, 15:]
    assert day[1, 0] == pytest.approx(2 * np.pi / 86_400)  # one second past midnight
    assert day[3, 0] == pytest.approx(1)
    assert np.allclose(week[0], week[2], atol=1e-6)  # in 1928
    assert trend[2] == -4 < trend[0] < trend[1]
    assert not rows[4].any()


def test_only_the_cycles_that_train_goes_round_are_used():
    def cycles(times):
        return [cycle.name for cycle in calendar_of(times).cycles]

    assert cycles(DAY * np.arange(800)) == ["year", "week"]
    assert cycles([*(DAY // 24 * np.arange(1000)), 2_900_000 * DAY]) == ["week", "day"]
    assert cycles(np.arange(100)) == []


@pytest.fixture(scope="module")
def only_ids(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ids")
    rows = [{"ref": f"r{n}" if n % 5 else None, "label": "ab"[n % 2]} for n in range(40)]
    return sw.build(rows, folder / "dataset", workers=1, split="none")


def test_training_stops_when_only_flags_are_left(only_ids, tmp_path):
    message = r"No input is left.*'ref' looks like an id.*'ref_missing'.*--types ref=date"
    with pytest.raises(sw.DataError, match=message):
        sw.train(only_ids, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_run_from_before_free_text_keeps_its_model(tmp_path, monkeypatch, capsys):
    rows = [{"text": text, "label": "ab"[n % 2]} for n, text in enumerate(sentences(30) * 2)]
    dataset, run = sw.build(rows, tmp_path / "dataset", workers=1, split="none"), tmp_path / "run"
    with monkeypatch.context() as patch:
        patch.setattr("shardwright._training.run_folder.MODEL_REVISION", 1)
        before = sw.train(dataset, run, steps=2)["model"]
    record = json.loads((run / "run.json").read_text())
    del record["model_revision"]
    (run / "run.json").write_text(json.dumps(record))
    for _ in range(2):  # resuming writes the record again
        (run / "metrics.json").unlink()
        assert sw.train(dataset, run, steps=2)["model"] == before
    assert "Free text" not in capsys.readouterr().err


def messages(count):
    """13% are spam, whose words are only likelier to be from a list. Some are sent many times."""
    draw, usual, selling = random.Random(0), words(3000, 1), words(150, 2)
    zipf = list(np.cumsum(1 / np.arange(1, len(usual) + 1)))
    rows = []
    while len(rows) < count:
        is_spam = draw.random() < 0.13
        chosen = [
            draw.choice(selling) if draw.random() < (0.4 if is_spam else 0.02) else word
            for word in draw.choices(usual, cum_weights=zipf, k=draw.randint(6, 22))
        ]
        spelled = (draw.choice([w, w, w.upper(), w.title(), w + "!", w + ","]) for w in chosen)
        row = {"message": " ".join(spelled), "label": "spam" if is_spam else "ham"}
        rows += [row] * draw.choice([1] * 20 + [2, 3])
    return pd.DataFrame(rows[:count])


@pytest.mark.slow
def test_rare_spam_is_found(tmp_path, capsys):
    table = messages(5000).assign(ref=[f"m{n}" for n in range(5000)])
    dataset = sw.build(table, tmp_path / "dataset", workers=1, split="validation=0.1,test=0.2")
    metrics = sw.train(dataset, tmp_path / "run", steps=250, eval_every=125)
    said = capsys.readouterr().err
    assert "Free text: 'message', split into words" in said
    assert "'ref' looks like an id" in said
    spam = metrics["test"]["per_class"]["spam"]
    # Naive Bayes, whose assumptions these messages meet, reaches about 0.9 in both.
    assert min(spam["recall"], spam["precision"]) > 0.8
    selling = " ".join(words(150, 2)[:6])
    (tmp_path / "new.csv").write_text(f"message\n{selling.upper()} unheard\nhello there\n")
    answers = sw.predict(tmp_path / "run", tmp_path / "new.csv")
    assert [row["prediction"] for row in answers] == ["spam", "ham"]


@pytest.mark.slow
def test_weekend_evenings_are_learnt_for_later_weeks(tmp_path, capsys):
    draw = random.Random(0)
    times = [datetime(2024, 1, 1) + timedelta(draw.uniform(0, 200)) for _ in range(2000)]
    labels = ["out" if each.weekday() > 4 and each.hour >= 12 else "in" for each in times]
    table = pd.DataFrame({"at": times, "label": labels})
    dataset = sw.build(table, tmp_path / "dataset", types="at=date", order_by="at", workers=1)
    metrics = sw.train(dataset, tmp_path / "run", steps=300)
    assert (
        "'at', as a trend, the cycle of the week, the cycle of the day" in capsys.readouterr().err
    )
    assert metrics["test"]["macro_f1"] > 0.95
    (tmp_path / "new.csv").write_text(
        "at\n10 Aug 2024 6 pm\n2024-08-10 06:00\n14/08/2024 18:00\nNA\n"
    )
    rows = sw.predict(tmp_path / "run", tmp_path / "new.csv")
    assert [row["prediction"] for row in rows] == ["out", "in", "in", None]
