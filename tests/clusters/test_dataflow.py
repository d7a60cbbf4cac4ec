"""Dataflow, as far as it can be checked without the service. Its storage and API are stand-ins."""

import json
import re
import runpy
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO
from pathlib import Path

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.dataflow.dataflow_runner import DataflowPipelineResult, DataflowRunner
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from google.cloud.dataflow_v1beta3 import JobState

import shardwright as sw
import store_servers
from building import photos, shard_hashes
from shardwright._cli import main
from shardwright._running.runners import choose_runner
from shardwright_transforms import _storage as storage
from shardwright_transforms._runtime.scratch import Scratch

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def sources(tmp_path_factory, data):
    """A folder with a source of each kind, and for each its name there and its flags."""
    folder = tmp_path_factory.mktemp("sources")
    pictures = photos(folder / "photos", cats=10, dogs=10)
    names = sorted(path.relative_to(folder) for path in pictures.rglob("*.jpg"))
    rows = "".join(f"{name},{name.parent.name}\n" for name in names)
    (folder / "manifest.csv").write_text(f"path,label\n{rows}")
    (folder / "penguins.csv").write_bytes((data / "tables" / "penguins.csv").read_bytes())
    np.savez(folder / "arrays.npz", x=np.arange(120.0).reshape(40, 3), y=np.arange(40) % 2)
    (folder / "idx").mkdir()
    pixels = np.random.default_rng(0).integers(0, 256, (40, 4, 4), np.uint8)
    for name, values in (("images-idx3", pixels), ("labels-idx1", pixels[:, 0, 0] % 2)):
        head = bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes()
        (folder / "idx" / f"train-{name}-ubyte").write_bytes(head + values.tobytes())
    return folder, {
        "images": ["photos", "--size=16"],
        "manifest": ["manifest.csv", "--size=16"],
        "table": ["penguins.csv", "--label-column=species"],
        "arrays": ["arrays.npz"],
        "idx": ["idx"],
    }


@pytest.fixture(scope="module")
def store():
    with store_servers.serving("gs") as front:
        yield front


@pytest.fixture(scope="module")
def uploaded(store, sources):
    return store_servers.upload(sources[0], store.new_bucket())


@pytest.fixture
def bucket(store):
    return store.new_bucket()


