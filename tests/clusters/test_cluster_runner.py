"""What is the same on every cluster. Beam's own job service stands in for one, in this process."""

import os
import signal
import subprocess
import sys
import time
import zipfile
from importlib import metadata

import numpy as np
import psutil
import pytest
from apache_beam.runners.portability.portable_runner import PipelineResult
from packaging.requirements import Requirement

import shardwright as sw
from building import photos, shard_hashes
from shardwright._cli import main
from shardwright._running import flink, services
from shardwright._running.clusters import job_name
from shardwright._running.runners import choose_runner
from shardwright._running.shipping import write_wheel
from shardwright._running.traces import root_cause
from shardwright_transforms._beam import worker_checks
from shardwright_transforms._model.references import References
from shardwright_transforms._runtime.flow import Routed, Router
from shardwright_transforms._runtime.scratch import Scratch, deserialize

IN_PROCESS = [
    "--runner=PortableRunner",
    "--job_endpoint=embed",
    "--environment_type=beam:env:embedded_python:v1",
]
FLINK = "--runner=FlinkRunner"
EXTERNAL = "--environment_type=EXTERNAL"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return photos(tmp_path_factory.mktemp("photos"), cats=10, dogs=10)


def test_blocks_that_travel_inline_give_the_same_shards(source, tmp_path):
    sw.build(source, tmp_path / "local", size=16)
    sw.build(source, tmp_path / "cluster", size=16, beam_options=IN_PROCESS)
    assert shard_hashes(tmp_path / "cluster") == shard_hashes(tmp_path / "local")
    found = sw.validate(tmp_path / "cluster", deep=True, beam_options=IN_PROCESS)
    assert (found.examples, found.problems) == (20, ())
    assert not list(tmp_path.glob("cluster/.staging/*"))


@pytest.mark.parametrize(
    ("theirs", "said"),
    [
        ({"resizer": "another"}, "resizer is another"),
        ({"pillow": "9.0.0"}, "pillow is 9.0.0"),
        ({"simplejpeg": None}, "simplejpeg is missing"),
        ({"shardwright": "0.0.0"}, "shardwright is 0.0.0"),
    ],
)
def test_workers_with_other_libraries_fail_the_job(source, tmp_path, monkeypatch, theirs, said):
    installed = worker_checks._installed() | theirs
    monkeypatch.setattr(worker_checks, "_installed", lambda: installed)
    with pytest.raises(sw.ShardwrightError, match=f"^A worker's {said}, and the driver's is"):
        sw.build(source, tmp_path, size=16, beam_options=IN_PROCESS)
    assert not list(tmp_path.glob("v0*")) + list(tmp_path.glob(".staging/run-*"))


def test_workers_may_not_have_heif_unless_the_driver_has(source, tmp_path, monkeypatch):
    installed = worker_checks._installed() | {"pillow-heif": "1.0.0"}
    monkeypatch.setattr(worker_checks, "_installed", lambda: installed)
    monkeypatch.setattr("shardwright_transforms._images.versions.has_heif", lambda: False)
    with pytest.raises(sw.ShardwrightError, match=r"^A worker has pillow-heif .*\[heif\]"):
        sw.build(source, tmp_path, beam_options=IN_PROCESS)


@pytest.mark.parametrize(
    ("flags", "refused"),
    [
        ([], True),
        (["--sdk_container_image=ours", "--extra_package=mine.whl"], True),
        (["--sdk_container_image=ours"], False),
        (["--artifacts_dir=/shared"], False),
    ],
)
def test_flink_must_be_able_to_open_what_is_staged(source, tmp_path, flags, refused):
    cluster = [FLINK, "--flink_master=flink.invalid:8081", "--experiments=shared_file_system"]
    # Without Java, a job that is accepted stops at the next step.
    flags = [*cluster, EXTERNAL, "--job_server_java_launcher=no-java", *flags]
    with pytest.raises(sw.UsageError, match="Give --artifacts_dir" if refused else "needs Java"):
        sw.build(source, tmp_path, beam_options=flags)


def test_the_resizer_does_not_matter_when_nothing_is_resized(source, tmp_path, monkeypatch):
    installed = worker_checks._installed() | {"resizer": "another"}
    monkeypatch.setattr(worker_checks, "_installed", lambda: installed)
    assert sw.build(source, tmp_path, beam_options=IN_PROCESS).version == 1


