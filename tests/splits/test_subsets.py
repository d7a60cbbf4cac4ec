"""`--keep-classes` and `--limit`."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shardwright as sw
from boxes.box_sources import coco
from building import manifest_of, photos, put, shard_hashes, splits_by_id
from shardwright_transforms._runtime import flow
from shardwright_transforms._sources.image_files import LooseImages


def filtered_of(dataset):
    with Path(sw.open(dataset).path, "filtered.csv").open() as file:
        return {row["id"]: row["filtered_by"] for row in csv.DictReader(file)}


def test_other_classes_are_counted_apart_and_never_opened(tmp_path):
    source, out = photos(tmp_path / "in", cat=10, dog=10, emu=10), tmp_path / "out"
    put(source, {f"fox/{n}.jpg": b"no picture" for n in range(30)})
    with pytest.raises(sw.DataError, match=r"'dgo'.*mean 'dog'.*'cat', 'dog', 'emu', 'fox'"):
        sw.build(source, out, keep_classes="emu,dgo")
    assert sw.build(source, out, keep_classes=["emu", "dog"]).classes == ["dog", "emu"]
    manifest, before = manifest_of(out), splits_by_id(out)
    assert (manifest["filtered"], manifest["rejects"]) == ({"--keep-classes": 40}, {})
    assert {name[:3] for name in filtered_of(out)} == {"cat", "fox"}
    assert len(before) == 20

    # Half of the examples go, which --max-loss would not allow if the source had lost them.
    assert sw.refresh(out, keep_classes="cat,emu").classes == ["dog", "emu", "cat"]
    after = splits_by_id(out)
    assert {name[:3] for name in after} == {"cat", "emu"}
    assert all(after[name] == before[name] for name in before if name.startswith("emu"))


def test_a_multilabel_example_loses_its_other_labels(tmp_path):
    rows = pd.DataFrame({"x": range(4), "label": [["a", "b"], ["b"], ["c", "b", "a"], ["c"]]})
    dataset = sw.build(rows, tmp_path, task="multilabel", keep_classes="a,c", split="none")
    assert dataset.classes == ["a", "c"]
    labels = {int(row["x"]): row["label"].tolist() for row in dataset.records("train")}
    assert labels == {0: [0], 2: [0, 1], 3: [1]}


def test_a_limit_opens_only_its_subset_and_a_refresh_keeps_it(tmp_path, monkeypatch):
    source, out, opened = tmp_path / "in", tmp_path / "out", set()
    photos(source / "train", cat=60, dog=30, emu=1)
    photos(source / "test", start=100, cat=6, dog=3)
    read_files = LooseImages.read_files

    def watching(self, references, layout):
        opened.update(references.id.to_pylist())
        return read_files(self, references, layout)

    monkeypatch.setattr(LooseImages, "read_files", watching)
    dataset = sw.build(source, out, limit=22, workers=1)
    assert dataset.index.groupby(["split", "label"]).size().to_dict() == {
        ("test", "cat"): 1, ("test", "dog"): 1,
        ("train", "cat"): 13, ("train", "dog"): 6, ("train", "emu"): 1,
    }  # fmt: skip
    before = splits_by_id(out)
    assert opened == before.keys()
    assert manifest_of(out)["filtered"] == {"--limit": 78}
    assert len(filtered_of(out).keys() | before.keys()) == 100

    # The source doubles, and one file of the subset goes. Only its successor is opened.
    photos(source / "train", start=200, cat=60, dog=30)
    photos(source / "test", start=300, cat=6, dog=3)
    (source / (gone := min(name for name in before if name.startswith("train/cat")))).unlink()
    opened.clear()
    after = splits_by_id(sw.refresh(out, workers=1))
    assert (before.keys() - after.keys(), after.keys() - before.keys()) == ({gone}, opened)
    assert len(opened) == 1


def test_a_limit_does_not_depend_on_workers_buckets_or_the_rows_order(tmp_path, monkeypatch):
    # Few distinct rows, and more bad ones than the subset could bear.
    rows = pd.DataFrame({"x": np.arange(2000) % 20, "label": ["a", "a", "a", "b"] * 500})
    rows.loc[:39, "label"] = None
    options = {"limit": 100, "duplicates": "ignore"}
    first = sw.build(rows, tmp_path / "first", workers=1, **options)
    monkeypatch.setattr(flow, "BUCKET_BYTES", 30_000)
    second = sw.build(rows[::-1], tmp_path / "second", workers=2, **options)
    assert shard_hashes(first) == shard_hashes(second)
    assert first.index["label"].value_counts().to_dict() == {"a": 75, "b": 25}
    assert first.index["fingerprint"].nunique() > 15
    assert manifest_of(first)["rejects"] == {"no-label": 40}


@pytest.mark.slow
def test_a_limit_grows_and_shrinks_in_a_refresh(tmp_path):
    source, out = tmp_path / "t.csv", tmp_path / "out"
    rows = pd.DataFrame({"x": np.arange(300) // 2, "label": np.arange(300) % 3})
    rows[:150].to_csv(source, index=False)
    first = splits_by_id(sw.build(source, out, limit=60))
    rows.to_csv(source, index=False)
    assert sw.refresh(out).version == 1
    smaller = splits_by_id(sw.refresh(out, limit=30))
    assert len(smaller) == 30
    assert {name[:32] for name in smaller} <= {name[:32] for name in first}
    assert sw.refresh(out, limit=1000).changes["added"] == 270


@pytest.mark.slow
def test_the_options_work_on_a_pcollection(tmp_path):
    import apache_beam as beam

    import shardwright_transforms as swt

    rows = [{"t": n, "label": "abc"[n % 3]} for n in range(300)]
    options = {"keep_classes": "a,b", "limit": 100, "order_by": "t", "folds": 2}
    with beam.Pipeline("FnApiRunner") as pipeline:
        _ = pipeline | beam.Create(rows) | swt.WriteDataset(tmp_path, **options)
    dataset = sw.open(tmp_path)
    assert manifest_of(dataset)["filtered"] == {"--keep-classes": 100, "--limit": 100}
    times = [sorted(row["t"] for row in dataset.records(name)) for name in dataset.splits]
    assert list(map(len, times)) == [45, 45, 10]
    assert times[0][-1] < times[1][0] < times[1][-1] < times[2][0]


@pytest.mark.slow
def test_a_limit_is_stratified_by_the_rarest_object(tmp_path):
    objects = {f"{n}.jpg": [(3, 1, 1, 8, 8), *[(7, 2, 2, 9, 9)] * (n < 4)] for n in range(40)}
    source = put(tmp_path / "in", {f"images/{name}": n for n, name in enumerate(objects)})
    put(source, {"annotations.json": coco(objects)})
    manifest = manifest_of(sw.build(source, tmp_path / "out", limit=10, split="none"))
    assert manifest["splits"]["train"]["class_counts"] == [0, 10, 1]
    assert (manifest["annotations"]["read"], manifest["annotations"]["written"]) == (11, 11)


@sw.step
def label_by_thirds(row):
    return row | {"label": "abc"[row["x"] % 3]}


@pytest.mark.slow
def test_labels_that_only_a_step_gives_are_kept_too_and_a_refresh_finds_no_change(tmp_path):
    rows, options = pd.DataFrame({"x": range(30)}), {"keep_classes": "a,c"}
    for _ in range(2):
        dataset = sw.build(rows, tmp_path, steps=[label_by_thirds], **options)
        assert (dataset.version, dataset.classes, len(dataset.index)) == (1, ["a", "c"], 20)
