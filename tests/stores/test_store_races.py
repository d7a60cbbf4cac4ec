"""Two runs at once, and runs that die while they publish."""

import math
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import shardwright as sw
from building import photos, picture, splits_by_id
from shardwright_transforms import _storage as storage
from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._versions import published
from shardwright_transforms._versions.commits import commit, finish_commit
from shardwright_transforms._versions.draft import Draft
from store_servers import names_in, upload

RECORD, MANIFEST = "^PUT .*commits/after", "^PUT .*/v[0-9]+/manifest.json"


@pytest.fixture(scope="module")
def version(tmp_path_factory):
    folder = tmp_path_factory.mktemp("version")
    return sw.build(photos(folder / "in", a=2, b=2), folder / "out", split="none", workers=1).path


@pytest.fixture
def run(version, bucket):
    """Makes the last step of a run: a draft on the store, and a call that commits it."""
    storage.write(f"{bucket}/.shardwright", b"")

    def make(seed):
        folder = f"{bucket}/.staging/run-{seed:016x}"
        draft = Draft(bucket, folder, None, "", {})
        upload(version, draft.folder)
        manifest = replace(Manifest.read(version), recipe={"seed": seed})
        return lambda: commit(draft, manifest)

    return make


def winner(dataset):
    """The seed of the only version, after a check that no other run's files are left."""
    [number] = published(dataset)
    outside = {name.split("/")[0] for name in names_in(dataset) if "/run-" not in name}
    assert outside == {".shardwright", f"v{number:04d}"}
    return Manifest.read(f"{dataset}/v{number:04d}").recipe["seed"]


def test_of_runs_that_commit_together_one_wins(front, bucket, run):
    runs, together = [run(seed) for seed in range(3)], threading.Barrier(3, timeout=60)
    front.inject(RECORD, lambda: together.wait() and None, 3)
    with ThreadPoolExecutor(3) as pool:
        errors = [future.exception() for future in [pool.submit(each) for each in runs]]
    assert errors.count(None) == 1
    assert all("Another run published" in str(error) for error in errors if error)
    assert winner(bucket) == errors.index(None)


def test_a_run_that_is_overtaken_just_before_its_record_loses(front, bucket, run):
    slow, fast = run(1), run(2)
    front.inject(RECORD, lambda: fast() and None)
    with pytest.raises(sw.DataError, match="Another run published"):
        slow()
    assert winner(bucket) == 2


def test_a_repeated_step_publishes_once(front, bucket, run):
    step = run(1)
    for moment in ("^(PUT|POST) .*/v0001/train", RECORD, MANIFEST):
        front.inject(moment, 503, math.inf)
        with pytest.raises(OSError, match="store failed"):
            step()
        front.reset()
        assert published(bucket) == []
    assert step() == f"{bucket}/v0001"
    assert winner(bucket) == 1


def test_a_dead_runs_copy_is_passed_over_and_pruned(front, bucket, run):
    dead, next_run = run(1), run(2)
    front.inject(RECORD, 503, 4)
    with pytest.raises(OSError, match="store failed"):
        dead()
    assert next_run() == f"{bucket}/v0002"
    assert sw.prune(bucket, keep=1)["leftovers"] == []  # for all it knows, that run is alive
    storage.remove_tree(f"{bucket}/.staging/run-{1:016x}")
    assert sw.prune(bucket, keep=1)["leftovers"] == [f"{bucket}/v0001"]
    assert winner(bucket) == 2


def test_a_record_whose_files_are_gone_publishes_nothing(front, bucket, run):
    dead = run(1)
    front.inject(MANIFEST, 503, 4)
    with pytest.raises(OSError, match="store failed"):
        dead()
    storage.remove(f"{bucket}/v0001/train-00000-of-00001.tfrecord")
    finish_commit(bucket)
    assert published(bucket) == []
    assert run(2)() == f"{bucket}/v0002"


@pytest.fixture(scope="module")
def two_versions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    for start in (0, 10):
        sw.build(photos(folder / "in", start, a=2, b=2), folder / "out", split="none", workers=1)
    return folder / "out"


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["^(PUT|POST) .*v0003(/|%2F)train", RECORD, MANIFEST])
def test_a_rollback_that_dies_is_repeated(front, bucket, two_versions, moment):
    upload(two_versions, bucket)
    front.inject(moment, 403, math.inf)
    with pytest.raises((OSError, sw.ShardwrightError)):
        sw.rollback(bucket, 1)
    front.reset()
    assert published(bucket) == [1, 2]
    number = sw.rollback(bucket, 1).version
    assert published(bucket) == [1, 2, number]
    assert splits_by_id(bucket) == splits_by_id(two_versions / "v0001")
    storage.remove_tree(f"{bucket}/v{number:04d}")
    assert sw.rollback(bucket, 1).version > number


