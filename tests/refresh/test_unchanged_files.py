"""A refresh parses only the table and array files that have changed, and gives the same version."""

import os
import shutil
import zlib
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import shardwright as sw
from building import manifest_of, shard_hashes
from shardwright_transforms._sources.arrays.stacked import StackedArrays
from shardwright_transforms._sources.tables.source import Tables
from shardwright_transforms._steps import intake

slow = pytest.mark.slow


def write_day(folder, day, *more, rows=30):
    lines = [f"{n},{n / 4},secret{n},{'ab'[n % 2]}" for n in range(100 * day, 100 * day + rows)]
    folder.mkdir(exist_ok=True)
    (folder / f"day{day}.csv").write_text("\n".join(["n,x,name,label", *lines, *more, ""]))


@pytest.fixture
def refresh(tmp_path, monkeypatch):
    """Gives the files that a refresh parsed, after comparing it with one that parsed them all."""
    parsed = []
    for source in (Tables, StackedArrays):

        def spy(self, file, cut=source.chunks_of):
            parsed.append(file.name)
            return cut(self, file)

        monkeypatch.setattr(source, "chunks_of", spy)

    def run(**options):
        options |= {"workers": 1, "max_loss": "100%"}
        shutil.rmtree(tmp_path / "twin", ignore_errors=True)
        twin = shutil.copytree(tmp_path / "out", tmp_path / "twin")
        twin = sw.refresh(twin, rehash=True, **options)
        parsed.clear()
        ours = sw.refresh(tmp_path / "out", **options)
        assert shard_hashes(ours) == shard_hashes(twin)
        assert ours.index.equals(twin.index)
        assert ours.rejects.equals(twin.rejects)
        for key in (
            "version",
            "digest",
            "counts",
            "changes",
            "duplicates",
            "ignored",
            "appended",
            "drift",
        ):
            assert manifest_of(ours).get(key) == manifest_of(twin).get(key)
        for name in ("statistics.json", "duplicates.csv"):
            assert Path(ours.path, name).read_bytes() == Path(twin.path, name).read_bytes()
        return sorted(set(parsed))

    return run


@pytest.mark.parametrize(
    "options",
    [
        {},
        pytest.param({"append": True, "shards": 4}, marks=slow),
        pytest.param({"id_column": "n", "compression": "gzip", "order_by": "x"}, marks=slow),
    ],
)
def test_only_new_and_edited_tables_are_parsed(tmp_path, refresh, options):
    source = tmp_path / "in"
    for day in range(5):
        write_day(source, day)
    write_day(source, 0, "1,2,3,4,5", "77,1.5,nobody,")
    (source / "empty.csv").touch()
    sw.build(source, tmp_path / "out", drop_columns="name", workers=1, **options)
    write_day(source, 5, *([] if "id_column" in options else ["1,0.25,again,b"]), rows=5)
    write_day(source, 1, rows=29)
    os.remove(source / "day2.csv")
    assert refresh() == ["day1.csv", "day5.csv"]
    stored = pq.read_table(Path(sw.open(tmp_path / "out").path, "index/_parsed.parquet"))
    assert not any(b"secret" in zlib.decompress(each) for each in stored["evidence"].to_pylist())
    write_day(source, 2)
    assert refresh() == ["day2.csv"]


@slow
def test_a_table_that_only_grows_keeps_its_indexes(tmp_path, refresh):
    write_day(tmp_path / "in", 0, rows=90)
    sw.build(tmp_path / "in", tmp_path / "out", append=True, split="none", shards=3, workers=1)
    write_day(tmp_path / "in", 1, "0,0.0,secret0,a", rows=9)
    assert refresh() == ["day1.csv"]
    links = [path.stat().st_nlink for path in tmp_path.glob("out/v0002/index/train-*")]
    assert sorted(links) == [1, 1, 2, 2]  # one is new, and one has the row that was repeated
    write_day(tmp_path / "in", 2, rows=9)
    assert refresh() == ["day2.csv"]
    assert sw.validate(tmp_path / "out", expect=109, workers=1).ok


@pytest.fixture
def passed_by(monkeypatch):
    """The sizes of the shards that summary rows have stood for."""
    sizes = []

    def spy(*arguments, summarise=intake.summarise):
        found = summarise(*arguments)
        sizes.extend([found[1].untouched] if found else [])
        return found

    monkeypatch.setattr(intake, "summarise", spy)
    return sizes


