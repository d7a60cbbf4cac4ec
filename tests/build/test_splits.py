"""Which rule places an example, in whole builds."""

import numpy as np
import pytest

import shardwright as sw
from building import manifest_of, photos, put, rejects_of, shard_hashes, sizes_of, splits_by_id
from shardwright_transforms._runtime import flow
from shardwright_transforms._splitting import dealing


def patients(folder, count, seed=0):
    random, files = np.random.default_rng(seed), {}
    for patient in range(count):
        for scan in range(random.integers(1, 7)):
            files[f"{random.choice(['ill', 'well'])}/p{patient}_{scan}.jpg"] = len(files)
    return put(folder, files)


def test_groups_stay_together_and_single_examples_make_up_the_shares(tmp_path):
    source = photos(patients(tmp_path / "in", 40), 1000, ill=30, well=30)
    built = sw.build(source, tmp_path / "out", size=8, group_by=r"/(p\d+)_")
    index = built.index
    assert index.groupby("group")["split"].nunique().max() == 1
    assert index["group"].nunique() == 40
    for split, share in {"train": 0.8, "validation": 0.1, "test": 0.1}.items():
        assert abs(sizes_of(built)[split] - share * len(index)) <= 1
    assert any("does not match 60 images" in warning for warning in built.warnings)


def test_many_groups_are_dealt_alike_in_any_number_of_buckets(tmp_path, monkeypatch):
    monkeypatch.setattr(dealing, "_ONE_BY_ONE", 10)
    source, options = patients(tmp_path / "in", 150), {"size": 8, "group_by": r"/(p\d+)_"}
    first = sw.build(source, tmp_path / "a", workers=1, **options)
    monkeypatch.setattr(flow, "BUCKET_BYTES", 16_000)
    assert shard_hashes(sw.build(source, tmp_path / "b", **options)) == shard_hashes(first)
    assert first.index.groupby("group")["split"].nunique().max() == 1
    assert abs(sizes_of(first)["test"] - len(first.index) / 10) <= 6


def test_groups_that_share_a_picture_share_a_split(tmp_path):
    files = {f"a/p{n}_{scan}.jpg": n * 2 + scan for n in range(30) for scan in range(2)}
    files |= {f"a/p{n}_copy.jpg": (n + 15) * 2 for n in range(15)} | {"a/loose.jpg": 7}
    built = sw.build(put(tmp_path / "in", files), tmp_path / "out", size=8, group_by=r"/(p\d+)_")
    assert built.index.groupby("fingerprint")["split"].nunique().max() == 1
    assert len(built.splits) == 3


def test_the_users_own_split_wins_and_its_leak_is_reported(tmp_path):
    source = photos(tmp_path / "in/train", cat=20, dog=20).parent
    put(source, {"val/cat/x.jpg": 100, "test/dog/y.jpg": 101, "test/cat/leak.jpg": 0})
    built = sw.build(source, tmp_path / "out", size=8)
    assert sizes_of(built) == {"train": 40, "validation": 1, "test": 2}
    assert manifest_of(built)["duplicates"]["leaks"] == 1
    result = sw.validate(built)
    assert result.ok
    assert "Leaks" in result.warnings[0]
    with pytest.raises(sw.DataError, match="already has a 'validation' split"):
        sw.build(source, tmp_path / "other", split="validation=5")
    dropped = sw.build(source, tmp_path / "dropped", size=8, duplicates="drop", max_rejects=0)
    assert rejects_of(dropped) == {"train/cat/0.jpg": "duplicate"}


def test_a_split_is_carved_out_of_train(tmp_path):
    source = photos(tmp_path / "in/train", cat=20, dog=20).parent
    photos(source / "test", 100, dog=3)
    built = sw.build(source, tmp_path / "out", size=8, split="validation=6")
    assert sizes_of(built) == {"train": 34, "validation": 6, "test": 3}
    assert [int(row["label"]) for row in built.records("test")] == [1, 1, 1]
    assert sizes_of(sw.build(source, tmp_path / "all", size=8, split="none")) == {"train": 43}


def test_without_shuffling_splits_are_consecutive_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(flow, "BUCKET_BYTES", 4000)
    names = [f"{n:03d}.jpg" for n in range(50)]
    source = put(tmp_path / "in", {name: n % 45 for n, name in enumerate(names)})
    split = "test=10,train=rest,validation=0.1"
    built = sw.build(source, tmp_path / "out", size=8, shuffle=False, split=split, shards=2)
    assert built.index["id"].tolist() == names
    assert list(splits_by_id(built).values()) == ["test"] * 10 + ["train"] * 35 + ["validation"] * 5
    assert built.index.groupby("shard").size().tolist() == [5, 5, 17, 18, 2, 3]


def test_identical_inputs_may_be_parted_on_request(tmp_path):
    source = put(tmp_path / "in", {f"a/{n}.jpg": n % 2 for n in range(20)})
    built = sw.build(source, tmp_path / "out", size=8, duplicates="ignore")
    assert sizes_of(built) == {"train": 16, "validation": 2, "test": 2}
    assert manifest_of(built)["duplicates"]["leaks"] >= 1


def test_rare_classes_reach_train_and_too_few_examples_are_said(tmp_path):
    built = sw.build(photos(tmp_path / "in", **dict.fromkeys("abcdefghij", 1)), tmp_path / "out")
    assert sizes_of(built) == {"train": 10}
    assert any("too few examples" in warning for warning in built.warnings)


def test_unshuffled_class_folders_get_a_warning_and_a_mixed_order_does_not(tmp_path):
    source = photos(tmp_path / "in", cat=20, dog=20)
    warnings = manifest_of(sw.build(source, tmp_path / "out", shuffle=False))["warnings"]
    assert [w.partition(",")[0] for w in warnings] == [
        "'validation' has only 1 of the 2 classes",
        "'test' has only 1 of the 2 classes",
    ]
    table = tmp_path / "rows.csv"
    table.write_text("x,label\n" + "".join(f"{n},{'ab'[n % 2]}\n" for n in range(40)))
    assert not manifest_of(sw.build(table, tmp_path / "rows", shuffle=False))["warnings"]
