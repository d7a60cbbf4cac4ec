"""Real Flink at parallelism 2, with workers in an environment that has only our wheel."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import apache_beam as beam
import psutil
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

import shardwright as sw
import shardwright_transforms as swt
from archives.packing import pack
from building import manifest_of, near_copy, photos, picture, put, shard_hashes, splits_by_id
from shardwright._running import flink
from shardwright._running.options import as_pipeline_options
from shardwright._running.services import worker_pool
from shardwright._running.shipping import write_wheel

pytestmark = pytest.mark.flink

ROOT = Path(__file__).parents[2]
ON_FLINK = ["--runner=FlinkRunner", "--parallelism=2"]
# On jobs this small, Java's optimising compiler takes more time than it saves.
SHORT_LIVED = ["--job_server_jvm_properties=-XX:TieredStopAtLevel=1"]


def needed(program):
    found = shutil.which(program, path=os.pathsep.join([f"{sys.prefix}/bin", os.environ["PATH"]]))
    if found is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{program} is missing")
    return found


@pytest.fixture(scope="module", autouse=True)
def tools():
    needed("java")
    needed("mvn")


@pytest.fixture(scope="module")
def worker_python(tmp_path_factory):
    folder, uv = tmp_path_factory.mktemp("workers"), needed("uv")
    python = folder / "venv" / "bin" / "python"
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, folder / "venv"], check=True)
    install = [uv, "pip", "install", "-q", "--python", python, "-c", ROOT / "constraints.txt"]
    subprocess.run([*install, write_wheel(folder)], check=True)
    return str(python)


@pytest.fixture(scope="module")
def cluster(worker_python):
    with (
        flink.job_server(as_pipeline_options([*ON_FLINK, *SHORT_LIVED])) as server,
        worker_pool({}, python=worker_python) as pool,
    ):
        workers = ["--environment_type=EXTERNAL", f"--environment_config={pool}"]
        yield [*ON_FLINK, f"--job_endpoint={server}", *workers]


def test_the_workers_have_our_wheel_and_can_ship_it_again(worker_python, tmp_path):
    script = f"""
