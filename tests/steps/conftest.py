import os

import pytest

from building import picture, put


@pytest.fixture
def pets(tmp_path):
    """Thirty pictures of 24 x 32 pixels, in three class folders."""
    names = [name for name in ("birds", "cats", "dogs") for _ in range(10)]
    return put(tmp_path / "in", {f"{name}/{n}.jpg": picture(n) for n, name in enumerate(names)})


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """Gives the ids that `user_steps.noted` has seen since it was last asked."""
    log = tmp_path / "calls"
    log.touch()
    monkeypatch.setitem(os.environ, "STEP_LOG", str(log))

    def take():
        seen = sorted(log.read_text().split())
        log.write_text("")
        return seen

    return take
