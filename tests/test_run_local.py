"""Which Python run_local.sh chooses, and where it puts its results. Nothing is installed here."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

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
    script = shutil.copy(ROOT / "run_local.sh", tmp_path)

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


# Statements that make this Python pass for another.
PYTHONS = {
    "good": "sys.version_info = (3, 12, 0)",
    "old": "sys.version_info = (3, 9, 0)",
    "new": "sys.version_info = (3, 99, 0)",
    "intel": "platform.system, platform.machine = lambda: 'Darwin', lambda: 'x86_64'",
    "free-threaded": "sysconfig.get_config_vars()['Py_GIL_DISABLED'] = 1",
    "no-venv": "sys.modules['ensurepip'] = None",
}


@pytest.fixture
def find_python(tmp_path):
    """Run the scripts' search with only the given Pythons on the path."""
    (tmp_path / "dirname").symlink_to(shutil.which("dirname"))

    def find_python(pythons, **variables):
        for name, kind in pythons.items():
            (tmp_path / name).write_text(
                f"#!{sys.executable} -S\nimport platform, sys, sysconfig, venv\n{PYTHONS[kind]}\n"
                "del sys.argv[0]\nexec(sys.argv.pop(1))\n"
            )
            (tmp_path / name).chmod(0o755)
        script = f'source "{ROOT}/scripts/environment.sh" && find_python'
        return subprocess.run(
            [shutil.which("bash"), "-euc", script],
            env={"PATH": str(tmp_path), **variables},
            capture_output=True,
            text=True,
        )

    return find_python


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        ("old", "is Python 3.9"),
        ("new", "is Python 3.99"),
        ("intel", "Intel Macs, which have no TensorFlow"),
        ("free-threaded", "not the standard CPython"),
        ("no-venv", "install python3-venv"),
    ],
)
def test_a_python_that_cannot_work_is_explained_or_passed_over(find_python, kind, reason):
    alone = find_python({"python3": kind})
    assert (alone.returncode, alone.stdout) == (1, "")
    assert reason in alone.stderr
    assert find_python({"python3.12": "good"}).stdout == "python3.12\n"


def test_the_python_that_is_named_is_never_swapped_for_another(find_python):
    pythons = {"python3": "good", "newer": "new", "older": "old"}
    assert find_python(pythons).stdout == "python3\n"
    assert find_python(pythons, PYTHON="newer").stdout == "newer\n"
    for name, reason in [("older", "older: is Python 3.9"), ("typo", "typo: was not found")]:
        refused = find_python(pythons, PYTHON=name)
        assert (refused.returncode, reason in refused.stderr) == (1, True)
