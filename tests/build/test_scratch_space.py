"""A local build frees its scratch files as it goes, unless the runner may repeat a step."""

import pytest

import shardwright as sw
from building import shard_hashes
from shardwright_transforms._runtime import scratch
from shardwright_transforms._sharding import drafting


@pytest.mark.slow
def test_little_is_left_in_scratch_once_the_shards_are_written(tmp_path, monkeypatch):
    rows = (f"{n},{n / 7},c{n % 3}\n" for n in range(20_000))
    (tmp_path / "t.csv").write_text("a,b,label\n" + "".join(rows))
    left = []

    def spy(*arguments, watch=drafting.watch):
        files = tmp_path.glob("*/.*/run-*/[sr]*/*")  # in spill/ and records/
        left.append(sum(path.stat().st_size for path in files))
        return watch(*arguments)

    monkeypatch.setattr(drafting, "watch", spy)
    monkeypatch.setattr(scratch.Scratch, "free", lambda *_: None)  # which comes later
    monkeypatch.setattr(scratch, "_OWN_FILE_BYTES", 0)
    once = sw.build(tmp_path / "t.csv", tmp_path / "once", workers=2)
    repeat = {"direct_runner_bundle_repeat": 1}
    twice = sw.build(tmp_path / "t.csv", tmp_path / "twice", workers=2, beam_options=repeat)
    assert shard_hashes(once) == shard_hashes(twice)
    assert left[0] < 100_000 < 5_000_000 < left[-1]
