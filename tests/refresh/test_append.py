"""`--append`: which shards are kept, and that the version is still a fresh build's examples."""

import os
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shardwright as sw
from building import manifest_of, photos, shard_hashes
from shardwright._cli import main
from shardwright_transforms._splitting.appending import Appending, EarlierShard, Unchanged

OPTIONS = {"size": 8, "encoding": "raw", "shards": 3, "append": True, "workers": 1}


def contents(dataset):
    rows = (row for split in dataset.splits for row in dataset.records(split))
    return Counter(
        repr({k: dataset.classes[v] if k == "label" else v.tolist() if hasattr(v, "tolist") else v
              for k, v in row.items()})
        for row in rows
    )  # fmt: skip


def inodes(dataset):
    return {path.stat().st_ino for path in Path(dataset.path).glob("*.tfrecord*")}


def write_days(folder, days, rows=40, label=lambda n: "ab"[n % 2]):
    folder.mkdir(exist_ok=True)
    for day in days:
        lines = (f"{n},{n / 4},{label(n)}\n" for n in range(1000 * day, 1000 * day + rows))
        (folder / f"day{day:02}.csv").write_text("n,x,label\n" + "".join(lines))
    return folder


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    sw.build(photos(folder / "in", cat=30, dog=30), folder / "out", **OPTIONS)
    return folder


@pytest.fixture
def refresh(base, tmp_path):
    shutil.copytree(base, tmp_path, dirs_exist_ok=True)
    return lambda **more: sw.refresh(tmp_path / "out", source=tmp_path / "in", workers=1, **more)


def test_only_shards_with_a_change_are_written(refresh, tmp_path, capsys):
    first = sw.open(tmp_path / "out")
    gone, touched = first.index.query("split == 'train'")["id"].iloc[[0, -1]]
    os.remove(tmp_path / "in" / gone)
    os.utime(tmp_path / "in" / touched, ns=(5, 5))
    photos(tmp_path / "in", 100, cat=2)
    assert main(["refresh", str(tmp_path / "out"), "--source", str(tmp_path / "in")]) == 0
    assert "Kept 8 shards unread" in capsys.readouterr().out
    second = sw.open(tmp_path / "out")
    assert len(inodes(first) & inodes(second)) == 8
    assert second.index.set_index("id")["time"][touched] == 5
    assert set(second.index["shard"]) == set(shard_hashes(second))
    sw.prune(tmp_path / "out", keep=1)
    assert sw.validate(second, workers=1).ok

    plain = shutil.copytree(tmp_path / "out", tmp_path / "plain")
    whole = refresh(reshuffle=True)
    assert contents(whole) == contents(second)
    assert not inodes(whole) & inodes(second)
    assert shard_hashes(whole) == shard_hashes(sw.refresh(plain, append=False, workers=1))
    assert refresh(reshuffle=True).version == whole.version


@pytest.mark.parametrize(
    ("new", "options", "reason"),
    [
        ({"bird": 1}, {}, "one-hot"),
        pytest.param({"cat": 27}, {}, "over 30%", marks=pytest.mark.slow),
        pytest.param({"cat": 1}, {"compression": "gzip"}, "--compression", marks=pytest.mark.slow),
    ],
)
def test_some_changes_write_every_shard(refresh, tmp_path, new, options, reason):
    photos(tmp_path / "in", 100, **new)
    second = refresh(**options)
    assert reason in manifest_of(second)["appended"]["why_none"]
    assert sw.validate(second, workers=1).ok


