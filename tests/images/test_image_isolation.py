"""Whatever the bytes, the image code stays quiet and raises nothing but `BadInput`."""

import json
import os
import subprocess
import sys

import pytest


def run_python(*arguments):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize("rounds", [150, pytest.param(3000, marks=pytest.mark.slow)])
def test_damaged_files_give_a_picture_or_a_reason(rounds):
    process = run_python("-m", "images.mutate_images", str(rounds))
    assert (process.returncode, process.stderr) == (0, "")
    outcomes = {"picture", "not-an-image", "truncated", "corrupt", "too-large", "unsupported"}
    assert json.loads(process.stdout).keys() == outcomes


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_processes_do_not_write_over_each_other():
    script = """
import multiprocessing
from images.image_samples import saved, scene
from shardwright_transforms._images import ImageOptions, convert
def stored(noise):
    return convert(saved(scene(99, 99, noise), "bmp"), ImageOptions()).data
expected = [stored(noise) for noise in range(50)]
with multiprocessing.get_context("fork").Pool(3) as pool:
    print(pool.map(stored, list(range(50)) * 4) == expected * 4)
"""
    assert run_python("-c", script).stdout == "True\n"


def test_it_needs_no_large_library_and_resizes_without_the_simd_one():
    script = """
import sys
for name in ("apache_beam", "tensorflow", "pandas", "pyarrow", "cykooz_resizer", "pillow_heif"):
    sys.modules[name] = None
from images.image_samples import pixels_of, saved, scene
from shardwright_transforms._images import libraries
print(libraries()["resizer"], pixels_of(saved(scene(), "tiff"), size=(5, 6)).shape)
"""
    process = run_python("-c", script)
    assert (process.stdout, process.stderr) == ("pillow (5, 6, 3)\n", "")
