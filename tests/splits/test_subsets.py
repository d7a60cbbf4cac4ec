"""`--keep-classes` and `--limit`."""

import csv
from pathlib import Path

import pandas as pd
import pytest

import shardwright as sw
from building import manifest_of, photos, put, splits_by_id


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
