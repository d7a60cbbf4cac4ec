"""Which rule places an example, in whole builds."""

from pathlib import Path

import numpy as np
import pytest

import shardwright as sw
from building import manifest_of, photos, put, rejects_of, shard_hashes, sizes_of, splits_by_id
from shardwright_transforms._runtime import batching, flow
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


def write_rows(path, rows):
    path.write_text("x,user,label\n" + "".join(f"{x},{user},{label}\n" for x, user, label in rows))
    return path


def missed_shares(built):
    return [warning for warning in built.warnings if "examples instead of" in warning]


def test_a_group_that_makes_the_shares_impossible_is_said(tmp_path):
    rows = [(n, max(n // 50, 37), "ab"[n % 2]) for n in range(2000)]
    source, options = write_rows(tmp_path / "rows.csv", rows), {"group_by": "user"}
    [warning] = missed_shares(sw.build(source, tmp_path / "out", **options))
    assert warning.startswith(
        "train / validation / test got 1,900 / 50 / 50 examples instead of 1,600 / 200 / 200, "
        "because the members of a group stay in one split (up to 1,900 examples)."
    )
    assert missed_shares(sw.build(source, tmp_path / "dry", dry_run=True, **options)) == [warning]
    write_rows(source, [*rows, (2000, 37, "a")])
    [warning] = missed_shares(sw.refresh(tmp_path / "out"))
    assert "1,901 / 50 / 50" in warning
    assert "keep their earlier splits" in warning


@sw.step
def twenty_tiles(row):
    return [row] * 20


def test_duplicates_and_pieces_that_miss_the_shares_are_named(tmp_path):
    source = put(tmp_path / "in", {f"a/{n}.jpg": max(n, 95) for n in range(100)})
    [warning] = missed_shares(sw.build(source, tmp_path / "copies", size=8))
    assert "96 / 2 / 2 examples instead of 80 / 10 / 10, because identical inputs" in warning
    source = photos(tmp_path / "few", a=3)
    [warning] = missed_shares(sw.build(source, tmp_path / "tiles", size=8, steps=[twenty_tiles]))
    assert "20 / 20 / 20 examples instead of 48 / 6 / 6, because the pieces of an input" in warning


def test_small_groups_and_deletions_give_no_warning_about_shares(tmp_path):
    rows = [(n, n // 7, "ab"[n % 2]) for n in range(200)]
    source = write_rows(tmp_path / "rows.csv", [*rows, rows[0]])
    assert not missed_shares(sw.build(source, tmp_path / "grouped", group_by="user"))
    write_rows(source, [*rows, (0, 1, "b")])
    built = sw.build(source, tmp_path / "out", drop_columns=["user"])
    tested = {int(row["x"]) for row in built.records("test")} - {0}
    write_rows(source, [*(row for row in rows if row[0] not in tested), (0, 1, "b")])
    assert not missed_shares(sw.refresh(tmp_path / "out", max_loss="100%"))


@pytest.mark.parametrize(
    "options",
    [
        {"group_by": "user"},
        *(pytest.param(each, marks=pytest.mark.slow) for each in ({}, {"duplicates": "drop"})),
    ],
)
def test_a_bucket_that_is_read_in_many_blocks_gives_the_same_versions(
    tmp_path, monkeypatch, options
):
    random = np.random.default_rng(0)
    values = random.integers(0, (900, 200, 3), (1300, 3)) * (
        random.random((1300, 1)) < [0.4, 0.3, 1]
    )

    def history(name):
        for rows in (values[:1000], values[200:]):
            for part in range(8):
                write_rows(
                    put(tmp_path / "in", {f"{part}.csv": b""}) / f"{part}.csv", rows[part::8]
                )
            built = sw.build(
                tmp_path / "in",
                tmp_path / name,
                workers=1,
                max_loss="100%",
                max_rejects="100%",
                **options,
            )
            lists = [
                Path(built.path, f"{each}.csv").read_text() for each in ("duplicates", "rejects")
            ]
            yield shard_hashes(built), manifest_of(built)["changes"], built.warnings, lists

    whole = list(history("whole"))
    monkeypatch.setattr(flow, "BUCKET_BYTES", 8000)
    monkeypatch.setattr(batching, "_BYTES_PER_COLUMN", 1)
    assert list(history("blocks")) == whole
