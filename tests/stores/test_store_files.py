"""The `Store` protocol, on both stores."""

import gc
import io
import math
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from building import put
from shardwright import ShardwrightError, UsageError
from shardwright._cli import main
from shardwright_transforms import _storage as storage
from shardwright_transforms._storage import gcs, objects, remote, s3, streams
from shardwright_transforms._storage.patterns import select
from store_servers import names_in, upload

NAMES = ["a/1", "a/b/2", "a b/[1]+%20#?.jpg", "a.txt", "a0", "z/é猫", "z/y/x/3", "z/y/x/4", "z/z"]


@pytest.fixture
def parts(front, monkeypatch):
    """The size of an upload's parts, as small as each store allows."""
    size = 5 << 20 if front.scheme == "s3" else 256 << 10
    monkeypatch.setattr(streams, "_PART_BYTES", size)
    monkeypatch.setattr(gcs, "_CHUNK_BYTES", size)
    monkeypatch.setattr(s3, "_COPY_BYTES", size)
    return size


def test_reads_match_a_local_files(bucket, tmp_path):
    for data in (b"", b"0123\r\n6789\r"):
        paths = f"{bucket}/f", str(tmp_path / "f")
        for path in paths:
            storage.write(path, data)
        assert storage.stat(paths[0]).size == len(data)
        for span in [(0, None), (0, 0), (0, 1), (3, 4), (3, None), (8, 99), (11, 1), (50, None)]:
            assert storage.read(paths[0], *span) == storage.read(paths[1], *span), span
        with storage.open_read(paths[0]) as file:
            assert file.read() == data


def test_what_is_missing(bucket):
    storage.write(f"{bucket}/folder/file", b"x")
    for path in (f"{bucket}/nothing", f"{bucket}/folder", bucket):
        assert storage.stat(path) is None
        for action in (storage.read, storage.open_read, lambda p: storage.read(p, 0, 0)):
            with pytest.raises(FileNotFoundError) as caught:
                action(path)
            assert caught.value.filename == path
    with pytest.raises(FileNotFoundError):
        storage.copy(f"{bucket}/nothing", f"{bucket}/copy")
    storage.remove(f"{bucket}/nothing")
    storage.remove_tree(f"{bucket}/fold")
    assert list(storage.children(f"{bucket}/fold")) == []
    folders = ["", "/folder", "/folder/", "/fold", "/folder/file"]
    assert [storage.is_dir(bucket + name) for name in folders] == [True, True, True, False, False]


@pytest.mark.parametrize("page", [2, 1000])
def test_listings_match_a_local_folders(bucket, tmp_path, monkeypatch, page):
    monkeypatch.setattr(objects, "_PAGE_KEYS", page)
    local = str(put(tmp_path, {name: name.encode() for name in NAMES}))
    url = upload(local, f"{bucket}/top")
    storage.write(f"{bucket}/top2/other", b"")

    def seen(root, unwanted):
        asked = []
        found = storage.walk(root, lambda name: asked.append(name) or {unwanted: "no"}.get(name))
        return sorted((each.name, each.size, each.problem) for each in found), sorted(asked)

    for unwanted in (None, "a", "z/y", "z"):
        assert seen(url, unwanted) == seen(local, unwanted)
    assert sorted(storage.children(url)) == sorted(storage.children(local))
    assert [entry.name for entry in select(f"{url}/z/**/[34]").entries()] == ["y/x/3", "y/x/4"]
    for entry in storage.walk(url):
        assert storage.stat(f"{url}/{entry.name}") == (entry.size, entry.mtime)
    storage.remove_tree(url)
    assert names_in(bucket) == ["top2/other"]


def test_listing_streams_and_jumps_over_a_skipped_folder(front, bucket, monkeypatch):
    monkeypatch.setattr(objects, "_PAGE_KEYS", 2)
    for name in [*(f"big/{n}" for n in range(12)), "last"]:
        storage.write(f"{bucket}/{name}", b"")
    front.log.clear()
    assert next(storage.walk(bucket)).name == "big/0"
    assert len([line for line in front.log if "prefix" in line]) == 1
    assert [entry.name for entry in storage.walk(bucket, lambda _: "no")] == ["big/", "last"]
    assert len([line for line in front.log if "prefix" in line]) == 3


