"""`predict` asks only for the columns that the model uses, however the build named them."""

import numpy as np
import pytest

import shardwright as sw

ROWS = [
    {"label": "ny"[n % 2], "a": n % 2 + n / 100, "note": f"note {n}", "b": n % 7} for n in range(40)
]
EVERY = "label,a,note,b"


def write(path, columns, header="", rows=ROWS):
    lines = [",".join(str(row.get(name, "?")) for name in columns.split(",")) for row in rows]
    path.write_text("\n".join([header, *lines]).lstrip() + "\n")
    return path


def trained(source, model="auto", **options):
    dataset = sw.build(source, source.parent / "dataset", workers=1, split="none", **options)
    sw.train(dataset, source.parent / "run", steps=2, model=model)
    return source.parent / "run"


def scores(run, path):
    return [row["scores"]["y"] for row in sw.predict(run, path, all_scores=True)]


def saved_model_scores(run):
    """What the model makes of the stored examples, which hold every input."""
    import keras

    ((features, _),) = sw.load(run.parent / "dataset", batch_size=len(ROWS), shuffle=False)
    return pytest.approx(keras.saving.load_model(run / "model.keras")(features)[:, 1], abs=1e-5)


def of_a_alone(inputs, outputs):
    import keras

    return keras.Model(inputs, keras.layers.Dense(outputs)(inputs["a"][:, None]))


def test_discarded_columns_may_be_absent(tmp_path):
    source = write(tmp_path / "t.csv", EVERY, EVERY)
    run = trained(source, shuffle=False, features={"b": {"drop": True}})
    expected = saved_model_scores(run)
    assert scores(run, write(tmp_path / "new.csv", "a", "a")) == expected
    assert scores(run, write(tmp_path / "new.csv", "junk,a", "b,a")) == expected
    with pytest.raises(sw.DataError, match="the column 'a'"):
        sw.predict(run, write(tmp_path / "new.csv", "note,b", "note,b"))


def test_a_column_is_needed_if_its_gaps_are_used(tmp_path, capsys):
    rows = [row | {"note": ""} if row["b"] < 2 else row for row in ROWS]
    source = write(tmp_path / "t.csv", EVERY, EVERY, rows)
    run = trained(source, shuffle=False)
    assert "only whether it is empty is used" in capsys.readouterr().err
    assert scores(run, source) == saved_model_scores(run)
    with pytest.raises(sw.DataError, match="the column 'note'"):
        sw.predict(run, write(tmp_path / "new.csv", "a,b", "a,b"))


def test_arrays_that_an_own_model_ignores_may_be_absent(tmp_path):
    arrays = {name: np.array([row[name] for row in ROWS]) for name in ("a", "b", "label")}
    np.savez(tmp_path / "t.npz", **arrays)
    run = trained(tmp_path / "t.npz", of_a_alone, shuffle=False)
    np.savez(tmp_path / "a.npz", a=arrays["a"])
    assert scores(run, tmp_path / "a.npz") == saved_model_scores(run)
    np.savez(tmp_path / "b.npz", b=arrays["b"])
    with pytest.raises(sw.DataError, match="needs the array 'a'"):
        sw.predict(run, tmp_path / "b.npz")


@pytest.mark.parametrize(
    ("options", "prefix"),
    [
        ({"column_names": EVERY}, None),
        ({"column_names": EVERY, "header": False}, None),
        ({"label_column": "column_1", "header": False}, "column_"),
    ],
)
def test_columns_that_were_named_by_position(tmp_path, options, prefix):
    def named(columns):
        numbers = {name: f"{prefix}{n}" for n, name in enumerate(EVERY.split(","), 1) if prefix}
        return ",".join(numbers.get(name, name) for name in columns.split(","))

    run = trained(write(tmp_path / "t.csv", EVERY), shuffle=False, **options)
    new = tmp_path / "new"
    new.mkdir()
    headerless = [EVERY, "a,note,b", "a,b"]
    with_header = ["b,a", "b,note,a,label", "b,other,a"]
    for columns in headerless:
        write(new / f"plain {columns}.csv", columns)
    for columns in with_header:
        write(new / f"headed {columns}.csv", columns, named(columns))
    expected = saved_model_scores(run)
    for found in np.reshape(scores(run, new), (6, len(ROWS))):
        assert found == expected

    for columns, header in [("a", ""), ("label,a", named("label,a"))]:
        with pytest.raises(sw.DataError, match=r"bad\.csv has .*, and the model needs"):
            sw.predict(run, write(tmp_path / "bad.csv", columns, header))


def test_a_header_that_the_build_replaced(tmp_path):
    source = write(tmp_path / "t.csv", EVERY, "kind,size,text,size")
    run = trained(source, shuffle=False, column_names=EVERY)
    new = write(tmp_path / "new.csv", "a,note,b", "size,text,size")
    assert scores(run, new) == saved_model_scores(run)


def test_one_column_of_text_without_its_label(tmp_path):
    (tmp_path / "t.csv").write_text('y,"win, now"\nn,see you\n' * 10)
    run = trained(tmp_path / "t.csv", column_names="label,text")
    expected = scores(run, tmp_path / "t.csv")[:2]
    assert expected[0] != expected[1]
    for header in ("text\n", ""):
        (tmp_path / "new.csv").write_text(header + '"win, now"\nsee you\n')
        assert scores(run, tmp_path / "new.csv") == pytest.approx(expected)