def test_only_a_shard_with_a_copy_is_shuffled_again(tmp_path, refresh, passed_by):
    write_day(tmp_path / "in", 0, rows=100)
    sw.build(tmp_path / "in", tmp_path / "out", append=True, shards=2, workers=1)
    n = int(next(iter(sw.open(tmp_path / "out").records("train")))["n"])
    write_day(tmp_path / "in", 1, f"{n},{n / 4},secret{n},{'ab'[n % 2]}", rows=9)
    assert refresh() == ["day1.csv"]
    assert sorted(passed_by) == [5, 5, 5, 5, 40]


@slow
@pytest.mark.parametrize(
    "options",
    [
        {"folds": 2},
        {"id_column": "n", "repeated_ids": "last"},
        {"label_column": "x", "task": "regress", "duplicates": "drop", "drop_columns": "label"},
    ],
)
def test_passing_shards_by_never_changes_a_version(tmp_path, refresh, passed_by, options):
    source = tmp_path / "in"
    write_day(source, 0, rows=90)
    sw.build(source, tmp_path / "out", append=True, shards=3, workers=1, **options)
    write_day(source, 1, rows=5)
    refresh()
    assert sum(passed_by) == 90
    write_day(source, 2, rows=50)  # too many to append, so the indexes are read again
    refresh()
    assert sum(passed_by) == 90 + 95
    assert "30%" in manifest_of(sw.open(tmp_path / "out"))["appended"]["why_none"]
    write_day(source, 3, "7,1.75,secret7,b", "8,0.5,the same id,a", rows=5)
    refresh()
    assert 0 < sum(passed_by) - 185 < 145
    write_day(source, 4, rows=5)  # the earlier copies are still numbered and listed
    refresh()


@slow
def test_shards_are_passed_by_in_the_sources_own_splits(tmp_path, refresh, passed_by):
    def write(day, split, rows):
        lines = (f"{100 * day + n},{split},{'ab'[n % 2]}\n" for n in range(rows))
        (tmp_path / f"in/day{day}.csv").write_text("n,part,label\n" + "".join(lines))

    (tmp_path / "in").mkdir()
    write(0, "train", 40)
    write(1, "test", 6)
    sw.build(tmp_path / "in", tmp_path / "out", append=True, split_column="part", workers=1)
    write(2, "test", 4)
    refresh()
    assert sorted(passed_by) == [6, 40]


@slow
def test_all_are_parsed_when_their_records_would_differ(tmp_path, refresh):
    source = tmp_path / "in"
    write_day(source, 0)
    sw.build(source, tmp_path / "out", workers=1)
    assert sw.refresh(tmp_path / "out", dry_run=True, workers=1).unchanged
    write_day(source, 1, "5000,1.5,new class,c")
    assert refresh() == ["day0.csv", "day1.csv"]
    write_day(source, 2)
    assert sum(sw.refresh(tmp_path / "out", dry_run=True, workers=1).splits.values()) == 91
    assert refresh() == ["day2.csv"]
    assert refresh(classes="a,b,c,d") == ["day0.csv", "day1.csv", "day2.csv"]


@slow
def test_a_dropped_row_comes_back_from_an_unchanged_file(tmp_path, refresh):
    source = tmp_path / "in"
    write_day(source, 0)
    write_day(source, 1, "0,9.5,same id,a")
    write_day(source, 2)
    sw.build(source, tmp_path / "out", id_column="n", workers=1)
    os.remove(source / "day0.csv")
    assert refresh() == ["day1.csv"]
    assert "0" in set(sw.open(tmp_path / "out").index["id"])


@slow
def test_a_damaged_record_is_made_again_from_its_file(tmp_path, refresh):
    write_day(tmp_path / "in", 0)
    shard = min(Path(sw.build(tmp_path / "in", tmp_path / "out", workers=1).path).glob("train-*"))
    data = bytearray(shard.read_bytes())
    data[20] ^= 1
    shard.write_bytes(data)
    write_day(tmp_path / "in", 1)
    assert refresh() == ["day0.csv", "day1.csv"]


def test_only_new_arrays_are_parsed(tmp_path, refresh):
    def save(part):
        x = np.random.default_rng(part).random((40, 3))
        np.savez_compressed(tmp_path / f"in/part{part}.npz", x=x, y=np.arange(40) % 2)

    (tmp_path / "in").mkdir()
    save(0)
    save(1)
    sw.build(tmp_path / "in", tmp_path / "out", per_file=False, workers=1)
    save(2)
    assert refresh() == ["part2.npz"]
