"""What killed runs leave in the system's temporary folder."""

import os
import tempfile

import shardwright as sw
from building import photos
from programs import start_program

# It stops at the start of Beam's run, until its input ends.
PAUSED_VALIDATION = """
    import sys
    import shardwright as sw
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    def pause(*_):
        print("running", flush=True)
        sys.stdin.read()

    FnApiRunner.run_pipeline = pause
    sw.validate(sys.argv[1])
"""


def test_the_next_run_removes_a_killed_runs_folder_and_no_other(tmp_path, monkeypatch):
    dataset, temporary = tmp_path / "out", tmp_path / "tmp"
    sw.build(photos(tmp_path / "in", a=4, b=4), dataset)
    (temporary / "shardwright-my_clone").mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    with start_program(PAUSED_VALIDATION, dataset, temporary=temporary) as other:
        try:
            assert other.stdout.readline() == "running\n"
            in_use = set(temporary.rglob("*"))
            assert len(in_use) > 1
            assert sw.validate(dataset)
            assert set(temporary.rglob("*")) == in_use
        finally:
            other.kill()
    assert sw.refresh(dataset)
    assert os.listdir(temporary) == ["shardwright-my_clone"]
