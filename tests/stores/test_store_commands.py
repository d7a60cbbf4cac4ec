"""Whole commands, with the source and the dataset on a store."""

import hashlib
import json
import math
import threading

import numpy as np
import pandas as pd
import pytest

import shardwright as sw
from building import photos, picture, put, shard_hashes, splits_by_id
from shardwright._cli import main
from shardwright_transforms import _storage as storage
from shardwright_transforms._beam.rows.files import read_images
from shardwright_transforms._storage import objects
from shardwright_transforms._storage.remote import use_options
from store_servers import names_in, upload

OPTIONS = {"size": 16, "max_rejects": "50%", "workers": 1}


def hashes(url):
    version = sw.open(url).path
    names = [name for name in names_in(version) if ".tfrecord" in name]
    return {name: hashlib.sha256(storage.read(f"{version}/{name}")).hexdigest() for name in names}


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    source = photos(folder / "in", cat=6, dog=6)
    put(source, {"cat/empty.jpg": b"", "dog/a b+[1]é.jpg": 50, ".git/config": b"", "a.txt": b"a"})
    sw.build(source, folder / "out", **OPTIONS)
    return source, folder / "out"


@pytest.fixture(scope="module")
def built(server, local):
    bucket = server.new_bucket()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(objects, "_PAGE_KEYS", 5)
        patch.setattr(objects, "_PAUSES", (0,) * 5)
        upload(local[0], f"{bucket}/in")
        rules = [
            server.inject("^GET .*in/cat/1.jpg", 503, 2),
            server.inject("^GET .*in/cat/2.jpg.*media|^GET /bucket.*in/cat/2.jpg", "cut"),
            server.inject("(?i)token=", 500),
            server.inject("^PUT .*claims/", "lost"),
            server.inject("^PUT .*commits/", "lost"),
            server.inject("^PUT .*manifest.json", "lost"),
        ]
        sw.build(f"{bucket}/in", f"{bucket}/out", **OPTIONS)
    assert [rule.hits for rule in rules] == [rule.times for rule in rules]
    server.reset()
    return f"{bucket}/out"


def test_a_build_through_errors_and_pages_has_the_local_bytes(built, local):
    assert hashes(built) == shard_hashes(local[1])
    for name in ("rejects.csv", "ignored.csv"):
        assert storage.read(f"{built}/v0001/{name}") == (local[1] / "v0001" / name).read_bytes()
    assert names_in(built) == names_in(str(local[1]))


def test_records_are_read_by_position(built, local):
    there, here = (sw.open(path).records("train") for path in (built, local[1]))
    assert len(there) == len(here) > 3
    np.testing.assert_equal(there[3], here[3])
    np.testing.assert_equal(list(there), list(here))


@pytest.mark.slow
def test_load_gives_the_local_batches(built, local):
    there, here = (sw.load(p, "train", batch_size=4, shuffle=False) for p in (built, local[1]))
    batches = list(there.as_numpy_iterator())
    assert len(batches) == 3
    np.testing.assert_equal(batches, list(here.as_numpy_iterator()))


def test_validate_tells_damage_from_a_failing_store(front, built, bucket, capsys):
    copy = upload(f"{built}/v0001", f"{bucket}/v0001")
    shard = f"{copy}/train-00000-of-00001.tfrecord"
    assert sw.validate(copy, deep=True, workers=1)
    for name in ("train-.*parquet", "train-.*tfrecord"):
        front.inject(f"^GET .*{name}", 503, math.inf)
        with pytest.raises(sw.ShardwrightError, match=r"^The store failed"):
            sw.validate(copy, workers=1)
        front.reset()
    storage.write(shard, storage.read(shard)[:-1])
    assert main(["validate", copy, "--workers", "1"]) == 1
    assert "train-00000-of-00001.tfrecord" in capsys.readouterr().out


def test_refresh_versions_and_prune(front, built, bucket, capsys):
    source = upload(built.replace("/out", "/in"), f"{bucket}/in")
    dataset = upload(built, f"{bucket}/out")
    before = splits_by_id(dataset)
    storage.write(f"{source}/cat/new.jpg", picture(99))
    storage.remove(f"{source}/cat/0.jpg")
    del before["cat/0.jpg"]
    assert sw.refresh(dataset, source=source, workers=1).version == 2
    after = splits_by_id(dataset)
    assert after == before | {"cat/new.jpg": after["cat/new.jpg"]}
    front.log.clear()
    assert sw.refresh(dataset, workers=1).version == 2
    assert not [line for line in front.log if "in/dog/7.jpg" in line]
    assert main(["versions", dataset, "--json"]) == 0
    assert f"{dataset}/v0001" in json.dumps(json.loads(capsys.readouterr().out))
    assert sw.prune(dataset, keep=1)["kept"] == [2]
    assert {name for name, _ in storage.children(dataset)} == {".shardwright", "v0002"}


@pytest.mark.parametrize("server", ["s3"], indirect=True)
def test_credentials_that_are_limited_to_the_two_folders(front, bucket, tmp_path):
    source, out = upload(photos(tmp_path, cat=3, dog=3), f"{bucket}/in"), f"{bucket}/out"
    outside = front.inject(r"^(?!\w+ /[^/?]+(/|\?.*prefix=)(in|out)/)", 403, math.inf)
    front.hides_missing = True
    assert sw.build(source, out, workers=1).version == 1
    assert sw.refresh(out, workers=1).version == 1
    assert sw.prune(out, keep=1)["kept"] == [1]
    assert outside.hits
    with pytest.raises(sw.ShardwrightError, match=r"elsewhere\S* was denied"):
        sw.build(source, f"{bucket}/elsewhere")


