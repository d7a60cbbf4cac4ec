"""How a local run shares out its work."""

import os
import subprocess
import sys
import threading

import numpy as np
import pyarrow as pa
import pytest

import shardwright as sw
from building import photos, shard_hashes, sizes_of
from shardwright._running.beam_import import hurry_local_runner
from shardwright_transforms._errors import DataError
from shardwright_transforms._model.references import References
from shardwright_transforms._runtime import pool, workers
from shardwright_transforms._runtime.flow import Hint, Routed, Tally
from shardwright_transforms._runtime.scratch import Scratch
from shardwright_transforms._runtime.work import EXECUTORS
from shardwright_transforms._sharding.batches import Batch
from shardwright_transforms._sharding.packing import key_by_bucket
from shardwright_transforms._steps import converting


def run(function, items, folder, *sides, workers=2, processes=None, may_add_thread=False):
    scratch = Scratch(str(folder), str(folder), workers)
    with pool.worker_pool(scratch, processes, may_add_thread):
        work = EXECUTORS[scratch.folder](function, scratch)
        results = [result for item in items for result in work.process(item, sides)]
        return scratch, [*results, *work.finish()]


def test_a_slow_element_holds_up_no_other(tmp_path):
    last_is_done = threading.Event()

    def step(number, _):
        if number == 0:
            assert last_is_done.wait(30)
        if number == 49:
            last_is_done.set()
        yield number

    _, results = run(step, range(50), tmp_path)
    assert sorted(value for tag, value in results if tag == "main") == list(range(50))


def test_rows_and_tallies_are_gathered_across_elements(tmp_path):
    def step(number, _, factor):
        yield Routed(References.of(1, row=number), np.zeros(1, np.int64))
        yield Tally(number * factor)

    scratch, results = run(step, range(100), tmp_path, 2, workers=3)
    pieces = [scratch.get(value[1][1]) for tag, value in results if tag == "pieces"]
    assert len(pieces) <= 3
    assert sorted(pa.concat_tables(pieces)["row"].to_pylist()) == list(range(100))
    assert sum(value[1][int] for tag, value in results if tag == "totals") == 9900


def test_after_a_failure_nobody_is_still_working(tmp_path):
    def step(number, _):
        if number == 3:
            raise DataError("three")
        yield number

    with pytest.raises(DataError, match="three"):
        run(step, range(100), tmp_path)
    assert not [t for t in threading.enumerate() if t.name.startswith("shardwright")]
    assert str(tmp_path) not in EXECUTORS


@pytest.fixture
def children(monkeypatch):
    """The ids of the worker processes that get started."""
    ids, start = [], workers.ProcessWorker.__init__

    def record(self):
        start(self)
        ids.append(self._process.pid)

    monkeypatch.setattr(workers.ProcessWorker, "__init__", record)
    return ids


def test_a_small_build_starts_no_process(tmp_path, children):
    dataset = sw.build(photos(tmp_path / "in", a=50, b=50), tmp_path / "out", workers=16)
    assert (sum(sizes_of(dataset).values()), children) == (100, [])


def test_a_process_is_started_only_for_an_element_and_ends_with_the_run(tmp_path, children):
    batch = Batch(3, 0, "train", b"", 1)
    _, results = run(key_by_bucket, [batch], tmp_path, workers=16, processes=True)
    assert [value for tag, value in results if tag == "main"] == [((3, "train"), batch)]
    (child,) = children
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)


@pytest.mark.parametrize(("size", "processes"), [(4, 0), (5, 1)])
def test_more_than_four_workers_become_processes_in_a_long_job(
    monkeypatch, children, size, processes
):
    monkeypatch.setattr(pool, "_SMALL_JOB_SECONDS", -1)
    started = pool.WorkerPool(size, None)
    for _ in range(3):
        started.submit(lambda worker: []).result()
    started.stop()
    assert len(children) == processes