class Api(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server, job = self.server, json.loads(body or "{}")
        if self.command == "POST":
            server.jobs.append(job)
        if job.get("requestedState"):
            server.state = job["requestedState"]
        reply = {"id": "1", "currentState": server.state}
        self.send_response(server.status)
        self.end_headers()
        refusal = {"error": {"message": "The Dataflow API is not enabled."}}
        self.wfile.write(json.dumps(reply if server.status == 200 else refusal).encode())

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def api(bucket, monkeypatch):
    """`flags` send a job to it, and `offline` nowhere. Beam uses REST only for "localhost"."""
    monkeypatch.setenv("no_proxy", "localhost,127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Api) as server:
        server.jobs, server.state, server.status = [], "JOB_STATE_RUNNING", 200
        server.flags = [
            *("--runner=DataflowRunner", "--project=demo-project", "--region=us-central1"),
            *(f"--temp_location={bucket}/tmp", "--no_auth"),
            f"--dataflow_endpoint=http://localhost:{server.server_port}",
        ]
        server.offline = [*server.flags[:-1], "--dry_run=true"]
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def graphs(monkeypatch):
    found, run = [], DataflowRunner.run_pipeline

    def keep(runner, *args):
        result = run(runner, *args)
        found.append(runner.proto_pipeline)
        return result

    monkeypatch.setattr(DataflowRunner, "run_pipeline", keep)
    return found


def staged(bucket, ending):
    [name] = [name for name in store_servers.names_in(f"{bucket}/tmp") if name.endswith(ending)]
    return storage.read(f"{bucket}/tmp/{name}")


def run_as_the_service(graph):
    """Run the submitted graph, with nothing left of its driver. It gives the job's counters."""
    pipeline = beam_runner_api_pb2.Pipeline.FromString(graph)
    for environment in pipeline.components.environments.values():
        environment.urn, environment.payload = "beam:env:embedded_python:v1", b""
        del environment.dependencies[:]
    options = beam.options.pipeline_options.PipelineOptions([])
    counters = FnApiRunner().run_via_runner_api(pipeline, options).metrics().query()["counters"]
    return {(each.key.metric.namespace, each.key.metric.name): each.result for each in counters}


@pytest.mark.parametrize("kind", ["images", "manifest", "table", "arrays", "idx"])
def test_every_kind_of_source_translates(sources, uploaded, bucket, api, graphs, capsys, kind):
    name, *flags = sources[1][kind]
    command = ["build", f"{uploaded}/{name}", f"{bucket}/out", *flags, *api.offline]
    assert main(command) == 0
    assert "submitted nothing" in capsys.readouterr().out
    assert 0 < graphs[0].ByteSize() < 1_000_000
    assert store_servers.names_in(bucket) == ["out/.shardwright"]


def test_s3_credentials_that_stay_behind_are_warned_of(sources, bucket, api, capsys):
    keys = ["--s3_access_key_id=testing", "--s3_secret_access_key=testing"]
    with store_servers.serving("s3") as front:
        source = store_servers.upload(sources[0] / "photos", f"{front.new_bucket()}/in")
        for flags in ([], keys):
            assert main(["build", source, f"{bucket}/out", *api.offline, *flags]) == 0
            warned = "do not get this machine's AWS credentials" in capsys.readouterr().err
            assert warned == (not flags)


def test_the_graph_does_not_follow_the_input(bucket, api, graphs):
    for name, count in (("few", 2), ("lot", 200)):
        for number in range(count):
            storage.write(f"{bucket}/{name}/{number % 2}/{number}.jpg", b"\xff\xd8\xff")
        sw.build(f"{bucket}/{name}", f"{bucket}/{name}-out", beam_options=api.offline)
    few, lot = (graph.ByteSize() for graph in graphs)
    assert abs(lot - few) < 1000


def test_a_job_is_submitted_with_a_name_and_our_wheel(uploaded, bucket, api, capsys):
    command = ["build", f"{uploaded}/photos", f"{bucket}/My_Pets", *api.flags, "--json"]
    assert main([*command, "--no_wait_until_finish"]) == 0
    assert json.loads(capsys.readouterr().out) == {"submitted": True}
    [job] = api.jobs
    assert re.fullmatch(r"shardwright-build-my-pets-\d{8}-\d{6}-[0-9a-f]{4}", job["name"])
    wheel = zipfile.ZipFile(BytesIO(staged(bucket, ".whl")))
    info = wheel.read(f"shardwright-{sw.__version__}.dist-info/METADATA").decode()
    assert f"Requires-Dist: apache-beam[gcp]=={beam.__version__}\n" in info
    assert staged(bucket, "extra_packages.txt").startswith(b"shardwright-")


def test_a_custom_image_brings_its_own_package(uploaded, bucket, api):
    flags = [*api.flags, "--sdk_container_image=example/image:1", "--no_wait_until_finish"]
    assert sw.build(f"{uploaded}/photos", f"{bucket}/out", beam_options=flags) is None
    assert api.jobs and not [name for name in store_servers.names_in(bucket) if ".whl" in name]


def test_a_refused_job_gives_the_reason_and_leaves_nothing(uploaded, bucket, api):
    api.status = 403
    with pytest.raises(sw.ShardwrightError, match=r"not be submitted: .*API is not enabled"):
        sw.build(f"{uploaded}/photos", f"{bucket}/out", beam_options=api.flags)
    assert store_servers.names_in(f"{bucket}/out") == [".shardwright"]


@pytest.mark.parametrize(
    ("state", "said"), [("FAILED", r"^x\.csv is damaged\.$"), ("CANCELLED", r"was cancelled\.$")]
)
def test_a_job_that_does_not_finish_says_why(bucket, api, state, said):
    api.state, scratch = f"JOB_STATE_{state}", Scratch(f"{bucket}/run", None, 1)
    scratch.fail(TimeoutError("which a retry got over"))
    scratch.fail(sw.DataError("x.csv is damaged."))
    runner = choose_runner(api.flags, None)
    with pytest.raises(sw.ShardwrightError, match=said):
        runner.run(lambda pipeline: pipeline | beam.Impulse(), scratch, "build", False)
    assert not runner.left_running


def test_an_interrupt_cancels_the_job(uploaded, bucket, api, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(DataflowPipelineResult, "wait_until_finish", interrupt)
    assert main(["build", f"{uploaded}/photos", f"{bucket}/out", *api.flags]) == 130
    assert api.state == JobState.JOB_STATE_CANCELLED
    assert store_servers.names_in(f"{bucket}/out") == [".shardwright"]


def test_a_missing_project_is_a_usage_error(uploaded, bucket, api):
    flags = [flag for flag in api.offline if not flag.startswith("--project")]
    with pytest.raises(sw.UsageError, match="Missing required option: project"):
        sw.build(f"{uploaded}/photos", f"{bucket}/out", beam_options=flags)


@pytest.mark.slow
def test_the_template_finishes_without_its_launcher(sources, uploaded, bucket, api, tmp_path):
    launch = runpy.run_path(str(ROOT / "deploy/dataflow/launch.py"))["main"]
    parameters = {
        "command": "build",
        "source": f"{uploaded}/photos",
        "dataset": f"{bucket}/out",
        "recipe": f"{bucket}/recipe.toml",
        "options": "--size 16 --classes 'dogs,cats'",
    }
    declared = json.loads((ROOT / "deploy/dataflow/metadata.json").read_text())["parameters"]
    assert [each["name"] for each in declared] == list(parameters)
    for each in declared:
        assert all(re.match(rule, parameters[each["name"]]) for rule in each.get("regexes", ()))
    storage.write(parameters["recipe"], b"seed = 3")
    launcher = [*api.flags, f"--template_location={bucket}/job", "--job_name=pets", "--newer=1"]
    assert launch([*(f"--{name}={value}" for name, value in parameters.items()), *launcher]) == 0
    assert not api.jobs and json.loads(storage.read(f"{bucket}/job"))["name"] == "pets"
    assert not storage.is_dir(f"{bucket}/out/v0001")

    graph = staged(bucket, "pipeline.pb")
    counters = run_as_the_service(graph)
    assert counters["shardwright", "inputs"] == counters["shardwright", "written"] == 20
    run_as_the_service(graph)  # a runner may repeat any step, or all of them
    assert len(sw.versions(f"{bucket}/out")) == 1
    sw.build(sources[0] / "photos", tmp_path, size=16, classes=["dogs", "cats"], seed=3)
    for name in shard_hashes(tmp_path):
        assert (
            storage.read(f"{bucket}/out/v0001/{name}") == (tmp_path / "v0001" / name).read_bytes()
        )

    assert launch(["--command=refresh", f"--dataset={bucket}/out", *launcher]) == 0
    assert main(["validate", f"{bucket}/out", *api.flags, "--no_wait_until_finish"]) == 2
    assert not api.jobs


def test_the_dockerfile_names_our_files_and_our_beam():
    text = (ROOT / "deploy/Dockerfile").read_text()
    [version] = re.findall(r"ARG BEAM=(\S+)", text)
    assert f"apache-beam=={version}\n" in (ROOT / "constraints.txt").read_text()
    copied = [name for line in re.findall(r"COPY ([^-].*) \S+\n", text) for name in line.split()]
    assert "deploy/dataflow/launch.py" in copied
    assert all((ROOT / name).exists() for name in copied)
