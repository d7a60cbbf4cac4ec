"""A release of Beam may drop the names that it does not promise to keep."""

import sys
from unittest.mock import Mock

import pytest
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.options.value_provider import RuntimeValueProvider

from building import photos
from programs import run_program
from shardwright._running.stores import reach_stores_with
from shardwright_transforms._storage.remote import settings_to_inherit


@pytest.mark.slow
def test_the_command_builds_with_beams_internal_names_hidden(tmp_path):
    """Beam's own code needs these names, so they are hidden from Shardwright's alone."""
    script = """
        import builtins, sys, types
        import apache_beam
        from apache_beam.io.filesystems import FileSystems
        from apache_beam.options import pipeline_options

        def from_us(frame):
            return frame.f_globals["__name__"].startswith("shardwright")

        def hide(holder, base):
            def get(self, name):
                if name[:1] == "_" and name[:2] != "__" and from_us(sys._getframe(1)):
                    raise AttributeError(name)
                return base.__getattribute__(self, name)
            return type(holder, (base,), {"__getattribute__": get})

        pipeline_options.__class__ = hide("Module", types.ModuleType)
        files = hide("Class", type)("FileSystems", (FileSystems,), {})
        sys.modules["apache_beam.io.filesystems"].FileSystems = files
        gone = ("statesampler", "typehints.decorators", "client_options")

        def import_(name, scope=None, locals=None, names=(), level=0, real=builtins.__import__):
            hidden = name.endswith(gone) or "worker_handlers" in (names or ())
            if hidden and from_us(sys._getframe(1)):
                raise ImportError(name)
            return real(name, scope, locals, names, level)

        builtins.__import__ = import_
        from shardwright._cli import main
        build = ["build", *sys.argv[1:], "--quiet"]
        assert main([*build, "--job_nam=x"]) == 2
        assert main([*build, "--workers=1", "--direct_running_mode=multi_processing"]) == 0
    """
    _, errors = run_program(script, photos(tmp_path / "in", a=4, b=4), tmp_path / "out")
    assert "Did you mean --job_name?" in errors
    assert (tmp_path / "out/v0001/manifest.json").exists()


@pytest.fixture
def no_options():
    reach_stores_with(None)
    yield
    reach_stores_with(None)


@pytest.mark.usefixtures("no_options")
@pytest.mark.parametrize("place", ["driver", "cluster worker"])
def test_store_options_arrive_without_beams_internal_names(place, monkeypatch):
    flags = ["--s3_endpoint_url=http://127.0.0.1:1", "--aws_region_name=x", "--s3_disable_ssl"]
    flags += ["--s3_access_key_id=a", "--s3_secret_access_key=b", "--no_auth"]
    reach_stores_with(flags)
    expected = settings_to_inherit()
    assert "127.0.0.1:1" in str(expected)
    reach_stores_with(None)
    monkeypatch.delattr(FileSystems, "_pipeline_options")
    monkeypatch.setattr(FileSystems, "set_options", Mock())
    monkeypatch.setitem(sys.modules, "apache_beam.io.aws.clients.client_options", None)
    if place == "driver":
        reach_stores_with(flags)
    else:
        given = PipelineOptions(flags).get_all_options(drop_default=True)
        monkeypatch.setattr(RuntimeValueProvider, "runtime_options", given)
    assert settings_to_inherit() == expected


def test_a_local_clusters_pool_needs_none_of_beams_attributes(monkeypatch):
    from apache_beam.portability.api import beam_fn_api_pb2 as messages
    from apache_beam.runners.worker import sdk_worker

    from shardwright_transforms._beam.worker_service import _Pool

    monkeypatch.setattr(sdk_worker, "SdkHarness", harness := Mock())
    pool = _Pool()
    vars(pool).clear()
    assert not pool.StartWorker(messages.StartWorkerRequest(worker_id="1"), None).error
    assert not pool.StopWorker(messages.StopWorkerRequest(worker_id="1"), None).error
    assert harness.call_args.kwargs["worker_id"] == "1"


def test_help_among_beams_options_does_not_end_the_program(tmp_path):
    import shardwright as sw

    with pytest.raises(sw.UsageError, match="--help"):
        sw.build(tmp_path, tmp_path / "out", beam_options=["--help"])
