"""What a refresh reads, keeps and refuses."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest

import shardwright as sw
from building import photos, picture, put, rejects_of, shard_hashes, sizes_of, splits_by_id
from shardwright._cli import main
from shardwright_transforms import _storage as storage
from shardwright_transforms._steps import converting
from shardwright_transforms._steps.images import ImageStep
from shardwright_transforms._storage.local import LocalStore
from shardwright_transforms._versions.target import holding

NO_CHANGES = dict.fromkeys(["added", "changed", "relabelled", "moved", "deleted", "unchanged"], 0)


@pytest.fixture
def source(tmp_path):
    return photos(tmp_path / "in", cat=20, dog=20)


@pytest.fixture
def out(source, tmp_path):
    sw.build(source, tmp_path / "out", size=16, workers=1)
    return tmp_path / "out"


@pytest.fixture
def decoded(monkeypatch):
    files, convert = [], ImageStep.store
    monkeypatch.setattr(ImageStep, "store", lambda *a: files.append(a[1]) or convert(*a))
    return files


@pytest.fixture
def read(monkeypatch):
    paths, inner = [], storage.read_patiently
    monkeypatch.setattr(storage, "read_patiently", lambda path: paths.append(path) or inner(path))
    return paths


def images_of(dataset):
    rows = (row for split in dataset.splits for row in dataset.records(split))
    return {row["source_id"]: row["image"].tobytes() for row in rows}


def test_no_change_reads_and_publishes_nothing(out, read, capsys, monkeypatch):
    monkeypatch.chdir("/")
    assert main(["refresh", str(out)]) == 0
    assert "Nothing has changed" in capsys.readouterr().out
    assert read == []
    assert sw.refresh(out, rehash=True).version == 1
    assert len(read) == 40


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}, {"record": "tensor"}], ids=str)
def test_changes_are_counted_and_only_new_pixels_decoded(
    source, tmp_path, decoded, capsys, options
):
    if "record" in options:
        options = options | {"features": {"source_id": {}}}
    out = tmp_path / "out"
    before = splits_by_id(sw.build(source, out, size=16, **options))
    (source / "cat/0.jpg").rename(source / "cat/moved.jpg")
    (source / "cat/1.jpg").rename(source / "dog/1.jpg")
    (source / "cat/2.jpg").unlink()
    put(source, {"cat/3.jpg": 100, "ant/new.jpg": 101, "dog/copy.jpg": 25})
    decoded.clear()
    assert main(["refresh", str(out), "--json"]) == 0
    counts = {"added": 2, "changed": 1, "relabelled": 1, "moved": 1, "deleted": 1, "unchanged": 36}
    assert json.loads(capsys.readouterr().out)["changes"] == counts
    assert sorted(decoded) == sorted([picture(100), picture(101)])
    now, after = sw.open(out), splits_by_id(out)
    assert now.classes == ["cat", "dog", "ant"]
    assert "New classes were appended: 'ant'." in now.warnings
    earlier = {"cat/moved.jpg": "cat/0.jpg", "dog/1.jpg": "cat/1.jpg", "dog/copy.jpg": "dog/25.jpg"}
    assert after == {name: before.get(earlier.get(name, name), "train") for name in after}
    assert images_of(now) == images_of(sw.build(source, tmp_path / "fresh", size=16, **options))


def test_a_restored_test_image_returns_to_test_under_any_name(source, out):
    tested = [name for name, split in splits_by_id(out).items() if split == "test"]
    files = {f"{name}.back.jpg": (source / name).read_bytes() for name in tested}
    for name in tested:
        (source / name).unlink()
    sw.refresh(out)
    photos(source, 100, cat=20, dog=20)
    assert sizes_of(sw.refresh(out)) == {"train": 61, "validation": 8, "test": 7}
    sw.prune(out, keep=1)
    put(source, files)
    assert {splits_by_id(sw.refresh(out))[name] for name in files} == {"test"}


def test_new_image_options_keep_the_splits_and_a_new_seed_needs_resplit(source, out):
    before = splits_by_id(out)
    assert splits_by_id(sw.build(source, out, size=8, encoding="png")) == before
    assert sw.open(out).records()[0]["image"].shape == (8, 8, 3)
    for change in ({"seed": 1}, {"split": "test=0.5"}, {"shuffle": False}):
        with pytest.raises(sw.UsageError, match="--resplit"):
            sw.refresh(out, **change)
    with pytest.raises(sw.DataError, match="class ids never change"):
        sw.refresh(out, classes="dog,cat")
    resplit = sw.refresh(out, seed=1, resplit=True)
    fresh = sw.build(source, out.parent / "fresh", size=8, encoding="png", seed=1)
    assert shard_hashes(resplit) == shard_hashes(fresh)


def test_a_reject_is_tried_again_only_when_its_file_changes(source, tmp_path, read):
    put(source, {"cat/bad.jpg": picture(100)[:-40]})
    sw.build(source, tmp_path / "out", size=16)
    read.clear()
    assert sw.refresh(tmp_path / "out").version == 1
    put(source, {"dog/new.jpg": 101})
    assert rejects_of(sw.refresh(tmp_path / "out")) == {"cat/bad.jpg": "truncated"}
    assert set(read) == {str(source / "dog/new.jpg")}
    put(source, {"cat/bad.jpg": 100})
    assert sw.refresh(tmp_path / "out").changes == NO_CHANGES | {"added": 1, "unchanged": 41}


def test_a_corrupt_upload_and_a_lost_disk_stop_it(source, out):
    put(source, {"cat/upload.jpg": b"<html>"})
    with pytest.raises(sw.DataError, match="1 of 1 new inputs were rejected"):
        sw.refresh(out)
    (source / "cat/upload.jpg").unlink()
    shutil.rmtree(source / "dog")
    with pytest.raises(sw.DataError, match="20 of the 40 examples of version 1 are gone"):
        sw.refresh(out)
    plan = sw.refresh(out, max_loss="50%", dry_run=True)
    assert plan.changes == NO_CHANGES | {"deleted": 20, "unchanged": 20}
    assert sw.open(out).version == 1
    assert sw.refresh(out, max_loss=20).classes == ["cat", "dog"]


def test_a_file_that_changes_or_vanishes_during_a_build_is_accounted_for(
    source, tmp_path, monkeypatch
):
    convert = converting.convert_to_part

    def meddle(*arguments):
        put(source, {"cat/0.jpg": 100})
        (source / "cat/1.jpg").unlink(missing_ok=True)
        return convert(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(converting, "convert_to_part", meddle)
        built = sw.build(source, tmp_path / "out", size=16, workers=1)
    assert rejects_of(built) == {"cat/1.jpg": "missing"}
    # The one read gave both the image and its fingerprint, so they agree.
    calm = sw.build(source, tmp_path / "calm", size=16)
    assert images_of(built) == images_of(calm)
    assert sorted(built.index["fingerprint"]) == sorted(calm.index["fingerprint"])
    put(source, {"cat/0.jpg": 0, "cat/1.jpg": 1})
    changes = {"added": 1, "changed": 1, "unchanged": 38}
    assert sw.refresh(tmp_path / "out").changes == NO_CHANGES | changes


def test_a_storage_error_is_retried_and_then_fails_the_job(source, tmp_path, monkeypatch):
    inner, failures = LocalStore.read, [2]

    def flaky(self, path, *place):
        if path.endswith("cat/3.jpg") and failures[0]:
            failures[0] -= 1
            raise OSError(errno.EIO, "Input/output error", path)
        return inner(self, path, *place)

    monkeypatch.setattr(LocalStore, "read", flaky)
    monkeypatch.setattr(storage, "_PAUSES", (0, 0, 0))
    assert rejects_of(sw.build(source, tmp_path / "a", size=16)) == {}
    failures[0] = 100
    with pytest.raises(sw.ShardwrightError, match=r"cat/3\.jpg: Input/output error"):
        sw.build(source, tmp_path / "b", size=16)


def test_a_damaged_earlier_record_is_encoded_again(source, out, decoded):
    shard = out / "v0001/train-00000-of-00001.tfrecord"
    shard.write_bytes(shard.read_bytes()[:-5] + bytes(5))
    put(source, {"cat/new.jpg": 100})
    decoded.clear()
    assert sw.validate(sw.refresh(out), deep=True, expect=41).ok
    assert len(decoded) == 2


def test_a_second_run_stops_while_the_first_holds_the_dataset(out):
    with holding(str(out)):
        for run in (lambda: sw.refresh(out), lambda: sw.prune(out, keep=1)):
            with pytest.raises(sw.DataError, match="Another run is working"):
                run()


def test_a_reader_sees_one_whole_version_through_a_refresh(source, out):
    rows = iter(sw.load(out, "train", as_dict=True, repeat=2))
    names = [next(rows)["source_id"].numpy()]
    photos(source, 100, cat=10, emu=10)
    assert sw.refresh(out).version == 2
    names += [row["source_id"].numpy() for row in rows]
    pinned = [row["source_id"] for row in sw.open(out, version=1).records("train")]
    assert sorted(names) == sorted(pinned * 2)


def test_prune_removes_only_what_is_ours_and_old(source, out, capsys):
    for number in (100, 101):
        put(source, {f"cat/{number}.jpg": number})
        sw.refresh(out)
    assert main(["versions", str(out)]) == 0
    assert [line.split()[2] for line in capsys.readouterr().out.splitlines()[1:]] == [
        "40",
        "41",
        "42",
    ]
    assert main(["index", str(out / "v0002")]) == 0
    mine = {"v0001/notes.txt": b"", "v0009/mine": b"", "report.html": b"", ".staging/mine/x": b""}
    dead, cluster = (f".staging/run-{digit * 16}" for digit in "0f")
    put(out, mine | {f"{dead}/spill/x": b"", f"{cluster}/cluster.json": b"true"})
    with pytest.raises(sw.UsageError, match="the current one stays"):
        sw.prune(out, keep=0)
    assert sw.prune(out, keep=1, dry_run=True)["removed"] == [1, 2]
    assert sw.prune(out, keep=1) == {
        "removed": [1, 2],
        "kept": [3],
        "leftovers": [str(out / dead)],
        "foreign": [str(out / "v0001/notes.txt")],
    }
    left = {str(path.relative_to(out)) for path in out.rglob("*") if path.is_file()}
    expected = {*mine, ".shardwright", f"{cluster}/cluster.json"}
    assert {name for name in left if not name.startswith("v0003")} == expected
    assert sw.validate(out, expect=42).ok


def test_a_newer_format_is_refused(out):
    path = Path(out, "v0001/manifest.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 2}))
    for use in (sw.open, sw.refresh, sw.validate, sw.versions, lambda d: sw.prune(d, keep=1)):
        with pytest.raises(sw.DataError, match=r"format version 2.*Upgrade"):
            use(out)
    assert sorted(os.listdir(out)) == [".shardwright", "v0001"]
