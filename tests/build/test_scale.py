"""Planning many references: what is held at once follows the buckets, not the examples."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "benchmarks" / "planning.py"


@pytest.mark.slow
def test_buckets_and_side_inputs_stay_small():
    def plan(count):
        return json.loads(subprocess.check_output([sys.executable, SCRIPT, str(count)]))

    small, large = plan(300_000), plan(1_200_000)
    assert large["splits"] == {"train": 960_000, "validation": 120_000, "test": 120_000}
    assert large["largest_bucket_bytes"] < 64e6
    assert large["buckets"] > 3 * small["buckets"]
    for found in (small, large):
        assert found["largest_side_input_bytes"] < 40 * found["classes"] * (found["buckets"] + 3)
