"""DataFrames and Arrow tables as sources."""

import pandas as pd
import pyarrow as pa
import pytest

import shardwright as sw
from building import put, shard_hashes

COLUMNS = {"a": [1, 2, 3, 4], "word": list("wxyz"), "label": list("ppqq")}


@pytest.mark.parametrize("form", [pa.table, pa.record_batch, lambda c: pa.table(c).to_reader()])
def test_an_arrow_table_keeps_its_columns(tmp_path, form):
    dataset = sw.build(form(COLUMNS), tmp_path / "arrow", split="none", workers=1)
    assert [(f.name, f.dtype) for f in dataset.schema.inputs] == [
        ("a", "int64"),
        ("word", "string"),
    ]
    sw.build(pd.DataFrame(COLUMNS), tmp_path / "frame", split="none", workers=1)
    assert shard_hashes(tmp_path / "arrow") == shard_hashes(tmp_path / "frame")


def test_an_arrow_table_without_rows_is_refused(tmp_path):
    with pytest.raises(sw.DataError, match=r"shape \(0, 3\)"):
        sw.build(pa.table(COLUMNS).slice(0, 0), tmp_path / "out")


@pytest.mark.parametrize("form", [pd.DataFrame, pa.table])
def test_relative_image_paths_start_from_the_working_directory(tmp_path, monkeypatch, form):
    names = [f"img/{n}.jpg" for n in range(4)]
    monkeypatch.chdir(put(tmp_path, {name: n for n, name in enumerate(names)}))
    dataset = sw.build(form({"file": names, "label": list("ppqq")}), "out", split="none", workers=1)
    assert [feature.name for feature in dataset.schema.inputs] == ["image"]
    assert sorted(dataset.index["id"]) == names


def test_images_in_the_working_directory_do_not_make_numbers_into_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(put(tmp_path, {f"{n}.jpg": n for n in COLUMNS["a"]}))
    dataset = sw.build(pd.DataFrame(COLUMNS), "out", split="none", workers=1)
    assert [feature.name for feature in dataset.schema.inputs] == ["a", "word"]
