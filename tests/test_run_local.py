"""Where run_local.sh puts its results. Its installation and the commands are stand-ins here."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ENVIRONMENT = f"""
use_environment() {{ :; }}
python() {{ "{sys.executable}" "$@"; }}
shardwright() {{ echo "$3"; }}
"""


@pytest.fixture
def results(tmp_path):
    (tmp_path / "scripts").mkdir()
    (tmp_path / "scripts/environment.sh").write_text(ENVIRONMENT)
    (tmp_path / "my photos").mkdir()
    script = shutil.copy(Path(__file__).resolve().parents[1] / "run_local.sh", tmp_path)

    def results(source, start="."):
        said = subprocess.check_output(
            ["bash", script, source, "--dry-run"],
            cwd=tmp_path / start,
            env=os.environ | {"SHARDWRIGHT_OUTPUT": ""},
            text=True,
        )
        return Path(said.splitlines()[-1]).parent.name

    return results


def test_a_source_has_one_folder_however_it_is_spelled(results, tmp_path):
    spellings = ["my photos", "my photos/", "my photos/.", tmp_path / "my photos"]
    [name] = {results(spelling) for spelling in spellings}
    assert name.startswith("myphotos-")
    assert results("other/my photos") != name
    assert results("s3://one/photos") != results("s3://two/photos")


@pytest.mark.parametrize("source", [".", "../my photos", "..", "**/*.png"])
def test_results_inside_the_source_are_hidden_from_the_next_build(results, source):
    assert results(source, "my photos").startswith(".")
