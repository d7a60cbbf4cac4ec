"""Kills, interrupts and full disks at many points. The current version survives each."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import shardwright as sw
from building import photos, shard_hashes
from shardwright_transforms._steps import converting
from shardwright_transforms._steps.images import ImageStep

STATUSES = {"SIGKILL": {-signal.SIGKILL}, "SIGINT": {130}, "full": {0, 1}}


@pytest.fixture(scope="module")
def crash():
    command = [sys.executable, str(Path(__file__).with_name("crashing.py"))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:

        def attempt(*request):
            print(json.dumps(request), file=run.stdin, flush=True)
            return json.loads(run.stdout.readline())

        yield attempt


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """A source that has grown since the second of two versions."""
    folder = tmp_path_factory.mktemp("history")
    sw.build(photos(folder / "in", cat=15, dog=15), folder / "out", size=16)
    sw.refresh(photos(folder / "in", 100, cat=3).parent / "out")
    photos(folder / "in", 200, dog=6)
    return folder


def survive(crash, history, out, job, disaster, points):
    words = {
        "build": ["build", str(history / "in"), str(out), "--size=16", "--quiet"],
        "refresh": ["refresh", str(out), "--quiet"],
        "append": ["refresh", str(out), "--append", "--quiet"],
        "prune": ["prune", str(out), "--keep=1"],
        "rollback": ["rollback", str(out), "--to=1"],
    }[job]

    def reset():
        shutil.rmtree(out, ignore_errors=True)
        if job != "build":
            shutil.copytree(history / "out", out)

    reset()
    status, changes, _ = crash("SIGKILL", 0, words)
    assert status == 0
    expected, versions = shard_hashes(out), [each["version"] for each in sw.versions(out)]
    for when in sorted({*np.linspace(0, changes, points + 2)[1:-1].astype(int).tolist()} - {0}):
        reset()
        status, seen, errors = crash(disaster, when, words)
        assert status in STATUSES[disaster] or seen < when, (when, errors)
        assert "Traceback" not in errors
        assert status != 1 or "No space left" in errors
        if list(out.glob("v*/manifest.json")) or job != "build":
            assert sw.validate(out, workers=1).ok, when
        assert crash("SIGKILL", 0, words)[0] == 0, when
        assert shard_hashes(out) == expected, when
        assert sorted(os.listdir(out)) == [".shardwright", *(f"v{n:04d}" for n in versions)], when


@pytest.mark.parametrize(
    ("job", "disaster"),
    [("build", "SIGINT"), ("refresh", "SIGKILL"), ("refresh", "full"), ("prune", "SIGKILL")],
)
def test_a_few_disasters(crash, history, tmp_path, job, disaster):
    survive(crash, history, tmp_path / "out", job, disaster, 2)


@pytest.mark.slow
@pytest.mark.parametrize("disaster", STATUSES)
@pytest.mark.parametrize("job", ["build", "refresh", "prune"])
def test_disasters_at_many_points(crash, history, tmp_path, job, disaster):
    survive(crash, history, tmp_path / "out", job, disaster, 14)


@pytest.mark.slow
@pytest.mark.parametrize("disaster", ["SIGKILL", "full"])
def test_disasters_while_appending(crash, history, tmp_path, disaster):
    survive(crash, history, tmp_path / "out", "append", disaster, 4)
    assert min(tmp_path.glob("out/v0003/train-*")).stat().st_nlink == 2


@pytest.mark.slow
@pytest.mark.parametrize("disaster", STATUSES)
def test_disasters_while_rolling_back(crash, history, tmp_path, disaster):
    survive(crash, history, tmp_path / "out", "rollback", disaster, 4)
    assert shard_hashes(tmp_path / "out/v0003") == shard_hashes(tmp_path / "out/v0001")


@pytest.mark.parametrize("disaster", STATUSES)
def test_a_tag_that_is_being_moved_names_one_version_or_the_other(
    crash, history, tmp_path, disaster
):
    out, seen = shutil.copytree(history / "out", tmp_path / "out"), []
    for when in range(1, 5):
        sw.tag(out, 1, "good")
        assert "Traceback" not in crash(disaster, when, ["tag", str(out), "2", "good"])[2]
        seen.append(sw.tag(out))
    assert seen[0] == {"good": 1}
    assert seen[-1] == {"good": 2}
    assert all(tags in (seen[0], seen[-1]) for tags in seen)


def test_prune_works_when_no_file_can_be_made(crash, history, tmp_path):
    out = shutil.copytree(history / "out", tmp_path / "out")
    status, _, errors = crash("full", 1, ["prune", str(out), "--keep=1"])
    assert (status, errors) == (0, "")
    assert sorted(os.listdir(out)) == [".shardwright", "v0002"]


@pytest.mark.slow
def test_a_disk_that_really_fills(history, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk]).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        expected = shard_hashes(sw.refresh(shutil.copytree(history / "out", tmp_path / "calm")))
        out = shutil.copytree(history / "out", disk / "out")
        for spare in (0, 40_000, 120_000):
            (disk / "filler").write_bytes(b"")
            (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - spare))
            with pytest.raises((sw.ShardwrightError, OSError), match="No space left"):
                sw.refresh(out)
            assert sw.validate(out).version == 2
            assert sw.validate(out).ok
        (disk / "filler").unlink()
        assert shard_hashes(sw.refresh(out)) == expected
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_refresh_whose_bundles_all_run_twice_counts_once(history, tmp_path):
    calm, twice = (shutil.copytree(history / "out", tmp_path / name) for name in ("calm", "twice"))
    repeated = sw.refresh(twice, beam_options={"direct_runner_bundle_repeat": 1})
    assert (repeated.version, repeated.changes["added"]) == (3, 6)
    assert shard_hashes(repeated) == shard_hashes(sw.refresh(calm))


def test_a_build_resumes_from_its_finished_parts(history, tmp_path, monkeypatch):
    decoded, convert, write = [], ImageStep.store, converting.convert_to_part
    monkeypatch.setattr(ImageStep, "store", lambda *a: decoded.append(1) or convert(*a))
    with monkeypatch.context() as patch:
        patch.setattr(
            converting, "convert_to_part", lambda *a: write(*a) if len(decoded) < 20 else 1 / 0
        )
        with pytest.raises(sw.ShardwrightError, match="ZeroDivisionError"):
            sw.build(history / "in", tmp_path / "out", size=16, workers=1)
    spoilt = next(tmp_path.glob("out/.staging/parts-*/*.values"))
    spoilt.write_bytes(spoilt.read_bytes()[::-1])
    resumed = sw.build(history / "in", tmp_path / "out", size=16, workers=1)
    assert len(decoded) == 39 + int(spoilt.stem.rpartition("-")[2])
    assert shard_hashes(resumed) == shard_hashes(
        sw.build(history / "in", tmp_path / "calm", size=16)
    )


def test_a_worker_process_that_dies_fails_the_job(history, tmp_path, monkeypatch):
    from shardwright_transforms._runtime.workers import ProcessWorker

    process = ProcessWorker.process

    def kill_first(self, *arguments):
        self._process.kill()
        return process(self, *arguments)

    monkeypatch.setattr(ProcessWorker, "process", kill_first)
    with pytest.raises(sw.ShardwrightError, match="A worker process ended with status -9"):
        sw.build(history / "in", tmp_path, beam_options={"direct_running_mode": "multi_processing"})