def test_a_worker_with_another_disk_says_so(source, tmp_path, monkeypatch):
    check = worker_checks._check_place
    monkeypatch.setattr(worker_checks, "_check_place", lambda folder: check(folder + "-elsewhere"))
    with pytest.raises(sw.ShardwrightError, match=r"^The job failed: A worker cannot see .*Mount"):
        sw.build(source, tmp_path, beam_options=IN_PROCESS)


def test_scratch_stays_when_contact_with_a_job_is_lost(source, tmp_path, monkeypatch):
    wait = PipelineResult.wait_until_finish

    def lose(*_):
        raise ConnectionError("Socket closed")

    monkeypatch.setattr(PipelineResult, "wait_until_finish", lambda result: lose(wait(result)))
    monkeypatch.setattr(PipelineResult, "state", property(lose))
    with pytest.raises(sw.ShardwrightError, match=r"was lost: Socket closed\. It may still be"):
        sw.build(source, tmp_path, beam_options=IN_PROCESS)
    assert len(list(tmp_path.glob(".staging/run-*/cluster.json"))) == 1


@pytest.mark.parametrize(
    ("flags", "allowed"),
    [
        ([FLINK], True),
        ([FLINK, "--flink_master=flink.invalid:8081", "--environment_type=LOOPBACK"], True),
        ([FLINK, "--flink_master=http://localhost:8081", EXTERNAL], True),
        (["--runner=PortableRunner", "--job_endpoint=[::1]:8099", EXTERNAL], True),
        ([FLINK, "--flink_master=flink.invalid:8081", "--experiments=shared_file_system"], True),
        ([FLINK, "--flink_master=flink.invalid:8081", EXTERNAL], False),
        ([FLINK, "--flink_master=localhost.invalid:8081", EXTERNAL], False),
        ([FLINK, "--flink_master=localhost:8081"], False),
        ([FLINK, "--environment_type=DOCKER"], False),
        (["--runner=PortableRunner", "--job_endpoint=jobs.invalid:8099", EXTERNAL], False),
        (["--runner=DataflowRunner", "--experiments=shared_file_system"], False),
    ],
)
def test_local_paths_need_workers_that_see_them(flags, allowed):
    runner = choose_runner(flags, None)
    runner.check("gs://bucket/out", "s3://bucket/in")
    if allowed:
        runner.check("gs://bucket/out", "/data/photos")
        return
    with pytest.raises(sw.UsageError, match=r"^/data/photos is on this machine"):
        runner.check("gs://bucket/out", "/data/photos")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--runner=Flonk"], "--runner=Flonk is not one of Beam's"),
        (["--runner=PortableRunner"], "needs the --job_endpoint"),
        ([FLINK, "--streaming"], "this is a batch job"),
        ([FLINK, "--no_wait_until_finish"], "has to wait, because it runs the workers"),
        ([FLINK, "--job_server_java_launcher=no-java"], "needs Java, and 'no-java' was not found"),
        (["--runner=DataflowRunner"], "where Dataflow's workers cannot reach it"),
    ],
)
def test_wrong_options_are_usage_errors(source, tmp_path, capsys, flags, said):
    assert main(["build", str(source), str(tmp_path / "out"), *flags]) == 2
    assert said in capsys.readouterr().err


