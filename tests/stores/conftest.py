import sys

import pytest

from shardwright_transforms._storage import objects, remote
from store_servers import serving


@pytest.fixture(scope="module", params=["s3", "gs"])
def server(request):
    with serving(request.param) as front:
        yield front


@pytest.fixture
def front(server, monkeypatch):
    monkeypatch.setattr(objects, "_PAUSES", (0, 0, 0))
    yield server
    server.reset()
    remote.use_options(None)
    if "apache_beam" in sys.modules:
        sys.modules["apache_beam.io.filesystems"].FileSystems.set_options(None)


@pytest.fixture
def bucket(front):
    return front.new_bucket()
