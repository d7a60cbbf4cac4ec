"""Datasets on a store as the source of another."""

import pytest

import shardwright as sw
from tables.table_reading import read


@pytest.mark.slow
def test_a_dataset_on_a_store_gives_its_examples_and_not_its_index(bucket, tmp_path):
    (tmp_path / "a.csv").write_text("x,label\n" + "".join(f"{n},{n % 2}\n" for n in range(10)))
    sw.build(tmp_path / "a.csv", tmp_path / "local", workers=1)
    sw.build(tmp_path / "local", f"{bucket}/sets/one", workers=1)
    sw.build(f"{bucket}/sets/one", tmp_path / "back", workers=1)
    back, local = sw.open(tmp_path / "back"), sw.open(tmp_path / "local")
    for split in local.splits:
        assert sorted(map(repr, back.records(split))) == sorted(map(repr, local.records(split)))
    assert sorted(read(f"{bucket}/sets").values["x"]) == list(range(10))
