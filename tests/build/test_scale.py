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
        return json.loads(subprocess.check_output([sys.executable, SCRIPT, str(count), "4"]))

    small, large = plan(100_000), plan(500_000)
    assert large["splits"] == {"train": 400_000, "validation": 50_000, "test": 50_000}
    assert large["largest_bucket_bytes"] < 8e6  # twice the 4 MiB that was asked for
    assert large["buckets"] > 3 * small["buckets"]
    for found in (small, large):
        assert found["largest_side_input_bytes"] < 40 * found["classes"] * (found["buckets"] + 3)