def test_maven_that_is_missing_or_fails_is_explained(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(sw.UsageError, match="Install Maven, or give --flink_job_server_jar"):
        flink.fetch_jars()
    maven = tmp_path / "mvn"
    maven.write_text("#!/bin/sh\necho '[ERROR] No such artifact -> [Help 1]\n[ERROR] more'\nexit 1")
    maven.chmod(0o755)
    with pytest.raises(sw.ShardwrightError, match=r"flink-1.20:\[.*\]: No such artifact\. Check"):
        flink.fetch_jars()
    assert not list(tmp_path.glob("cache/shardwright/*"))


def test_a_server_that_does_not_start_gives_its_cause():
    command = [sys.executable, "-c", "import no_such_module"]
    with (
        pytest.raises(sw.ShardwrightError, match=r"^It did not start: ModuleNotFoundError: No"),
        services.serving("It", command, services.free_port(), {}, False),
    ):
        pass


def test_a_server_ends_when_its_driver_is_killed():
    script = """
import sys
from shardwright._running.services import *
port = free_port()
listen = f"import socket, time; s = socket.create_server(('127.0.0.1', {port})); time.sleep(99)"
with serving("", [sys.executable, "-c", listen], port, {}, False) as server:
    print(server.pid, flush=True)
    time.sleep(99)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as driver:
        server = psutil.Process(int(driver.stdout.readline()))
        os.kill(driver.pid, signal.SIGKILL)
    deadline = time.monotonic() + 60
    with pytest.raises(psutil.NoSuchProcess):
        while time.monotonic() < deadline:
            if server.status() == psutil.STATUS_ZOMBIE:
                raise psutil.NoSuchProcess(server.pid)
            time.sleep(0.05)


PYTHON_IN_JAVA = """Pipeline job_1 failed in state FAILED: java.lang.RuntimeException: Error
from SDK harness for instruction 3: Traceback (most recent call last):
  File "common.py", line 1, in process
    return self.invoke()
KeyError: 'first'

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "common.py", line 2, in process
    raise new
    ^^^^^^^^^
{}

\tat org.apache.beam.Client.onNext(Client.java:1)
"""


@pytest.mark.parametrize(
    ("trace", "cause"),
    [
        (PYTHON_IN_JAVA.format("MemoryError: no more [while running 'A']"), "MemoryError: no more"),
        (
            PYTHON_IN_JAVA.format("a._errors.DataError: x.csv: Bad. [while running 'A']"),
            "x.csv: Bad",
        ),
        (
            "a.JobException: failed\n\tat a.B.c(B.java:1)\nCaused by: java.io.IOException: outer\n"
            "\tat a.B.c(B.java:1)\nCaused by: java.lang.OutOfMemoryError: heap\n\t... 3 more\n",
            "OutOfMemoryError: heap",
        ),
        ('<_Rendezvous of RPC:\n\tstatus = X\n\tdetails = "Socket closed"\n>', "Socket closed"),
        ("Pipeline j failed in state FAILED: a.b.SlotException: none", "SlotException: none"),
        ("Dataflow pipeline failed. State: FAILED, Error:\nQuota exceeded.", "Quota exceeded"),
        ("", ""),
    ],
)
def test_the_cause_in_a_trace(trace, cause):
    assert root_cause(trace) == cause


def test_job_names_are_valid_and_distinct():
    assert job_name("build-My Photos_2").startswith("shardwright-build-my-photos-2-20")
    assert job_name("build-写真").startswith("shardwright-build-20")
    assert len({job_name("build-a") for _ in range(5)}) > 1


def test_the_wheel_holds_both_packages_and_pins_what_is_installed(tmp_path):
    path = write_wheel(tmp_path, ["gcp"])
    first = path.read_bytes()
    assert write_wheel(tmp_path, ["gcp"]).read_bytes() == first
    names = zipfile.ZipFile(path).namelist()
    assert {"shardwright/__init__.py", "shardwright_transforms/_beam/steps.py"} <= set(names)
    assert not [name for name in names if name.endswith(".pyc")]
    [wheel] = metadata.distributions(path=[str(path)])
    pins = {pin.name: pin for pin in map(Requirement, wheel.requires)}
    assert {"apache-beam", "pillow", "simplejpeg", "pillow-heif", "pycocotools"} <= set(pins)
    assert "tensorflow" not in pins and pins["apache-beam"].extras == {"gcp"}
    for name, pin in pins.items():
        assert str(pin.specifier) == f"=={metadata.version(name)}"


def test_a_clusters_shuffle_gets_a_large_bucket_in_small_pieces():
    rows = References.of(3000, id=[f"{n:04000d}" for n in range(3000)])
    router = Router(Scratch("unused", None, 2))
    pieces = [*router.add(Routed(rows, np.arange(3000) % 2)), *router.flush()]
    assert max(len(handle) for _, (_, handle) in pieces) < 2.2e6
    for bucket in (0, 1):
        blocks = [deserialize(handle) for number, (_, handle) in pieces if number == bucket]
        assert [int(n) for b in blocks for n in b["id"].to_pylist()] == [*range(bucket, 3000, 2)]
