"""Groups, ids and kept duplicates through a refresh."""

import pandas as pd
import pyarrow as pa
import pytest

import shardwright as sw
from building import manifest_of, photos, put, splits_by_id
from shardwright_transforms._model.spellings import plain_numbers
from shardwright_transforms._runtime import flow
from shardwright_transforms._splitting import dealing


def splits_by_group(dataset):
    return dataset.index.groupby("group")["split"].agg(set).to_dict()


def visits(patients, shift=0):
    rows = [(p, 1000 * p + n + shift, "ab"[p % 2]) for p in patients for n in range(3)]
    return pd.DataFrame(rows, columns=["patient", "x", "label"])


def test_a_group_keeps_its_split_when_its_rows_are_replaced_or_it_returns(tmp_path, monkeypatch):
    monkeypatch.setattr(flow, "BUCKET_BYTES", 30_000)
    source, out = tmp_path / "visits.csv", tmp_path / "out"
    visits(range(200)).to_csv(source, index=False)
    before = splits_by_group(sw.build(source, out, group_by="patient"))

    # 40 are gone, 60 have other rows, and new patients fill the places that became free.
    changed = [visits(range(40, 100), shift=10), visits(range(100, 260))]
    pd.concat(changed).to_csv(source, index=False)
    second = splits_by_group(sw.refresh(out, max_loss="100%"))
    assert all(second[str(p)] == before[str(p)] for p in range(40, 200))

    # Those that were gone return with other rows, from an export that writes floats.
    pd.concat([visits(range(40), shift=20).astype({"patient": float}), *changed]).to_csv(
        source, index=False
    )
    assert splits_by_group(sw.refresh(out, max_loss="100%")) == before | second


def test_whole_numbers_have_one_spelling_and_codes_keep_theirs():
    same = {"3.0": "3", "-12.000": "-12", "0.0": "0", "4,0": "4", "1.2345678901e+10": "12345678901"}
    kept = ["007", "7", "007.0", "1.10", "3,000", "v1.0", "a/1.0", "1e5", "1.5e+300", None]
    assert plain_numbers(pa.array([*same, *kept])).to_pylist() == [*same.values(), *kept]
    assert plain_numbers(pa.array(["test/3.0"]), are_ids=True).to_pylist() == ["test/3"]


def test_an_id_is_the_same_with_a_zero_fraction(tmp_path):
    rows = [f"{n},{n},{'ab'[n % 2]}" for n in range(60)]
    source = put(tmp_path, {"t.csv": "\n".join(["id,x,label", *rows, "007,70,a"]).encode()})
    before = splits_by_id(sw.build(source / "t.csv", tmp_path / "out", id_column="id"))
    assert {"7", "007"} <= before.keys()

    edited = [f"{n}.0,{n + 100},{'ab'[n % 2]}" for n in range(60)]
    put(tmp_path, {"t.csv": "\n".join(["id,x,label", *edited, "007,70,a", "3,1,a"]).encode()})
    dataset = sw.refresh(tmp_path / "out")
    assert splits_by_id(dataset) == before
    assert dataset.changes["changed"] == 60
    assert manifest_of(dataset)["rejects"] == {"repeated-id": 1}


def test_a_new_copy_does_not_evict_the_kept_row(tmp_path):
    source, out, rows = tmp_path / "visits.csv", tmp_path / "out", visits(range(50, 90))
    rows.to_csv(source, index=False)
    before = sw.build(source, out, group_by="patient", duplicates="drop")
    copies = rows.assign(patient=rows.index % 7 + 10)  # these sort before the kept rows
    pd.concat([copies, rows]).to_csv(source, index=False)
    after = sw.refresh(out)
    assert splits_by_group(after) == splits_by_group(before)
    assert after.changes["unchanged"] == len(rows)


@pytest.mark.slow
def test_a_new_copy_does_not_evict_the_kept_file(tmp_path):
    source = photos(tmp_path / "in" / "train", cat=10, dog=10).parent
    photos(source / "test", start=20, cat=2, dog=2)
    before = splits_by_id(sw.build(source, tmp_path / "out", duplicates="drop"))
    put(source, {"train/cat/0-copy.jpg": 1, "test/cat/copy.jpg": 2})
    assert splits_by_id(sw.refresh(tmp_path / "out")) == before


def test_examples_that_change_split_are_counted(tmp_path):
    def write(day):
        rows = "".join(f"{10 * day + n},{n}.5\n" for n in range(10))
        put(tmp_path / "in", {f"day-{day}.csv": f"t,label\n{rows}".encode()})

    for day in range(5, 10):
        write(day)
    first = sw.build(tmp_path / "in", tmp_path / "out", shuffle=False)
    assert (first.warnings, manifest_of(first)["split_changes"]) == ([], {})
    write(90), write(91), write(4), write(900)
    dataset = sw.refresh(tmp_path / "out")
    assert manifest_of(dataset)["split_changes"] == {"test to train": 5, "validation to train": 5}
    assert any(each.startswith("10 examples changed split") for each in dataset.warnings)
    assert any("day-900.csv comes before day-91.csv" in each for each in dataset.warnings)


@pytest.mark.slow
def test_a_dataset_as_source_keeps_its_groups_whole_over_many_buckets(tmp_path, monkeypatch):
    first = sw.build(visits(range(60)), tmp_path / "first", group_by="patient")
    monkeypatch.setattr(flow, "BUCKET_BYTES", 10_000)
    monkeypatch.setattr(dealing, "_ONE_BY_ONE", 4)
    groups = splits_by_group(sw.build(first.path, tmp_path / "second", folds=3))
    assert [len(splits) for splits in groups.values()] == [1] * 60