@pytest.mark.slow
def test_a_rollback_that_a_refresh_overtakes_publishes_nothing(front, bucket, two_versions):
    upload(two_versions, bucket)
    draft = Draft(bucket, f"{bucket}/.staging/run-{1:016x}", None, "", {}, 3, 2)
    upload(two_versions / "v0002", draft.folder)
    manifest = replace(Manifest.read(str(two_versions / "v0002")), version=3)
    front.inject(RECORD, lambda: commit(draft, manifest) and None)
    with pytest.raises(sw.DataError, match="Another run published"):
        sw.rollback(bucket, 1)
    assert [each["examples"] for each in sw.versions(bucket)] == [4, 8, 8]


@pytest.mark.slow
def test_a_tag_and_a_prune_that_race_never_leave_a_tag_dangling(front, bucket, two_versions):
    upload(two_versions, bucket)
    front.inject("^DELETE .*v0001.manifest", lambda: sw.tag(bucket, 1, "early") and None)
    assert sw.prune(bucket, keep=1)["kept"] == [1, 2]
    assert splits_by_id(sw.open(bucket, "early")) == splits_by_id(two_versions / "v0001")
    sw.tag(bucket, remove="early")
    front.inject("^PUT .*tags/late", lambda: sw.prune(bucket, keep=1) and None)
    with pytest.raises(sw.DataError, match="pruned just now"):
        sw.tag(bucket, 1, "late")
    assert (sw.tag(bucket), published(bucket)) == ({}, [2])


def start(*arguments):
    command = [sys.executable, "-m", "shardwright", *map(str, arguments), "--workers=1"]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


@pytest.mark.slow
def test_a_run_killed_between_record_and_manifest_is_finished_by_the_next(front, bucket, tmp_path):
    source, dataset = photos(tmp_path, a=5, b=5), f"{bucket}/out"
    with start("build", source, dataset) as process:
        front.inject(MANIFEST, lambda: process.kill() or 503)
        assert process.wait(100) == -signal.SIGKILL
    assert published(dataset) == []
    front.log.clear()
    assert sw.build(source, dataset, workers=1).version == 1
    assert not [line for line in front.log if line.startswith("PUT") and "tfrecord" in line]
    assert sw.validate(dataset, expect=10, workers=1)


@pytest.mark.slow
def test_a_killed_append_is_repeated_and_never_downloads_a_shard(front, bucket, tmp_path):
    source, dataset = photos(tmp_path, a=10, b=10), f"{bucket}/out"
    sw.build(source, dataset, append=True, split="none", workers=1)
    photos(tmp_path, 100, a=2)
    with start("refresh", dataset) as process:
        front.inject("^(PUT|POST) .*v0002(/|%2F)train-00000", lambda: process.kill() or 503)
        assert process.wait(100) == -signal.SIGKILL
    assert published(dataset) == [1]
    front.log.clear()
    assert sw.refresh(dataset, workers=1).splits["train"].examples == 22
    kept = [line for line in front.log if re.search(r"train-00000-of-0000[12]\.tfrecord", line)]
    assert kept
    assert not [line for line in kept if line.startswith("GET") and is_download(line, bucket)]
    sw.prune(dataset, keep=1)
    assert sw.validate(dataset, expect=22, workers=1).ok


def is_download(request, bucket):
    """Google's store also answers a GET with an object's size."""
    return bucket.startswith("s3") or "alt=media" in request


@pytest.mark.slow
@pytest.mark.parametrize("server", ["s3"], indirect=True)
def test_two_refreshes_race(front, bucket, tmp_path):
    dataset = f"{bucket}/out"
    sw.build(photos(tmp_path / "first", a=5, b=5), dataset, workers=1)
    for number in range(2):
        (photos(tmp_path / str(number), a=5, b=5) / f"a/new{number}.jpg").write_bytes(picture(99))
    together = threading.Barrier(2, timeout=100)
    front.inject(RECORD, lambda: together.wait() and None, 2)
    runs = [start("refresh", dataset, "--source", tmp_path / str(number)) for number in range(2)]
    messages = [process.communicate(timeout=110)[1] for process in runs]
    statuses = [process.returncode for process in runs]
    assert sorted(statuses) == [0, 1]
    assert "Another run published" in messages[statuses.index(1)]
    assert len(published(dataset)) == 2
    assert f"a/new{statuses.index(0)}.jpg" in splits_by_id(dataset)
    assert sw.validate(dataset, expect=11, workers=1)


@pytest.mark.slow
@pytest.mark.parametrize("server", ["gs"], indirect=True)
def test_a_twin_that_publishes_first_leaves_the_other_a_clear_end(front, bucket, tmp_path):
    source, dataset = photos(tmp_path, a=5, b=5), f"{bucket}/out"
    # The two share their parts, and the first to publish removes them.
    twin = front.inject(
        "^GET .*parts-.*/[0-9a-f]+-[0-9]+\\.values", lambda: _finish(source, dataset)
    )
    with pytest.raises(sw.DataError, match="Another run published"):
        sw.build(source, dataset, workers=1)
    assert twin.hits == 1
    assert published(dataset) == [1]
    assert sw.validate(dataset, expect=10, workers=1)


def _finish(source, dataset):
    with start("build", source, dataset) as process:
        process.communicate(timeout=100)
