"""The cron line runs as it is written, but for its paths."""

import subprocess
import sys
from pathlib import Path

import shardwright as sw
from building import photos

CRONTAB = Path(__file__).resolve().parents[2] / "deploy" / "crontab"


def test_the_cron_line_refreshes_and_prunes(tmp_path):
    sw.build(photos(tmp_path / "in", cat=10, dog=10), tmp_path / "out", size=8)
    photos(tmp_path / "in", 100, cat=2)
    command = CRONTAB.read_text().splitlines()[-1].split(maxsplit=5)[5]
    for theirs, ours in {
        "/opt/shardwright/bin/shardwright": f"{sys.executable} -m shardwright",
        "/data/photos": str(tmp_path / "out"),
        "/var/log/shardwright.log": str(tmp_path / "log"),
    }.items():
        command = command.replace(theirs, ours)
    run = subprocess.run(command, shell=True, env={}, cwd="/", capture_output=True)
    assert (run.returncode, run.stdout, run.stderr) == (0, b"", b"")
    log = (tmp_path / "log").read_text()
    assert "Changes: 2 added, 20 unchanged" in log
    assert "Kept v0001, v0002" in log