import importlib.util, shardwright, sys
from shardwright._running.shipping import write_wheel
assert shardwright.__file__.startswith(sys.prefix) and not importlib.util.find_spec("tensorflow")
write_wheel({str(tmp_path)!r})
"""
    subprocess.run([worker_python, "-P", "-c", script], check=True)
    [first], [again] = Path(worker_python).parents[2].glob("*.whl"), tmp_path.glob("*.whl")
    assert first.read_bytes() == again.read_bytes()


def test_photos_and_their_refresh(cluster, data, tmp_path):
    source = shutil.copytree(data / "flowers", tmp_path / "flowers", copy_function=os.symlink)
    tulips = [path.read_bytes() for path in sorted((source / "tulips").iterdir())[:20]]
    put(source, {f"roses/again-{n}.jpg": near_copy(tulips[n]) for n in range(10)})
    put(source, {"roses/empty.jpg": b""})
    local, remote = tmp_path / "local", tmp_path / "flink"
    sw.build(source, local, size=32, shards=3)
    sw.build(source, remote, size=32, shards=3, beam_options=cluster)
    assert shard_hashes(remote) == shard_hashes(local)

    min((source / "daisy").iterdir()).unlink()
    photos(source, roses=5, orchids=10)
    put(source, {f"tulips/again-{n}.jpg": near_copy(tulips[n]) for n in range(10, 20)})
    sw.refresh(local)
    assert sw.refresh(remote, beam_options=cluster).version == 2
    assert shard_hashes(remote) == shard_hashes(local)
    for name in ("rejects.csv", "duplicates.csv"):
        assert (remote / "v0002" / name).read_bytes() == (local / "v0002" / name).read_bytes()
    assert manifest_of(remote)["near_duplicates"]["sets"] == 20

    shard = min((remote / "v0002").glob("train-*"))
    shard.write_bytes(shard.read_bytes()[:-1])
    found = sw.validate(remote, beam_options=cluster)
    assert shard.name in {problem.file for problem in found.problems}


@pytest.mark.parametrize(
    ("name", "options"),
    [("tables/penguins.csv", {"label_column": "species", "group_by": "year"}), ("mnist", {})],
)
def test_the_same_bytes_as_the_local_runner(cluster, data, tmp_path, name, options):
    sw.build(data / name, tmp_path / "local", **options)
    sw.build(data / name, tmp_path / "flink", beam_options=cluster, **options)
    assert shard_hashes(tmp_path / "flink") == shard_hashes(tmp_path / "local")


def test_a_table_in_time_order_is_appended_to(cluster, tmp_path):
    def day(number):
        rows = "".join(f"{number},{n},{'ab'[n % 2]}\n" for n in range(30))
        put(tmp_path / "in", {f"day-{number}.csv": f"day,x,label\n{rows}".encode()})

    for number in range(1, 7):
        day(number)
    options = {"order_by": "day", "split_at": "test=6", "append": True}
    local, remote = tmp_path / "local", tmp_path / "flink"
    for out in (local, remote):
        sw.build(tmp_path / "in", out, **options)
    day(7)
    sw.refresh(local)
    sw.refresh(remote, beam_options=cluster)
    assert manifest_of(remote)["appended"]["kept"] == {"train": 1, "test": 1}
    assert shard_hashes(remote) == shard_hashes(local)


def test_coco_with_instance_masks(cluster, data, tmp_path):
    source, options = data / "annotated/coco", {"size": 32, "instance_masks": True}
    sw.build(source, tmp_path / "local", **options)
    sw.build(source, tmp_path / "flink", beam_options=cluster, **options)
    assert shard_hashes(tmp_path / "flink") == shard_hashes(tmp_path / "local")


def test_steps_reach_workers_that_lack_their_module(cluster, tmp_path, monkeypatch):
    source, local = photos(tmp_path / "in", birds=5, cats=10, dogs=10), tmp_path / "local"
    module = shutil.copy(ROOT / "tests" / "user_steps.py", tmp_path / "only_here.py")
    monkeypatch.chdir(tmp_path)
    steps = ["only_here:no_birds", "only_here:halves"]
    assert len(sw.build(source, local, size=8, steps=steps).index) == 40
    os.remove(module)  # the driver has imported it, and no worker can
    sw.build(source, tmp_path / "flink", size=8, steps=steps, beam_options=cluster)
    assert shard_hashes(tmp_path / "flink") == shard_hashes(local)

    fails = sw.step(lambda row: row | {"x": 1 / (row["source_id"] != "cats/7.jpg")})
    with pytest.raises(
        sw.ShardwrightError, match=r"on cats/7.jpg:\nTraceback.*\n.*test_flink.py(?s:.*)ZeroDiv"
    ):
        sw.build(source, tmp_path / "failed", steps=[fails], beam_options=cluster)


def test_write_dataset_gives_the_same_bytes_as_locally(cluster, tmp_path):
    rows = [
        {"n": n % 59, "image": picture(n), "x": None if n % 5 else n / 2, "label": n % 3}
        for n in range(60)
    ]
    options = {"size": 16, "shards": 2, "id_column": "n"}
    for name, runner, flags in (("local", FnApiRunner(), []), ("flink", "PortableRunner", cluster)):
        with beam.Pipeline(runner, PipelineOptions(flags)) as pipeline:
            _ = pipeline | beam.Create(rows) | swt.WriteDataset(tmp_path / name, **options)
    assert shard_hashes(tmp_path / "flink") == shard_hashes(tmp_path / "local")
    assert sw.open(tmp_path / "flink").rejects.equals(sw.open(tmp_path / "local").rejects)
    assert not (tmp_path / "flink/.staging").exists()


def test_archives_give_the_shards_of_their_folder(cluster, data, tmp_path):
    sw.build(data / "flowers", tmp_path / "local", size=32, shards=3)
    files = {str(p.relative_to(data)): p.read_bytes() for p in (data / "flowers").rglob("*.*")}
    for ending in ("zip", "tar.gz"):
        archive = pack(tmp_path / f"flowers.{ending}", files)
        sw.build(archive, tmp_path / ending, size=32, shards=3, beam_options=cluster)
        assert shard_hashes(tmp_path / ending) == shard_hashes(tmp_path / "local")


def test_beams_own_sink(cluster, tmp_path):
    source = photos(tmp_path / "in", cats=10, dogs=10)
    sw.build(source, tmp_path / "local")
    sw.build(source, tmp_path / "flink", sink="beam", beam_options=cluster)
    assert splits_by_id(tmp_path / "flink") == splits_by_id(tmp_path / "local")


def test_a_job_finishes_without_its_driver(cluster, tmp_path):
    source, out = photos(tmp_path / "in", cats=10, dogs=10), tmp_path / "out"
    command = ["-m", "shardwright", "build", source, out, *cluster, "--no_wait_until_finish"]
    subprocess.run([sys.executable, *command], check=True)
    wait_until(lambda: any(out.glob(".staging/run-*/outcome.json")))
    sw.build(source, tmp_path / "local")
    assert shard_hashes(out) == shard_hashes(tmp_path / "local")


def test_an_interrupt_cancels_the_job(cluster, data, tmp_path):
    command = [sys.executable, "-m", "shardwright", "build", data / "flowers", tmp_path, *cluster]
    with subprocess.Popen([*command, "--quiet"], stderr=subprocess.PIPE, text=True) as driver:
        wait_until(lambda: driver.poll() or any(tmp_path.glob(".staging/run-*/progress.json")))
        driver.send_signal(signal.SIGINT)
        assert driver.stderr.read() == "Interrupted. The same command picks up from here.\n"
    assert driver.returncode == 130 and not (tmp_path / "v0001").exists()


def test_the_runner_alone_is_enough_and_a_failure_is_one_line(tmp_path):
    source = put(photos(tmp_path / "in", cats=5, dogs=5), {"cats/empty.jpg": b""})
    command = ["-m", "shardwright", "build", source, tmp_path / "out", "--max-rejects=0", "--quiet"]
    flink.fetch_jars()
    servers, hosts = set(), set()
    with psutil.Popen([sys.executable, *command, *ON_FLINK], stderr=subprocess.PIPE) as driver:
        while driver.poll() is None:
            with suppress(psutil.Error):
                for server in driver.children():
                    found = [each for each in server.net_connections() if each.status == "LISTEN"]
                    hosts |= {each.laddr.ip.removeprefix("::ffff:") for each in found}
                    servers |= {server} if found else set()
            time.sleep(0.3)
        [line] = driver.stderr.read().decode().splitlines()
    assert driver.returncode == 1
    assert line.startswith("error: ") and line.endswith("rejects.csv lists them.")
    assert hosts == {"127.0.0.1"}
    assert len(servers) == 2 and not any(server.is_running() for server in servers)


def wait_until(done):
    deadline = time.monotonic() + 300
    while not done():
        assert time.monotonic() < deadline
        time.sleep(0.05)
