"""The project as users get it: a wheel, a git URL, and the script in the checkout."""

import os
import re
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

import shardwright as sw
from building import photos, sizes_of

ROOT = Path(__file__).resolve().parents[1]
UV = [sys.executable, "-m", "uv", "--no-python-downloads"]

PYTHONS = re.search(r'PYTHON_VERSIONS="(.*)"', (ROOT / "scripts/environment.sh").read_text())[1]
PLATFORMS = ["x86_64-manylinux_2_28", "aarch64-manylinux_2_28", "aarch64-apple-darwin"]
TARGETS = list(product(PYTHONS.split(), PLATFORMS))
# These come as source only, but are pure Python and so need no compiler.
WITHOUT_WHEELS = ["google-apitools", "promise", "tfrecord"]

pytestmark = pytest.mark.slow


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def pins_in(text):
    return {(canonicalize_name(n), v) for n, v in re.findall(r"^(\S+)==([^;\s]+)", text, re.M)}


def resolve(python, platform):
    return run(
        *[*UV, "pip", "compile", "pyproject.toml", "tests/requirements.txt"],
        *[f"--extra={extra}" for extra in ("pretrained", "heif", "aws", "gcp")],
        *[f"--python-version={python}", f"--python-platform={platform}"],
        *["--constraint=constraints.txt", "--only-binary=:all:"],
        *["--python", sys.executable, "--no-build-isolation"],
        *[f"--no-binary={name}" for name in WITHOUT_WHEELS],
        cwd=ROOT,
    ).stdout


@pytest.fixture(scope="module")
def resolutions():
    """Resolving is mostly waiting for the package index, so all targets start at once."""
    with ThreadPoolExecutor(len(TARGETS)) as pool:
        yield {target: pool.submit(resolve, *target) for target in TARGETS}


@pytest.mark.parametrize(("python", "platform"), TARGETS)
def test_the_constraints_pin_everything_to_a_version_with_a_wheel(resolutions, python, platform):
    resolved = resolutions[python, platform].result()
    assert "tensorflow==" in resolved
    assert pins_in(resolved) - pins_in((ROOT / "constraints.txt").read_text()) == set()


def test_the_lowest_versions_allowed_build_photos_and_a_table(tmp_path):
    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/shardwright"
    run(*UV, "venv", "--python", sys.executable, tmp_path / "env")
    install = [*UV, "pip", "install", "--python", python]
    lowest = ["--resolution=lowest-direct", "--only-binary=:all:", "--extra=heif", "--extra=aws"]
    run(*install, *lowest, "--requirement", ROOT / "pyproject.toml")
    run(*install, "--no-deps", ROOT)

    # A bound below what the other packages permit would never be tried.
    installed = dict(pins_in(run(*UV, "pip", "freeze", "--python", python).stdout))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for needed in map(Requirement, project["dependencies"] + extras["heif"] + extras["aws"]):
        if needed.marker is None or needed.marker.evaluate():
            [bound] = [limit.version for limit in needed.specifier if limit.operator == ">="]
            assert Version(installed[canonicalize_name(needed.name)]) == Version(bound), needed

    photos(tmp_path / "photos", cat=10, dog=10)
    rows = "".join(f"{n},{n / 4},café crème {n},{'ab'[n % 2]}\n" for n in range(20))
    (tmp_path / "table.csv").write_text(f"count,price,order,label\n{rows}", encoding="cp1252")
    for source, *options in [("photos", "--size=8"), ("table.csv",)]:
        out = tmp_path / f"{source}-out"
        run(command, "build", source, out, *options, cwd=tmp_path)
        run(command, "report", out, "-o", tmp_path / f"{source}.html")
        assert sum(sizes_of(out).values()) == 20
    table = sw.open(tmp_path / "table.csv-out")
    orders = {row["order"].decode() for split in table.splits for row in table.records(split)}
    assert orders == {f"café crème {n}" for n in range(20)}


def test_a_wheel_and_a_git_url_build_without_tensorflow(tmp_path):
    python, pip = tmp_path / "env/bin/python", [sys.executable, "-m", "pip"]
    run(sys.executable, "-m", "venv", tmp_path / "env")
    run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    photos(tmp_path / "in", cat=5, dog=5)
    ways = {"wheel": next(tmp_path.glob("*.whl")), "git": f"git+{ROOT.as_uri()}"}
    for name, package in ways.items():
        run(python, "-m", "pip", "install", "--no-compile", "-c", ROOT / "constraints.txt", package)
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
