"""Source functions and iterables of rows, and using the datasets that they give."""

import os
import sqlite3
import subprocess
import sys
import weakref
from contextlib import closing
from pathlib import Path

import apache_beam as beam
import numpy as np
import pandas as pd
import pytest

import shardwright as sw
import shardwright_transforms as swt
from building import manifest_of, picture, put, shard_hashes, sizes_of, splits_by_id
from shardwright_transforms import _storage as storage
from shardwright_transforms._model.recipe import Recipe
from shardwright_transforms._model.source import Setting
from shardwright_transforms._sources.rows import batches
from shardwright_transforms._sources.rows.source import RowSource

EXAMPLES = Path(__file__).parents[2] / "examples"


def rows(count=30):
    return [{"x": n * 0.5, "city": "abc"[n % 3], "label": n % 2} for n in range(count)]


@pytest.mark.slow
def test_the_sqlite_example_builds_and_refreshes(tmp_path):
    def add(numbers):
        with closing(sqlite3.connect(tmp_path / "shop.db")) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS customers(id, country, churned)")
            database.execute("CREATE TABLE IF NOT EXISTS orders(customer_id, amount)")
            for n in numbers:
                database.execute("INSERT INTO customers VALUES (?, 'NO', ?)", (n, n % 2))
                database.executemany("INSERT INTO orders VALUES (?, ?)", [(n, n)] * (n % 3))

    def run(*arguments):
        path = os.pathsep.join([str(EXAMPLES), *sys.path])
        variables = os.environ | {"ORDERS_DB": str(tmp_path / "shop.db"), "PYTHONPATH": path}
        subprocess.run([sys.executable, "-m", "shardwright", *arguments], env=variables, check=True)

    out, name = tmp_path / "out", "sqlite_orders:customers"
    add(range(30))
    run("build", "--source-function", name, out, "--label-column=churned", "--id-column=id")
    before = splits_by_id(out)
    assert manifest_of(out)["recipe"]["source_function"] == name
    add(range(30, 40))
    run("refresh", out)
    assert len(splits_by_id(out)) == 40 and before.items() < splits_by_id(out).items()
    for row in sw.open(out).records("train"):
        n = int(row["id"])
        assert (row["orders"], row["mean_amount_missing"]) == (n % 3, n % 3 == 0)


@pytest.mark.parametrize("options", [{}, {"shuffle": False}])
def test_every_way_to_give_rows_equals_the_dataframe(tmp_path, options):
    sources = [pd.DataFrame(rows()), rows(), sw.source(lambda: iter(rows()))]
    sources += [] if options else [sw.source(lambda: beam.Create(rows()))]
    for number, source in enumerate(sources):
        sw.build(source, tmp_path / str(number), **options)
        assert shard_hashes(tmp_path / str(number)) == shard_hashes(tmp_path / "0")


def test_a_notebooks_function_is_passed_again(tmp_path):
    count = 30
    function = sw.source(lambda: rows(count))
    sw.build(function, tmp_path)
    count = 40
    assert sw.refresh(tmp_path, source=function).version == 2
    assert sum(sizes_of(tmp_path).values()) == 40


def test_a_generator_is_not_held_whole_and_may_reuse_its_row(tmp_path, monkeypatch):
    class Text(str):
        pass

    monkeypatch.setattr(batches, "BATCH_BYTES", 2000)
    alive, staged = weakref.WeakSet(), []

    def generate():
        row = {"vector": np.zeros(2, np.int16)}
        for n in range(100):
            row["vector"][:], row["text"] = n, Text(n)
            alive.add(row["text"])
            assert len(alive) < 3
            staged.append(len(list(tmp_path.glob(".staging/run-*/input/*"))))
            yield row

    dataset = sw.build(generate(), tmp_path, unlabelled=True, split="none")
    assert staged[50] > 1
    assert sorted(row["vector"][0] for row in dataset.records("train")) == list(range(100))


def test_an_error_in_the_function_shows_its_own_traceback(tmp_path):
    @sw.source
    def broken():
        yield from rows()
        yield {"x": 1 / 0}

    with pytest.raises(sw.ShardwrightError, match=r"(?s)broken failed.*1 / 0.*ZeroDivisionError"):
        sw.build(broken, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        (rows, {}, "not marked as a source"),
        (None, {"source_function": "os:getcwd"}, "os:getcwd"),
        ("photos", {"source_function": "a:b"}, "exclude each other"),
        (sw.source(lambda: None), {}, "returned None"),
        (sw.source(lambda: rows(0)), {}, "gave no rows"),
        (sw.source(lambda: iter([(1, 2)])), {}, "type tuple, which is no row"),
        (sw.source(lambda: beam.Create(rows())), {"shuffle": False}, "no order"),
    ],
)
def test_wrong_sources(tmp_path, source, options, words):
    with pytest.raises(sw.ShardwrightError, match=words):
        sw.build(source, tmp_path / "out", **options)


def test_a_model_trained_on_rows_predicts_a_table_file(tmp_path):
    sw.build(rows(), tmp_path / "out")
    sw.train(tmp_path / "out", tmp_path / "run", epochs=1)
    pd.DataFrame(rows(4)).drop(columns="label").to_csv(tmp_path / "new.csv", index=False)
    found = sw.predict(tmp_path / "run", tmp_path / "new.csv")
    assert [row["prediction"] in ("0", "1") for row in found] == [True] * 4


@pytest.mark.parametrize("form", [bytes, swt.decode_image])
@pytest.mark.slow
def test_images_in_rows_are_loaded_reported_and_predicted(tmp_path, form):
    given = [{"photo": form(picture(n)), "label": "ab"[n % 2]} for n in range(20)]
    dataset = sw.build(given, tmp_path / "out", size=16)
    assert next(iter(sw.load(dataset.path, batch_size=2)))[0].shape == (2, 16, 16, 3)
    sw.report(dataset.path, tmp_path / "report.html")
    assert "data:image" in (tmp_path / "report.html").read_text()
    sw.train(tmp_path / "out", tmp_path / "run", epochs=1)
    folder = put(tmp_path / "new", {"a.jpg": 1})
    [direct] = sw.predict(tmp_path / "run", folder)
    assert direct["prediction"] in ("a", "b")
    if form is bytes:
        stored = [row["photo"] for split in dataset.splits for row in dataset.records(split)]
        assert any(np.array_equal(dataset.preprocess(picture(1)), each) for each in stored)
        (tmp_path / "new.csv").write_text("photo\nnew/a.jpg\n")
        [listed] = sw.predict(tmp_path / "run", tmp_path / "new.csv")
        assert listed | {"id": direct["id"]} == direct


def test_each_image_path_in_rows_is_looked_up_once(tmp_path, monkeypatch):
    put(tmp_path, {"a.jpg": 1, "b": 2, "c.jpg": 3})
    asked, stat = [], storage.stat
    monkeypatch.setattr(storage, "stat", lambda path: asked.append(path) or stat(path))
    paths = [str(tmp_path / name) for name in ("a.jpg", "b", "c.jpg")]
    source = RowSource(Setting((), Recipe()), [{"photo": p} for p in paths], str(tmp_path / "rows"))
    [survey] = map(source.survey, source.chunks(0))
    [rows] = source.read(survey.chunk, source.resolve(survey.evidence))
    assert rows.size.to_pylist() == [stat(path).size for path in paths]
    assert sorted(path for path in asked if path in paths) == paths
