import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from shardwright._cli import main

ROOT = Path(__file__).resolve().parents[2]


def test_train_has_no_detector_and_names_the_example(detection, tmp_path, capsys):
    assert main(["train", detection.path, "--out", str(tmp_path / "run")]) == 2
    said = capsys.readouterr().err
    assert "no built-in detector" in said
    assert (ROOT / re.search(r"examples/\w+\.py", said)[0]).is_file()
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_retinanet_from_keras_hub_learns_from_load(detection):
    # With batches of one, the image without objects is a batch of its own.
    options = ["--size=64", "--batch-size=1", "--epochs=4"]
    command = [sys.executable, ROOT / "examples/train_detector.py", detection.path, *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    of_boxes, total = (
        np.array(re.findall(rf" {name}: (\S+)", done.stdout), float)
        for name in ("bbox_regression_loss", "loss")
    )
    assert len(total) == len(of_boxes) == 4
    assert np.isfinite(total).all() and total[-1] < total[0], done.stdout
    assert (of_boxes > 0).all()  # it would be 0 if no box matched an anchor