@pytest.mark.parametrize("server", ["s3"], indirect=True)  # the other cannot hold such a key
def test_a_consoles_folder_markers_are_not_files(bucket):
    for name, data in {"": b"", "a/": b"", "a/1": b"1", "b/": b"data"}.items():
        storage.write(f"{bucket}/top/{name}", data)
    found = [(entry.name, entry.problem) for entry in storage.walk(f"{bucket}/top")]
    assert found == [("a/1", None), ("b/", "its name ends in a slash")]
    assert list(storage.children(f"{bucket}/top")) == [("a", True), ("b", True)]
    storage.remove_tree(f"{bucket}/top")
    assert not storage.is_dir(f"{bucket}/top")


def test_a_rewrite_of_the_same_size_has_another_time(bucket):
    times = set()
    for data in (b"one", b"two", b"six"):
        storage.write(f"{bucket}/f", data)
        times.add(storage.stat(f"{bucket}/f").mtime)
    assert len(times) == 3


def test_a_large_file_is_written_copied_and_read_in_parts(front, bucket, parts):
    data = random.Random(0).randbytes(2 * parts + 1000)
    flaky = front.inject("^PUT .*(partNumber=2|upload_id)", 503)
    with storage.create(f"{bucket}/big") as file:
        file.write(data[:8])
        file.write(np.frombuffer(data[8:], np.int64))
        assert file.tell() == len(data)
        assert storage.stat(f"{bucket}/big") is None
    assert flaky.hits == 1
    assert len([line for line in front.log if line.startswith("PUT") and "upload" in line]) >= 4
    storage.copy(f"{bucket}/big", f"{bucket}/copy")
    front.log.clear()
    with storage.open_read(f"{bucket}/copy") as file:
        assert b"".join(iter(lambda: file.read(1000), b"")) == data
        assert len([line for line in front.log if "/copy" in line]) <= 6
        assert file.seek(-10, io.SEEK_END) == len(data) - 10
        assert file.read(99) == data[-10:]
        file.seek(5)
        assert (file.read(3), file.tell(), file.read()) == (data[5:8], 8, data[8:])


@pytest.mark.parametrize("large", [False, True])
def test_a_write_that_raises_leaves_the_old_file(front, bucket, parts, large):
    storage.write(f"{bucket}/f", b"old")
    with pytest.raises(ZeroDivisionError), storage.create(f"{bucket}/f") as file:
        file.write(bytes(parts + 1 if large else 1))
        file.close()
        raise ZeroDivisionError
    del file
    gc.collect()
    assert storage.read(f"{bucket}/f") == b"old"
    assert any(line.startswith("DELETE") for line in front.log) == large


def test_parquet_goes_both_ways(bucket):
    table = pa.table({"n": range(1000)})
    with storage.create(f"{bucket}/t") as file:
        pq.write_table(table, file)
    with storage.open_read(f"{bucket}/t") as file:
        assert pq.read_table(file) == table


def test_a_file_replaced_while_open_is_an_error(bucket):
    storage.write(f"{bucket}/f", b"old")
    with storage.open_read(f"{bucket}/f") as file:
        storage.write(f"{bucket}/f", b"new")
        with pytest.raises(OSError, match="changed while it was being read"):
            file.read()


def test_one_of_many_creates_a_file(bucket):
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda n: storage.create_exclusive(f"{bucket}/f", b"%d" % n), range(8)))
    assert sum(won) == 1
    assert storage.read(f"{bucket}/f") == b"%d" % won.index(True)


def test_a_create_whose_answer_is_lost_knows_whether_it_won(front, bucket):
    for expected in (True, False):
        lost = front.inject("^PUT", "lost")
        assert storage.create_exclusive(f"{bucket}/f", b"same") is expected
        assert lost.hits == 1


@pytest.mark.parametrize("trouble", [500, 503, 429, "lost", "cut"])
def test_passing_errors_are_tried_again(front, bucket, trouble):
    path = f"{bucket}/folder/file"
    steps = [
        (lambda: storage.write(path, b"0123456789"), None),
        (lambda: storage.read(path), b"0123456789"),
        (lambda: storage.read(path, 2, 6), b"234567"),
        (lambda: storage.stat(path).size, 10),
        (lambda: storage.copy(path, path + "2"), None),
        (lambda: storage.remove(path), None),
        (lambda: names_in(bucket), ["folder/file2"]),
    ]
    for step, expected in steps:
        front.reset()
        rule = front.inject("folder|prefix", trouble, 2)
        assert step() == expected
        assert rule.hits