def test_changing_to_processes_within_a_step_gives_the_same_bytes(tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    for file in range(12):
        rows = (f"{file},{row},c{row % 3}\n" for row in range(100))
        (tmp_path / f"in/{file}.csv").write_text("a,b,label\n" + "".join(rows))
    expected = shard_hashes(sw.build(tmp_path / "in", tmp_path / "one", workers=1))
    steps = {workers.ThreadWorker: set(), workers.ProcessWorker: set()}
    for kind, seen in steps.items():

        def process(self, bundle, setup, item, seen=seen, original=kind.process):
            seen.update([setup.function.func.__name__] if setup else [])
            return original(self, bundle, setup, item)

        monkeypatch.setattr(kind, "process", process)
    monkeypatch.setattr(pool, "_MOST_ROWS", 50)
    monkeypatch.setattr(pool, "_MOST_THREADS_FOR_ROWS", 1)
    assert shard_hashes(sw.build(tmp_path / "in", tmp_path / "two", workers=2)) == expected
    assert all("read_references" in seen for seen in steps.values())
    assert "write_shard" in steps[workers.ProcessWorker] - steps[workers.ThreadWorker]


@pytest.mark.slow
def test_many_tiny_images_go_to_processes_and_give_the_same_bytes(tmp_path, monkeypatch, children):
    source = photos(tmp_path / "in", cat=60, dog=60)
    expected = shard_hashes(sw.build(source, tmp_path / "few", workers=2))
    assert not children
    monkeypatch.setattr(converting, "_TINY_IMAGES_WORTH_PROCESSES", 120)
    assert shard_hashes(sw.build(source, tmp_path / "many", workers=2)) == expected
    assert children


@pytest.mark.parametrize(
    ("hints", "may_add_thread", "most"),
    [([Hint.MOSTLY_CODECS], True, 3), ([Hint.MOSTLY_CODECS], False, 2), ([], True, 2)],
)
def test_only_codecs_get_a_spare_thread_and_only_if_no_limit_was_set(
    tmp_path, hints, may_add_thread, most
):
    running, counts, changed = set(), [], threading.Condition()

    def step(number, _):
        yield from hints
        with changed:
            running.add(number)
            counts.append(len(running))
            changed.notify_all()
            if number >= 10:  # by now the pool has seen a hint, so give a third thread its chance
                changed.wait_for(lambda: 3 in counts, 30 if most == 3 else 0.05)
            running.remove(number)

    _, results = run(step, range(14), tmp_path, may_add_thread=may_add_thread)
    assert (max(counts) == 3) == (most == 3)
    assert {tag for tag, _ in results} == {"totals"}


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--sink=beam"]])
def test_the_command_imports_cloud_clients_only_if_beam_may_need_them(tmp_path, options):
    code = (
        "import sys; from shardwright._cli import main; assert not main(sys.argv[1:]); "
        "print('boto3' in sys.modules); import boto3, google.cloud.storage"
    )
    words = ["build", photos(tmp_path / "in", cat=5, dog=5), tmp_path / "out", *options]
    output = subprocess.check_output([sys.executable, "-c", code, *words], text=True)
    assert output.splitlines()[-1] == str(bool(options))


def test_the_commands_tuning_still_reaches_beam(monkeypatch):
    from apache_beam.runners.portability.fn_api_runner import worker_handlers
    from apache_beam.runners.worker.statesampler import StateSampler
    from apache_beam.utils.counters import CounterFactory

    monkeypatch.setattr(StateSampler.__init__, "__defaults__", (200,))
    monkeypatch.setattr(worker_handlers, "STATE_CACHE_SIZE_MB", 100)
    hurry_local_runner()
    assert StateSampler("stage", CounterFactory()).sampling_period_ms == 5
    manager = worker_handlers.WorkerHandlerManager({}, None)
    handler = worker_handlers.EmbeddedWorkerHandler(None, manager.state_servicer, None, manager)
    states = handler.bundle_processor_cache.state_handler_factory.create_state_handler(None)
    assert not states._state_cache.is_cache_enabled()