@pytest.mark.parametrize("hides", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_damaged_shard_is_not_linked(refresh, tmp_path, hides):
    shard = min((tmp_path / "out/v0001").glob("train-*"))
    before, data = shard.stat(), bytearray(shard.read_bytes())
    data[100] ^= 1
    shard.write_bytes(data)
    photos(tmp_path / "in", 100, cat=1)
    if hides:  # as a failing disk does: only reading shows it
        os.utime(shard, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert not sw.validate(refresh(), workers=1).ok
    mended = refresh(rehash=hides)
    assert sw.validate(mended, workers=1).ok
    assert len(inodes(mended) & inodes(sw.open(tmp_path / "out", version=1))) == 8


@pytest.mark.slow
def test_shards_are_copied_where_links_fail(refresh, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    photos(tmp_path / "in", 100, cat=1)
    first, second = sw.open(tmp_path / "out"), refresh()
    assert set(shard_hashes(first).values()) < set(shard_hashes(second).values())
    assert not inodes(first) & inodes(second)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{"compression": "gzip", "id_column": "n"}, {"record": "tensor"}, {"shuffle": False}]
)
def test_a_table_holds_a_fresh_builds_rows(tmp_path, options):
    source = write_days(tmp_path / "in", range(6))
    options = {"shards": 4, "split": "none", "workers": 1, **options}
    first = sw.build(source, tmp_path / "out", append=True, **options)
    write_days(source, [5], rows=39)
    second = sw.refresh(write_days(source, [6], rows=9).parent / "out", workers=1)
    fresh = sw.build(source, tmp_path / "fresh", **options)
    assert manifest_of(second)["appended"]["kept"] == {"train": 3}
    assert inodes(first) & inodes(second)
    assert contents(second) == contents(fresh)
    assert sw.validate(second, workers=1).ok
    if "shuffle" in options:
        assert list(second.index["id"]) == list(fresh.index["id"])


@pytest.mark.slow
def test_readers_get_every_example_and_load_spreads_a_new_class(tmp_path, monkeypatch):
    import tensorflow as tf
    import tensorflow_datasets as tfds

    from shardwright._reading import shares

    source = write_days(tmp_path / "in", range(10), rows=400)
    sw.build(source, tmp_path / "out", append=True, one_hot=False, shards=10, split="none")
    write_days(source, [10], rows=400, label=lambda _: "c")
    dataset = sw.refresh(tmp_path / "out")
    assert manifest_of(dataset)["appended"]["kept"] == {"train": 10}
    wanted = sorted(1000 * day + n for day in range(11) for n in range(400))

    plain = tf.data.TFRecordDataset(tf.io.gfile.glob(f"{dataset.path}/train-*-of-00011.tfrecord"))
    spec = {"n": tf.io.FixedLenFeature([], tf.int64)}
    assert sorted(tf.io.parse_example(next(iter(plain.batch(9999))), spec)["n"].numpy()) == wanted
    builder = tfds.builder_from_directory(dataset.path)
    halves = (builder.as_dataset(split=s, batch_size=-1) for s in ("train[:95%]", "train[95%:]"))
    assert sorted(n for half in halves for n in half["n"].numpy()) == wanted

    monkeypatch.setattr(shares, "_SHUFFLE_RECORDS", 16)  # as with a dataset far past the buffer
    epochs = list(sw.load(dataset, batch_size=4400, as_dict=True, repeat=2))
    assert not np.array_equal(epochs[0]["n"] // 64, epochs[1]["n"] // 64)
    for epoch in epochs:
        assert sorted(epoch["n"].numpy()) == wanted
        tenths = (epoch["label"].numpy() == 2).reshape(10, -1).sum(axis=1)
        assert 30 <= tenths.min() <= tenths.max() <= 50
    loads = (sw.load(dataset, batch_size=9999, as_dict=True, shard=(n, 3)) for n in range(3))
    shares = [next(iter(each)) for each in loads]
    assert sorted(n for share in shares for n in share["n"].numpy()) == wanted
    assert {len(share["n"]) for share in shares} == {1466, 1467}
    assert {int((share["label"].numpy() == 2).sum()) for share in shares} == {133, 134}


@given(st.lists(st.integers(1, 40), min_size=60, max_size=60), st.booleans())
def test_small_shards_are_merged_without_rewriting_much(days, is_ordered):
    sizes, written = [100_000], 0
    for new in days:
        shards = tuple(EarlierShard("train", size, 1, True) for size in sizes)
        total, unchanged = sum(sizes) + new, Unchanged(Counter(dict(enumerate(sizes))))
        kept = Appending(shards, {}, 1, False, is_ordered).choose(unchanged, {"train": total})
        positions = kept.shards["train"]
        assert positions[0] == 0
        assert not is_ordered or positions == tuple(range(len(positions)))
        sizes = [sizes[n] for n in positions]
        sizes.append(total - sum(sizes))
        written += sizes[-1]
        assert len(sizes) <= 6
    assert written <= 8 * sum(days)


def test_beams_sink_cannot_append():
    with pytest.raises(sw.UsageError, match="cannot --append"):
        sw.build("in", "out", sink="beam", append=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["yolo", "masks"])
def test_boxes_and_masks_are_counted_in_kept_shards(data, tmp_path, name):
    source = shutil.copytree(data / "annotated" / name, tmp_path / "in")
    options = {"size": 32, "shards": 4, "split": "none", "workers": 1}
    sw.build(source, tmp_path / "out", append=True, **options)
    last = sw.open(tmp_path / "out").index["id"].iloc[-1]
    for path in list(source.rglob(f"{Path(last).stem}.*")):
        path.unlink()
    second = sw.refresh(tmp_path / "out", workers=1)
    fresh = sw.build(source, tmp_path / "fresh", **options)
    assert manifest_of(second)["appended"]["kept"]["train"] >= 3
    assert manifest_of(second)["annotations"] == manifest_of(fresh)["annotations"]
    assert sw.validate(second, workers=1).ok
