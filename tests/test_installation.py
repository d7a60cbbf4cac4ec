"""The project as users get it: a wheel, a git URL, and the script in the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from building import photos

ROOT = Path(__file__).resolve().parents[1]

pytestmark = pytest.mark.slow


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_a_wheel_and_a_git_url_build_without_tensorflow(tmp_path):
    python, pip = tmp_path / "env/bin/python", [sys.executable, "-m", "pip"]
    run(sys.executable, "-m", "venv", tmp_path / "env")
    run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    photos(tmp_path / "in", cat=5, dog=5)
    ways = {"wheel": next(tmp_path.glob("*.whl")), "git": f"git+{ROOT.as_uri()}"}
    for name, package in ways.items():
        run(python, "-m", "pip", "install", "-c", ROOT / "constraints.txt", package)
        command = python.with_name("shardwright")
        built = run(command, "build", "in", name, "--size=8", "--quiet", cwd=tmp_path)
        assert ("10 examples" in built.stdout, built.stderr) == (True, "")
        run(command, "report", name, "-o", f"{name}.html", cwd=tmp_path)
        train = [command, "train", name, "--out", "run"]
        refused = subprocess.run(train, cwd=tmp_path, capture_output=True, text=True)
        assert (refused.returncode, "`train` extra" in refused.stderr) == (1, True)
        run(python, "-m", "pip", "uninstall", "--yes", "shardwright")


def test_run_local_goes_from_nothing_to_a_trained_model(tmp_path):
    environment = os.environ | {"SHARDWRIGHT_OUTPUT": str(tmp_path)}
    said = run(ROOT / "run_local.sh", env=environment, cwd=tmp_path).stdout
    assert "Rejected: 3 (empty 1, not-an-image 1, truncated 1)" in said
    assert "is valid" in said
    assert str(tmp_path / "sample/report.html") in said
    assert (tmp_path / "sample/run-v1/model.keras").exists()