@pytest.mark.parametrize(("status", "words"), [(503, "store failed"), (403, "denied|credentials")])
def test_a_lasting_error_fails_the_job_and_rejects_nothing(front, built, bucket, status, words):
    front.inject("in/cat/1.jpg", status, math.inf)
    with pytest.raises(sw.ShardwrightError, match=words) as caught:
        sw.build(built.replace("/out", "/in"), f"{bucket}/out", **OPTIONS)
    assert "in/cat/1.jpg" in str(caught.value)
    to_resume_from = ".staging/parts-"
    left = [name for name in names_in(f"{bucket}/out") if not name.startswith(to_resume_from)]
    assert left == [".shardwright"]


def test_a_missing_bucket_stops_a_build(front, local, capsys):
    assert main(["build", str(local[0]), f"{front.scheme}://nowhere/out"]) == 1
    assert f"no bucket {front.scheme}://nowhere." in capsys.readouterr().err


@pytest.mark.parametrize("server", ["s3"], indirect=True)
@pytest.mark.slow
def test_beams_s3_options_reach_the_driver_and_workers(front, bucket, local, monkeypatch):
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.setenv(name, f"{front.url}/wrong")
    wrong = front.inject("^[A-Z]+ /wrong", 400, math.inf)
    beam = [f"--s3_endpoint_url={front.url}", "--s3_access_key_id=a", "--s3_secret_access_key=HUSH"]
    flags = [*beam, "--direct_running_mode=multi_processing", "--workers=2"]
    build = ["build", str(local[0]), "--size=16", "--max-rejects=50%"]
    for command in (build, ["refresh"], ["validate"]):
        use_options(None)
        assert main([*command, f"{bucket}/out", *flags]) == 0
    assert not wrong.hits
    assert hashes(f"{bucket}/out") == shard_hashes(local[1])
    assert b"HUSH" not in storage.read(f"{bucket}/out/v0001/manifest.json")


@pytest.mark.slow
def test_beams_sink_writes_to_a_store(bucket, local):
    dataset = sw.build(local[0], bucket, sink="beam", split="none", shards=2, **OPTIONS)
    assert splits_by_id(bucket) == dict.fromkeys(splits_by_id(local[1]), "train")
    assert dataset.index.query("split == 'train'")["shard"].nunique() == 2
    assert not storage.is_dir(f"{bucket}/.staging")


def test_inspect_report_and_foreign_files(built, bucket, local, capsys):
    assert main(["inspect", built]) == 0
    assert "label_one_hot" in capsys.readouterr().out
    assert main(["report", built, "-o", f"{bucket}/report.html"]) == 0
    assert b"cat/empty.jpg" in storage.read(f"{bucket}/report.html")
    shard = storage.read(f"{built}/v0001/train-00000-of-00001.tfrecord")
    storage.write(f"{bucket}/theirs/a.tfrecord", shard)
    examples = sw.open(local[1]).splits["train"].examples
    assert sw.validate(f"{bucket}/theirs/*.tfrecord", expect=examples)
    assert main(["index", f"{bucket}/theirs"]) == 0
    [index] = [name for name in names_in(bucket) if name.endswith(".idx")]
    assert len(storage.read(f"{bucket}/{index}").splitlines()) == examples


@pytest.mark.slow
@pytest.mark.parametrize("server", ["s3"], indirect=True)
def test_train_and_predict(built, bucket, capsys):
    assert main(["train", built, "--out", f"{bucket}/run", "--epochs", "1"]) == 0
    capsys.readouterr()
    assert main(["predict", f"{bucket}/run", built.replace("/out", "/in/dog/7.jpg")]) == 0
    assert "7.jpg" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("server", "name"),
    [("s3", "arrays.npz"), ("gs", "table.csv"), ("s3", "table.parquet")],
    indirect=["server"],
)
def test_other_sources_have_the_local_bytes(bucket, tmp_path, name):
    x, y = np.random.default_rng(0).random(40), np.arange(40) % 2
    (tmp_path / "in").mkdir()
    np.savez(tmp_path / "in/arrays.npz", x=x.reshape(40, 1), y=y)
    table = pd.DataFrame({"x": x, "label": y})
    table.to_csv(tmp_path / "in/table.csv", index=False)
    table.to_parquet(tmp_path / "in/table.parquet")
    sw.build(tmp_path / "in" / name, tmp_path / "out", workers=1)
    sw.build(f"{upload(tmp_path / 'in', f'{bucket}/in')}/{name}", f"{bucket}/out", workers=1)
    assert hashes(f"{bucket}/out") == shard_hashes(tmp_path / "out")


def test_a_worker_has_several_reads_in_flight(front, bucket):
    paths = [f"{bucket}/{number}.jpg" for number in range(12)]
    for number, path in enumerate(paths):
        storage.write(path, b"%d" % number)
    together = threading.Barrier(len(paths), timeout=60)
    front.inject(r"^GET .*\.jpg", lambda: together.wait() and None, len(paths))
    rows = read_images([{"path": path} for path in paths])
    assert [row["image"] for row in rows] == [b"%d" % number for number in range(12)]
    assert not together.broken
