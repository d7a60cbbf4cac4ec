"""Build on a standalone Flink with two TaskManagers, and kill one in the middle of the job.

    pip install --no-deps --target /tmp/flink apache-flink-libraries==1.20.3
    python tests/clusters/standalone_flink.py /tmp/flink/pyflink/lib PHOTOS

It passes if the job recovers, or if it fails cleanly and a second run completes, and the shards are
those of the local runner. Every server is on loopback.
"""

import json
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import shardwright as sw
from shardwright._running.flink import on_loopback
from shardwright._running.services import free_port, serving, worker_pool

RUNTIME = "org.apache.flink.runtime"
JOB_MANAGER = f"{RUNTIME}.entrypoint.StandaloneSessionClusterEntrypoint"
TASK_MANAGER = f"{RUNTIME}.taskexecutor.TaskManagerRunner"
# Flink's start-up scripts work these out, and its jars come without them.
SETTINGS = """
jobmanager.rpc.address: 127.0.0.1
jobmanager.bind-host: 127.0.0.1
rest.address: 127.0.0.1
rest.bind-address: 127.0.0.1
taskmanager.bind-host: 127.0.0.1
taskmanager.host: 127.0.0.1
taskmanager.numberOfTaskSlots: 2
taskmanager.cpu.cores: 1
taskmanager.memory.framework.heap.size: 128m
taskmanager.memory.framework.off-heap.size: 128m
taskmanager.memory.task.heap.size: 768m
taskmanager.memory.task.off-heap.size: 128m
taskmanager.memory.managed.size: 512m
taskmanager.memory.network.min: 256m
taskmanager.memory.network.max: 256m
taskmanager.memory.jvm-metaspace.size: 512m
taskmanager.memory.jvm-overhead.min: 192m
taskmanager.memory.jvm-overhead.max: 192m
taskmanager.network.sort-shuffle.min-buffers: 32
taskmanager.load-balance.mode: SLOTS
restart-strategy.type: fixed-delay
restart-strategy.fixed-delay.attempts: 3
restart-strategy.fixed-delay.delay: 10s
heartbeat.interval: 2s
heartbeat.timeout: 20s
"""


def start(stack, jars, folder, main, port, settings):
    folder.mkdir()
    (folder / "config.yaml").write_text(f"{SETTINGS}{settings}\nio.tmp.dirs: {folder}\n")
    command = ["java", f"-Djava.io.tmpdir={folder}", *on_loopback("java", f"{jars}/*", main)]
    variables = {"NO_GCE_CHECK": "true"}
    command += ["--configDir", str(folder)]
    return stack.enter_context(serving(folder.name, command, port, variables, False))


def ask(rest, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{rest}/{path}") as reply:
        return json.load(reply)


def shards(dataset):
    return {path.name: path.read_bytes() for path in Path(dataset.path).glob("*.tfrecord")}


def main(jars, source):
    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        expected = shards(sw.build(source, work / "local", size=224))
        rest, rpc = free_port(), free_port()
        common = f"rest.port: {rest}\njobmanager.rpc.port: {rpc}\n"
        start(stack, jars, work / "jobmanager", JOB_MANAGER, rest, common)
        managers = []
        for name in ("first", "second"):
            port = free_port()
            own = f"{common}taskmanager.rpc.port: {port}\ntaskmanager.resource-id: {name}"
            managers.append(start(stack, jars, work / name, TASK_MANAGER, port, own))
        while ask(rest, "overview")["taskmanagers"] < 2:
            time.sleep(0.5)
        flags = [
            *("--runner=FlinkRunner", "--flink_version=1.20", f"--flink_master=127.0.0.1:{rest}"),
            "--parallelism=2",
            "--environment_type=EXTERNAL",
            f"--environment_config={stack.enter_context(worker_pool({}))}",
        ]

        def build():
            return sw.build(source, work / "flink", size=224, beam_options=flags)

        job = stack.enter_context(ThreadPoolExecutor()).submit(build)
        while not job.done() and not any(work.glob("flink/.staging/parts-*/*")):
            time.sleep(0.1)
        if job.done():
            job.result()
            sys.exit("The job ended before anything was killed. Give a larger source.")
        free = {each["id"]: each["freeSlots"] for each in ask(rest, "taskmanagers")["taskmanagers"]}
        busiest = min(free, key=free.get)
        managers[busiest == "second"].kill()
        print(f"Killed the {busiest} TaskManager while encoding. Free slots were {free}.")
        try:
            built = job.result()
            [found] = ask(rest, "jobs")["jobs"]
            history = ask(rest, f"jobs/{found['id']}/exceptions")["exceptionHistory"]["entries"]
            assert history, "Flink saw no failure"
            print(f"The job recovered from {[entry['exceptionName'] for entry in history]}.")
        except sw.ShardwrightError as error:
            assert not (work / "flink" / "v0001").exists()
            print(f"The job failed, and published nothing: {error}")
            built = build()
        assert expected and shards(built) == expected
        print(f"{len(expected)} shards are byte for byte those of the local runner.")


if __name__ == "__main__":
    main(*sys.argv[1:])