@pytest.mark.parametrize(("status", "tries", "words"), [(503, 4, "4 times"), (405, 1, "ref")])
def test_lasting_errors_are_not_a_missing_file(front, bucket, status, tries, words):
    rule = front.inject("file", status, math.inf)
    with pytest.raises(OSError, match=words) as caught:
        storage.stat(f"{bucket}/file")
    assert isinstance(caught.value, ShardwrightError)
    assert f"{bucket}/file" in str(caught.value)
    assert rule.hits == tries


@pytest.mark.parametrize("server", ["s3"], indirect=True)
def test_an_expired_token_is_named_whatever_the_request(front, bucket):
    front.inject("", (400, "ExpiredToken"), math.inf)
    for action in (storage.stat, storage.read, storage.is_dir, lambda p: storage.copy(p, p + "2")):
        with pytest.raises(ShardwrightError, match=r"have expired .* Renew them"):
            action(f"{bucket}/file")


@pytest.mark.parametrize("server", ["s3"], indirect=True)
def test_a_listed_file_that_is_denied_is_not_taken_for_missing(front, bucket):
    storage.write(f"{bucket}/file", b"data")
    front.inject("^(GET|HEAD) /[^/]*/file", (403, "AccessDenied"), math.inf)
    for action in (storage.stat, storage.read):
        with pytest.raises(ShardwrightError, match=r"was denied .*AccessDenied"):
            action(f"{bucket}/file")


@pytest.mark.parametrize("server", ["gs"], indirect=True)
def test_a_stalled_upload_is_tried_again(front, bucket, parts, monkeypatch):
    monkeypatch.setattr(gcs, "_CHUNK_TIMEOUT_SECONDS", 2)
    data = random.Random(0).randbytes(2 * parts + 1000)
    # 400 would be final, so the upload passes only if the client has stopped waiting for it.
    stalled = front.inject("^PUT .*upload_id", lambda: time.sleep(10) or 400)
    storage.write(f"{bucket}/big", data)
    assert stalled.hits == 1 and storage.read(f"{bucket}/big") == data


def test_a_missing_bucket_is_named(front):
    path = f"{front.scheme}://no-such-bucket/file"
    for action in (storage.read, storage.stat, storage.is_dir, lambda p: storage.write(p, b"")):
        with pytest.raises(ShardwrightError, match=f"no bucket {front.scheme}://no-such-bucket\\."):
            action(path)


def test_missing_credentials_say_how_to_give_some(front, bucket, monkeypatch, capsys):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID", raising=False)
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY", raising=False)
    for name in [name for name in os.environ if name.startswith(("AWS_CONTAINER", "AWS_WEB"))]:
        monkeypatch.delenv(name)
    front.inject("", 403, math.inf)
    assert main(["versions", f"{bucket}/data"]) == 1
    message = capsys.readouterr().err
    assert "needs credentials" in message
    assert {"s3": "AWS_PROFILE", "gs": "gcloud auth"}[front.scheme] in message


def test_a_wrong_key_file_is_not_taken_for_no_credentials(tmp_path, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "key.json"))
    with pytest.raises(Exception, match=r"key\.json was not found"):
        gcs._credentials(None)


def test_a_missing_extra_is_named(front, bucket, monkeypatch):
    module, extra = {"s3": (s3, "aws"), "gs": (gcs, "gcp")}[front.scheme]
    monkeypatch.delitem(sys.modules, module.__name__)
    for library in ("boto3", "google.cloud.storage"):
        monkeypatch.setitem(sys.modules, library, None)
    remote._client.cache_clear()
    with pytest.raises(ShardwrightError, match=rf"pip install '\.\[{extra}\]'"):
        storage.read(f"{bucket}/f")


@pytest.mark.parametrize(
    ("url", "words"),
    [("hdfs://a/b", "hdfs:// is not supported"), ("s3:///b", "no bucket"), ("gs://", "no bucket")],
)
def test_a_wrong_url_is_refused(url, words):
    with pytest.raises(UsageError, match=words):
        storage.stat(storage.absolute(url))


def test_a_forked_child_has_its_own_client_and_nothing_loads_beam(bucket):
    storage.write(f"{bucket}/f", b"data")
    script = f"""
import os, sys
from shardwright_transforms import _storage as storage
from shardwright_transforms._storage import remote
file, client = storage.open_read("{bucket}/f"), remote._service("{bucket[:2]}")
with remote._lock:
    if not os.fork():
        os._exit(file.read() != b"data" or remote._service("{bucket[:2]}") is client)
assert os.wait()[1] == 0 and file.read() == b"data" and "apache_beam" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
