import gc
import os
import sys
from pathlib import Path

# Set before any import: cloud clients would ask a metadata server for credentials.
os.environ["NO_GCE_CHECK"] = "true"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import pytest
from hypothesis import HealthCheck, settings

# With Beam and TensorFlow loaded, a full collection walks millions of objects.
gc.set_threshold(50_000, 20, 20)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def quick_local_runner():
    """The command's tuning halves a small build. tests/hosting runs the library without it."""
    if "apache_beam" in sys.modules:
        from shardwright._running.beam_import import hurry_local_runner

        hurry_local_runner()


@pytest.fixture(scope="session")
def data():
    """The folder of real public files beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        if os.environ.get("CI") == "true":
            pytest.fail("../shared/data is missing, and CI must run the tests that read it")
        pytest.skip("../shared/data is not beside this checkout")
    return folder
