import numpy as np
import pytest

import shardwright as sw


@pytest.fixture(scope="session")
def from_arrays(tmp_path_factory):
    """Builds a dataset of `x` and `y`, from `source.npz` beside it."""

    def build(x, y, **options):
        folder = tmp_path_factory.mktemp("arrays")
        np.savez(folder / "source.npz", x=x, y=y)
        sw.build(folder / "source.npz", folder / "dataset", workers=1, **options)
        return folder / "dataset"

    return build


@pytest.fixture(scope="session")
def points(from_arrays):
    """300 points in two classes, on either side of a plane."""
    x = np.random.default_rng(0).normal(size=(300, 4)).astype("float32")
    return from_arrays(x, (x[:, 0] + x[:, 1] > 0).astype("int64"))


@pytest.fixture(scope="session")
def points_run(points, tmp_path_factory):
    run = tmp_path_factory.mktemp("points") / "run"
    sw.train(points, run, steps=60, eval_every=20, eval_train=True, batch_size=28)
    return run
